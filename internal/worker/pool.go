// Package worker runs a client's goroutines, so that closing the client can wait for them.
package worker

import (
	"sync"
	"time"
)

// maxIdle goroutines are kept for reuse. A new one would grow its stack on every trip through go-redis.
const maxIdle = 16

// A Pool runs functions on reused goroutines. The zero value is ready.
type Pool struct {
	mu      sync.Mutex
	idle    []chan func()
	alive   int
	drained chan struct{} // set by Close; closed when no goroutine is left
}

// Go runs fn on another goroutine, without blocking. It also works after Close.
func (p *Pool) Go(fn func()) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		inbox := p.idle[last]
		p.idle = p.idle[:last]
		p.mu.Unlock()
		inbox <- fn
		return
	}
	p.alive++
	p.mu.Unlock()
	go p.work(fn)
}

func (p *Pool) work(fn func()) {
	defer p.exit()
	inbox := make(chan func(), 1)
	for fn != nil {
		fn()
		if !p.rest(inbox) {
			return
		}
		fn = <-inbox
	}
}

func (p *Pool) rest(inbox chan func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained != nil || len(p.idle) == maxIdle {
		return false
	}
	p.idle = append(p.idle, inbox)
	return true
}

func (p *Pool) exit() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.alive--; p.alive == 0 && p.drained != nil {
		close(p.drained)
		p.drained = make(chan struct{})
	}
}

// Close ends the idle goroutines and waits up to patience for the busy ones.
func (p *Pool) Close(patience time.Duration) {
	drained := make(chan struct{})
	p.mu.Lock()
	p.drained = drained
	for _, inbox := range p.idle {
		close(inbox)
	}
	p.idle = nil
	alive := p.alive
	p.mu.Unlock()
	if alive > 0 {
		Wait(drained, patience)
	}
}

// Wait waits up to d for done, and reports whether it came.
func Wait(done <-chan struct{}, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}
