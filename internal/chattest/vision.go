package chattest

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/randommodel"
	"prism/model"
)

// ImageTokens is how many positions each [Picture] takes in a prompt, with the two tokens around it.
const ImageTokens = 64 + 2

// Seeing returns a random model that has a vision projector.
func Seeing(t testing.TB, template string) *model.Model {
	t.Helper()
	shape := randommodel.Tiny("qwen35")
	shape.Sees = true
	file, err := randommodel.Open(shape, gguf.Q8_0)
	require.NoError(t, err)
	file.Metadata["tokenizer.chat_template"] = template
	m := load(t, file, model.Options{})
	projector, err := randommodel.OpenProjector(randommodel.TinyProjector(shape.Width), gguf.Q8_0)
	require.NoError(t, err)
	require.NoError(t, m.SetProjectorFile(projector, model.VisionOptions{}))
	return m
}

// Picture returns a small PNG file of noise, a different one for each seed.
func Picture(t testing.TB, seed byte) []byte {
	t.Helper()
	noise := image.NewGray(image.Rect(0, 0, 16, 16))
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(noise.Pix)
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, noise))
	return file.Bytes()
}

// PictureURL returns a [Picture] as a data: URL.
func PictureURL(t testing.TB, seed byte) string {
	t.Helper()
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(Picture(t, seed))
}
