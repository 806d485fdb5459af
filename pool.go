package prism

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"prism/internal/abi"
	"prism/internal/machine"
)

// MaxThreads is the most threads that a pool may have.
const MaxThreads = 1024

// PoolOptions configures a [Pool]. The zero value suits this machine.
type PoolOptions struct {
	// Threads includes the calling one. The default is the physical cores, capped by affinity and cgroup
	// quota.
	Threads int
	ISA     ISA
	// Memory supplies scratch space. The default is [System].
	Memory Memory
}

// Pool is a set of C threads that run one operation at a time, and sleep when idle. It is safe for concurrent
// use: each goroutine calls it through its own [Runner].
type Pool struct {
	options PoolOptions
	users   int // guarded by sharedPools

	// mu is held for each whole operation, and guards the fields below.
	mu      sync.Mutex
	handle  uintptr  // of the C pool; 0 once closed
	scratch buffer   // for the kernels
	rotated buffer   // for a product's rotated input
	profile *Profile // or nil
}

// buffer is scratch space that grows with the largest request.
type buffer struct {
	memory Memory
	block  []byte
}

func (b *buffer) reserve(bytes int) (err error) {
	if bytes > len(b.block) {
		b.release()
		b.block, err = b.memory.Alloc(roundUp(bytes, blockAlign))
	}
	return err
}

func (b *buffer) release() {
	if b.block != nil {
		b.memory.Free(b.block)
		b.block = nil
	}
}

// sharedPools holds the open pools that use the system's memory.
var sharedPools struct {
	sync.Mutex
	open map[PoolOptions]*Pool
}

// OpenPool returns the pool with these options, starting it if nobody has it open. Sharing keeps two models
// from oversubscribing the machine; a pool with its own Memory is never shared. Close it once for each
// OpenPool.
func OpenPool(options PoolOptions) (*Pool, error) {
	options, err := options.Resolve()
	if err != nil {
		return nil, err
	}
	if options.Memory != System {
		return startPool(options)
	}
	sharedPools.Lock()
	defer sharedPools.Unlock()
	if pool := sharedPools.open[options]; pool != nil {
		pool.users++
		return pool, nil
	}
	pool, err := startPool(options)
	if err != nil {
		return nil, err
	}
	if sharedPools.open == nil {
		sharedPools.open = map[PoolOptions]*Pool{}
	}
	sharedPools.open[options] = pool
	return pool, nil
}

// Resolve checks the options and fills in the defaults that [OpenPool] would use.
func (o PoolOptions) Resolve() (_ PoolOptions, err error) {
	if o.Threads < 0 || o.Threads > MaxThreads {
		return o, fmt.Errorf("%d threads: the limit is 1 to %d", o.Threads, MaxThreads)
	}
	if o.Threads == 0 {
		o.Threads = min(machine.Cores(), MaxThreads)
	}
	if o.Memory == nil {
		o.Memory = System
	}
	o.ISA, err = o.ISA.resolve()
	return o, err
}

func startPool(options PoolOptions) (*Pool, error) {
	handle := abi.PoolNew(int(options.ISA), options.Threads)
	if handle == 0 {
		return nil, fmt.Errorf("the system would not start %d threads", options.Threads)
	}
	empty := buffer{memory: options.Memory}
	return &Pool{options: options, users: 1, handle: handle, scratch: empty, rotated: empty}, nil
}

// ISA returns the kernels that the pool runs.
func (p *Pool) ISA() ISA { return p.options.ISA }

// Threads returns the number of threads that share an operation.
func (p *Pool) Threads() int { return p.options.Threads }

// Close stops the threads if this was the last user, after any operation in flight. Later ones fail with
// [ErrClosed].
func (p *Pool) Close() {
	sharedPools.Lock()
	defer sharedPools.Unlock()
	p.users--
	if p.users != 0 {
		return
	}
	if p.options.Memory == System {
		delete(sharedPools.open, p.options)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	abi.PoolFree(p.handle)
	p.handle = 0
	p.scratch.release()
	p.rotated.release()
}

// ReadRate measures how many bytes a second the pool's threads can read from memory, which is the limit of
// decoding. It is the median of five passes over a block of the given size, which should be many times the
// CPU's caches.
func (p *Pool) ReadRate(bytes int) (float64, error) {
	block, err := System.Alloc(bytes)
	if err != nil {
		return 0, err
	}
	defer System.Free(block)
	machine.Interleave(block) // as weights are
	// Untouched pages all map to one page of zeros, which would stay in the cache.
	for i := 0; i < len(block); i += 4096 {
		block[i] = 1
	}
	k := p.NewRunner()
	if !k.begin() {
		return 0, k.err
	}
	defer k.end()
	k.args.list = abi.LendList(&k.lent, block)
	var rates [5]float64
	for i := range rates {
		start := time.Now()
		k.run(abi.OpRead, abi.Lend(&k.lent, &k.args.list))
		rates[i] = float64(bytes) / time.Since(start).Seconds()
	}
	slices.Sort(rates[:])
	return rates[len(rates)/2], k.err
}
