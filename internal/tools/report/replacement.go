package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A Replacement says why a Machine is out of date, and what comes of that.
type Replacement struct {
	// Cause is empty unless a policy is to replace the Machine.
	Cause  disruptionrules.Cause `json:"cause,omitempty"`
	Why    string                `json:"why"`
	Fields []template.Field      `json:"fields,omitempty"`
	// Reason names what the replacement waits for, as a condition would, and Detail says that in words.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
	Advice string `json:"advice"`
}

const markedWhy = "it is marked for replacement"

func isMarked(m *machinev1.Machine) bool {
	return metav1.HasAnnotation(m.ObjectMeta, mapi.ReplaceAnnotation)
}

// ReplacementWithoutSet describes a Machine that no set controls. It returns nil unless the Machine is marked.
func ReplacementWithoutSet(m *machinev1.Machine) *Replacement {
	if !isMarked(m) {
		return nil
	}
	r := &Replacement{Why: markedWhy}
	r.waitsFor(m, reasonNoSet, "nothing will happen, because no MachineSet controls it")
	return r
}

// ReplacementInSet describes a Machine from its standing in its set, or returns nil if it is up to date. policy is nil
// if the set has none, and the standing is then that under an empty policy.
func ReplacementInSet(
	m *machinev1.Machine, policy *v1alpha1.MachineSetPolicy, s machinesetrules.Standing,
) *Replacement {
	r := &Replacement{Cause: s.Due.Cause, Why: s.Why(), Fields: s.Fields}
	switch {
	case policy != nil && mapi.IsKept(m):
		// It has had its replacement, as its summary says.
		return nil
	case r.Why == "" && s.OlderImage:
		r.Why = "its boot image is older than the template's"
		r.waitsFor(m, conditions.OlderImage, "nothing will happen, because on OpenShift that starts no rollout")
	case r.Why == "" && isMarked(m):
		// The rules have no members for a set that they cannot scale.
		r.Why = markedWhy
		r.waitsFor(m, reasonSetIdle, "nothing will happen, because its set is invalid or is not the Machine API's")
	case r.Why == "":
		return nil
	case policy == nil:
		r.Cause = ""
		r.waitsFor(m, reasonNoPolicy, "nothing will happen, because its set has no MachineSetPolicy")
	case r.Cause == "":
		r.waitsFor(m, conditions.NoRollout, "nothing will happen, because its set's policy has no rollout")
	case s.Exemption != nil:
		r.waitsFor(m, s.Exemption.Reason, "nothing will happen, because "+s.Exemption.Message)
	case s.LastingWait != nil:
		r.waitsFor(m, s.LastingWait.Reason, "it stays because "+s.LastingWait.Message)
	default:
		rollout := Rollout(policy)
		if !RolloutUnderWay(policy) {
			rollout = summarise(reasonPolicyNotPickedUp, "the controller has yet to see that", time.Time{}).
				finish(policy.Namespace, policy.Name, "")
		}
		r.Reason, r.Advice = rollout.Reason, rollout.Advice
		r.Detail = "it waits for its turn in its set's rollout: " + rollout.Detail
	}
	return r
}

func (r *Replacement) waitsFor(m *machinev1.Machine, reason, detail string) {
	r.Reason, r.Detail = reason, detail
	name := m.Name
	if reason == reasonNoPolicy || reason == reasonSetIdle {
		name = mapi.SetName(m)
	}
	r.Advice = summarise(reason, "", time.Time{}).finish(m.Namespace, name, mapi.NodeName(m)).Advice
}

// maxOutdatedGroups bounds OutdatedGroups, because each Machine that has expired has a message of its own.
const maxOutdatedGroups = 8

// OutdatedGroups groups a set's Machines by what their UpToDate conditions say, the largest group first.
func OutdatedGroups(machines []*machinev1.Machine) (facts []Fact) {
	names := map[string][]string{}
	var messages []string
	for _, m := range machines {
		if c := conditions.Get(m.Status.Conditions, conditions.UpToDate); c.Status == corev1.ConditionFalse {
			if names[c.Message] == nil {
				messages = append(messages, c.Message)
			}
			names[c.Message] = append(names[c.Message], m.Name)
		}
	}
	slices.SortFunc(messages, func(a, b string) int {
		return cmp.Or(cmp.Compare(len(names[b]), len(names[a])), cmp.Compare(a, b))
	})
	others := 0
	for n, message := range messages {
		group := names[message]
		if n >= maxOutdatedGroups {
			others += len(group)
			continue
		}
		who := slices.Min(group)
		if len(group) > 1 {
			who += fmt.Sprintf(" and %d more", len(group)-1)
		}
		facts = append(facts, Fact{Name: who, Value: message})
	}
	if others > 0 {
		facts = append(
			facts,
			Fact{Name: fmt.Sprintf("%d more", others), Value: "see each Machine's UpToDate condition"},
		)
	}
	return facts
}

// UnderFreeze returns a set's summary, given that a freeze is in force. The freeze is then what holds a rollout.
func (s Summary) UnderFreeze(namespace string) Summary {
	if s.Reason == v1alpha1.ReasonRolloutHeld {
		s.Advice = summarise(conditions.Frozen, "", time.Time{}).finish(namespace, "", "").Advice
	}
	return s
}
