// Package model runs llama, qwen2, qwen3, qwen35 and BitNet models from GGUF files, Qwen's mixtures of
// experts, and bert for [Model.Embed] and [Model.Rerank].
//
// A [Model] holds weights and is safe for concurrent use. A [Session] holds one sequence. Sessions that are
// used from different goroutines share forward steps and memory by themselves.
//
// With one set of kernels, a sequence's logits are the same bit for bit however it came about: whatever the
// threads, the batch sizes and the other sessions, and through any rollback, rewind, restore, reuse, pause or
// speculation. The exception is [SessionOptions.Chunkwise], with which they agree to rounding.
package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"prism"
	"prism/gguf"
	"prism/model/internal/forward"
	"prism/model/internal/schedule"
	"prism/model/internal/state"
	"prism/model/internal/textbatch"
	"prism/sample"
	"prism/tokenize"
)

// Model is an open model. It is immutable and safe for concurrent use.
type Model struct {
	info        Info
	options     Options // with defaults filled in, except those of the memory budgets
	file        *gguf.File
	parent      *Model // whose file and other weights a variant uses
	weights     *forward.Weights
	stack       *forward.Stack // of a session that runs every layer
	fingerprint [sha256.Size]byte
	drafters    drafters
	tokenizer   *tokenize.Tokenizer
	vocabulary  *sample.Vocabulary
	vision      atomic.Pointer[vision] // nil until it is given a projector

	threads   *prism.Pool
	arena     prism.Arena // holds the matrices
	states    *state.Pool
	disk      *state.Disk // nil without a prompt cache
	pass      *forward.Pass
	scheduler *schedule.Scheduler[*forward.Segment]

	encoders textbatch.Encoders // of BERT

	lifetime lifetime
	open     context.Context // ends at Close
	shut     context.CancelCauseFunc
}

// Open loads the model in a GGUF file, or in the parts of a split one. The file stays open until
// [Model.Close]. A model that does not fit in memory is refused with a [*MemoryError].
func Open(ctx context.Context, path string, options Options) (*Model, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	m, err := Load(ctx, file, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Load is like [Open] for a file that is open already, perhaps in memory. It takes the file over, even if it
// fails.
func Load(ctx context.Context, file *gguf.File, options Options) (*Model, error) {
	m, err := describe(file, options)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if err := cmp.Or(m.checkFit(), options.PromptCache.Prepare()); err != nil {
		m.freeWeights()
		return nil, err
	}
	return m.start(func() error { return m.read(ctx) })
}

// start brings a described model to life, with read to supply its matrices, embedding and tokenizer.
func (m *Model) start(read func() error) (*Model, error) {
	if err := m.loadWeights(read); err != nil {
		m.freeWeights()
		return nil, err
	}
	m.fingerprint = m.weights.Fingerprint()
	m.states = state.NewPool(m.info.StateBytes, m.info.CacheBytes)
	m.openPromptCache()
	runner := m.threads.NewRunner()
	m.pass = m.weights.NewPass(runner)
	worker := &worker{Runner: runner, passes: map[*forward.Weights]*forward.Pass{m.weights: m.pass}}
	m.startDrafters(worker)
	m.scheduler = schedule.New(worker)
	m.lifetime.init(m.free)
	m.open, m.shut = context.WithCancelCause(context.Background())
	return m, nil
}

func (m *Model) loadWeights(read func() error) error {
	threads, err := prism.OpenPool(prism.PoolOptions{Threads: m.options.Threads, ISA: m.options.ISA})
	if err != nil {
		return err
	}
	m.threads = threads
	if err := m.weights.LoadVectors(); err != nil {
		return err
	}
	if err := read(); err != nil {
		return err
	}
	if m.info.IsEncoder() {
		if err := m.encoders.Start(m.weights, m.threads); err != nil {
			return err
		}
	}
	// Only now is the size of the weights known exactly.
	if err := m.planMemory(); err != nil {
		return err
	}
	return m.checkFit()
}

// read loads the tokenizer and the embedding beside the matrices. It reports the first error in that order,
// whichever came first in time.
func (m *Model) read(ctx context.Context) error {
	matrixCtx, stopMatrices := context.WithCancel(ctx)
	defer stopMatrices()
	var beside errgroup.Group
	beside.Go(func() error {
		if err := m.readTokenizer(); err != nil {
			stopMatrices()
			return err
		}
		return m.weights.LoadEmbedding(ctx)
	})
	err := m.weights.LoadMatrices(matrixCtx, m.packer())
	if err := cmp.Or(beside.Wait(), err); err != nil {
		return err
	}
	return m.loadDrafters(ctx)
}

func (m *Model) packer() forward.Packer {
	return forward.Packer{Pool: m.threads, Memory: &m.arena, Exact: m.options.Exact}
}

func (m *Model) readTokenizer() error {
	tokenizer, err := tokenize.New(m.file.Metadata)
	if err != nil {
		return err
	}
	if tokenizer.Size() > m.info.Vocabulary {
		return fmt.Errorf("the tokenizer has %d tokens but the embedding only %d rows",
			tokenizer.Size(), m.info.Vocabulary)
	}
	text := func(id int32) []byte {
		if tokenizer.Kind(id) != tokenize.Normal {
			return nil
		}
		return tokenizer.Bytes(id)
	}
	m.tokenizer = tokenizer
	m.vocabulary = sample.NewVocabulary(m.info.Vocabulary, text, tokenizer.Ends())
	return nil
}

// Info describes the model.
func (m *Model) Info() Info { return m.info }

// Tokenizer returns the model's tokenizer, which outlives Close.
func (m *Model) Tokenizer() *tokenize.Tokenizer { return m.tokenizer }

// Health returns nil if the model can still run. It notices a closed model, and a model file that has been
// rewritten or cut, which fails requests with [ErrFileChanged] or [gguf.ErrTruncated]. It reads a few rows of
// the file, and never waits for a step.
func (m *Model) Health() error {
	if err := m.lifetime.enter(); err != nil {
		return err
	}
	defer m.lifetime.leave()
	return m.weights.CheckFile()
}

// Close ends the calls in progress with [ErrClosed], waits for them, and frees the model with all its
// sessions and checkpoints. It does not wait for a call that is inside its caller's loop body or callback;
// the memory is then freed when that call returns. The error is always nil.
func (m *Model) Close() error {
	m.shut(errModelClosed)
	m.lifetime.close()
	return nil
}

func (m *Model) free() {
	m.disk.Close()
	m.states.Close()
	m.pass.Close()
	m.drafters.small.close()
	m.vision.Load().close()
	m.freeWeights()
}

func (m *Model) freeWeights() {
	m.encoders.Close()
	m.arena.Close()
	m.closeDraftFile()
	if m.threads != nil {
		m.threads.Close()
	}
	if m.parent != nil {
		m.parent.lifetime.release()
	} else {
		_ = m.file.Close() // it was only read
	}
}

// A lifetime keeps a model's memory until it is closed and its last call has returned.
type lifetime struct {
	free func()

	mu      sync.Mutex
	idle    sync.Cond
	closed  bool
	calls   int
	working int // the calls that are not in a caller's code, which may itself be closing the model
}

func (l *lifetime) init(free func()) {
	l.free = free
	l.idle.L = &l.mu
}

// enter and leave surround a call.
func (l *lifetime) enter() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return errModelClosed
	}
	l.calls++
	l.working++
	return nil
}

func (l *lifetime) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls--
	if l.calls == 0 && l.closed {
		l.free()
	}
	l.working--
	l.idle.Broadcast()
}

// pause and resume surround code that close must not wait for.
func (l *lifetime) pause()  { l.addWorking(-1) }
func (l *lifetime) resume() { l.addWorking(1) }

// retain and release keep the memory as a call does, without making close wait.
func (l *lifetime) retain() error {
	err := l.enter()
	if err == nil {
		l.pause()
	}
	return err
}

func (l *lifetime) release() {
	l.resume()
	l.leave()
}

func (l *lifetime) addWorking(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.working += n
	l.idle.Broadcast()
}

func (l *lifetime) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed && l.calls == 0 {
		l.free()
	}
	l.closed = true
	for l.working > 0 {
		l.idle.Wait()
	}
}
