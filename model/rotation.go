package model

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"prism"
	"prism/gguf"
)

const rotationPrefix = "prism.hadamard."

var (
	rotationKeys = []string{
		"version", "block_size", "transform", "axis", "sign_mode", "sign_widths", "sign_values",
		"weight_names", "inverse_weight_names", "gdn_v_grouped", "tied_output",
	}
	rotatableLayerMatrix = regexp.MustCompile(`^blk\.\d+\.(attn_(q|k|v|output|qkv|gate)|ssm_out|ffn_(gate|up|down))\.weight$`)
)

// A rotationReader checks a file's Hadamard keys. A rotated model that is run any other way than they say yields
// fluent nonsense, so whatever is not understood is refused.
type rotationReader struct {
	keys
	file     *gguf.File
	config   *Config
	block    int
	explicit bool
	byWidth  map[int]*prism.Rotation // shared, so that matrices with one input rotate it once
	grouped  *prism.Rotation         // of every ssm_out, if their value heads are grouped
	byTensor map[string]*prism.Rotation
}

// readRotations returns the rotation of each tensor that has one.
func readRotations(file *gguf.File, c *Config) (map[string]*prism.Rotation, error) {
	r := rotationReader{
		keys: keys{metadata: file.Metadata, prefix: rotationPrefix}, file: file, config: c,
		byWidth: map[int]*prism.Rotation{}, byTensor: map[string]*prism.Rotation{},
	}
	if !r.findKeys() {
		return nil, nil
	}
	for _, read := range []func(){r.readTransform, r.readSigns, r.readMatrices, r.readEmbedding} {
		if read(); r.err != nil {
			return nil, fmt.Errorf("%w: cannot apply its Hadamard rotation: %w", ErrUnsupported, r.err)
		}
	}
	return r.byTensor, nil
}

func (r *rotationReader) findKeys() (found bool) {
	for _, key := range slices.Sorted(maps.Keys(r.metadata)) {
		if name, ok := strings.CutPrefix(key, rotationPrefix); ok {
			found = true
			if !slices.Contains(rotationKeys, name) {
				r.fail(fmt.Errorf("the key %.80q is unknown; a newer prism may know it", key))
			}
		}
	}
	return found
}

func (r *rotationReader) readTransform() {
	version := required[int](&r.keys, "version")
	r.check(version == 1 || version == 2, "version", "is %d, not 1 or 2; a newer prism may know it", version)
	r.check(optional(&r.keys, "tied_output", false) == (version == 2), "tied_output", "disagrees with version %d", version)
	r.check(architectures[r.config.Architecture].rotatable, "version", "is not defined for %s", r.config.Architecture)
	r.oneOf("transform", "normalized-sylvester-walsh-hadamard")
	r.oneOf("axis", "input-last-dimension")
	r.explicit = r.oneOf("sign_mode", "identity", "explicit") == "explicit"
	r.block = r.size("block_size")
	r.check(r.block&(r.block-1) == 0, "block_size", "is %d, not a power of two", r.block)
}

func (r *rotationReader) oneOf(name string, known ...string) string {
	value := required[string](&r.keys, name)
	r.check(slices.Contains(known, value), name, "is %.60q, not %s", value, strings.Join(known, " or "))
	return value
}

func (r *rotationReader) readSigns() {
	if !r.explicit {
		return
	}
	widths, signs := required[[]int](&r.keys, "sign_widths"), required[[]int32](&r.keys, "sign_values")
	r.check(len(widths) > 0, "sign_widths", "is empty")
	r.check(!slices.ContainsFunc(signs, func(s int32) bool { return s != 1 && s != -1 }), "sign_values", "holds a value other than 1 and -1")
	for _, width := range widths {
		r.check(width > 0 && width%r.block == 0, "sign_widths", "holds %d, not a multiple of the block size %d", width, r.block)
		r.check(r.byWidth[width] == nil, "sign_widths", "repeats %d", width)
		r.check(width <= len(signs), "sign_values", "is shorter than the widths add up to")
		if r.err != nil {
			return
		}
		rotation := &prism.Rotation{Block: r.block, Signs: make([]float32, width)}
		for i, sign := range signs[:width] {
			rotation.Signs[i] = float32(sign)
		}
		r.byWidth[width], signs = rotation, signs[width:]
	}
	r.check(len(signs) == 0, "sign_values", "is longer than the widths add up to")
}

func (r *rotationReader) readMatrices() {
	const list = "weight_names"
	names := required[[]string](&r.keys, list)
	grouped := optional(&r.keys, "gdn_v_grouped", false)
	r.check(len(names) > 0, list, "is empty")
	for _, name := range names {
		if isDraftTensor(name, r.config) {
			continue
		}
		r.check(name == headName || rotatableLayerMatrix.MatchString(name), list, "holds %.80q, which cannot be rotated", name)
		if r.add(list, name); r.err != nil {
			return
		}
		if grouped && strings.HasSuffix(name, ".ssm_out.weight") {
			r.regroup(name)
		}
	}
}

func (r *rotationReader) readEmbedding() {
	const list = "inverse_weight_names"
	for _, name := range optional[[]string](&r.keys, list, nil) {
		r.check(name == embeddingName, list, "holds %.80q, which is not the embedding", name)
		r.add(list, name)
	}
	_, hasHead := r.file.Tensor(headName)
	tied := !hasHead && r.byTensor[embeddingName] != nil
	r.check(tied == optional(&r.keys, "tied_output", false), "version", "must be 2 exactly when a rotated embedding is also the output head")
}

func (r *rotationReader) add(list, name string) {
	tensor, ok := r.file.Tensor(name)
	r.check(ok, list, "holds %.80q, which the file lacks", name)
	r.check(r.byTensor[name] == nil, list, "repeats %q", name)
	if r.err != nil {
		return
	}
	width := tensor.Columns()
	if !r.explicit && r.byWidth[width] == nil {
		r.byWidth[width] = &prism.Rotation{Block: r.block}
	}
	r.check(width%r.block == 0, "block_size", "does not divide the %d columns of %q", width, name)
	r.check(r.byWidth[width] != nil, "sign_widths", "lacks the %d columns of %q", width, name)
	r.byTensor[name] = r.byWidth[width]
}

// regroup checks the tensor's width first, since only that ties the number of heads to the size of the file.
func (r *rotationReader) regroup(name string) {
	tensor, _ := r.file.Tensor(name)
	width := r.config.DeltaNet.valueWidth()
	r.check(tensor.Columns() == width, "gdn_v_grouped", "needs %d columns in %q, which has %d", width, name, tensor.Columns())
	if r.err == nil && r.grouped == nil {
		r.grouped = &prism.Rotation{Block: r.block, Signs: r.byWidth[width].Signs, Order: r.config.DeltaNet.groupedOrder()}
	}
	r.byTensor[name] = r.grouped
}

// groupedOrder lists the value heads key head by key head. The layer produces them with key heads alternating.
func (d DeltaNet) groupedOrder() []int32 {
	var order []int32
	for key := range d.KeyHeads {
		for head := key; head < d.ValueHeads; head += d.KeyHeads {
			order = append(order, int32(head))
		}
	}
	return order
}

// isDraftTensor reports whether a tensor belongs to a multi-token prediction block after the last layer.
func isDraftTensor(name string, c *Config) bool {
	rest, inBlock := strings.CutPrefix(name, "blk.")
	number, _, _ := strings.Cut(rest, ".")
	index, err := strconv.Atoi(number)
	return inBlock && err == nil && index >= c.Layers && index < c.blocks
}
