package forward

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
)

const rotationPrefix = "prism.hadamard."

// rotationKeys are the keys that this reader understands. Append a new one here and not to the hashed list,
// which must never change; fingerprint.go says how it enters the fingerprint.
var rotationKeys = slices.Clone(hashedRotationKeys)

// A rotationReader checks a file's Hadamard keys. A rotated model that is run any other way than they say
// yields fluent nonsense, so whatever is not understood is refused.
type rotationReader struct {
	keys   *arch.Keys
	file   *gguf.File
	config *arch.Config

	block    int
	explicit bool                    // the file lists signs; otherwise all are 1
	byWidth  map[int]*prism.Rotation // shared, so that matrices with one input rotate it once
	grouped  *prism.Rotation         // of every DeltaNet output matrix, if their value heads are grouped
	byTensor map[string]*prism.Rotation
}

// readRotations returns the rotation of each tensor that has one, or nil if the model is not rotated.
func readRotations(file *gguf.File, c *arch.Config) (map[string]*prism.Rotation, error) {
	r := newRotationReader(file, c)
	if !r.findKeys() {
		return nil, nil
	}
	return r.read(r.readTransform, r.readSigns, r.readMatrices, r.readEmbedding)
}

func newRotationReader(file *gguf.File, c *arch.Config) *rotationReader {
	return &rotationReader{
		keys:     &arch.Keys{Metadata: file.Metadata, Prefix: rotationPrefix},
		file:     file,
		config:   c,
		byWidth:  map[int]*prism.Rotation{},
		byTensor: map[string]*prism.Rotation{},
	}
}

// read takes the steps in turn, up to the first fault.
func (r *rotationReader) read(steps ...func()) (map[string]*prism.Rotation, error) {
	for _, read := range steps {
		read()
		if r.keys.Err != nil {
			return nil, arch.Unsupported("cannot apply its Hadamard rotation: %v", r.keys.Err)
		}
	}
	return r.byTensor, nil
}

func (r *rotationReader) findKeys() (found bool) {
	for _, key := range slices.Sorted(maps.Keys(r.file.Metadata)) {
		name, isRotationKey := strings.CutPrefix(key, rotationPrefix)
		if !isRotationKey {
			continue
		}
		found = true
		if !slices.Contains(rotationKeys, name) {
			r.keys.Fail(fmt.Errorf("the key %.80q is unknown; a newer prism may know it", key))
		}
	}
	return found
}

func (r *rotationReader) readTransform() {
	keys := r.keys
	version := arch.Required[int](keys, "version")
	keys.Check(version == 1 || version == 2,
		"version", "is %d, not 1 or 2; a newer prism may know it", version)
	tied := arch.Optional(keys, "tied_output", false)
	keys.Check(tied == (version == 2), "tied_output", "disagrees with version %d", version)
	architecture := r.config.Architecture
	keys.Check(arch.FamilyOf(architecture).Rotatable, "version", "is not defined for %s", architecture)
	r.oneOf("transform", "normalized-sylvester-walsh-hadamard")
	r.oneOf("axis", "input-last-dimension")
	r.explicit = r.oneOf("sign_mode", "identity", "explicit") == "explicit"
	r.block = keys.Size("block_size")
	keys.Check(r.block&(r.block-1) == 0, "block_size", "is %d, not a power of two", r.block)
}

func (r *rotationReader) oneOf(name string, known ...string) string {
	value := arch.Required[string](r.keys, name)
	r.keys.Check(slices.Contains(known, value), name, "is %.60q, not %s", value, strings.Join(known, " or "))
	return value
}

// readSigns splits the one list of signs into a rotation for each width.
func (r *rotationReader) readSigns() {
	if !r.explicit {
		return
	}
	keys := r.keys
	widths := arch.Required[[]int](keys, "sign_widths")
	signs := arch.Required[[]int32](keys, "sign_values")
	notASign := func(value int32) bool { return value != 1 && value != -1 }
	keys.Check(len(widths) > 0, "sign_widths", "is empty")
	keys.Check(!slices.ContainsFunc(signs, notASign), "sign_values", "holds a value other than 1 and -1")
	for _, width := range widths {
		keys.Check(width > 0 && width%r.block == 0,
			"sign_widths", "holds %d, not a multiple of the block size %d", width, r.block)
		keys.Check(r.byWidth[width] == nil, "sign_widths", "repeats %d", width)
		keys.Check(width <= len(signs), "sign_values", "is shorter than the widths add up to")
		if keys.Err != nil {
			return
		}
		rotation := &prism.Rotation{Block: r.block, Signs: make([]float32, width)}
		for i, sign := range signs[:width] {
			rotation.Signs[i] = float32(sign)
		}
		r.byWidth[width] = rotation
		signs = signs[width:]
	}
	keys.Check(len(signs) == 0, "sign_values", "is longer than the widths add up to")
}

func (r *rotationReader) readMatrices() {
	const list = "weight_names"
	names := arch.Required[[]string](r.keys, list)
	grouped := arch.Optional(r.keys, "gdn_v_grouped", false)
	r.keys.Check(len(names) > 0, list, "is empty")
	table := map[string]arch.Tensor{}
	for _, row := range arch.Tensors(r.config) {
		table[row.Name] = row
	}
	for _, name := range names {
		if arch.IsDraftTensor(r.config, name) {
			continue
		}
		r.add(list, name)
		row, known := table[name]
		r.keys.Check(known && row.Rotatable(), list, "holds %.80q, which cannot be rotated", name)
		if r.keys.Err != nil {
			return
		}
		if grouped && row.Role == arch.DeltaOutput {
			r.regroup(name)
		}
	}
}

func (r *rotationReader) readEmbedding() {
	const list = "inverse_weight_names"
	for _, name := range arch.Optional[[]string](r.keys, list, nil) {
		r.keys.Check(name == arch.EmbeddingName, list, "holds %.80q, which is not the embedding", name)
		r.add(list, name)
	}
	_, hasHead := r.file.Tensor(arch.HeadName)
	tied := !hasHead && r.byTensor[arch.EmbeddingName] != nil
	r.keys.Check(tied == arch.Optional(r.keys, "tied_output", false),
		"version", "must be 2 exactly when a rotated embedding is also the output head")
}

// add gives a tensor that the named list holds the rotation of its width.
func (r *rotationReader) add(list, name string) {
	keys := r.keys
	tensor, present := r.file.Tensor(name)
	keys.Check(present, list, "holds %.80q, which the file lacks", name)
	keys.Check(r.byTensor[name] == nil, list, "repeats %q", name)
	if keys.Err != nil {
		return
	}
	width := tensor.Columns()
	if !r.explicit && r.byWidth[width] == nil {
		r.byWidth[width] = &prism.Rotation{Block: r.block}
	}
	keys.Check(width%r.block == 0, "block_size", "does not divide the %d columns of %q", width, name)
	keys.Check(r.byWidth[width] != nil, "sign_widths", "lacks the %d columns of %q", width, name)
	r.byTensor[name] = r.byWidth[width]
}

// regroup checks the tensor's width first, since only that ties the number of heads to the size of the file.
func (r *rotationReader) regroup(name string) {
	tensor, _ := r.file.Tensor(name)
	d := r.config.DeltaNet
	width := d.ValueWidth()
	r.keys.Check(tensor.Columns() == width,
		"gdn_v_grouped", "needs %d columns in %q, which has %d", width, name, tensor.Columns())
	if r.keys.Err == nil && r.grouped == nil {
		r.grouped = &prism.Rotation{Block: r.block, Signs: r.byWidth[width].Signs, Order: groupedOrder(d)}
	}
	r.byTensor[name] = r.grouped
}

// groupedOrder lists the value heads key head by key head. The layer makes them with key heads alternating.
func groupedOrder(d arch.DeltaNet) []int32 {
	var order []int32
	for key := range d.KeyHeads {
		for head := key; head < d.ValueHeads; head += d.KeyHeads {
			order = append(order, int32(head))
		}
	}
	return order
}
