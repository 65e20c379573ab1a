package main

import (
	"context"
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/internal/sandbox/manifest"
)

// grow times an empty set's growth, in a step that lasts until then returns. A time
// counts only if each Machine cost exactly one instance.
func (s *stage) grow(
	ctx context.Context, name string, what measure, size int, then func(context.Context) error,
) (step, error) {
	if err := s.within(ctx, name, s.awaitQuiet); err != nil {
		return step{}, err
	}
	var took time.Duration
	st, err := s.measure(ctx, name, func(ctx context.Context) error {
		began := time.Now()
		if err := s.scale(ctx, size); err != nil {
			return err
		}
		if err := s.machines.await(ctx, func(c *census) bool { return c.allRunning(size) }); err != nil {
			return err
		}
		took = time.Since(began)
		return then(ctx)
	})
	if err != nil {
		return st, err
	}
	instances, err := s.console.Instances(ctx, control.Scope{})
	if err != nil {
		return st, err
	}
	if len(instances) != size {
		return st, fmt.Errorf("%s: %d instances were launched for %d Machines", name, len(instances), size)
	}
	s.record(what, size, took.Seconds())
	return st, nil
}

// refill deletes the failed Machines, and waits for a full and quiet set.
func (s *stage) refill(ctx context.Context, size int) error {
	failed := look(s.machines, func(c *census) (names []string) {
		for name, m := range c.byName {
			if m.Status.Phase == machinev1.PhaseFailed {
				names = append(names, name)
			}
		}
		return names
	})
	for _, name := range failed {
		if err := s.client.Delete(ctx,
			&machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: manifest.Namespace, Name: name}}); err != nil {
			return err
		}
	}
	if err := s.machines.await(ctx, func(c *census) bool { return c.allRunning(size) }); err != nil {
		return err
	}
	return s.awaitQuiet(ctx)
}

// empty scales to zero, and returns how long it took until no Machine, instance or
// side resource was left.
func (s *stage) empty(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	if err := s.scale(ctx, 0); err != nil {
		return 0, err
	}
	if err := s.machines.await(ctx, func(c *census) bool { return len(c.byName) == 0 }); err != nil {
		return 0, err
	}
	var asked time.Time
	err := poll(ctx, func(ctx context.Context) (bool, error) {
		asked = time.Now()
		instances, err := s.console.Instances(ctx, control.Scope{})
		if err != nil {
			return false, err
		}
		for _, i := range instances {
			if i.State(asked) != cloudsim.Terminated {
				return false, nil
			}
		}
		left, err := s.console.SideResources(ctx, control.Scope{})
		return len(left) == 0, err
	})
	return asked.Sub(began), err
}
