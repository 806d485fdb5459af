package npy

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRewritingNumPysFileGivesItsBytes(t *testing.T) {
	const path = "../../testdata/models/llama.logits.npy"
	rows, err := ReadFile(path)
	require.NoError(t, err)
	var written bytes.Buffer
	w, err := NewWriter(&written, len(rows), len(rows[0]))
	require.NoError(t, err)
	for _, row := range rows {
		require.NoError(t, w.WriteRow(row))
	}
	original, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(original, written.Bytes()))

	_, err = parse(original[:len(original)-4])
	require.ErrorContains(t, err, "do not make 150 × 301")
}
