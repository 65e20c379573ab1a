package rules

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
)

// A member is a Machine as its set's policy sees it.
type member struct {
	Member
	// edit collects what the rules change.
	edit Edit
	// candidate is nil until a rule asks who goes first.
	candidate *Candidate

	// launched is the providerSpec of its instance, whatever its spec has come to say.
	launched json.RawMessage
	// assigned is what the policy gave it, and offer what it therefore asks the cloud for.
	assigned assignment
	offer    offer
	zone     string
	// launches counts its attempts, and refusal is the answer to the last, if that
	// was made after the assignment.
	launches int
	refusal  *cloud.Error
	// unusable says that the refusal is held against a type or zone that the policy chose.
	unusable bool
	// waiting says that it has no instance and none on the way, so its spec may change.
	waiting bool

	// outdated says how it differs from the template; pinned, why it is never replaced.
	outdated, pinned string
	// rolls says that the policy has a rollout.
	rolls     bool
	available bool
	// trouble says why it is not expected to become available by itself.
	trouble string
	warned  bool
}

func (s *steward) survey() {
	for _, found := range s.Members {
		m := &member{Member: found, rolls: s.spec.Rollout != nil}
		m.assigned = decoded[assignment](m.Machine, VariantAnnotation)
		m.launched = machinerules.LaunchedSpec(m.Machine)
		m.offer = s.template.offerOf(m.launched)
		m.zone = cmp.Or(m.offer.zone, labelledZone(m.Machine))
		m.readLaunch()
		m.outdated, m.pinned = s.difference(m), m.pin()
		s.all = append(s.all, m)
	}
	// Every pass and every replica of the controller then decides alike.
	slices.SortFunc(s.all, func(a, b *member) int { return cmp.Compare(a.Machine.Name, b.Machine.Name) })
	rolling := slices.ContainsFunc(s.all, (*member).replaceable)
	for _, m := range s.all {
		works := m.works(rolling)
		if m.available = works && s.seasoned(m); !works {
			m.trouble = s.troubleOf(m)
		}
	}
	s.staying, s.leaving = slices.Clone(s.all), len(s.Leaving)
	for _, m := range s.Leaving {
		s.countCause(disruptionrules.Cause(m.Annotations[ReplacedAnnotation]))
	}
}

// labelledZone is the zone that a Machine's subnet led to. A bare number is Azure's
// fault domain for a VM without a zone.
func labelledZone(m *machinev1.Machine) string {
	if zone := m.Labels[mapi.ZoneLabel]; strings.Trim(zone, "0123456789") != "" {
		return zone
	}
	return ""
}

func (m *member) readLaunch() {
	if m.born() || mapi.IsFailed(m.Machine) {
		return
	}
	value, found := m.Machine.Annotations[launchrecord.Annotation]
	if !found {
		// With its own finalizer, the original may have a launch in flight.
		m.waiting = !slices.Contains(m.Machine.Finalizers, machinev1.MachineFinalizer) ||
			machinerules.Unlaunched(m.Machine)
		return
	}
	record, err := launchrecord.Decode(value)
	if err != nil || record.Machine.UID != m.Machine.UID {
		return
	}
	// A late failure is as definite as a refusal, and the next attempt follows its
	// clean-up too soon to wait for that.
	//plant:between-launches
	m.launches, m.waiting = record.Number, record.Stage == launchrecord.Closed || record.Stage == launchrecord.Failing
	if m.waiting && record.Number > m.assigned.After {
		m.refusal = record.Refusal
	}
}

func (m *member) pin() string {
	if why := disruptionrules.OtherAuthority(m.Machine); why != "" {
		return why
	}
	if m.InControlPlane() {
		return ofControlPlane
	}
	return ""
}

const ofControlPlane = "it belongs to the control plane"

func (m *member) ours() bool { return authority.OfMachine(m.Machine).Ours() }

func (m *member) born() bool { return ptr.Deref(m.Machine.Spec.ProviderID, "") != "" }

// replaceable reports whether a rollout has yet to replace the Machine.
func (m *member) replaceable() bool { return m.rolls && m.outdated != "" && m.pinned == "" }

// worthless reports whether the Machine does no work, and is not about to.
func (m *member) worthless() bool {
	if mapi.HasJoined(m.Machine, m.Node) {
		return mapi.IsFailed(m.Machine) && healthrules.InstanceLost(m.Machine, m.Node)
	}
	return m.trouble != ""
}

// change returns the copy of the Machine that the rules edit.
func (m *member) change() *machinev1.Machine {
	if m.edit.To == nil {
		m.edit.From, m.edit.To = m.Machine, m.Machine.DeepCopy()
	}
	return m.edit.To
}

func isAvailable(m *member) bool { return m.available }

func those(members []*member, keep func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !keep(m) })
}

func count(members []*member, is func(*member) bool) (n int) {
	for _, m := range members {
		if is(m) {
			n++
		}
	}
	return n
}
