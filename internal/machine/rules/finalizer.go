package rules

import (
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// FinalizerAnnotation marks a Machine that got its finalizer from Muster, and for which nothing has been launched yet.
// Its value says whether the finalizer came with the Machine's creation or later.
//
// The API server looks for finalizers only when a DELETE begins. A finalizer that is added during the DELETE does not
// keep the Machine, although that write succeeds. So a launch needs a finalizer that came with the Machine, or one that
// is older than any DELETE can be.
const FinalizerAnnotation = "muster.dev/finalizer"

const (
	atCreation    = "created"
	afterCreation = "added"
)

// AddFinalizerAtCreation gives a Machine that is about to be created its finalizer, if Muster will launch for it. It
// leaves alone a Machine that may already have an instance, or may be another controller's.
func AddFinalizerAtCreation(m *machinev1.Machine, providers cloud.Providers) {
	if hasFinalizer(m) || m.Spec.ProviderID != nil || m.Spec.ProviderSpec.Value == nil || hasRecord(m) {
		return
	}
	if providers.ForSpec(m.Spec.ProviderSpec.Value.Raw) != nil && authority.OfMachine(m).Ours() {
		addFinalizer(m, atCreation)
	}
}

func hasFinalizer(m *machinev1.Machine) bool {
	return slices.Contains(m.Finalizers, machinev1.MachineFinalizer)
}

func addFinalizer(m *machinev1.Machine, when string) {
	m.Finalizers = append(m.Finalizers, machinev1.MachineFinalizer)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, FinalizerAnnotation, when)
}

func (p *pass) removeFinalizer() {
	p.m.Finalizers = slices.DeleteFunc(p.m.Finalizers, func(f string) bool { return f == machinev1.MachineFinalizer })
}

// Unlaunched reports whether a Machine's finalizer is Muster's, and nobody can have launched for the Machine.
func Unlaunched(m *machinev1.Machine) bool {
	// The original stores a phase before it launches, and never writes a Ready condition.
	originalMayHaveLaunched := m.Status.Phase != nil && conditions.ReadyOf(m).Type == ""
	return metav1.HasAnnotation(m.ObjectMeta, FinalizerAnnotation) && !originalMayHaveLaunched
}

// establishFinalizer adds the finalizer, and delays the first launch until no DELETE can have missed the finalizer.
func establishFinalizer(p *pass) *wait {
	if p.record.Stage != launchrecord.None {
		return nil
	}
	stored := p.Parsed.Machine
	safeFrom := p.Memory.finalizerSeen.Add(p.Config.DeleteWindow)
	switch {
	case !hasFinalizer(stored):
		addFinalizer(p.m, afterCreation)
		//plant:delete-window
	case stored.Annotations[FinalizerAnnotation] == atCreation || p.reached(safeFrom):
		return nil
	default:
		p.requeueAt(safeFrom)
	}
	message := fmt.Sprintf("it was created without a finalizer, "+
		"so the launch waits %s for any deletion that began before it had one", p.Config.DeleteWindow)
	return &wait{reason: conditions.Launching, routine: true, message: message}
}
