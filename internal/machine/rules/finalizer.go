package rules

import (
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// FinalizerAnnotation says that Muster gave a Machine its finalizer, and has launched
// nothing for it yet. Its value says when the finalizer came.
//
// The API server looks for finalizers only as a DELETE begins. One that is added before
// the DELETE ends does not hold the Machine, although that write succeeds. So a launch
// needs a finalizer that came with the Machine, or that has outlasted any DELETE.
const FinalizerAnnotation = "muster.dev/finalizer"

const (
	atCreation    = "created"
	afterCreation = "added"
)

// Protect gives a Machine that is about to be created its finalizer, if Muster will launch
// for it. It leaves alone any that may have an instance already, or be another controller's.
func Protect(m *machinev1.Machine, providers cloud.Providers) {
	if hasFinalizer(m) || m.Spec.ProviderID != nil || m.Spec.ProviderSpec.Value == nil || hasRecord(m) {
		return
	}
	if providers.ForKind(cloud.KindOf(m.Spec.ProviderSpec.Value.Raw)) != nil && authority.OfMachine(m).Ours() {
		addFinalizer(m, atCreation)
	}
}

func addFinalizer(m *machinev1.Machine, when string) {
	m.Finalizers = append(m.Finalizers, machinev1.MachineFinalizer)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, FinalizerAnnotation, when)
}

// Unlaunched reports whether a Machine's finalizer is Muster's, and nobody can have launched for
// it. The original stores a phase before it launches, and never a Ready condition beside it.
func Unlaunched(m *machinev1.Machine) bool {
	return metav1.HasAnnotation(m.ObjectMeta, FinalizerAnnotation) &&
		(m.Status.Phase == nil || conditions.Get(m.Status.Conditions, conditions.Ready).Type != "")
}

// finalizerTooNew holds the first launch back until no DELETE can overtake the finalizer.
func finalizerTooNew(p *pass) *wait {
	if p.intent.Stage != launchrecord.None {
		return nil
	}
	switch stored := p.Subject.Machine; {
	case !hasFinalizer(stored):
		addFinalizer(p.m, afterCreation)
		//plant:delete-window
	case stored.Annotations[FinalizerAnnotation] == atCreation ||
		p.due(p.Memory.finalizerSeen.Add(p.Config.DeleteWindow)):
		return nil
	}
	return &wait{reason: conditions.Launching, routine: true, message: fmt.Sprintf(
		"it was created without a finalizer, so the launch waits %s for any deletion that began before it had one",
		p.Config.DeleteWindow,
	)}
}
