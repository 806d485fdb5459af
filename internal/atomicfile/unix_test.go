//go:build unix

package atomicfile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFullDiskKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.NoError(t, Write(path, text("old")))
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 3 << 19, Max: limit.Max}))
	err := Write(path, text(strings.Repeat("x", 3<<20)))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	assert.ErrorIs(t, err, syscall.EFBIG)
	assert.ErrorContains(t, err, "write "+path+":")
	assert.Equal(t, map[string]string{"file": "old"}, contents(t, dir))
}

func TestRedirectedOutputIsAppendedTo(t *testing.T) {
	dir := t.TempDir()
	path, stdout := filepath.Join(dir, "log"), filepath.Join(t.TempDir(), "stdout")
	require.NoError(t, Write(path, text("old ")))
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer func() { _ = log.Close() }()
	require.NoError(t, os.Symlink(fmt.Sprint("/dev/fd/", log.Fd()), stdout))
	require.NoError(t, Write(stdout, text("new")))
	assert.Equal(t, map[string]string{"log": "old new"}, contents(t, dir))
}

func TestReadOnlyFileIsRefused(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o444))
	assert.ErrorIs(t, Write(path, text("new")), fs.ErrPermission)
	assert.Equal(t, map[string]string{"file": "old"}, contents(t, dir))
}

func TestDanglingLinkIsFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Symlink("file", "link"))
	require.NoError(t, Write("link", text("new")))
	assert.Equal(t, map[string]string{"file": "new", "link": "new"}, contents(t, "."))
	require.NoError(t, os.Symlink("loop", "loop"))
	assert.ErrorIs(t, Write("loop", text("new")), syscall.ELOOP)
}
