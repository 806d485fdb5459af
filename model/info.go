package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"prism"
	"prism/gguf"
	"prism/internal/machine"
	"prism/sample"
)

const (
	mostDefaultCacheBytes = 8 << 30
	// leastDefaultContext may take more than half of the free memory, on a machine that the weights nearly fill.
	leastDefaultContext = 4096
)

// Options configures a [Model]. The zero value suits this machine.
type Options struct {
	// Threads is the physical cores by default. Models with the same Threads and ISA share their threads.
	Threads int
	// ISA is by default the fastest set of kernels that the CPU and PRISM_ISA allow.
	ISA prism.ISA
	// Exact decodes weights to float32, never rounds activations and keeps a float32 cache. It is the slow yardstick.
	Exact bool
	// KV is the type of the attention cache. The default is int8; f16 for a model whose keys have a bias,
	// such as Qwen2; and f32 with Exact.
	KV prism.CacheType

	// MemoryBytes is the memory to plan with, by default what the system and any cgroup have available.
	MemoryBytes int64
	// StateBytes bounds the state of all sessions and checkpoints, by default to half of what the weights leave.
	StateBytes int64
	// CacheBytes bounds the prefix cache, by default to half of what then remains, up to 8 GiB. Negative disables it.
	CacheBytes int64
}

// Info describes a model and how it runs on this machine. Its slices must not be changed.
type Info struct {
	Config
	Name         string
	ChatTemplate string // empty if the file has none
	Rotated      bool   // some matrices expect Hadamard-transformed inputs
	Tied         bool   // the embedding is also the output head
	Parameters   int64
	Types        []TypeShare // most bytes first
	FileBytes    int64

	ISA     prism.ISA
	Threads int

	// WeightBytes is the memory that the weights take, which is also what a decode step reads. An embedding that is
	// not the output head stays in the file. From [Inspect] it is an estimate.
	WeightBytes int64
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

// Sampling returns the recommended sampling for replies with or without a reasoning block: the file's own settings,
// else its publisher's, else llama.cpp's.
func (i Info) Sampling(thinking bool) sample.Options {
	if thinking {
		return i.thinkingSampling
	}
	return i.sampling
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
	return m.info, nil
}

// describe returns a model whose weights are checked against its configuration but not loaded.
func describe(file *gguf.File, options Options) (*Model, error) {
	options, err := options.resolve()
	if err != nil {
		return nil, err
	}
	options.KV = cmp.Or(options.KV, defaultCacheType(file, options.Exact))
	m := &Model{file: file, options: options, info: Info{FileBytes: file.Size, ISA: options.ISA, Threads: options.Threads}}
	if m.info.Config, err = readConfig(file); err != nil {
		return nil, err
	}
	rotations, err := readRotations(file, &m.info.Config)
	if err != nil {
		return nil, err
	}
	if m.weights, err = bind(file, &m.info.Config, rotations); err != nil {
		return nil, err
	}
	m.info.Rotated, m.info.Tied = rotations != nil, m.weights.head.tensor.Name == embeddingName
	m.info.countTensors(file.Tensors)
	m.layout = newLayout(&m.info.Config, options.KV, LayerRange{0, m.info.Layers})
	if m.layout.cache.Layers > 0 && m.layout.pageBytes == 0 {
		return nil, unsupported("its %d key heads are too many", m.info.KVHeads)
	}
	return m, cmp.Or(m.info.readAdvice(file), m.planMemory())
}

func defaultCacheType(file *gguf.File, exact bool) prism.CacheType {
	isKeyBias := func(t gguf.Tensor) bool { return strings.HasSuffix(t.Name, ".attn_k.bias") }
	switch {
	case exact:
		return prism.CacheF32
	case slices.ContainsFunc(file.Tensors, isKeyBias):
		// int8 sets apart what a page's keys share, but RoPE may turn a large bias from one key to the next.
		return prism.CacheF16
	default:
		return prism.CacheInt8
	}
}

func (o Options) resolve() (Options, error) {
	switch {
	case !o.KV.Valid():
		return o, invalid("cache type %d is unknown", o.KV)
	case o.MemoryBytes < 0 || o.StateBytes < 0:
		return o, invalid("a memory budget is negative")
	}
	if o.MemoryBytes == 0 {
		o.MemoryBytes = machine.FreeMemory()
	}
	pool, err := prism.PoolOptions{Threads: o.Threads, ISA: o.ISA}.Resolve()
	o.Threads, o.ISA = pool.Threads, pool.ISA
	return o, err
}

func (i *Info) readAdvice(file *gguf.File) error {
	k := &keys{metadata: file.Metadata}
	i.Name, i.ChatTemplate = optional(k, "general.name", ""), optional(k, "tokenizer.chat_template", "")
	var plainErr, thinkingErr error
	i.sampling, plainErr = samplingDefaults(file, i, false)
	i.thinkingSampling, thinkingErr = samplingDefaults(file, i, true)
	return cmp.Or(k.err, plainErr, thinkingErr)
}

func (i *Info) countTensors(tensors []gguf.Tensor) {
	for _, t := range tensors {
		if isDraftTensor(t.Name, &i.Config) {
			continue
		}
		at := slices.IndexFunc(i.Types, func(share TypeShare) bool { return share.Type == t.Type })
		if at < 0 {
			at, i.Types = len(i.Types), append(i.Types, TypeShare{Type: t.Type})
		}
		i.Types[at].Tensors++
		i.Types[at].Bytes += t.Size()
		i.Parameters += int64(t.Weights())
	}
	slices.SortStableFunc(i.Types, func(a, b TypeShare) int { return cmp.Compare(b.Bytes, a.Bytes) })
}

// planMemory divides the memory that the weights leave. It runs again after loading, when their size is known exactly.
func (m *Model) planMemory() (err error) {
	i, o, l := &m.info, m.options, m.layout
	if i.WeightBytes, err = m.weights.bytes(o.ISA, o.Exact); err != nil {
		return err
	}
	i.TokenBytes, i.SessionBytes = int64(l.pageBytes/prism.PageTokens), l.sessionBytes(0)
	i.MemoryBytes = o.MemoryBytes
	free := max(o.MemoryBytes-i.WeightBytes-m.scratchBytes(), 0)
	i.StateBytes = cmp.Or(o.StateBytes, max(free/2, min(free, l.sessionBytes(leastDefaultContext))))
	i.CacheBytes = max(cmp.Or(o.CacheBytes, min((free-i.StateBytes)/2, mostDefaultCacheBytes)), 0)
	i.DefaultContext = l.tokensWithin(i.StateBytes, i.Context)
	return nil
}

// scratchBytes allows for a step of the default size, and as much again for the kernels' copies of its rows.
func (m *Model) scratchBytes() int64 {
	return 2 * int64(m.batchSize(0)) * int64(m.info.scratchRowBytes())
}

// checkFit refuses a model that leaves no room for the shortest session.
func (m *Model) checkFit() error {
	session := m.layout.sessionBytes(1)
	if needed := m.info.WeightBytes + m.scratchBytes() + session; needed > m.info.MemoryBytes {
		return &MemoryError{What: "the model", Needed: needed, Available: m.info.MemoryBytes, Total: needed}
	}
	if session > m.info.StateBytes {
		return &MemoryError{What: "a session", Needed: session, Available: m.info.StateBytes}
	}
	return nil
}
