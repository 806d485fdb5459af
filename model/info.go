package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/machine"
	"prism/model/internal/forward"
	"prism/sample"
)

// Options configures a [Model]. The zero value suits this machine.
type Options struct {
	// Threads is the physical cores by default. Models with the same Threads and ISA share their threads.
	Threads int
	// ISA is by default the fastest set of kernels that the CPU and PRISM_ISA allow.
	ISA prism.ISA
	// Exact decodes weights to float32, never rounds activations and keeps a float32 cache. It is the slow
	// yardstick.
	Exact bool
	// KV is the type of the attention cache. The default is int8; f16 for a model whose keys have a bias,
	// such as Qwen2; and f32 with Exact.
	KV prism.CacheType

	// Draft is the path of a file that guesses tokens for the model, which makes decoding faster and changes
	// no result: a small model with the same vocabulary, or a side file with an MTP block for this model.
	Draft string
	// NoMTP leaves the block for multi-token prediction in the model's own file unread. By default it drafts.
	NoMTP bool

	// ChatTemplate, if not empty, is the Jinja source of a template to use in place of the file's.
	ChatTemplate string

	// MemoryBytes is the memory to plan with, by default what the system and any cgroup have available.
	MemoryBytes int64
	// StateBytes is the size of the one pool that holds sessions, checkpoints and the prefix cache. By
	// default it is what the weights leave of MemoryBytes, or three quarters of what they leave of the
	// system's memory.
	StateBytes int64
	// CacheBytes bounds the prefix cache's share of that pool, by default to 8 GiB or to one full context if
	// that is more. The cache gives way whenever a session needs the memory. Negative disables it.
	CacheBytes int64
	// PromptCache, if it has a folder, keeps the prefix cache on disk as well.
	PromptCache PromptCache
}

type (
	// Config is a model's architecture and dimensions.
	Config = arch.Config
	// RoPE describes a model's rotary position embedding.
	RoPE = arch.RoPE
	// DeltaNet is the shape of a Gated DeltaNet layer.
	DeltaNet = arch.DeltaNet
	// Experts is the shape of a mixture of experts.
	Experts = arch.Experts
)

// Info describes a model and how it runs on this machine. Its slices must not be changed.
type Info struct {
	Config
	Name         string
	Purpose      Purpose
	ChatTemplate string // empty if the file has none
	ToolTemplate string // for requests with tools, if the file has a second template
	Rotated      bool   // some matrices expect Hadamard-transformed inputs
	Tied         bool   // the embedding is also the output head
	MTP          bool   // a block for multi-token prediction drafts
	Parameters   int64
	Types        []TypeShare // most bytes first
	FileBytes    int64

	ISA     prism.ISA
	Threads int
	KV      prism.CacheType // never CacheDefault

	// WeightBytes is the memory that the weights take. An embedding that is not the output head stays in the
	// file. From [Inspect] it is an estimate.
	WeightBytes int64
	// DraftBytes is the drafters' share of WeightBytes.
	DraftBytes int64
	// DecodeBytes is the share that a decode step reads: neither drafters nor the experts that it skips.
	DecodeBytes int64
	// WorkBytes is allowed for the activations of a step, the tokenizer, the logits and a draft model's
	// state.
	WorkBytes int64
	// TokenBytes is a session's state for each token, and SessionBytes the most that it needs besides.
	TokenBytes, SessionBytes int64
	// MemoryBytes, StateBytes and CacheBytes are those of [Options], with defaults filled in.
	MemoryBytes, StateBytes, CacheBytes int64
	// DefaultContext is the trained context, cut to what StateBytes holds. It is 0 if the model does not fit.
	DefaultContext int

	sampling, thinkingSampling sample.Options
}

// TypeShare is the part of a model's tensors that has one type.
type TypeShare struct {
	Type    gguf.Type
	Tensors int
	Bytes   int64 // in the file
}

// Inspect checks a model's header as [Open] does and describes it, without reading any weights.
func Inspect(path string, options Options) (Info, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := InspectFile(file, options)
	if err != nil {
		return Info{}, fmt.Errorf("%s: %w", path, err)
	}
	return info, nil
}

// InspectFile is like [Inspect] for a file that is open already, and stays so.
func InspectFile(file *gguf.File, options Options) (Info, error) {
	m, err := describe(file, options)
	if err != nil {
		return Info{}, err
	}
	m.closeDraftFile()
	return m.info, nil
}

// describe returns a model whose weights are checked against its configuration but not loaded.
func describe(file *gguf.File, options Options) (*Model, error) {
	m, err := describeWith(file, options)
	if err != nil || !m.crowdedByMTP() {
		return m, err
	}
	options.NoMTP = true
	m, err = describeWith(file, options)
	if err == nil {
		m.drafters.mtpFault = errors.New("there is no memory for it")
	}
	return m, err
}

// describeWith is describe with exactly the drafters that the options call for.
func describeWith(file *gguf.File, options Options) (_ *Model, err error) {
	options, err = options.resolve()
	if err != nil {
		return nil, err
	}
	weights, err := forward.Bind(file)
	if err != nil {
		return nil, err
	}
	options.KV = cmp.Or(options.KV, defaultCacheType(weights, options.Exact))
	m := &Model{file: file, options: options, weights: weights}
	defer func() {
		if err != nil {
			m.closeDraftFile()
		}
	}()
	if err := m.bindDrafters(); err != nil {
		return nil, err
	}
	m.stack, err = weights.Stack(0, weights.Config.Layers, options.KV)
	if err != nil {
		return nil, err
	}
	m.info = Info{
		Config:      weights.Config,
		Purpose:     purposeOf(&weights.Config),
		Rotated:     weights.Rotated(),
		Tied:        weights.Tied(),
		MTP:         weights.HasMTP(),
		FileBytes:   file.Size,
		ISA:         options.ISA,
		Threads:     options.Threads,
		KV:          options.KV,
		MemoryBytes: options.MemoryBytes,
	}
	if options.MemoryBytes == 0 {
		m.info.MemoryBytes = machine.FreeMemory()
	}
	m.info.countTensors(file.Tensors)
	if err := m.info.readAdvice(file); err != nil {
		return nil, err
	}
	if options.ChatTemplate != "" {
		m.info.ChatTemplate = options.ChatTemplate
		m.info.ToolTemplate = ""
	}
	return m, m.planMemory()
}

func defaultCacheType(weights *forward.Weights, exact bool) prism.CacheType {
	switch {
	case exact:
		return prism.CacheF32
	case weights.HasKeyBias():
		// int8 sets apart what a page's keys share, but RoPE may turn a large bias from one key to the next.
		return prism.CacheF16
	}
	return prism.CacheInt8
}

func (o Options) resolve() (Options, error) {
	switch {
	case !o.KV.Valid():
		return o, invalid("cache type %d is unknown", o.KV)
	case o.MemoryBytes < 0 || o.StateBytes < 0:
		return o, invalid("a memory budget is negative")
	}
	pool, err := prism.PoolOptions{Threads: o.Threads, ISA: o.ISA}.Resolve()
	o.Threads = pool.Threads
	o.ISA = pool.ISA
	return o, err
}

func (i *Info) countTensors(tensors []gguf.Tensor) {
	for _, t := range tensors {
		if arch.IsDraftTensor(&i.Config, t.Name) || arch.IsBundled(&i.Config, t.Name) {
			continue
		}
		at := slices.IndexFunc(i.Types, func(share TypeShare) bool { return share.Type == t.Type })
		if at < 0 {
			at = len(i.Types)
			i.Types = append(i.Types, TypeShare{Type: t.Type})
		}
		i.Types[at].Tensors++
		i.Types[at].Bytes += t.Size()
		i.Parameters += int64(t.Weights())
	}
	slices.SortStableFunc(i.Types, func(a, b TypeShare) int { return cmp.Compare(b.Bytes, a.Bytes) })
}

// Purpose is what a model was trained to do.
type Purpose int

// The purposes.
const (
	ForText      Purpose = iota // it writes: see [Session.Generate]
	ForEmbedding                // see [Model.Embed]
	ForReranking                // see [Model.Rerank]
)

// String completes the sentence "The model is for".
func (p Purpose) String() string {
	switch p {
	case ForEmbedding:
		return "embedding"
	case ForReranking:
		return "reranking"
	}
	return "chat and text"
}

func purposeOf(c *arch.Config) Purpose {
	switch c.Retrieval.Pooling {
	case arch.PoolNone:
		return ForText
	case arch.PoolRank:
		return ForReranking
	}
	return ForEmbedding
}

// Require returns nil if the model has the purpose. Otherwise the error, which wraps [ErrInvalid], says what
// the model is for.
func (i Info) Require(wanted Purpose) error {
	if i.Purpose == wanted {
		return nil
	}
	uses := map[Purpose]string{
		ForText:      "`prism run` or /v1/chat/completions",
		ForEmbedding: "`prism embed` or /v1/embeddings",
		ForReranking: "/v1/rerank",
	}
	return invalid("%.100s is a model for %v, not for %v: use it with %s",
		cmp.Or(i.Name, "this"), i.Purpose, wanted, uses[i.Purpose])
}

// MaxTextTokens returns the most tokens that [Model.Embed] takes in a text by default, or [Model.Rerank] in a
// query with one document. It is what the model's makers advise, and counts the tokens that frame a text.
func (i Info) MaxTextTokens() int {
	return min(cmp.Or(i.Retrieval.TextLength, i.Context), i.DefaultContext)
}
