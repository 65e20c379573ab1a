package sim

import (
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	healthrules "github.com/muster/muster/internal/health/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// This file has the moves and the checks for a policy's evacuate, maxOnDemand and returnAfter.

const safeReturn = "A fallback goes only for a preferred Machine"

var evacuatingEast = []v1alpha1.Zone{{Name: defaultZone, Evacuate: true}, {Name: "west"}, {Name: "south"}}

func onDemandUpTo(limit string) *v1alpha1.Fallback {
	return &v1alpha1.Fallback{OnDemand: true, MaxOnDemand: new(intstr.Parse(limit))}
}

func (g governed) fallback() v1alpha1.Fallback {
	return ptr.Deref(g.policy.Spec.Fallback, v1alpha1.Fallback{})
}

func (g governed) paused() bool { return g.policy.Spec.Rollout != nil && g.policy.Spec.Rollout.Paused }

func (g governed) evacuates() bool {
	return slices.ContainsFunc(g.policy.Spec.Zones, func(z v1alpha1.Zone) bool { return z.Evacuate })
}

func (g governed) inEvacuatedZone(m *machinev1.Machine) bool {
	zone := decodeSpec(m.Spec.ProviderSpec.Value.Raw).Zone
	return slices.Contains(g.policy.Spec.Zones, v1alpha1.Zone{Name: zone, Evacuate: true})
}

// takesNoRoom reports whether maxSurge may leave a Machine out: a trial Machine, a kept one, or one that is being
// deleted in an evacuated zone and that the cloud may not be answering for.
func (g governed) takesNoRoom(m *machinev1.Machine) bool {
	if onTrial(m) || mapi.IsKept(m) {
		return true
	}
	if m.DeletionTimestamp == nil || !g.inEvacuatedZone(m) {
		return false
	}
	wasUnreadable := slices.ContainsFunc(g.api.Machines.History, func(c machineChange) bool {
		return c.New != nil && c.New.UID == m.UID &&
			conditionOf(c.New, conditions.Ready).Reason == conditions.CloudUnreadable
	})
	return wasUnreadable || g.time().Sub(m.DeletionTimestamp.Time) >= healthrules.DefaultStartupTimeout
}

func onTrial(m *machinev1.Machine) bool {
	return metav1.HasAnnotation(m.ObjectMeta, machinesetrules.TrialAnnotation)
}

// overOnDemandLimit judges a Machine that has just been given an offering.
func (g governed) overOnDemandLimit(m *machinev1.Machine) string {
	onDemand := func(m *machinev1.Machine) bool {
		return counts(m) && phaseOf(m) != machinev1.PhaseFailed &&
			template.ReadAnnotation[template.Variant](m, machinesetrules.VariantAnnotation).OnDemand
	}
	if g.fallback().MaxOnDemand == nil || !onDemand(m) {
		return ""
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(g.fallback().MaxOnDemand, g.replicas, false)
	if g.policy.Status.Outdated > 0 {
		limit += g.surge
	}
	if n := g.count(onDemand); n > limit {
		return fmt.Sprintf("%s makes %d on-demand Machines, and the set may have %d", m.Name, n, limit)
	}
	return ""
}

// unsafeTrial judges a trial Machine that has just been given an offering.
func (g governed) unsafeTrial(m *machinev1.Machine) string {
	has, want := decodeSpec(m.Spec.ProviderSpec.Value.Raw), templateOf(g.set)
	if onTrial(m) && (has.Type != want.Type || has.Spot != want.Spot) {
		return fmt.Sprintf("trial Machine %s is given %+v", m.Name, has)
	}
	return ""
}

// unsafeReturn judges the creation of a trial Machine, or the deletion of any Machine.
func (g governed) unsafeReturn(m *machinev1.Machine, created bool) string {
	returns := m.Annotations[machinesetrules.ReplacedAnnotation] == "Return" && !onTrial(m)
	replaces := func(m *machinev1.Machine) bool { return g.serving(m) && !machinesetrules.IsFallback(m) && onTrial(m) }
	living := g.count(func(m *machinev1.Machine) bool { return counts(m) && !mapi.IsKept(m) })
	switch {
	case created && onTrial(m) && (living > g.replicas+1 || g.fallback().ReturnAfter == ""):
		return fmt.Sprintf("trial Machine %s takes the set to %d Machines, and it wants %d", m.Name, living, g.replicas)
	case !created && returns && living <= g.replicas && (g.count(replaces) == 0 || living < g.replicas):
		return m.Name + " is deleted for a return, and no working trial Machine takes its place"
	}
	return ""
}

const returnAfter = 5 * time.Minute

// fallenBack returns the steps after which a set is on a fallback, and is due to return at about returnAfter.
func (d *dice) fallenBack(size int32) []step {
	spec := d.policy()
	spec.Fallback = &v1alpha1.Fallback{InstanceTypes: []string{"medium"}, OnDemand: true, ReturnAfter: "5m"}
	short := cloudsim.Fault{Kind: cloudsim.NoCapacity, Type: "small"}
	steps := []step{at(0, scale(size)), at(0, applyPolicy(spec))}
	if d.IntN(2) == 0 {
		short = cloudsim.Fault{Kind: cloudsim.NoCapacity, Spot: true}
		steps = append(steps, at(0, editTemplate(goSpot)))
	}
	return append(steps, at(0, runShort(short, oneOf(d, time.Minute, time.Minute, returnAfter+time.Minute))))
}

// awaitReturns requires the fallbacks to go, unless something excuses them. It then takes returnAfter out of the
// policy, because a set that keeps trying never comes to rest.
var awaitReturns = act(func(w *world) {
	const poll = 30 * time.Second
	// That is long enough for a last fallback, a try that meets its shortage, and another try.
	deadline := max(w.now, w.lastFault) + 4*returnAfter
	var look func()
	look = func() {
		g, ok := w.governed()
		if !ok || g.fallback().ReturnAfter == "" {
			return
		}
		want := templateOf(g.set)
		left := g.count(func(m *machinev1.Machine) bool {
			has := decodeSpec(m.Spec.ProviderSpec.Value.Raw)
			return counts(m) && machineIsOurs(m) && machinesetrules.IsFallback(m) &&
				(has.Type != want.Type || has.Spot != want.Spot)
		})
		switch {
		case left > 0 && w.now < deadline:
			w.disturb(poll + time.Second)
			w.after(poll, look)
			return
		case left > 0 && !g.sick() && !g.paused() && want.Type != "":
			w.violate(safeReturn, fmt.Sprintf("%d Machines have not returned", left))
		}
		edit(w.policies, setName, func(p *policy) { p.Spec.Fallback.ReturnAfter = "" })
	}
	look()
}, "the fallbacks must return, and then a user removes returnAfter")
