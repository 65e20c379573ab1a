package sim

import (
	"cmp"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const (
	withinBounds = "A rollout keeps its bounds"
	safeFallback = "Fallback costs no second instance"
)

// governed is a set with its policy, as the API server has them now.
type governed struct {
	*world
	set                          *machinev1.MachineSet
	policy                       *policy
	replicas, surge, unavailable int
}

func (w *world) governed() (g governed, ok bool) {
	g = governed{world: w, set: w.api.Sets.Find(setName), policy: w.policies.Find(setName)}
	if g.set == nil || g.policy == nil {
		return g, false
	}
	g.replicas = int(*g.set.Spec.Replicas)
	if r := g.policy.Spec.Rollout; r != nil {
		g.surge, g.unavailable = r.MaxSurge.IntValue(), r.MaxUnavailable.IntValue()
	} else if g.evacuates() {
		g.surge = 1
	}
	return g, true
}

func (g governed) count(is func(*machinev1.Machine) bool) int {
	return len(g.api.Machines.Select(func(m *machinev1.Machine) bool {
		return m.Labels[mapi.SetLabel] == setName && is(m)
	}))
}

func (g governed) warned(m *machinev1.Machine) bool {
	return g.policy.Spec.ReplaceOnRebalance && machineIsOurs(m) &&
		// No run is long enough for a replacement's own warning to count.
		(warned(g.api.Nodes.Find(nodeNameOf(m))) &&
			!metav1.HasAnnotation(m.ObjectMeta, machinesetrules.ReliefAnnotation) ||
			metav1.HasAnnotation(m.ObjectMeta, machinesetrules.WarnedAnnotation))
}

// serving includes a Machine whose ready Node is not linked yet.
func (g governed) serving(m *machinev1.Machine) bool {
	return counts(m) && (nodeReady(g.api.Nodes.Find(nodeNameOf(m))) || g.working(m))
}

func rolledAway(m *machinev1.Machine) bool {
	return slices.Contains([]string{"Rollout", "Evacuation"}, m.Annotations[machinesetrules.ReplacedAnnotation])
}

// watchBounds judges each creation and deletion, unless somebody else changed what
// it depends on after the pass began.
func watchBounds(w *world) checks {
	var recounts recounts
	w.api.Sets.Watch(func(setChange) { recounts.addUsers(w) })
	w.policies.Watch(func(policyChange) { recounts.addUsers(w) })
	w.api.Nodes.Watch(func(nodeChange) { recounts.addUsers(w) })
	w.api.Machines.Watch(func(c machineChange) {
		g, ok := w.governed()
		was, is := counts(c.Old), counts(c.New)
		if was && is && mapi.IsKept(c.Old) != mapi.IsKept(c.New) {
			recounts.add(w)
		}
		if !ok || was == is {
			recounts.addUsers(w)
			return
		}
		raced := recounts.raced(w)
		recounts.add(w)
		switch {
		case raced:
		case is:
			w.violate(safeReturn, g.unsafeReturn(c.New, true))
			w.violate(withinBounds, g.creation(c.New))
		default:
			w.violate(safeReturn, g.unsafeReturn(c.Old, false))
			w.violate(withinBounds, g.deletion(c.Old))
		}
	})
	return checks{atRest: func() string {
		if g, ok := w.governed(); ok {
			return cmp.Or(g.unfinished(), g.misreported())
		}
		return ""
	}}
}

func (g governed) creation(m *machinev1.Machine) string {
	staying := g.count(func(m *machinev1.Machine) bool { return counts(m) && !g.warned(m) && !g.takesNoRoom(m) })
	all := g.count(func(m *machinev1.Machine) bool { return !g.takesNoRoom(m) })
	rolled := g.count(func(m *machinev1.Machine) bool { return !counts(m) && rolledAway(m) && !g.takesNoRoom(m) })
	switch limit := g.replicas + g.surge; {
	case !metav1.HasAnnotation(m.ObjectMeta, template.Annotation):
		return m.Name + " is created as if there were no policy"
	case onTrial(m):
	case g.surge == 0 && g.policy.Spec.Rollout == nil || g.paused():
		if staying > g.replicas {
			return fmt.Sprintf("the set goes to %d Machines, wants %d, and is not rolling", staying, g.replicas)
		}
	case staying > g.replicas && all > limit || staying+rolled > limit:
		return fmt.Sprintf("the set goes to %d Machines and %d that drain, and may have %d", staying, all-staying,
			limit)
	}
	return ""
}

func (g governed) deletion(m *machinev1.Machine) string {
	living, serving, rollout := g.count(counts), g.count(g.serving), g.policy.Spec.Rollout
	inService := g.count(func(m *machinev1.Machine) bool { return g.serving(m) && !g.underMaintenance(m) })
	floor := g.replicas - g.unavailable
	if templateOf(g.set).Type == "" {
		// Only without any surge may one Machine make way for the attempt.
		floor = g.replicas - max(1-g.surge, 0)
	}
	healthy := g.serving(m) && conditionOf(m, conditions.Ready).Status == corev1.ConditionTrue
	rolling := rolledAway(m) || g.policy.Status.Surge > 0
	switch cause := m.Annotations[machinesetrules.ReplacedAnnotation]; {
	case living >= g.replicas && !rolling && !g.warned(m), mapi.IsKept(m):
	case cause == "":
		// A set replaces a Machine that was given up, if the autoscaler seems to have ignored it.
		if living < g.replicas && !mapi.GivenUp(m) {
			return fmt.Sprintf("the set goes to %d Machines, and wants %d", living, g.replicas)
		}
	case living >= g.replicas:
	case cause == "Failure" && (phaseOf(m) != machinev1.PhaseFailed || !g.policy.Spec.ReplaceFailed):
		return m.Name + " is replaced as Failed"
	case cause == "Rollout" && (rollout == nil || rollout.Paused):
		return m.Name + " is rolled with no rollout under way"
	}
	switch {
	case !healthy || m.Annotations[mapi.DeleteAnnotation] != "":
	case g.warned(m) && serving < g.replicas:
		return fmt.Sprintf("%s is drained before its replacement is available", m.Name)
	case rolledAway(m) && !g.inEvacuatedZone(m) && g.keepsOlderImages() && g.differsOnlyInImage(m):
		return m.Name + " is rolled for its boot image alone"
	case rolling && !g.underMaintenance(m) && inService < floor:
		return fmt.Sprintf("deleting %s leaves %d Machines available, and the rollout must keep %d", m.Name, inService,
			floor)
	}
	return ""
}

// sick reports whether a Machine that does not work excuses the set from finishing.
func (g governed) sick() bool {
	return g.count(func(m *machinev1.Machine) bool { return !g.available(m) }) > 0 || g.abandoned()
}

// abandoned reports whether the rollout has stopped for a Machine that was really marked for deletion.
func (g governed) abandoned() bool {
	last := g.policy.Status.Abandoned
	return last != nil && slices.ContainsFunc(g.api.Machines.History, func(c machineChange) bool {
		return c.New != nil && c.New.Name == last.Machine && c.New.Annotations[mapi.DeleteAnnotation] != ""
	})
}

// available leaves out a Machine that has rightly failed, even if its instance works again.
func (g governed) available(m *machinev1.Machine) bool { return g.working(m) && !g.givenUp(m) }

// unfinished requires the policy to have done its work.
func (g governed) unfinished() string {
	spec, want := g.policy.Spec, templateOf(g.set)
	types := append([]string{want.Type}, ptr.Deref(spec.Fallback, v1alpha1.Fallback{}).InstanceTypes...)
	for _, m := range g.members(g.set) {
		has, node := decodeSpec(m.Spec.ProviderSpec.Value.Raw), g.api.Nodes.Find(nodeNameOf(m))
		team, labelled := g.set.Spec.Template.Spec.Labels[teamLabel]
		rolled := spec.Rollout != nil && !g.sick()
		switch {
		case spec.ReplaceFailed && phaseOf(m) == machinev1.PhaseFailed:
			return m.Name + " is Failed"
		case machineIsOurs(m) && m.Annotations[mapi.ReplacedAnnotation] != "":
			return m.Name + " stays with the cause of a deletion"
		case g.inEvacuatedZone(m) && !g.sick():
			return m.Name + " is in an evacuated zone"
		case g.warned(m) && !g.sick():
			return m.Name + " has been warned"
		case rolled && has.Type != want.Type && !machinesetrules.IsFallback(m) || rolled && has.Spot && !want.Spot:
			return fmt.Sprintf("%s is %+v, and the policy allows %v", m.Name, has, types)
		case rolled && !g.keepsOlderImages() && has.Image != want.Image:
			return m.Name + " has an older image"
		case rolled && spec.Rollout.Restart != "" &&
			m.Annotations[machinesetrules.RestartAnnotation] != spec.Rollout.Restart:
			return m.Name + " has outlived a restart"
		case labelled && (rolled || spec.SyncNodeMetadata) && m.Spec.Labels[teamLabel] != team,
			labelled && spec.SyncNodeMetadata && g.working(m) && node.Labels[teamLabel] != team:
			return m.Name + " or its Node lacks the template's label"
		}
	}
	return ""
}

func (g governed) misreported() string {
	status, members := g.policy.Status, len(g.members(g.set))
	upToDate := meta.FindStatusCondition(status.Conditions, v1alpha1.UpToDate)
	available := g.count(g.available)
	switch {
	case status.ObservedGeneration != g.policy.Generation || status.ObservedSetGeneration != g.set.Generation:
		return "the policy's status is behind"
	case int(status.Replicas) != members || int(status.Available) != available:
		return fmt.Sprintf("the policy counts %d available of %d, and %d of %d work", status.Available, status.Replicas,
			available, members)
	case slices.ContainsFunc(status.Shortages, func(s v1alpha1.Shortage) bool { return !g.original.mayHaveCaused(s) }):
		return "the policy remembers a shortage"
	case g.sick():
		if upToDate != nil && status.Outdated > 0 && upToDate.Status != metav1.ConditionFalse {
			return "the rollout is not complete, and says that it is"
		}
	case members != g.replicas:
		return fmt.Sprintf("the set has %d Machines, and wants %d", members, g.replicas)
	case g.keepsOlderImages() && int(status.OlderImage) != g.count(g.hasOlderImage):
		return fmt.Sprintf("the policy counts %d older images, and there are %d", status.OlderImage,
			g.count(g.hasOlderImage))
	case g.policy.Spec.KeepFailed != nil && g.autoscaler != nil &&
		meta.FindStatusCondition(status.Conditions, v1alpha1.Ready).Reason == v1alpha1.ReasonUnsupported:
		// keepFailed is not in force for a set that the autoscaler manages.
	case !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.Ready):
		return "all is well, and the policy says: " +
			meta.FindStatusCondition(status.Conditions, v1alpha1.Ready).Message
	}
	return ""
}

// watchFallback lets the set change only a Machine that has no instance, and only
// to what its user allows. One instance then judges the launches that follow.
func watchFallback(w *world) checks {
	var consents recounts
	w.policies.Watch(func(policyChange) { consents.addUsers(w) })
	w.api.Sets.Watch(func(setChange) { consents.addUsers(w) })
	w.api.Machines.Watch(func(c machineChange) {
		g, ok := w.governed()
		if !ok || w.actor == nil || c.New == nil {
			return
		}
		has := decodeSpec(c.New.Spec.ProviderSpec.Value.Raw)
		if c.Old != nil && has == decodeSpec(c.Old.Spec.ProviderSpec.Value.Raw) {
			return
		}
		if c.Old != nil {
			w.violate(safeFallback, w.underWay(c.Old))
		}
		if !consents.raced(w) {
			w.violate(safeFallback, cmp.Or(g.forbidden(c.New.Name, has), g.overOnDemandLimit(c.New)))
			w.violate(safeReturn, g.unsafeTrial(c.New))
		}
	})
	return checks{atRest: func() string {
		if _, ok := w.governed(); !ok {
			return ""
		}
		for _, m := range w.api.Machines.Select(w.working) {
			i, has := w.instanceOf(m), decodeSpec(m.Spec.ProviderSpec.Value.Raw)
			if has.Type != i.Type || has.Zone != i.Zone || has.Spot != i.Spot ||
				m.Labels[mapi.InstanceTypeLabel] != i.Type ||
				m.Labels[mapi.ZoneLabel] != i.Zone || metav1.HasLabel(m.ObjectMeta, mapi.InterruptibleLabel) != i.Spot {
				return fmt.Sprintf("%s is %+v with labels %v, and its instance is %s in %s", m.Name, has, m.Labels,
					i.Type, i.Zone)
			}
		}
		return ""
	}}
}

func (w *world) underWay(m *machinev1.Machine) string {
	if i := w.instanceOf(m); i != nil && w.cloud.live(i) && w.cloud.state(i) != cloudsim.Failed {
		return fmt.Sprintf("%s is changed while its instance %s is %s", m.Name, i.ID, w.cloud.state(i))
	}
	if recordOf(m).Stage == launchrecord.Open {
		return m.Name + " is changed with a launch in flight"
	}
	return ""
}

func (g governed) forbidden(name string, has providerSpec) string {
	want, fallback, zones := templateOf(g.set), ptr.Deref(g.policy.Spec.Fallback,
		v1alpha1.Fallback{}), g.policy.Spec.Zones
	if len(zones) == 0 {
		zones = []v1alpha1.Zone{{Name: want.Zone}}
	}
	if has.Type != want.Type && !slices.Contains(fallback.InstanceTypes, has.Type) ||
		has.Spot != want.Spot && (has.Spot || !fallback.OnDemand) ||
		!slices.Contains(zones, v1alpha1.Zone{Name: has.Zone}) {
		return fmt.Sprintf("%s is given %+v without consent", name, has)
	}
	return ""
}
