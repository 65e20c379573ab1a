package controller

import (
	"context"
	"errors"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// admit applies the webhooks' defaults and checks before a launch, because the webhooks may have been
// down when the Machine was written. It reports whether it stored defaults, which brings another pass.
// Otherwise it leaves the result of the checks in s.parsed.
func (r *Reconciler) admit(ctx context.Context, m *machinev1.Machine, s *machineState) (stored bool, err error) {
	if r.Admission == nil || mapi.ProviderID(m) != "" {
		return false, nil
	}
	admission, err := r.Admission(ctx)
	if err != nil || s.parsed.IsCurrent(m, admission.Cluster.Platform) {
		return false, err
	}
	parsed := rules.Parse(m, r.Providers, admission.Cluster.Platform)
	if !parsed.AwaitsLaunch() {
		s.parsed = parsed
		return false, nil
	}
	// This covers every launch, not only the first: a policy that falls back writes the
	// template's providerSpec over the Machine's, and the template may lack its defaults.
	defaulted, err := admission.WithDefaults(m)
	if err != nil {
		r.reportUnreadableSecret(ctx, m, err)
		return false, err
	}
	if defaulted != m {
		return true, r.storeDefaults(ctx, m, defaulted, s)
	}
	if why := admission.CheckLaunch(m); why != nil {
		parsed = parsed.WithInvalidSpec(why)
	}
	s.parsed = parsed
	return false, nil
}

func (r *Reconciler) storeDefaults(ctx context.Context, m, defaulted *machinev1.Machine, s *machineState) error {
	written, err := r.API.PatchMachine(ctx, m, defaulted)
	if err == nil && written.ResourceVersion == m.ResourceVersion {
		// No event follows such a write, so only an error brings another try.
		err = errors.New("a mutating webhook or policy undid them")
		if next, changed := rules.WithWriteRefused(m, fmt.Errorf("store its defaults: %w", err),
			r.Scheduler.Now()); changed {
			_, _ = r.API.PatchMachineStatus(ctx, m, next) // the pass fails and is retried either way
		}
	}
	if err != nil {
		r.reportRefusal(ctx, m, err)
		return fmt.Errorf("store defaults: %w", err)
	}
	s.superseded = []string{m.ResourceVersion}
	return nil
}

func (r *Reconciler) reportUnreadableSecret(ctx context.Context, m *machinev1.Machine, cause error) {
	next := m.DeepCopy()
	notReady := conditions.False(conditions.Ready, string(rules.SecretUnavailable), cause.Error())
	if conditions.Set(&next.Status.Conditions, notReady, r.Scheduler.Now()) {
		_, _ = r.API.PatchMachineStatus(ctx, m, next) // the pass fails and is retried either way
	}
}
