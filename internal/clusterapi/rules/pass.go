package rules

import (
	"fmt"
	"reflect"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// pass is one decision in the making, as far as Machines and MachineSets are alike.
type pass struct {
	Scene
	kind    kind
	convert convert.Context
	plan    Plan

	// own is the Machine API object as stored, and next the same with the status that it should have.
	own, next    Object
	stored, want ledger
	// twin is nil when there is none that is own's. parts are all that must pause, the twin last.
	twin  Object
	parts []part
	// blind says that own may have a twin which cannot be seen.
	blind bool
	// incomplete says that the twin lacks something without which it must not be unpaused.
	incomplete bool

	// trouble is why there is no true copy, and obstacle what else holds a hand-over up.
	trouble, obstacle *finding
	// unavailable says that the trouble is the cluster's, and not this object's.
	unavailable bool
	// noUserData becomes the trouble once all else has been copied.
	noUserData *finding
	warnings   []string
}

// kind is the wording that differs between Machines and MachineSets.
type kind struct {
	noun                                                   string
	toCAPI, toMAPI, create, update, updateOwn, updateInfra string
}

// A part is a Cluster API object that a controller of its own acts on.
type part struct {
	Object
	noun string
	// paused is its Paused condition, or "" if it has none that is about its present state.
	paused metav1.ConditionStatus
}

func newPart(o Object, noun string, paused metav1.ConditionStatus, observedGeneration int64) part {
	// Conditions of the older contract carry no generation.
	if paused == metav1.ConditionTrue && observedGeneration != 0 && observedGeneration != o.GetGeneration() {
		paused = ""
	}
	return part{o, noun, paused}
}

// A finding becomes a condition.
type finding struct {
	reason, message string
	// routine marks a wait that is part of an untroubled hand-over.
	routine bool
	// blocks says that a hand-over under way must be undone.
	blocks bool
}

func found(reason, format string, args ...any) *finding {
	return &finding{reason: reason, message: fmt.Sprintf(format, args...), blocks: true}
}

func awaited(reason, format string, args ...any) *finding {
	return &finding{reason: reason, message: fmt.Sprintf(format, args...), routine: true}
}

// A ledger is where a Machine or a MachineSet records its authority.
type ledger struct {
	requested  machinev1.MachineAuthority
	api        *machinev1.MachineAuthority
	copied     *machinev1.SynchronizedAPI
	generation *int64
	conditions *[]machinev1.Condition
}

func ledgerOf(o Object) (l ledger) {
	switch o := o.(type) {
	case *machinev1.Machine:
		s := &o.Status
		l = ledger{o.Spec.AuthoritativeAPI, &s.AuthoritativeAPI, &s.SynchronizedAPI, &s.SynchronizedGeneration,
			&s.Conditions}
	case *machinev1.MachineSet:
		s := &o.Status
		l = ledger{o.Spec.AuthoritativeAPI, &s.AuthoritativeAPI, &s.SynchronizedAPI, &s.SynchronizedGeneration,
			&s.Conditions}
	}
	return l
}

func (l ledger) condition(t machinev1.ConditionType) machinev1.Condition {
	return conditions.Get(*l.conditions, t)
}

// asks reports whether an object has, or wants, anything to do with Cluster API.
func (l ledger) asks() bool {
	return l.requested == authority.ClusterAPI || !authority.Verdict{API: *l.api}.Ours()
}

// Involved reports whether a Machine or MachineSet needs a pass even with mirroring off.
func Involved(o Object) bool {
	l := ledgerOf(o)
	return l.asks() || paired(o) || l.condition(conditions.Synchronized).Type != "" ||
		l.condition(conditions.HandedOver).Type != ""
}

func paired(o metav1.Object) bool { return has(o, Finalizer) }

func (p *pass) take(own Object) {
	p.own, p.next = own, copyOf(own)
	p.stored, p.want = ledgerOf(p.own), ledgerOf(p.next)
}

func copyOf[T Object](o T) T { return o.DeepCopyObject().(T) }

// first runs rules until one reports that the pass is over, and reports whether any did.
func first[P any](p P, rules []func(P) bool) bool {
	for _, rule := range rules {
		if rule(p) {
			return true
		}
	}
	return false
}

// The writers report whether they added a write, which is what a rule returns.

func (p *pass) write(verb Verb, from, to Object) bool {
	if (verb == Patch || verb == PatchStatus) && same(from, to) {
		return false
	}
	p.plan.Writes = append(p.plan.Writes, Write{verb, from, to})
	return true
}

// same tries the quicker, stricter comparison first, for most passes change nothing.
func same(a, b Object) bool { return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b) }

func (p *pass) edit(o Object, change func(Object)) bool {
	to := copyOf(o)
	change(to)
	return p.write(Patch, o, to)
}

func (p *pass) delete(o Object) bool { return !deleted(o) && p.write(Delete, o, nil) }

// discard takes the next step in removing a paused object, whose instance is somebody
// else's to end. Our finalizer goes first, so that no later pass takes this for a
// user's deletion. Cluster API's go last, for it puts them back on the undeleted.
func (p *pass) discard(o Object) bool {
	if deleted(o) {
		return p.edit(o, func(o Object) {
			unfinalize(o, func(f string) bool { return isSyncs(f) || isClusterAPIs(f) })
		})
	}
	return p.edit(o, func(o Object) { unfinalize(o, isSyncs) }) || p.delete(o)
}

func (p *pass) discardTwin() bool {
	for _, part := range p.parts {
		if p.discard(part.Object) {
			return true
		}
	}
	return false
}

// release leaves an object to its own controller.
func (p *pass) release(o Object) bool {
	return p.edit(o, func(o Object) {
		if unfinalize(o, isSyncs); !deleted(o) {
			unannotate(o, PairAnnotation)
		}
	})
}

func (p *pass) releaseTwin() (wrote bool) {
	for _, o := range p.parts {
		wrote = p.Marked(o) && p.release(o.Object) || wrote
	}
	return wrote
}

// Marked reports whether a Cluster API object is paired with our namespace.
func (c Config) Marked(o metav1.Object) bool {
	return o.GetAnnotations()[PairAnnotation] == c.MachineNamespace
}

func (p *pass) markTwin(o Object) {
	annotate(o, PairAnnotation, p.MachineNamespace)
	finalize(o, Finalizer)
}

func (p *pass) markOwn(o Object) {
	annotate(o, PairAnnotation, p.Namespace)
	unannotate(o, authority.NewMirrorAnnotation)
	finalize(o, Finalizer)
}

func (p *pass) event(warning bool, reason, message string) {
	p.plan.Events = append(p.plan.Events,
		Event{On: p.own, Warning: warning, Reason: reason, Message: conditions.Clip(message)})
}

// converted takes in a conversion's findings, and reports whether its result may be written.
func (p *pass) converted(reason string, findings cloud.Findings) bool {
	p.warnings = findings.Texts(cloud.SeverityWarning)
	if findings.Err() != nil {
		p.trouble = found(reason, "%s", strings.Join(findings.Texts(cloud.SeverityError), "; "))
	}
	return p.trouble == nil
}

func (p *pass) deleting() bool { return deleted(p.own) || p.twin != nil && deleted(p.twin) }
