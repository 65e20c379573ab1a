// Package rules decides what the health checks of a namespace do: which Machines are unhealthy,
// and which of those get a remedy now. Everything here is pure.
package rules

import (
	"cmp"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// maxRemedies limits the remedies of one pass.
const maxRemedies = 100

// HealthConfig holds the limits that apply to every health check.
type HealthConfig struct {
	Brake disruptionrules.BrakeConfig
	// UpdateGrace is added to the timeouts of a Node that is being updated.
	UpdateGrace time.Duration
	// Backoff is the delay before a failed replacement is itself replaced. It
	// doubles with each round, up to MaxBackoff.
	Backoff, MaxBackoff time.Duration
}

// DefaultHealthConfig is what muster run uses unless told otherwise.
var DefaultHealthConfig = HealthConfig{
	Brake:       disruptionrules.BrakeConfig{Enabled: true, Threshold: 40, Burst: 2, Window: 2 * time.Minute},
	UpdateGrace: 20 * time.Minute,
	Backoff:     time.Minute,
	MaxBackoff:  time.Hour,
}

// HealthInput is one namespace. All of its checks are decided together, so that
// a Machine gets one remedy. The same pass keeps the ledger, with or without a check.
type HealthInput struct {
	Config HealthConfig
	Now    time.Time
	// Started is when this controller began to act.
	Started time.Time

	// Ledger must be read before Machines.
	Ledger   disruptionrules.Stored
	Checks   []Check
	Sets     []*machinev1.MachineSet
	Machines []*machinev1.Machine
	// Nodes must be read after Machines, or a Node that has just joined looks missing.
	Nodes []*corev1.Node
}

// A HealthPlan is what to do, in the order of its fields.
type HealthPlan struct {
	// Ledger, unless nil, is stored before anything else is done.
	Ledger *disruptionrules.Ledger
	// TakenOver are the reports of the checks that lose disruption.RecordAnnotation, in order.
	TakenOver []*Report
	Remedies  []Remedy
	// Withdrawn are the remediation requests of Machines that have recovered.
	Withdrawn []*unstructured.Unstructured

	Reports []*Report
	Sets    []SetChange
	// Notices recur in every plan while they hold. Each is worth one event.
	Notices []Notice
	// Braking says that the brake is holding a remedy back.
	Braking bool
	// Recheck is how soon the plan changes with time alone, or zero.
	Recheck time.Duration
}

// Idle reports whether the plan only describes, and so may rest on a cache.
func (p HealthPlan) Idle() bool {
	return p.Ledger == nil && len(p.TakenOver)+len(p.Remedies)+len(p.Withdrawn) == 0
}

// A Method is a way to remediate.
type Method int

// The methods.
const (
	ByDeletion Method = iota
	// ByAnnotation hands a Machine to the bare-metal controller.
	ByAnnotation
	// ByRequest creates an object for another controller.
	ByRequest
)

// A Remedy is what one check does about one Machine.
type Remedy struct {
	Method  Method
	Machine *machinev1.Machine
	Cause   string
	// Report is that of the check.
	Report *Report
	// Request is the object that ByRequest creates.
	Request *unstructured.Unstructured
}

// A SetChange is a write to a MachineSet's status.
type SetChange struct{ From, To *machinev1.MachineSet }

// A Notice is a state of affairs that an object's events should mention.
type Notice struct {
	Object interface {
		runtime.Object
		metav1.Object
	}
	Type, Reason, Message string
}

// triage is one decision in the making.
type triage struct {
	HealthInput
	checks   []*check
	patients []*patient
	sets     map[types.UID]*machinev1.MachineSet
	gate     *disruptionrules.Gate
	// streaks are the gate's.
	streaks map[types.UID]disruptionrules.Streak
	// braking is the brake's explanation, once it has held something back.
	braking string
	plan    HealthPlan
}

// Heal returns the plan for a namespace's health checks.
func Heal(in HealthInput) HealthPlan {
	t := &triage{HealthInput: in, sets: map[types.UID]*machinev1.MachineSet{}}
	for _, set := range in.Sets {
		t.sets[set.UID] = set
	}
	for _, c := range in.Checks {
		t.checks = append(t.checks, compile(c))
	}
	slices.SortFunc(t.checks, func(a, b *check) int { return cmp.Compare(a.Name, b.Name) })

	t.reviewLedger(t.examine())
	for _, p := range t.patients {
		t.treat(p)
	}
	t.plan.Ledger = t.gate.Next()
	t.due(t.Now.Add(t.gate.Recheck()))
	t.report()
	return t.plan
}

// treat applies the remedy of the first check that is free to act.
func (t *triage) treat(p *patient) {
	if p.machine.DeletionTimestamp != nil {
		return
	}
	t.withdrawRequests(p)
	for _, f := range p.findings {
		if !t.due(f.deadline) {
			if p.node != nil {
				t.notice(Notice{p.machine, corev1.EventTypeNormal, "DetectedUnhealthy",
					f.cause + "; MachineHealthCheck " +
						f.check.Name + " acts if that lasts until " + conditions.Time(f.deadline)})
			}
			continue
		}
		c := candidate{patient: p, finding: f, method: f.check.methodFor(p.machine)}
		if c.handedOver() {
			continue
		}
		if len(t.plan.Remedies) == maxRemedies {
			t.due(t.Now.Add(time.Second))
			return
		}
		if h := t.firstHold(c); h != nil {
			f.check.held = append(f.check.held, held{p.machine.Name, *h})
			continue
		}
		t.admit(c)
		return
	}
}

// A candidate is a remedy that is due.
type candidate struct {
	*patient
	finding
	method Method
}

func (t *triage) admit(c candidate) {
	t.extendStreak(c)
	remedy := Remedy{Method: c.method, Machine: c.machine, Cause: c.cause, Report: &c.check.report}
	if c.method == ByRequest {
		remedy.Request = newRequest(c.check.External.Template, c.machine)
	}
	t.plan.Remedies = append(t.plan.Remedies, remedy)
}

func (t *triage) notice(n Notice) {
	n.Message = conditions.Clip(n.Message)
	t.plan.Notices = append(t.plan.Notices, n)
}

// due reports whether a time has come, and otherwise asks for a pass when it does.
func (t *triage) due(at time.Time) bool {
	t.plan.Recheck = sched.Sooner(t.plan.Recheck, at.Sub(t.Now))
	return !at.After(t.Now)
}
