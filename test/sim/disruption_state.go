package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/test/sim/apimodel"
)

// This file says what budgets, protection and a freeze mean. It shares only names with the gate.

// A snapshot is the API server's objects after one change. Tables are never changed in place, so it is cheap.
type snapshot struct {
	tick     int
	at       time.Duration
	machines apimodel.Table[*machinev1.Machine]
	nodes    apimodel.Table[*corev1.Node]
	pods     apimodel.Table[*corev1.Pod]
	sets     apimodel.Table[*machinev1.MachineSet]
	policies apimodel.Table[*policy]
	budgets  apimodel.Table[*budget]
	ledger   *corev1.ConfigMap
	// unreplaced are Muster's deletions that left a set short, until the set is whole again.
	unreplaced []*removal
	// unwanted is how many Machines each set has yet to lose because a user scaled it down.
	unwanted map[string]int
}

func setOf(m *machinev1.Machine) string { return m.Labels[mapi.SetLabel] }

func hasJoined(m *machinev1.Machine) bool { return m != nil && m.Status.NodeRef != nil }

func (s *snapshot) replicas(set string) int {
	if found := s.sets.Find(set); found != nil {
		return int(*found.Spec.Replicas)
	}
	return 0
}

func (s *snapshot) members(set string) []*machinev1.Machine {
	return s.machines.Select(func(m *machinev1.Machine) bool { return m.DeletionTimestamp == nil && setOf(m) == set })
}

// node returns a Machine's Node, even before the two are linked.
func (s *snapshot) node(m *machinev1.Machine) *corev1.Node {
	if hasJoined(m) {
		return s.nodes.Find(nodeNameOf(m))
	}
	id := cmp.Or(providerIDOf(m), recordOf(m).Instance.ProviderID)
	if n := slices.IndexFunc(s.nodes.Items, func(n *corev1.Node) bool { return n.Spec.ProviderID == id }); n >= 0 {
		return s.nodes.Items[n]
	}
	return nil
}

func (s *snapshot) inService(m *machinev1.Machine) bool {
	if m == nil || m.DeletionTimestamp != nil {
		return false
	}
	node := s.node(m)
	return nodeReady(node) && !node.Spec.Unschedulable
}

// lacks returns how many of a set's replicas have no Machine that has joined, not even one that is leaving.
func (s *snapshot) lacks(set string) int {
	return s.replicas(set) - len(s.machines.Select(func(m *machinev1.Machine) bool {
		return setOf(m) == set && (hasJoined(m) || s.node(m) != nil)
	}))
}

func (s *snapshot) rollout(set string) *v1alpha1.Rollout {
	if p := s.policies.Find(set); p != nil {
		return p.Spec.Rollout
	}
	return nil
}

func (s *snapshot) differs(m *machinev1.Machine) bool {
	set := s.sets.Find(setOf(m))
	return set != nil && s.rollout(set.Name) != nil && templateOf(set).Type != specOf(m).Type
}

// reasonsToReplace returns the planned work that may want a Machine replaced. A Machine may expire at any time in the
// last fifth of its maxAge.
func (s *snapshot) reasonsToReplace(m *machinev1.Machine, now time.Time) (reasons []reason) {
	if metav1.HasAnnotation(m.ObjectMeta, mapi.ReplaceAnnotation) {
		reasons = append(reasons, v1alpha1.ForReplace)
	}
	if p := s.policies.Find(setOf(m)); p != nil && slices.ContainsFunc(p.Spec.Zones, func(z v1alpha1.Zone) bool {
		return z.Evacuate && z.Name == specOf(m).Zone
	}) {
		reasons = append(reasons, v1alpha1.ForEvacuation)
	}
	if s.differs(m) {
		reasons = append(reasons, v1alpha1.ForRollout)
	}
	if r := s.rollout(setOf(m)); r != nil && r.MaxAge != "" &&
		now.Sub(m.CreationTimestamp.Time) >= lengthOf(r.MaxAge)*4/5-time.Second {
		reasons = append(reasons, v1alpha1.ForMaxAge)
	}
	return reasons
}

func lengthOf(d v1alpha1.Duration) time.Duration {
	length, err := time.ParseDuration(string(d))
	must(err)
	return length
}

func (s *snapshot) frozen(now time.Time) bool {
	if s.ledger == nil || !metav1.HasAnnotation(s.ledger.ObjectMeta, disruptionrules.FreezeAnnotation) {
		return false
	}
	var freeze struct{ Until time.Time }
	must(json.Unmarshal([]byte(s.ledger.Annotations[disruptionrules.FreezeAnnotation]), &freeze))
	return freeze.Until.IsZero() || now.Before(freeze.Until)
}

func (s *snapshot) protected(name string, on bearer, now time.Time) bool {
	m := s.machines.Find(name)
	if m == nil {
		return false
	}
	var annotations map[string]string
	switch node, pod := s.nodes.Find(nodeNameOf(m)), s.pods.Find(nodeNameOf(m)); {
	case on == onItself:
		annotations = m.Annotations
	case on == onNode && node != nil:
		annotations = node.Annotations
	case on == onPod && node != nil && pod != nil && pod.DeletionTimestamp == nil:
		annotations = pod.Annotations
	}
	value, found := annotations[mapi.DoNotDisruptAnnotation]
	if words := strings.Fields(value); len(words) > 1 && words[0] == "until" {
		end, err := time.Parse(time.RFC3339, strings.TrimSuffix(words[1], ":"))
		must(err)
		return now.Before(end)
	}
	return found
}

// A counted Machine takes a place in a budget.
type counted struct {
	zone string
	// down is true if nobody has deleted it.
	down bool
}

// disrupted returns the Machines that a budget must count, by name.
func (s *snapshot) disrupted(b *budget) map[string]counted {
	all := map[string]counted{}
	for _, m := range s.machines.Items {
		if leaving := m.DeletionTimestamp != nil; covers(b, m) && (leaving || hasJoined(m) && !s.inService(m)) {
			all[m.Name] = counted{specOf(m).Zone, !leaving}
		}
	}
	owed := map[string]int{}
	for _, r := range slices.Backward(s.unreplaced) {
		set := setOf(r.machine)
		if s.machines.Find(r.machine.Name) == nil {
			if owed[set]++; owed[set] <= s.lacks(set) && slices.Contains(r.coveredBy, b.Name) {
				all[r.machine.Name] = counted{zone: specOf(r.machine).Zone}
			}
		}
	}
	return all
}

// limit takes a budget that has maxDisrupted.
func (s *snapshot) limit(b *budget) int {
	if b.Spec.MaxDisrupted.Type == intstr.Int {
		return b.Spec.MaxDisrupted.IntValue()
	}
	percent, err := strconv.Atoi(strings.TrimSuffix(b.Spec.MaxDisrupted.StrVal, "%"))
	must(err)
	selected, bySet := 0, map[string]int{}
	for _, m := range s.machines.Items {
		if set := setOf(m); covers(b, m) {
			if bySet[set]++; bySet[set] <= s.replicas(set) || s.sets.Find(set) == nil {
				selected++
			}
		}
	}
	return max(selected*percent/100, min(percent, 1))
}

type reason = v1alpha1.DisruptionReason

func isPlanned(r reason) bool { return r != v1alpha1.ForRepair && r != v1alpha1.ForRebalance }

func covers(b *budget, m *machinev1.Machine) bool {
	for key, value := range b.Spec.Selector.MatchLabels {
		if m.Labels[key] != value {
			return false
		}
	}
	return true
}

func applies(b *budget, r reason) bool {
	return slices.Contains(b.Spec.Reasons, r) || len(b.Spec.Reasons) == 0 && isPlanned(r)
}

func allowsNone(b *budget) bool {
	limit := b.Spec.MaxDisrupted
	return limit != nil && strings.TrimSuffix(limit.String(), "%") == "0"
}

const (
	// scheduleFormat is every simulated window's: the first minute of the hour, and the minutes between openings.
	scheduleFormat  = "%d-59/%d * * * *"
	invalidSchedule = "at dawn"
)

// zoneOffsets has the simulated time zones. One is not a whole number of hours from UTC, so that it shifts a schedule.
var zoneOffsets = map[string]time.Duration{"": 0, "Asia/Kathmandu": 5*time.Hour + 45*time.Minute}

func isInvalid(b *budget) bool {
	return slices.ContainsFunc(b.Spec.Windows, func(w v1alpha1.Window) bool { return w.Schedule == invalidSchedule })
}

// openBetween reports whether a valid budget has a window that is open at any time in a period.
func openBetween(b *budget, from, to time.Time) bool {
	for _, w := range b.Spec.Windows {
		var first, every int
		must(errorOf(fmt.Sscanf(w.Schedule, scheduleFormat, &first, &every)))
		length := lengthOf(w.Duration)
		for opens := to.Truncate(time.Minute); opens.Add(length).After(from); opens = opens.Add(-time.Minute) {
			if minute := opens.Add(zoneOffsets[w.TimeZone]).Minute(); minute >= first && (minute-first)%every == 0 {
				return true
			}
		}
	}
	return len(b.Spec.Windows) == 0
}

// A period is every snapshot from some time until now. A decision answers for what was so throughout its pass.
type period struct {
	snapshots []*snapshot
	from, now time.Time
}

func (p period) last() *snapshot { return p.snapshots[len(p.snapshots)-1] }

func (p period) ever(holds func(*snapshot) bool) bool { return slices.ContainsFunc(p.snapshots, holds) }

func (p period) throughout(holds func(*snapshot) bool) bool {
	return !p.ever(func(s *snapshot) bool { return !holds(s) })
}

func (p period) most(of func(*snapshot) int) int {
	most := of(p.last())
	for _, s := range p.snapshots {
		most = max(most, of(s))
	}
	return most
}

func (p period) fewestReplicas(set string) int {
	return -p.most(func(s *snapshot) int { return -s.replicas(set) })
}

// budgetsOf returns the budgets that have covered a Machine, unchanged, throughout.
func (p period) budgetsOf(m *machinev1.Machine) []*budget {
	return p.last().budgets.Select(func(b *budget) bool {
		return covers(b, m) && p.throughout(func(s *snapshot) bool {
			then := s.budgets.Find(b.Name)
			return then == b || then != nil && reflect.DeepEqual(then.Spec, b.Spec)
		})
	})
}
