package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

func TestFailureKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	failure := errors.New("failure")
	path := filepath.Join(dir, "file")
	require.NoError(t, Write(path, text("old")))
	err := Write(path, func(w io.Writer) error { return errors.Join(text("new")(w), failure) })
	require.ErrorIs(t, err, failure)
	assert.Equal(t, map[string]string{"file": "old"}, contents(t, dir))
}

func TestErrorsNameTheTarget(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "absent", "file")} {
		assert.ErrorContains(t, Write(path, text("x")), "write "+path+":")
	}
}

func TestOnlyAbandonedFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	large := strings.Repeat("x", 2<<20)
	for _, name := range []string{"killed" + tempSuffix, "other.tmp"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("left"), 0o600))
	}
	require.NoError(t, Write(filepath.Join(dir, "slow"), func(w io.Writer) error {
		return errors.Join(text(large)(w), Write(filepath.Join(dir, "quick"), text("meanwhile")))
	}))
	assert.Equal(t, map[string]string{"slow": large, "quick": "meanwhile", "other.tmp": "left"},
		contents(t, dir))
}

func TestPrivateFilesStayPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions and links")
	}
	dir := t.TempDir()
	path, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	require.NoError(t, WritePrivate(path, text("secret")))
	require.NoError(t, os.Symlink("file", link))
	require.NoError(t, Write(link, text("replaced")))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
	assert.Equal(t, map[string]string{"file": "replaced", "link": "replaced"}, contents(t, dir))
}
