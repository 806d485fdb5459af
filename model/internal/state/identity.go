package state

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"prism"
)

// Revision must rise with every release in which a change to the kernels, the forward pass or the layout of a
// block changes any bit of any state. Saved state of another revision is then computed again. revision.json
// has digests of this revision's results, by which a test notices such a change.
const Revision = 2

// ErrMismatch is wrapped by errors about state that belongs to another identity.
var ErrMismatch = errors.New("the state does not belong to this session")

// Identity covers everything but the history that the bits of a state depend on.
type Identity struct {
	Model, Adapters [sha256.Size]byte
	From, To        uint16 // the range of layers
	Arithmetic      Arithmetic
}

// Arithmetic is the part of an identity that changes results only by rounding.
type Arithmetic struct {
	Revision         uint32
	ISA, Cache       uint8 // from the tables below
	Exact, Chunkwise bool
	// MTP is the fingerprint of the block whose layer the pages have, or 0. It changes no result at all.
	MTP uint32
}

// The numbers that files hold for kernels and cache types, by name. Add to these, and never change one.
var (
	isaNumbers = map[string]uint8{
		"scalar": 1, "avx2": 2, "avxvnni": 3, "avx512vnni": 4, "avx512": 5, "neon": 6, "i8mm": 7,
	}
	cacheNumbers = map[string]uint8{"f16": 0, "f32": 1, "q8": 2, "int8": 3, "q4": 4}
)

// NewArithmetic returns this release's arithmetic with the given settings.
func NewArithmetic(isa prism.ISA, cache prism.CacheType, exact, chunkwise bool) Arithmetic {
	return Arithmetic{
		Revision:  Revision,
		ISA:       isaNumbers[isa.String()],
		Cache:     cacheNumbers[cache.String()],
		Exact:     exact,
		Chunkwise: chunkwise,
	}
}

// Accept says why state made under another identity cannot be used under this one.
func (id Identity) Accept(other Identity) error {
	if err := id.acceptHistory(other); err != nil {
		return err
	}
	if other.Arithmetic != id.Arithmetic {
		return fmt.Errorf("%w: it was computed with other arithmetic", ErrMismatch)
	}
	return nil
}

// acceptHistory says why a history fed under another identity would mean something else under this one.
func (id Identity) acceptHistory(other Identity) error {
	switch {
	case other.Model != id.Model:
		return fmt.Errorf("%w: it was computed by another model", ErrMismatch)
	case other.Adapters != id.Adapters:
		return fmt.Errorf("%w: it was computed with other adapters or scales", ErrMismatch)
	case other.From != id.From || other.To != id.To:
		return fmt.Errorf("%w: it was computed by layers %d to %d, not %d to %d",
			ErrMismatch, other.From, other.To, id.From, id.To)
	}
	return nil
}
