package measure

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"time"

	"prism/model"
)

// tokenSide is how many pixels an image token covers in each direction.
const tokenSide = 32

// timeImage times the vision encoder alone. The model reads the rows that come of it as it does a prompt.
func (t *timer) timeImage(ctx context.Context) (partRate, error) {
	if t.ImageTokens == 0 {
		return partRate{}, nil
	}
	picture, err := noise(t.ImageTokens)
	if err != nil {
		return partRate{}, fmt.Errorf("an image of %d tokens: %w", t.ImageTokens, err)
	}
	// Even without a warm-up, the weights must be loaded before the clock starts.
	if err := t.session.EncodeForTiming(ctx); err != nil {
		return partRate{}, err
	}
	return t.repeat("timing the image encoder", t.ImageTokens, func() (time.Duration, error) {
		return t.timed(func() error { return t.session.EncodeForTiming(ctx, picture) })
	})
}

// noise returns the squarest image that has exactly some number of tokens.
func noise(tokens int) (*model.Image, error) {
	rows := int(math.Sqrt(float64(tokens)))
	for tokens%rows != 0 {
		rows--
	}
	pixels := image.NewGray(image.Rect(0, 0, tokenSide*tokens/rows, tokenSide*rows))
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels.Pix) // It cannot fail.
	var file bytes.Buffer
	if err := png.Encode(&file, pixels); err != nil {
		return nil, err
	}
	return model.NewImage(file.Bytes())
}
