package rules

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// writeStatus derives all that Muster says about the Machine from this one pass,
// so that a pass also repairs whatever a crash or an edit left in disagreement.
func (p *pass) writeStatus(w *wait) {
	p.writeRecord()
	p.writeIdentity()
	p.writePhase()
	p.writeState(w)
	p.writeReady(w)
	p.set(p.instanceExists(w))
	p.set(hookCondition(machinev1.MachineDrainable, "preDrain", p.m.Spec.LifecycleHooks.PreDrain))
	p.set(hookCondition(machinev1.MachineTerminable, "preTerminate", p.m.Spec.LifecycleHooks.PreTerminate))
	p.flag(conditions.SpecHonoured, "FieldsIgnored", p.ignoredFields())
	p.flag(conditions.InstanceUnique, "DuplicateInstances", p.duplicatesMessage())
	p.touch()
}

// writeRecord stores the intent. A Machine that may have an instance gets the finalizer too.
func (p *pass) writeRecord() {
	if p.intent.Stage.Stored() {
		metav1.SetMetaDataAnnotation(&p.m.ObjectMeta, launchrecord.Annotation, p.intent.Encode())
	}
	if p.intent.Stage != launchrecord.None {
		delete(p.m.Annotations, FinalizerAnnotation)
	}
	if p.intent.Stage != launchrecord.None && p.contest == "" && !p.deleting() && !hasFinalizer(p.m) {
		p.m.Finalizers = append(p.m.Finalizers, machinev1.MachineFinalizer)
	}
}

// seen returns the instance as last read or, until a launch can be read, as the
// cloud's reply described it. A reply grows stale like any other observation.
func (p *pass) seen() *cloud.Instance {
	if i, ok := p.Memory.launched(p.intent.Launch.Token); ok && !i.Ended() && p.instance == nil &&
		p.intent.Stage == launchrecord.Launched && p.intent.Instance.End == "" && p.readable() &&
		!p.due(p.Memory.latest(Launch).finished.Add(p.Config.AbsenceHold)) {
		return &i
	}
	return p.instance
}

// writeIdentity records which instance and Node the Machine has. The providerID
// waits until no other instance can take this one's place.
func (p *pass) writeIdentity() {
	if p.contest != "" {
		p.m.Status.Addresses, p.m.Status.NodeRef = nil, nil
		return
	}
	if p.intent.Stage == launchrecord.Born && p.intent.Instance.ProviderID != "" &&
		!strings.EqualFold(ptr.Deref(p.m.Spec.ProviderID, ""), p.intent.Instance.ProviderID) {
		p.m.Spec.ProviderID = new(p.intent.Instance.ProviderID)
	}
	if n := p.node.node; n != nil &&
		(p.intent.Stage == launchrecord.Born || p.intent.Stage == launchrecord.Lost && p.intent.Instance.End == "") {
		if ref := p.m.Status.NodeRef; ref == nil || ref.Name != n.Name || ref.UID != n.UID {
			p.m.Status.NodeRef = &corev1.ObjectReference{Kind: "Node", Name: n.Name, UID: n.UID}
		}
	}
	i := p.seen()
	switch {
	case p.intent.Instance.Gone() || p.unlaunched():
		// They may be another instance's by now.
		p.m.Status.Addresses = nil
	case i != nil && !i.Ended():
		p.m.Status.Addresses = slices.Clone(i.Addresses)
		for key, value := range map[string]string{mapi.RegionLabel: i.Region, mapi.ZoneLabel: i.Zone,
			mapi.InstanceTypeLabel: i.Type} {
			if value != "" {
				metav1.SetMetaDataLabel(&p.m.ObjectMeta, key, value)
			}
		}
		if i.Spot && p.intent.Stage == launchrecord.Born {
			metav1.SetMetaDataLabel(&p.m.ObjectMeta, mapi.InterruptibleLabel, "")
			p.m.Spec.Labels = merged(p.m.Spec.Labels, p.spotLabel())
		}
	}
}

func (p *pass) writePhase() {
	status := &p.m.Status
	phase := p.Subject.phase()
	switch {
	case p.deleting():
		phase = machinev1.PhaseDeleting
	case phase == machinev1.PhaseFailed:
		// Only deletion leaves it, and the first cause stands.
		return
	case p.failure != nil:
		status.Phase, status.ErrorMessage = new(machinev1.PhaseFailed), new(conditions.Clip(p.failure.Message))
		status.ErrorReason = new(machinev1.InvalidConfigurationMachineError)
		return
	case p.contest != "" || p.intent.Stage == launchrecord.Claimed:
		// Whatever it was stands until the claim is verified.
		//plant:lost-phase
	case p.intent.Stage == launchrecord.Lost:
		status.Phase, status.ErrorReason, status.ErrorMessage = new(machinev1.PhaseFailed), nil, new(lostMessage)
		return
	case p.intent.Stage != launchrecord.Born:
		phase = machinev1.PhaseProvisioning
	case status.NodeRef == nil:
		phase = machinev1.PhaseProvisioned
	default:
		phase = machinev1.PhaseRunning
	}
	if phase != "" {
		status.Phase = &phase
	}
	status.ErrorReason, status.ErrorMessage = nil, nil
}

// state is the one value of both the annotation and providerStatus.
func (p *pass) state() string {
	i := p.seen()
	//plant:machine-failed
	failed := p.intent.Stage == launchrecord.Lost || ptr.Deref(p.m.Status.Phase, "") == machinev1.PhaseFailed
	switch {
	//plant:instance-state
	case i != nil && (!failed || !i.Ended()):
		return cmp.Or(i.RawState, mapi.UnknownState)
	case p.contest != "":
		return ""
	case failed || p.holds() || p.intent.Stage == launchrecord.Claimed:
		return mapi.UnknownState
	}
	if candidates := p.adoptable(); len(candidates) > 0 && p.intent.Stage != launchrecord.None {
		return candidates[0].RawState
	}
	return ""
}

func (p *pass) writeState(w *wait) {
	old := p.Subject.status
	next := cloud.Status{ID: old.ID, State: p.state(), Host: old.Host, Conditions: slices.Clone(old.Conditions)}
	if i := p.seen(); i != nil {
		next.ID, next.Host = cmp.Or(i.StatusID, old.ID), cmp.Or(i.Host, old.Host)
	} else if p.unlaunched() {
		next.ID = ""
	}
	if c, ok := p.creation(w); ok {
		meta.SetStatusCondition(&next.Conditions, c)
	}

	p.storeState(next)
}

// disownState replaces what was last said of an instance that is no longer watched.
func (p *pass) disownState(w *wait) {
	p.set(conditions.Unknown(machinev1.InstanceExistsCondition, w.reason, w.message))
	next := p.Subject.status
	next.State = mapi.UnknownState
	p.storeState(next)
}

func (p *pass) storeState(next cloud.Status) {
	//plant:clear-state
	delete(p.m.Annotations, mapi.StateAnnotation)
	//plant:store-state
	if next.State != "" {
		metav1.SetMetaDataAnnotation(&p.m.ObjectMeta, mapi.StateAnnotation, next.State)
	}
	if !reflect.DeepEqual(p.Subject.status, next) && p.Subject.traits.Name != "" {
		raw := ptr.Deref(p.m.Status.ProviderStatus, runtime.RawExtension{}).Raw
		p.m.Status.ProviderStatus = &runtime.RawExtension{Raw: p.Subject.traits.Status.Write(raw, next)}
	}
}

// creation is the condition in providerStatus, which OpenShift's console shows.
func (p *pass) creation(w *wait) (c metav1.Condition, ok bool) {
	c = metav1.Condition{Type: p.Subject.traits.Status.Condition,
		LastTransitionTime: metav1.NewTime(p.Now.Truncate(time.Second))}
	if w != nil && w.event == "FailedCreate" {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, machinev1.MachineCreationFailedConditionReason, conditions.Clip(
			w.message,
		)
		return c, true
	}
	c.Status, c.Reason, c.Message = metav1.ConditionTrue, machinev1.MachineCreationSucceededConditionReason, "Machine successfully created"
	return c, p.intent.Stage == launchrecord.Born && !meta.IsStatusConditionTrue(p.Subject.status.Conditions, c.Type)
}

func (p *pass) writeReady(w *wait) {
	var c machinev1.Condition
	switch {
	case w == nil:
		p.set(conditions.True(conditions.Ready, conditions.NodeReady, ""))
		return
	case w.reason == conditions.CloudUnreadable:
		//plant:unreadable-condition
		c = conditions.Unknown(conditions.Ready, w.reason, w.message)
	case w.routine:
		c = conditions.NotYet(conditions.Ready, w.reason, w.message)
	default:
		c = conditions.False(conditions.Ready, w.reason, w.message)
	}
	if p.set(c) && w.event != "" {
		p.plan.Events = append(p.plan.Events, Event{
			Warning: strings.HasPrefix(w.event, "Failed"), Reason: w.event, Message: conditions.Clip(w.message),
		})
	}
}

func (p *pass) instanceExists(w *wait) machinev1.Condition {
	const t = machinev1.InstanceExistsCondition
	switch i := p.seen(); {
	case p.contest != "":
		return conditions.False(t, conditions.InstanceContested, "the instance belongs to "+p.contest)
	case p.intent.Instance.End == launchrecord.Terminated:
		return conditions.False(t, machinev1.InstanceMissingReason, "the instance was terminated")
	case p.Sighting.Err != nil:
		return conditions.Unknown(t, machinev1.ErrorCheckingProviderReason, p.Sighting.Err.Message)
	case i != nil:
		return conditions.True(t, p.existsReason(), "")
	case p.holds() || p.intent.Stage == launchrecord.Claimed:
		return conditions.False(t, machinev1.InstanceMissingReason, "the cloud does not show the instance")
	case w.reason == conditions.LaunchUnsettled:
		return conditions.Unknown(t, w.reason, w.message)
	}
	return conditions.False(t, machinev1.InstanceNotCreatedReason, w.message)
}

// longAbsence tells an outage from a few reads that failed.
const longAbsence = 30 * time.Second

// existsReason notes that the instance of a Machine with a Node is back after an outage.
func (p *pass) existsReason() string {
	old := p.condition(machinev1.InstanceExistsCondition)
	switch {
	case old.Status == corev1.ConditionTrue:
		return old.Reason
	case old.Status != "" && p.Subject.Machine.Status.NodeRef != nil &&
		p.Now.Sub(old.LastTransitionTime.Time) >= longAbsence:
		return conditions.SeenAgain
	}
	return ""
}

func hookCondition(t machinev1.ConditionType, point string, hooks []machinev1.LifecycleHook) machinev1.Condition {
	if w := hooksPresent(point, hooks); w != nil {
		return conditions.False(t, machinev1.MachineHookPresent, w.message)
	}
	return conditions.True(t, "", "")
}

// flag keeps a condition that is present only while it has something to say.
func (p *pass) flag(t machinev1.ConditionType, reason, message string) {
	if message == "" {
		conditions.Remove(&p.m.Status.Conditions, t)
	} else if p.set(conditions.False(t, reason, message)) {
		p.warn(reason, message)
	}
}

func (p *pass) ignoredFields() string {
	fields := slices.Clone(p.Subject.spec.Warnings)
	if invalid := p.Subject.invalid; invalid != nil && p.holds() {
		fields = append(fields, invalid.Message)
	}
	if p.Subject.edited && p.holds() {
		fields = append(
			fields,
			"providerSpec: it was edited after the launch, which does not change the instance; replace the Machine to apply the edit",
		)
	}
	if _, err := drainTimeout(p.m); err != nil {
		fields = append(fields, err.Error())
	}
	if o := p.m.Spec.ObjectMeta; o.Name != "" || o.GenerateName != "" || o.Namespace != "" ||
		len(o.OwnerReferences) > 0 {
		fields = append(fields, "spec.metadata: only labels and annotations reach the Node")
	}
	return strings.Join(fields, "; ")
}

func (p *pass) duplicatesMessage() string {
	var ids []string
	for _, h := range p.intent.Duplicates {
		if !h.Gone() {
			ids = append(ids, cmp.Or(h.ProviderID, h.ID))
		}
	}
	if len(ids) == 0 {
		return ""
	}
	if w := p.duplicateDrain; w != nil {
		return fmt.Sprintf("an instance came after its launch was given up, and goes once it is drained (%s): %s",
			w.message, someOf(ids, ", "))
	}
	return fmt.Sprintf(
		"further instances carry this Machine's name and the cluster's tag, and go when it is deleted: %s", someOf(ids,
			", "))
}

// touch moves lastUpdated when, and only when, the status changes.
func (p *pass) touch() {
	if !reflect.DeepEqual(p.m.Status, p.Subject.Machine.Status) {
		p.m.Status.LastUpdated = new(metav1.NewTime(p.Now.Truncate(time.Second)))
	}
}

// lostMessage is the original's errorMessage, which users match on.
const lostMessage = "can't find created instance"
