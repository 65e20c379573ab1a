package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/race"
)

// take applies the plan's step. A Machine that cannot be patched holds up nothing else.
func (r *Reconciler) take(ctx context.Context, v view) error {
	var refused error
	for _, e := range v.plan.Step.Patch {
		if _, err := r.API.PatchMachine(ctx, e.From, e.To); err == nil {
			r.tell(ctx, v, e)
		} else if refused == nil && race.Ignore(err) != nil {
			refused = fmt.Errorf("patch Machine %s: %w", e.From.Name, err)
		}
	}
	return cmp.Or(race.Ignore(r.scale(ctx, v)), refused)
}

// scale stops at the first failure, which the next pass sees the result of.
func (r *Reconciler) scale(ctx context.Context, v view) error {
	log, set, step := logr.FromContextOrDiscard(ctx), v.set, v.plan.Step
	for _, m := range step.Adopt {
		if _, err := r.API.PatchMachine(ctx, m, rules.Adopted(set, m)); err != nil {
			return fmt.Errorf("adopt Machine %s: %w", m.Name, err)
		}
		log.Info("Adopted", "machine", m.Name)
	}
	err := inWaves(step.Delete, r.Writers, func(m *machinev1.Machine) error {
		if err := r.API.DeleteMachine(ctx, m); err != nil {
			return fmt.Errorf("delete Machine %s: %w", m.Name, err)
		}
		log.Info("Deleted", "machine", m.Name)
		return nil
	})
	if err != nil {
		return err
	}
	for _, e := range step.Replace {
		marked, err := r.API.PatchMachine(ctx, e.From, e.To)
		if err == nil {
			err = r.API.DeleteMachine(ctx, marked)
		}
		if err != nil {
			return fmt.Errorf("replace Machine %s: %w", e.From.Name, err)
		}
		r.tell(ctx, v, e)
	}
	return inWaves(step.Create, r.Writers, func(m *machinev1.Machine) error {
		machinerules.Protect(m, r.Providers)
		m, err := r.API.CreateMachine(ctx, m)
		if err != nil {
			// A refusal may name the Machine, which is new each time. To store that
			// would wake the set, and so defeat its back-off.
			generated := regexp.MustCompile(regexp.QuoteMeta(set.Name[:min(len(set.Name), 57)]) + `.?[a-z0-9]{5}\b`)
			return errors.New("create a Machine: " + generated.ReplaceAllLiteralString(err.Error(), set.Name+"-…"))
		}
		log.Info("Created", "machine", m.Name)
		return nil
	})
}

func (r *Reconciler) tell(ctx context.Context, v view, e rules.Edit) {
	if e.Reason != "" {
		logr.FromContextOrDiscard(ctx).Info(e.Reason, "machine", e.From.Name, "detail", e.Message)
		r.API.Event(v.set, corev1.EventTypeNormal, e.Reason, conditions.Clip(e.Message))
	}
}
