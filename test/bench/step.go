package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
)

// A result is all that was measured of one controller.
type result struct {
	name    string
	figures map[figure]float64
	steps   []step
}

// A step is what one stretch of a scenario cost.
type step struct {
	name   string
	length time.Duration
	// The CPU time is the step's own, and the memory is as at its end.
	controller, sandbox, bench usage
	calls                      calls
	requests                   requests
}

// calls are by action.
type calls map[string]cloudsim.CallCount

func (c calls) total() (sum cloudsim.CallCount) {
	for _, t := range c {
		sum = sum.Plus(t)
	}
	return sum
}

// measure runs one step, within the timeout.
func (s *stage) measure(ctx context.Context, name string, work func(context.Context) error) (st step, _ error) {
	s.say("%s: %s", s.controller.name, name)
	err := s.within(ctx, name, func(ctx context.Context) error {
		before, err := s.read(ctx)
		if err != nil {
			return err
		}
		finishProfiles, began := s.profile(ctx, name), time.Now()
		if err := work(ctx); err != nil {
			return err
		}
		length := time.Since(began)
		st, err = s.read(ctx)
		st.name, st.length = name, length
		st.subtract(before)
		return errors.Join(err, finishProfiles())
	})
	if err == nil {
		s.result.steps = append(s.result.steps, st)
	}
	return st, err
}

// read returns the totals so far, but only the requests since the last reading.
func (s *stage) read(ctx context.Context) (now step, _ error) {
	var errs [5]error
	now.controller, errs[0] = usageOf(s.processes...)
	now.sandbox, errs[1] = usageOf(s.plane)
	now.bench, errs[2] = readUsage(os.Getpid())
	now.calls, errs[3] = s.console.CallCounts(ctx, control.Scope{})
	now.requests, errs[4] = s.audit.next()
	return now, errors.Join(errs[:]...)
}

func (st *step) subtract(before step) {
	st.controller.cpu -= before.controller.cpu
	st.sandbox.cpu -= before.sandbox.cpu
	st.bench.cpu -= before.bench.cpu
	for action, t := range st.calls {
		if st.calls[action] = t.Minus(before.calls[action]); t == before.calls[action] {
			delete(st.calls, action)
		}
	}
}

// awaitQuiet waits until neither a Machine nor the cloud has been changed for a
// while, so that work which a controller puts off is counted too.
func (s *stage) awaitQuiet(ctx context.Context) error {
	last, since := -1, time.Now()
	return poll(ctx, func(ctx context.Context) (bool, error) {
		tallies, err := s.console.CallCounts(ctx, control.Scope{})
		if now := calls(tallies).total().Mutating +
			look(s.machines, func(c *census) int { return c.changes }); now != last {
			last, since = now, time.Now()
		}
		return time.Since(since) >= s.quiet, err
	})
}

func (s *stage) record(what measure, size int, value float64) {
	s.result.figures[figure{what, size}] = value
}
