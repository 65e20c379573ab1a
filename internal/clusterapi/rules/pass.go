package rules

import (
	"fmt"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A pass is the state of one decision, as far as Machines and MachineSets are alike.
type pass struct {
	Environment
	kind    kind
	convert convert.Context
	plan    Plan

	// object is the Machine API object as stored. next is a copy of it, in which the pass builds the new status.
	object, next Object
	// stored points into object, and want points into next.
	stored, want authorityFields

	// twin is the paired Cluster API object. It is nil if there is none, or none that this pass may touch.
	twin Object
	// parts are the objects that must all pause before Cluster API has stopped acting. The twin comes last.
	parts []part
	// twinUnknown is true when twin is nil although a twin may exist. Nothing may then be concluded from its absence.
	twinUnknown bool
	// twinIncomplete is true when the twin has no usable InfraMachine. The twin must then stay paused.
	twinIncomplete bool

	// syncFailure is why the mirror is not an accurate copy, or nil. It becomes Synchronized=False,
	// stops the rules that copy, and blocks a hand-over.
	syncFailure *wait
	// mirroringUnavailable is true when syncFailure comes from the set-up, such as a flag, a CRD or the
	// Cluster, and not from this pair. It is then reported only on objects that involve Cluster API.
	mirroringUnavailable bool
	// userDataFailure is why Cluster API has no user data to launch with, or nil. It becomes the
	// syncFailure only at the end of the pass, so that everything else is still copied.
	userDataFailure *wait
	// handOverWait is why a requested hand-over cannot go ahead even with an accurate mirror, or nil.
	handOverWait *wait
	// warnings are those of the latest conversion. They become the message of Synchronized=True.
	warnings []string
}

func newPass(env Environment, k kind, refs References) pass {
	return pass{Environment: env, kind: k, convert: convert.Context{
		Converter:        refs.Converter,
		ClusterName:      refs.Cluster,
		Namespace:        env.Namespace,
		MachineNamespace: env.MachineNamespace,
		InfraCluster:     env.InfraCluster,
		Platform:         env.Platform,
		Credentials:      env.Credentials,
	}}
}

func (p *pass) setObject(o Object) {
	p.object, p.next = o, copyOf(o)
	p.stored, p.want = authorityFieldsOf(p.object), authorityFieldsOf(p.next)
}

// runRules runs rules until one has planned a write, and reports whether any did.
func runRules[P any](p P, rules []func(P) bool) bool {
	for _, rule := range rules {
		if rule(p) {
			return true
		}
	}
	return false
}

// A kind is the wording that differs between Machines and MachineSets.
type kind struct {
	noun string
	// These are the reasons of Synchronized=False, by what failed.
	toCAPI, toMAPI                                    string
	createTwin, updateTwin, updateObject, updateInfra string
}

// A part is a Cluster API object that has a controller of its own.
type part struct {
	Object
	noun string
	// reportsPaused is the status of the part's Paused condition, or "" if that is missing or out of date.
	reportsPaused metav1.ConditionStatus
}

func newPart(o Object, noun string, paused metav1.ConditionStatus, observedGeneration int64) part {
	// Conditions of the older provider contract carry no generation.
	if paused == metav1.ConditionTrue && observedGeneration != 0 && observedGeneration != o.GetGeneration() {
		paused = ""
	}
	return part{o, noun, paused}
}

// A wait is why copying or a hand-over does not go ahead. It becomes a condition.
type wait struct {
	reason, message string
	// routine is true for a wait that an ordinary hand-over goes through. It is no cause for a warning.
	routine bool
	// blocks is true if a hand-over that is under way must be undone.
	blocks bool
}

func blockedBy(reason, format string, args ...any) *wait {
	return &wait{reason: reason, message: fmt.Sprintf(format, args...), blocks: true}
}

func routineWait(reason, format string, args ...any) *wait {
	return &wait{reason: reason, message: fmt.Sprintf(format, args...), routine: true}
}

// acceptConversion records a conversion's findings, and reports whether its result may be written.
func (p *pass) acceptConversion(failureReason string, findings cloud.Findings) bool {
	p.warnings = findings.Texts(cloud.SeverityWarning)
	if findings.Err() != nil {
		p.syncFailure = blockedBy(failureReason, "%s", strings.Join(findings.Texts(cloud.SeverityError), "; "))
	}
	return p.syncFailure == nil
}

func (p *pass) infraMissing(ref clusterv1.ContractVersionedObjectReference) *wait {
	return blockedBy(conditions.FailedToGetCAPIInfraResources,
		"%s %s/%s does not exist", ref.Kind, p.Namespace, ref.Name)
}

func (p *pass) twinDeleted() bool { return p.twin != nil && deleted(p.twin) }

func (p *pass) eitherDeleted() bool { return deleted(p.object) || p.twinDeleted() }

// authorityFields lets the same code read and write the authority of a Machine or a MachineSet.
type authorityFields struct {
	requested    machinev1.MachineAuthority  // spec.authoritativeAPI
	current      *machinev1.MachineAuthority // status.authoritativeAPI
	synchronized *machinev1.SynchronizedAPI  // status.synchronizedAPI
	generation   *int64                      // status.synchronizedGeneration
	conditions   *[]machinev1.Condition
}

func authorityFieldsOf(o Object) (f authorityFields) {
	switch o := o.(type) {
	case *machinev1.Machine:
		s := &o.Status
		f = authorityFields{
			o.Spec.AuthoritativeAPI, &s.AuthoritativeAPI, &s.SynchronizedAPI, &s.SynchronizedGeneration, &s.Conditions,
		}
	case *machinev1.MachineSet:
		s := &o.Status
		f = authorityFields{
			o.Spec.AuthoritativeAPI, &s.AuthoritativeAPI, &s.SynchronizedAPI, &s.SynchronizedGeneration, &s.Conditions,
		}
	}
	return f
}

func (f authorityFields) condition(t machinev1.ConditionType) machinev1.Condition {
	return conditions.Get(*f.conditions, t)
}

// involvesClusterAPI reports whether an object asks for Cluster API, or the Machine API has given it up.
func (f authorityFields) involvesClusterAPI() bool {
	return f.requested == authority.ClusterAPI || !authority.Verdict{API: *f.current}.Ours()
}
