package imaging

import (
	"crypto/sha256"
	"slices"
	"sync"
)

// Encoded is the rows of an image.
type Encoded struct {
	Name [sha256.Size]byte
	Rows []float32
}

// A Cache keeps encoded images under the names that state.Key.ImageScope gives them. It is safe for
// concurrent use.
type Cache struct {
	Limit int // in bytes

	mu     sync.Mutex
	images []Encoded // least recently used first
	bytes  int
}

// Find returns the rows of an image, or nil.
func (c *Cache) Find(name [sha256.Size]byte) []float32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.images, func(e Encoded) bool { return e.Name == name })
	if i < 0 {
		return nil
	}
	found := c.images[i]
	c.images = append(slices.Delete(c.images, i, i+1), found)
	return found.Rows
}

// Add keeps an image, and drops the least recently used ones that pass the limit.
func (c *Cache) Add(image Encoded) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.images = append(c.images, image)
	c.bytes += 4 * len(image.Rows)
	for c.bytes > c.Limit {
		c.bytes -= 4 * len(c.images[0].Rows)
		c.images = slices.Delete(c.images, 0, 1)
	}
}
