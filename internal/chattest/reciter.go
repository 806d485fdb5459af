package chattest

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/randommodel"
	"prism/model"
	"prism/tokenize"
)

// ChatML is a template that knows nothing of tools or reasoning.
const ChatML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

// A Reciter describes a tiny qwen35 model that recites a script whatever it is asked, so that a test can
// have any output handled. Its token ids are the 256 bytes, and then what the merges make.
//
// Its layers are zero. The embedding maps each piece of the script to its step, and the output head maps a
// step to the next piece. Any other token leads to the first step, so a piece may appear only once.
type Reciter struct {
	// Steps lists the pieces that each step may write, best first. Where a grammar forbids them all, the
	// model skips ahead, or ends.
	Steps [][]string
	// Template is by default ChatML, and End, the token that ends a turn, <|im_end|>.
	Template, End string
	// Markers are the tags that have a token of their own. Nil means those for reasoning and for calls.
	Markers []string
	Merges  []string
	// Metadata replaces keys of the file.
	Metadata gguf.Metadata
	// Tensors adds tensors of zeros by their shape, slowest dimension first, and removes those that are nil.
	Tensors map[string][]int
}

// Pieces returns steps that have one piece each.
func Pieces(pieces ...string) [][]string { return slices.Collect(slices.Chunk(pieces, 1)) }

// reciterWidth bounds the steps of a script, since each takes one dimension.
const reciterWidth = 64

// Load returns the model, which is closed when the test ends.
func (r Reciter) Load(t testing.TB) *model.Model {
	t.Helper()
	return load(t, r.File(t), model.Options{})
}

// File returns the model as a file in memory.
func (r Reciter) File(t testing.TB) *gguf.File {
	t.Helper()
	require.Less(t, len(r.Steps), reciterWidth, "the script is too long")
	r.Template = cmp.Or(r.Template, ChatML)
	r.End = cmp.Or(r.End, "<|im_end|>")
	r.Merges = append(slices.Clone(r.Merges), "Ċ Ċ")
	if r.Markers == nil {
		r.Markers = []string{"<think>", "</think>", "<tool_call>", "</tool_call>"}
	}
	tokens, kinds := r.vocabulary()
	file, err := randommodel.Open(randommodel.Shape{
		Architecture: "qwen35", Layers: 4, Width: reciterWidth, FeedForward: 64, Heads: 1, KVHeads: 1,
		HeadSize: 64, KeyHeads: 1, ValueHeads: 1, Vocabulary: len(tokens), Context: 4096,
	}, gguf.F32)
	require.NoError(t, err)
	maps.Copy(file.Metadata, gguf.Metadata{
		"tokenizer.chat_template":     r.Template,
		"tokenizer.ggml.pre":          "qwen35",
		"tokenizer.ggml.tokens":       tokens,
		"tokenizer.ggml.token_type":   kinds,
		"tokenizer.ggml.merges":       r.Merges,
		"tokenizer.ggml.eos_token_id": uint32(slices.Index(tokens, r.End)),
		"tokenizer.ggml.bos_token_id": uint32(slices.Index(tokens, "<|endoftext|>")),
	})
	maps.Copy(file.Metadata, r.Metadata)
	return rewrite(t, file.Metadata, r.editTensors(file.Tensors), r.weights(t, tokens))
}

var controlSpelling = regexp.MustCompile(`<\|\w+\|>`)

func (r Reciter) vocabulary() (tokens []string, kinds []int32) {
	add := func(kind tokenize.Kind, spellings ...string) {
		for _, spelling := range spellings {
			if !slices.Contains(tokens, spelling) {
				tokens = append(tokens, spelling)
				kinds = append(kinds, int32(kind))
			}
		}
	}
	for _, letter := range tokenize.Alphabet() {
		add(tokenize.Normal, string(letter))
	}
	for _, merge := range r.Merges {
		add(tokenize.Normal, strings.ReplaceAll(merge, " ", ""))
	}
	add(tokenize.Control, "<|endoftext|>", "<|im_start|>", "<|im_end|>", r.End)
	add(tokenize.Control, controlSpelling.FindAllString(r.Template, -1)...)
	add(tokenize.UserDefined, r.Markers...)
	for _, piece := range slices.Concat(r.Steps...) {
		add(tokenize.Normal, spell(piece))
	}
	return tokens, kinds
}

func (r Reciter) editTensors(tensors []gguf.Tensor) []gguf.Tensor {
	for _, name := range slices.Sorted(maps.Keys(r.Tensors)) {
		tensors = slices.DeleteFunc(tensors, func(tensor gguf.Tensor) bool { return tensor.Name == name })
		if shape := slices.Clone(r.Tensors[name]); shape != nil {
			slices.Reverse(shape)
			tensors = append(tensors, gguf.Tensor{Name: name, Type: gguf.F32, Shape: shape})
		}
	}
	return tensors
}

// weights returns the tensors that are not zero.
func (r Reciter) weights(t testing.TB, tokens []string) map[string][]float32 {
	head := make([]float32, len(tokens)*reciterWidth)
	setLogit := func(id, afterSteps int, logit float64) {
		head[id*reciterWidth+afterSteps] = float32(logit / math.Sqrt(reciterWidth)) // undoes the norm
	}
	// Once off the script, the model finishes soon.
	for step := range reciterWidth {
		for _, closer := range `"]}` {
			setLogit(int(closer), step, 1)
		}
		for _, blank := range " \t\r\n" {
			setLogit(int(blank), step, -1)
		}
	}
	stepsDone := make([]int, len(tokens)) // once each token has been written
	for step, pieces := range append(slices.Clone(r.Steps), []string{r.End}) {
		for rank, piece := range pieces {
			id := slices.Index(tokens, spell(piece))
			for earlier := range step {
				setLogit(id, earlier, 10-float64(step)/10-float64(rank)/100)
			}
			setLogit(id, step, float64(20-rank))
			if step < len(r.Steps) {
				require.Zero(t, stepsDone[id], "the piece %q is repeated", piece)
				stepsDone[id] = step + 1
			}
		}
	}
	embedding := make([]float32, len(head))
	for id, steps := range stepsDone {
		embedding[id*reciterWidth+steps] = 1
	}
	return map[string][]float32{
		"token_embd.weight":  embedding,
		"output_norm.weight": slices.Repeat([]float32{1}, reciterWidth),
		"output.weight":      head,
	}
}

// spell writes a text in the byte alphabet of a vocabulary.
func spell(text string) string {
	alphabet := tokenize.Alphabet()
	var spelling strings.Builder
	for _, b := range []byte(text) {
		spelling.WriteRune(alphabet[b])
	}
	return spelling.String()
}

// rewrite returns a file in memory whose tensors are zero, except for those that have values.
func rewrite(
	t testing.TB, metadata gguf.Metadata, tensors []gguf.Tensor, values map[string][]float32,
) *gguf.File {
	t.Helper()
	var out bytes.Buffer
	err := gguf.Write(&out, metadata, tensors, func(w io.Writer, tensor gguf.Tensor) error {
		data := make([]byte, tensor.Size())
		if given, ok := values[tensor.Name]; ok {
			gguf.Encode(tensor.Type, data, given)
		}
		_, err := w.Write(data)
		return err
	})
	require.NoError(t, err)
	file, err := gguf.Read(bytes.NewReader(out.Bytes()), int64(out.Len()))
	require.NoError(t, err)
	return file
}
