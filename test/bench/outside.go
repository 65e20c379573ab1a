package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/sandbox/control"
)

// A probe is a Machine whose instance is changed behind the controller's back.
type probe struct {
	name, instance string
	// state is the Machine's annotation before that.
	state string
}

func (s *stage) probes(ctx context.Context, count int) ([]probe, error) {
	instances, err := s.console.Instances(ctx, control.Scope{})
	if err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for _, i := range instances {
		ids[strings.ToLower(i.ProviderID)] = i.ID
	}
	var probes []probe
	for _, m := range s.machines.spread(count) {
		id, ok := ids[strings.ToLower(m.Spec.ProviderID)]
		if !ok {
			return nil, fmt.Errorf("no instance has the provider ID %q of Machine %s", m.Spec.ProviderID,
				m.Metadata.Name)
		}
		probes = append(probes, probe{m.Metadata.Name, id, m.Metadata.Annotations.State})
	}
	return probes, nil
}

// outside terminates instances one at a time, each in a quiet fleet, because a
// controller may poll faster while something changes. The pauses grow by a fraction
// of the quiet period, so that each meets another phase of a poll up to that long.
func (s *stage) outside(what measure) func(context.Context, int) error {
	return func(ctx context.Context, size int) error {
		probes, err := s.probes(ctx, s.samples)
		if err != nil {
			return err
		}
		_, err = s.measure(ctx, fmt.Sprint("outside terminations at ", size), func(ctx context.Context) error {
			var worst time.Duration
			for n, p := range probes {
				if err := sleep(ctx, s.quiet+s.quiet*time.Duration(n)/time.Duration(len(probes))); err != nil {
					return err
				}
				began := time.Now()
				if err := s.console.Act(ctx, control.Terminate, p.instance); err != nil {
					return err
				}
				if err := s.machines.await(
					ctx,
					func(c *census) bool { return c.byName[p.name].Status.Phase == machinev1.PhaseFailed },
				); err != nil {
					return err
				}
				worst = max(worst, time.Since(began))
			}
			s.record(what, size, worst.Seconds())
			return nil
		})
		return err
	}
}

// playRestart stops one instance in a hundred while the controller is away. Looking
// at an unchanged Machine leaves no trace, but a controller that cannot tell which
// were stopped must verify all to report them.
func (s *stage) playRestart(ctx context.Context, size int) error {
	probes, err := s.probes(ctx, max(2, size/100))
	if err != nil {
		return err
	}
	s.stopController(syscall.SIGTERM)
	if err := s.liftQuotas(ctx, false); err != nil {
		return err
	}
	if err := s.actOn(ctx, control.Stop, probes); err != nil {
		return err
	}
	st, err := s.measure(ctx, fmt.Sprint("restart with ", size), func(ctx context.Context) error {
		began := time.Now()
		if err := s.startController(); err != nil {
			return err
		}
		if err := s.awaitProbes(ctx, probes, false); err != nil {
			return err
		}
		s.record(restartTime, size, time.Since(began).Seconds())
		return s.awaitQuiet(ctx)
	})
	if err != nil {
		return err
	}
	others := 0
	for name, writes := range st.requests.machineWrites {
		if !slices.ContainsFunc(probes, func(p probe) bool { return p.name == name }) {
			others += writes
		}
	}
	s.record(restartWrites, size, float64(others))
	s.record(restartMemory, size, st.controller.peak)
	return s.within(ctx, "start the stopped instances", func(ctx context.Context) error {
		if err := s.actOn(ctx, control.Start, probes); err != nil {
			return err
		}
		if err := s.awaitProbes(ctx, probes, true); err != nil {
			return err
		}
		return s.awaitQuiet(ctx)
	})
}

// actOn returns when the instances have finished stopping or starting.
func (s *stage) actOn(ctx context.Context, verb control.Verb, probes []probe) error {
	for _, p := range probes {
		if err := s.console.Act(ctx, verb, p.instance); err != nil {
			return err
		}
	}
	if verb == control.Stop {
		return sleep(ctx, s.shutdown)
	}
	return sleep(ctx, s.boot+s.join)
}

// awaitProbes waits until each one's state is as it was before, or is not.
func (s *stage) awaitProbes(ctx context.Context, probes []probe, asBefore bool) error {
	return s.machines.await(ctx, func(c *census) bool {
		return !slices.ContainsFunc(probes, func(p probe) bool {
			return (c.byName[p.name].Metadata.Annotations.State == p.state) != asBefore
		})
	})
}
