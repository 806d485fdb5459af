package convert

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
)

// quantization is the quantization_config of config.json. Only BitNet's can be converted.
type quantization struct {
	Method      string `json:"quant_method"`
	LinearClass string `json:"linear_class"`
	Mode        string `json:"quantization_mode"`
	Normalizes  bool   `json:"use_rms_norm"`
}

// checkQuantization accepts packed weights in a BitNet model, and plain ones in any other.
func checkQuantization(architecture string, q *quantization) error {
	switch {
	case architecture != arch.BitNet && q == nil:
		return nil
	case architecture != arch.BitNet:
		return errors.New(
			"the weights are already quantized (quantization_config); convert the original model",
		)
	case q == nil || q.Method != "bitnet" || q.Mode == "online":
		return errors.New("these BitNet weights are for training, and not ternary yet; convert the packed " +
			"model, such as microsoft/bitnet-b1.58-2B-4T")
	case q.Normalizes:
		return errors.New("BitNet with a norm in every matrix (use_rms_norm) is not supported")
	}
	return nil
}

// isPacked reports whether a tensor is one of the ternary matrices of a BitNet model.
func (c *config) isPacked(t arch.Tensor) bool {
	return c.architecture == arch.BitNet && t.Kind == arch.Matrix && t.Layer != arch.NoLayer
}

// codesPerByte is how many rows a packed row holds.
const codesPerByte = 4

// takePacked takes a ternary matrix and its scale.
func (c *checkpoint) takePacked(model *config, t arch.Tensor) (source, error) {
	name := sourceName(t)
	columns, rows := t.Shape[0], t.Shape[1]
	scale, err := c.take(name+"_scale", []int{1})
	if err != nil {
		return source{}, err
	}
	codes := c.tensors[name]
	shape := []int{rows / codesPerByte, columns}
	fits := rows%codesPerByte == 0 && codes.DataType == "U8" && slices.Equal(codes.Shape, shape)
	if !fits || codes.data.Size() != int64(shape[0]*shape[1]) {
		return source{}, fmt.Errorf("tensor %s is missing, or is not U8 of the shape %v that %s implies",
			name, shape, ConfigFile)
	}
	delete(c.tensors, name)
	reader := packedReader{
		codes:   codes.data,
		scale:   scale,
		divides: model.Quantization.LinearClass != "autobitlinear",
	}
	return source{name: name, kind: gguf.F32, rows: rows, columns: columns, data: reader}, nil
}

// A packedReader reads a packed matrix as F32, in whole weights. The matrix is cut into quarters, and each
// byte holds a weight of each, plus 1, lowest bits first.
type packedReader struct {
	codes   *io.SectionReader
	scale   source // read only with the weights, since a preview reads no data
	divides bool
}

func (r packedReader) ReadAt(p []byte, offset int64) (int, error) {
	scale, err := r.readScale()
	if err != nil {
		return 0, err
	}
	const floatBytes = 4
	count := len(p) / floatBytes
	weights := make([]float32, 0, count)
	quarter := r.codes.Size()
	for len(weights) < count {
		at := offset/floatBytes + int64(len(weights))
		codes := make([]byte, min(quarter-at%quarter, int64(count-len(weights))))
		if err := readFull(r.codes, codes, at%quarter); err != nil {
			return 0, err
		}
		shift := 2 * (at / quarter)
		for _, packed := range codes {
			code := packed >> shift & 3
			if code == 3 {
				return 0, errors.New("it has a weight that is not ternary")
			}
			weights = append(weights, scale*(float32(code)-1))
		}
	}
	gguf.Encode(gguf.F32, p, weights)
	return len(p), nil
}

func (r packedReader) readScale() (float32, error) {
	stored := make([]byte, r.scale.kind.RowBytes(1))
	if err := readFull(r.scale.data, stored, 0); err != nil {
		return 0, err
	}
	var scale [1]float32
	gguf.Decode(r.scale.kind, scale[:], stored)
	if r.divides {
		scale[0] = 1 / scale[0]
	}
	if !gguf.FitsHalf(scale[0]) {
		return 0, fmt.Errorf("its scale %g is out of range", scale[0])
	}
	return scale[0], nil
}
