// Package sched is the controllers' only source of time and concurrency, so that
// a simulation can run them in one goroutine on a fake clock. Start with Scheduler.
package sched

import (
	"context"
	"sync"
	"time"
)

// A Scheduler tells the time and runs work off the caller's goroutine.
type Scheduler interface {
	Now() time.Time
	// After runs task once d has passed. The task never runs inside the call to After, so the caller
	// may have locked a mutex that the task needs. cancel stops a task that has not begun.
	After(d time.Duration, task func(context.Context)) (cancel func())
}

// Real runs each task in a goroutine, on the system's clock.
type Real struct {
	ctx  context.Context
	stop context.CancelFunc

	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// NewReal returns a scheduler whose tasks get ctx's values, and run until Close.
func NewReal(ctx context.Context) *Real {
	r := &Real{}
	r.ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

// Now implements Scheduler.
func (*Real) Now() time.Time { return time.Now() }

// After implements Scheduler.
func (r *Real) After(d time.Duration, task func(context.Context)) (cancel func()) {
	timer := time.AfterFunc(d, func() {
		r.mu.Lock()
		if r.closed {
			r.mu.Unlock()
			return
		}
		r.running.Add(1)
		r.mu.Unlock()
		defer r.running.Done()
		task(r.ctx)
	})
	return func() { timer.Stop() }
}

// Close cancels the running tasks, waits for them, and starts no more.
func (r *Real) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.stop()
	r.running.Wait()
}
