package arch

import (
	"fmt"
	"slices"

	"prism/gguf"
)

// Binding matches the tensors of one file with the rows of its architecture's table.
type Binding struct {
	byPlace map[place]gguf.Tensor
	byName  map[string]Tensor
}

type place struct {
	layer int
	role  Role
	bias  bool
}

// Bind checks that a file has the tensors that its configuration calls for, in their shapes, and no others.
func Bind(file *gguf.File, c *Config) (*Binding, error) {
	b, err := bindRows(file, Tensors(c))
	if err != nil {
		return nil, err
	}
	if _, pools := b.Weight(NoLayer, Pooler); !pools && c.IsEncoder() && c.Retrieval.Pooling == PoolRank {
		return nil, Unsupported("it lacks the pooler that a reranker's scores need, which llama.cpp's " +
			"converter drops; name the original model, and prism converts it")
	}
	// A tensor that nothing reads means arithmetic that prism would silently leave out.
	for _, t := range file.Tensors {
		_, bound := b.byName[t.Name]
		if !bound && !IsDraftTensor(c, t.Name) && !IsBundled(c, t.Name) {
			return nil, Unsupported("it has a tensor %q that is no part of the %s architecture",
				t.Name, c.Architecture)
		}
	}
	return b, nil
}

// bindRows finds the tensors of a table in a file.
func bindRows(file *gguf.File, rows []Tensor) (*Binding, error) {
	b := &Binding{byPlace: map[place]gguf.Tensor{}, byName: map[string]Tensor{}}
	for _, want := range rows {
		found, present := findTensor(file, want.Name)
		_, hasMatrix := b.Weight(want.Layer, want.Role)
		switch {
		case b.isFused(want):
			continue
		case !present && want.Presence == Always:
			return nil, fmt.Errorf("tensor %q is missing", want.Name)
		case !present, want.Kind == Bias && !hasMatrix:
			continue
		case !HasShape(found, want.Shape...):
			return nil, fmt.Errorf("tensor %q has shape %v where the metadata calls for %v",
				want.Name, found.Shape, want.Shape)
		}
		b.byPlace[place{layer: want.Layer, role: want.Role, bias: want.Kind == Bias}] = found
		b.byName[found.Name] = want
	}
	return b, nil
}

// Weight returns the file's tensor that has a role in a layer, or in [NoLayer].
func (b *Binding) Weight(layer int, role Role) (gguf.Tensor, bool) {
	t, ok := b.byPlace[place{layer: layer, role: role}]
	return t, ok
}

// Bias returns the bias of the matrix that [Binding.Weight] returns.
func (b *Binding) Bias(layer int, role Role) (gguf.Tensor, bool) {
	t, ok := b.byPlace[place{layer: layer, role: role, bias: true}]
	return t, ok
}

// Row returns the table's row for one of the file's tensors. Those of draft blocks have none.
func (b *Binding) Row(name string) (Tensor, bool) {
	row, ok := b.byName[name]
	return row, ok
}

// HasShape ignores trailing dimensions of 1, which writers may drop or add.
func HasShape(t gguf.Tensor, shape ...int) bool {
	padded := func(shape []int) []int { return slices.Concat(shape, []int{1, 1, 1, 1})[:4] }
	return slices.Equal(padded(t.Shape), padded(shape))
}
