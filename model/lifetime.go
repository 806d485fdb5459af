package model

import "sync"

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
