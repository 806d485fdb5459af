package model

import (
	"fmt"
	"math"

	"prism/internal/berttest"
)

// referenceBert computes in float64, from the weights under their names in transformers.
type referenceBert struct{ tensors map[string][]float32 }

// rows returns what leaves the last layer. The tokens from second on have the second type.
func (r referenceBert) rows(tokens []int32, second int) [][]float64 {
	rows := make([][]float64, len(tokens))
	for i, token := range tokens {
		tokenType := 0
		if i >= second {
			tokenType = 1
		}
		word := r.lookUp("word", int(token))
		rest := added(r.lookUp("position", i), r.lookUp("token_type", tokenType))
		rows[i] = r.norm("embeddings.LayerNorm", added(word, rest))
	}
	for index := range berttest.Layers {
		layer := fmt.Sprintf("encoder.layer.%d.", index)
		for i, mixed := range r.attend(layer+"attention.self.", rows) {
			mixed = r.affine(layer+"attention.output.dense", mixed)
			row := r.norm(layer+"attention.output.LayerNorm", added(rows[i], mixed))
			hidden := r.affine(layer+"intermediate.dense", row)
			for j, x := range hidden {
				hidden[j] = x * (1 + math.Erf(x/math.Sqrt2)) / 2
			}
			rows[i] = r.norm(layer+"output.LayerNorm", added(row, r.affine(layer+"output.dense", hidden)))
		}
	}
	return rows
}

func (r referenceBert) attend(prefix string, rows [][]float64) (mixed [][]float64) {
	const size = berttest.Width / berttest.Heads
	var keys, values [][]float64
	for _, row := range rows {
		keys = append(keys, r.affine(prefix+"key", row))
		values = append(values, r.affine(prefix+"value", row))
	}
	for _, row := range rows {
		query := r.affine(prefix+"query", row)
		result := make([]float64, len(row))
		for first := 0; first < len(row); first += size {
			weights := make([]float64, len(rows))
			total := 0.0
			for i, key := range keys {
				weights[i] = math.Exp(dotOf(query[first:][:size], key[first:]) / math.Sqrt(size))
				total += weights[i]
			}
			for i, value := range values {
				for j := first; j < first+size; j++ {
					result[j] += weights[i] / total * value[j]
				}
			}
		}
		mixed = append(mixed, result)
	}
	return mixed
}

func (r referenceBert) score(first []float64) float64 {
	pooled := r.affine("pooler.dense", first)
	for i, x := range pooled {
		pooled[i] = math.Tanh(x)
	}
	return r.affine("classifier", pooled)[0]
}

func (r referenceBert) lookUp(table string, row int) []float64 {
	return widened(r.tensors["embeddings."+table+"_embeddings.weight"][row*berttest.Width:][:berttest.Width])
}

func (r referenceBert) affine(name string, x []float64) []float64 {
	result := widened(r.tensors[name+".bias"])
	for i := range result {
		result[i] += dotOf(x, widened(r.tensors[name+".weight"][i*len(x):][:len(x)]))
	}
	return result
}

func (r referenceBert) norm(name string, x []float64) []float64 {
	mean := 0.0
	for _, value := range x {
		mean += value / float64(len(x))
	}
	deviation := math.Sqrt(dotOf(x, x)/float64(len(x)) - mean*mean)
	result := widened(r.tensors[name+".bias"])
	for i, weight := range r.tensors[name+".weight"] {
		result[i] += float64(weight) * (x[i] - mean) / deviation
	}
	return result
}

func widened(values []float32) (wide []float64) {
	for _, value := range values {
		wide = append(wide, float64(value))
	}
	return wide
}

func added(a, b []float64) (sum []float64) {
	for i := range a {
		sum = append(sum, a[i]+b[i])
	}
	return sum
}

func dotOf(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func unit(vector []float64) (scaled []float64) {
	for _, value := range vector {
		scaled = append(scaled, value/math.Sqrt(dotOf(vector, vector)))
	}
	return scaled
}
