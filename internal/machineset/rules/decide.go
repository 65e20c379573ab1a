package rules

import (
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/run/sched"
)

// Input is a policy with its set.
type Input struct {
	Config    healthrules.HealthConfig
	Now       time.Time
	Providers cloud.Providers
	Platform  cloud.Platform

	// Policy is nil for a set without one.
	Policy *v1alpha1.MachineSetPolicy
	// PolicyMayCome says that the cluster has the policy's CRD.
	PolicyMayCome bool
	// Set is nil when there is none of the policy's name.
	Set     *machinev1.MachineSet
	Members []Member
	Leaving []*machinev1.Machine
	// OtherControlPlane is as in ScaleInput.
	OtherControlPlane ControlPlane

	Ledger disruptionrules.Stored
	// Checks and Neighbours are the namespace's health checks and Machines. They
	// matter only when ConsultsHealth says so.
	Checks     []healthrules.Check
	Neighbours []Member
}

// A Plan is what one pass does to a set that has a policy.
type Plan struct {
	// Ledger, unless nil, holds the claims for Step.Replace, and is stored first of all.
	Ledger *disruptionrules.Ledger
	// Status is stored before the Step is taken: a crash then wastes an allowance
	// rather than exceeding one.
	Status v1alpha1.MachineSetPolicyStatus
	Step   Step
	// Remembers says that Status holds news that later decisions depend on.
	Remembers bool
	// Spare is how many Machines the set rightly has beyond its replicas.
	Spare int
	// Recheck is how soon the plan changes with time alone, or zero.
	Recheck time.Duration
}

// Idle reports whether the plan only describes, and so may rest on a cache.
func (p Plan) Idle() bool { return p.Step.Idle() && !p.Remembers }

// hold is a reason and a message for a condition.
type hold struct{ reason, message string }

// steward is one decision in the making.
type steward struct {
	Input
	// spec is the part of the policy that is in force.
	spec     v1alpha1.MachineSetPolicySpec
	accepted metav1.Condition
	replicas int
	template *setTemplate

	// all are the members as they were found. The rules take them out of staying,
	// and add those to come. The warned work on, but no longer count.
	all, staying, warned []*member
	// leaving counts the Machines that are being deleted; rolled, those that a rollout
	// deleted; misled, those that the policy's own choice had failed.
	leaving, rolled, misled int
	// held counts the Machines that wait for a scout before they are created.
	held int
	// load is what the staying put in each zone, once somebody has asked.
	load map[string]load
	// cutOff marks the zones to avoid, once somebody has asked.
	cutOff map[string]bool
	// gate is nil until a rule wants a Machine replaced. refused is nil until the gate objects.
	gate    *disruptionrules.Gate
	refused *refusal
	// repair says why a Failed Machine stays.
	repair *hold
	plan   Plan
}

// policyRules take turns. Those that remove Machines come before those that add
// them, which fill the room that is left.
var policyRules = []func(*steward){
	recallShortages,
	setWarnedAside,
	recallAbandoned,
	honourScaleDown,
	rollOut,
	shrink,
	replaceMisled,
	replaceFailed,
	replaceWarned,
	spreadUnplaced,
	steerWaiting,
	grow,
	syncMetadata,
}

// Decide returns the plan for a set, with or without a policy.
func Decide(in Input) Plan {
	if in.Policy == nil {
		if in.Set == nil || !authority.OfSet(in.Set).Ours() {
			return Plan{}
		}
		if _, invalid := Selector(in.Set); invalid != nil {
			return Plan{}
		}
		return Plan{Step: Ungoverned(ScaleInput{in.Now, in.Set, in.Members, in.OtherControlPlane, in.PolicyMayCome})}
	}
	s := &steward{Input: in, plan: Plan{Status: *in.Policy.Status.DeepCopy()}}
	if s.accept() {
		s.survey()
		s.act()
	}
	if len(s.plan.Step.Replace) > 0 {
		s.plan.Ledger = s.gate.Next()
	}
	s.report()
	s.plan.Remembers = !equality.Semantic.DeepEqual(memoryOf(in.Policy.Status), memoryOf(s.plan.Status))
	return s.plan
}

func (s *steward) act() {
	if s.Set.DeletionTimestamp != nil {
		return
	}
	// Another set may win them, so they are not counted on until they are ours.
	if s.plan.Step.Adopt = toAdopt(s.Set, s.Members); len(s.plan.Step.Adopt) > 0 {
		return
	}
	for _, rule := range policyRules {
		rule(s)
	}
	for _, m := range slices.Concat(s.staying, s.warned) {
		if m.edit.To != nil && len(s.plan.Step.Patch) < maxBurst {
			s.plan.Step.Patch = append(s.plan.Step.Patch, m.edit)
		}
	}
}

// memoryOf returns the part of a status that the rules read.
func memoryOf(s v1alpha1.MachineSetPolicyStatus) v1alpha1.MachineSetPolicyStatus {
	return v1alpha1.MachineSetPolicyStatus{
		Desired: s.Desired, Surge: s.Surge, Shortages: s.Shortages, LastFailure: s.LastFailure, NextRetry: s.NextRetry,
		Abandoned: s.Abandoned,
	}
}

// Ungoverned returns the step for a set without a policy: Scale's, and the removal
// of the marks by which a former policy would go on acting.
func Ungoverned(in ScaleInput) Step {
	step := Scale(in)
	if !step.Idle() {
		return step
	}
	for _, found := range in.Members {
		m := member{Member: found}
		m.stopSyncing(in.Set)
		m.forgetWarning()
		if m.edit.To != nil && len(step.Patch) < maxBurst {
			step.Patch = append(step.Patch, m.edit)
		}
	}
	return step
}

// Marked reports whether a policy has left its mark on any of the Machines.
func Marked(machines []*machinev1.Machine) bool {
	return slices.ContainsFunc(machines, func(m *machinev1.Machine) bool {
		return slices.ContainsFunc(policyAnnotations, func(key string) bool {
			return metav1.HasAnnotation(m.ObjectMeta, key)
		})
	})
}

// remove deletes a Machine that the set has no use for.
func (s *steward) remove(m *member) {
	s.plan.Step.Delete = append(s.plan.Step.Delete, m.Machine)
	s.dismiss(m)
}

func (s *steward) countCause(cause disruptionrules.Cause) {
	switch cause {
	case disruptionrules.Rollout:
		s.rolled++
	case disruptionrules.Fallback:
		s.misled++
	}
}

func (s *steward) dismiss(m *member) {
	if !m.warned {
		s.weigh(s.load, m, -1)
	}
	is := func(other *member) bool { return other == m }
	s.staying, s.warned = slices.DeleteFunc(s.staying, is), slices.DeleteFunc(s.warned, is)
	s.leaving++
}

// mayDelete reports whether this pass has room for another deletion.
func (s *steward) mayDelete() bool {
	return len(s.plan.Step.Delete)+len(s.plan.Step.Replace) < maxBurst
}

func (s *steward) due(at time.Time) bool {
	s.plan.Recheck = sched.Sooner(s.plan.Recheck, at.Sub(s.Now))
	return !at.After(s.Now)
}

// stored is a time as the API server will return it.
func stored(at time.Time) metav1.Time { return metav1.NewTime(at.Truncate(time.Second).UTC()) }
