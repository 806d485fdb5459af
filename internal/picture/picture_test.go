package picture

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func decode(t *testing.T, data []byte) Pixels {
	t.Helper()
	file, err := Open(data)
	require.NoError(t, err)
	pixels, err := file.Decode(t.Context())
	require.NoError(t, err)
	return pixels
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func encodePNG(t *testing.T, picture image.Image) []byte {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, picture))
	return file.Bytes()
}

func samples(t testing.TB) []string {
	paths, err := filepath.Glob("testdata/*.[gjpw][ipne]*")
	require.NoError(t, err)
	require.Len(t, paths, 19)
	return slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path) == "animated.webp" })
}

func TestEveryWayOfSavingGivesThePictureThatAPersonSees(t *testing.T) {
	quarters := map[image.Point][]uint8{
		{X: 8, Y: 4}:   {220, 20, 20},
		{X: 24, Y: 4}:  {20, 200, 20},
		{X: 8, Y: 12}:  {20, 20, 220},
		{X: 24, Y: 12}: {255, 255, 255},
	}
	for _, path := range samples(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			pixels := decode(t, readFile(t, path))
			require.Equal(t, image.Pt(32, 16), image.Pt(pixels.Width, pixels.Height))
			for centre, want := range quarters {
				assert.InDeltaSlice(t, want, pixels.row(centre.Y)[Channels*centre.X:][:Channels], 4, centre)
			}
		})
	}
}

func TestSixteenBitsAndHalfTransparency(t *testing.T) {
	gray := image.NewGray16(image.Rect(0, 0, 1, 1))
	gray.SetGray16(0, 0, color.Gray16{Y: 0x8080})
	assert.Equal(t, []uint8{128, 128, 128}, decode(t, encodePNG(t, gray)).Data)

	veil := image.NewNRGBA64(image.Rect(0, 0, 1, 1))
	veil.SetNRGBA64(0, 0, color.NRGBA64{R: 0xffff, A: 0x8000})
	assert.Equal(t, []uint8{255, 127, 127}, decode(t, encodePNG(t, veil)).Data)
}

// declaring returns a PNG file whose header claims a size.
func declaring(t *testing.T, width, height uint32) []byte {
	file := encodePNG(t, image.NewGray(image.Rect(0, 0, 1, 1)))
	binary.BigEndian.PutUint32(file[16:], width)
	binary.BigEndian.PutUint32(file[20:], height)
	binary.BigEndian.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
	return file
}

func TestRefusalsNameTheCause(t *testing.T) {
	for want, data := range map[string][]byte{
		"is empty":             nil,
		"50000 × 50000 pixels": declaring(t, 50_000, 50_000),
		"at most 200 times":    declaring(t, 201, 1),
		"PNG image is cut":     declaring(t, 1, 1)[:20],
		"it is animated":       readFile(t, "testdata/animated.webp"),
		"HEIC format":          []byte("\x00\x00\x00\x18ftypheic\x00\x00\x00\x00mif1heic"),
		"AVIF format":          []byte("\x00\x00\x00\x18ftypavif\x00\x00\x00\x00mif1avif"),
		"TIFF format":          []byte("II*\x00\x08\x00\x00\x00"),
		"SVG format":           []byte(`<svg xmlns="http://www.w3.org/2000/svg"></svg>`),
		"PDF format":           []byte("%PDF-1.7\n"),
		"no known format":      {0, 0, 0},
		"over 64 MiB":          make([]byte, MaxBytes+1),
	} {
		_, err := Open(data)
		assert.ErrorContains(t, err, want)
	}
}

func TestAJPEGHasOnlySoManyScans(t *testing.T) {
	data := readFile(t, "testdata/progressive.jpg")
	lastScan, end := bytes.LastIndex(data, scanMarker), len(data)-2
	file, err := Open(slices.Concat(data[:end], bytes.Repeat(data[lastScan:end], maxScans), data[end:]))
	require.NoError(t, err)
	_, err = file.Decode(t.Context())
	assert.ErrorContains(t, err, "over 500 scans")
}

func TestDecodingCanBeCancelled(t *testing.T) {
	file, err := Open(readFile(t, "testdata/progressive.jpg"))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = file.Decode(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestGridsAreThoseOfTransformers(t *testing.T) {
	for size, want := range map[image.Point]Grid{
		{X: 640, Y: 480}:   {Columns: 20, Rows: 15},
		{X: 1920, Y: 1080}: {Columns: 42, Rows: 24},
		{X: 4032, Y: 3024}: {Columns: 36, Rows: 27},
		{X: 100, Y: 50}:    {Columns: 12, Rows: 6},
		{X: 215, Y: 336}:   {Columns: 7, Rows: 10}, // 10.5 goes to the even number
	} {
		assert.Equal(t, want, ChooseGrid(size.X, size.Y, 32, 64, 1024), size)
	}
}

func TestResizingIsThatOfTransformers(t *testing.T) {
	gray := func(levels ...uint8) (data []uint8) {
		for _, level := range levels {
			data = append(data, slices.Repeat([]uint8{level}, Channels)...)
		}
		return data
	}
	line := gray(0, 0, 255, 255, 0, 100, 200, 50)
	for _, want := range [][]uint8{gray(80, 150, 110), gray(0, 0, 71, 255, 255, 121, 0, 95, 187, 144, 42)} {
		across, err := Pixels{Width: 8, Height: 1, Data: line}.Resize(t.Context(), len(want)/Channels, 1)
		require.NoError(t, err)
		assert.Equal(t, want, across.Data)
		down, err := Pixels{Width: 1, Height: 8, Data: line}.Resize(t.Context(), 1, len(want)/Channels)
		require.NoError(t, err)
		assert.Equal(t, want, down.Data)
	}

	want := decode(t, readFile(t, "../../testdata/vision/b-resized.png"))
	got, err := decode(
		t,
		readFile(t, "../../testdata/vision/b.png"),
	).Resize(t.Context(), want.Width, want.Height)
	require.NoError(t, err)
	assert.InDeltaSlice(t, want.Data, got.Data, 1) // transformers computes in fixed point
}

func FuzzDecode(f *testing.F) {
	for _, path := range samples(f) {
		f.Add(readFile(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Open(data)
		if err != nil || file.stored.X*file.stored.Y > 1<<16 {
			return
		}
		if pixels, err := file.Decode(t.Context()); err == nil {
			width, height := file.Size()
			require.Len(t, pixels.Data, Channels*width*height)
		}
	})
}
