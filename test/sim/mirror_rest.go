package sim

import (
	"cmp"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func watchNeverSilent(w *world) checks {
	return checks{always: overdue(w, func(m *machinev1.Machine, _ *cloudsim.Instance) string {
		ready, waits := conditionOf(m, conditions.Ready), conditionOf(m, conditions.HandedOver)
		switch {
		case ready.Status != corev1.ConditionTrue && ready.Message == "":
			return m.Name + " does not say what it is waiting for"
		case m.DeletionTimestamp == nil && m.Status.AuthoritativeAPI != m.Spec.AuthoritativeAPI && waits.Message == "":
			return m.Name + " does not say what its hand-over is waiting for"
		}
		return ""
	})}
}

// watchFaithful says how each pair must end up.
func watchFaithful(w *world) checks {
	return checks{atRest: func() string {
		for _, m := range w.api.Machines.Items {
			if wrong := cmp.Or(w.misplaced(m), w.unfaithful(m)); wrong != "" {
				return m.Name + " " + wrong
			}
		}
		return w.setUnsettled()
	}}
}

func convertible(spec machinev1.MachineSpec) bool {
	return decodeSpec(spec.ProviderSpec.Value.Raw).Credentials == "main"
}

// misplaced excuses authority from being where it was asked for only if that cannot be, and a condition says so.
func (w *world) misplaced(m *machinev1.Machine) string {
	api, waits := m.Status.AuthoritativeAPI, conditionOf(m, conditions.HandedOver)
	i := w.instanceOf(m)
	switch {
	case w.givenUp(m):
		return ""
	case api == m.Spec.AuthoritativeAPI && waits.Type == "":
	case api == m.Spec.AuthoritativeAPI || api == migrating || waits.Message == "" ||
		convertible(m.Spec) && i != nil && w.cloud.live(i) && (api == machineAPI || w.working(m)):
		return fmt.Sprintf("is with %s, and asks for %s: %s", api, m.Spec.AuthoritativeAPI, waits.Message)
	}
	ready := conditionOf(m, conditions.Ready)
	if want := w.restingPhase(m); api == machineAPI && phaseOf(m) != want ||
		w.working(m) != (ready.Status == corev1.ConditionTrue) {
		return fmt.Sprintf("is %q, with Ready=%s: %s", phaseOf(m), ready.Status, ready.Message)
	}
	if api == theirAPI && i == nil && convertible(m.Spec) {
		return "has no instance: " + ready.Message
	}
	return ""
}

func (w *world) unfaithful(m *machinev1.Machine) string {
	t, infra, synced := w.capi.twins.Find(m.Name), w.capi.infras.Find(m.Name), conditionOf(m, conditions.Synchronized)
	switch colour, wished := w.capi.colours[m.Name]; {
	case wished && colour != anyColour && m.Labels[colourLabel] != colour:
		return fmt.Sprintf("has the colour %q, and was last given %q", m.Labels[colourLabel], colour)
	case !convertible(m.Spec) && synced.Reason == conditions.FailedToConvertMAPIMachineToCAPI:
	case t == nil || infra == nil || synced.Status != corev1.ConditionTrue:
		return "is not mirrored: " + synced.Message
	case annotatedPaused(t) != machineIsOurs(m) || annotatedPaused(infra) != machineIsOurs(m):
		return "is run by neither API"
	case colour != anyColour && t.Labels[colourLabel] != m.Labels[colourLabel],
		mapi.SetName(t) != mapi.SetName(m) && w.setIsMirrored(),
		decode[infraSpec](infra.Spec) != infraSpec{decodeSpec(m.Spec.ProviderSpec.Value.Raw).Type, providerIDOf(m)}:
		return "differs from its twin"
	case t.Status.Phase != phaseOf(m) || t.Status.NodeRef.Name != nodeNameOf(m) ||
		decode[infraState](infra.Status.Own).State != providerState(m):
		return fmt.Sprintf("is %q and %q, and its twin is %q and %s", phaseOf(m), providerState(m), t.Status.Phase,
			infra.Status.Own)
	}
	return ""
}

func (w *world) setIsMirrored() bool {
	return w.api.Sets.Find(setName) != nil && w.capi.sets.Find(setName) != nil
}

func (w *world) setUnsettled() string {
	set, ts := w.api.Sets.Find(setName), w.capi.sets.Find(setName)
	if set == nil {
		if ts == nil && len(w.capi.templates.Items) > 0 && !w.capi.abandoned {
			return "a template has outlived the set"
		}
		return ""
	}
	waits, members := conditions.Get(set.Status.Conditions, conditions.HandedOver), w.members(set)
	excused, working := false, int32(0)
	for _, m := range members {
		if w.working(m) {
			working++
		}
		excused = excused || !convertible(m.Spec) && waits.Reason == conditions.MembersNotMirrored
	}
	switch want := *set.Spec.Replicas; {
	case excused:
	case set.Status.AuthoritativeAPI != set.Spec.AuthoritativeAPI || waits.Type != "":
		return fmt.Sprintf("the set is with %s, and asks for %s: %s", set.Status.AuthoritativeAPI,
			set.Spec.AuthoritativeAPI, waits.Message)
	case ts == nil || *ts.Spec.Replicas != want || annotatedPaused(ts) != setIsOurs(set):
		return "the set differs from its twin"
	case len(members) != int(want) || set.Status.Replicas != want || set.Status.ReadyReplicas != working:
		return fmt.Sprintf("the set wants %d Machines, has %d with %d ready, and reports %d with %d ready",
			want, len(members), working, set.Status.Replicas, set.Status.ReadyReplicas)
	case setIsOurs(set) && len(w.capi.templates.Items) != 1:
		return fmt.Sprintf("the set has %d templates", len(w.capi.templates.Items))
	}
	return ""
}
