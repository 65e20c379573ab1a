package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file writes a Machine's conditions.

func (p *pass) writeReady(w *wait) {
	var c machinev1.Condition
	switch {
	case w == nil:
		p.setCondition(conditions.True(conditions.Ready, conditions.NodeReady, p.withKept("")))
		return
	case w.reason == conditions.CloudUnreadable:
		//plant:unreadable-condition
		c = conditions.Unknown(conditions.Ready, w.reason, w.message)
	case w.routine:
		c = conditions.NotYet(conditions.Ready, w.reason, w.message)
	default:
		c = conditions.False(conditions.Ready, w.reason, w.message)
	}
	c.Message = p.withKept(c.Message)
	if changed := p.setCondition(c); changed && w.event != (eventKind{}) {
		p.emit(w.event, w.message)
	}
}

// withKept starts a message with the end of the inspection, if the Machine's set keeps it for one.
func (p *pass) withKept(message string) string {
	if !mapi.IsKept(p.m) || p.deleting() {
		return message
	}
	return strings.TrimSuffix(mapi.DescribeKept(p.m)+"; "+message, "; ")
}

func (p *pass) instanceExistsCondition(w *wait) machinev1.Condition {
	const t = machinev1.InstanceExistsCondition
	switch {
	case p.contested():
		return conditions.False(t, conditions.InstanceContested, "the instance belongs to "+p.otherOwner)
	case p.record.Instance.End == launchrecord.Terminated:
		return conditions.False(t, machinev1.InstanceMissingReason, "the instance was terminated")
	case p.Observation.Err != nil:
		return conditions.Unknown(t, machinev1.ErrorCheckingProviderReason, p.Observation.Err.Message)
	case p.reportedInstance() != nil:
		return conditions.True(t, p.instanceExistsReason(), "")
	case p.hasInstance() || p.record.Stage == launchrecord.Unverified:
		return conditions.False(t, machinev1.InstanceMissingReason, "the cloud does not show the instance")
	case w.reason == conditions.LaunchUnsettled:
		return conditions.Unknown(t, w.reason, w.message)
	}
	return conditions.False(t, machinev1.InstanceNotCreatedReason, w.message)
}

// minOutage tells an outage from a few reads that failed.
const minOutage = 30 * time.Second

// instanceExistsReason returns SeenAgain for a Machine with a Node whose instance is shown again after an outage.
func (p *pass) instanceExistsReason() string {
	old := p.condition(machinev1.InstanceExistsCondition)
	if old.Status == corev1.ConditionTrue {
		return old.Reason
	}
	afterOutage := old.Status != "" && p.Now.Sub(old.LastTransitionTime.Time) >= minOutage
	if afterOutage && p.Parsed.Machine.Status.NodeRef != nil {
		return conditions.SeenAgain
	}
	return ""
}

func hookCondition(t machinev1.ConditionType, point string, hooks []machinev1.LifecycleHook) machinev1.Condition {
	if w := hookWait(point, hooks); w != nil {
		return conditions.False(t, machinev1.MachineHookPresent, w.message)
	}
	return conditions.True(t, "", "")
}

// writeWarning writes a condition that is False while there is something to warn of, and is otherwise removed.
func (p *pass) writeWarning(t machinev1.ConditionType, reason, message string) {
	if message == "" {
		conditions.Remove(&p.m.Status.Conditions, t)
	} else if p.setCondition(conditions.False(t, reason, message)) {
		p.emit(warning(reason), message)
	}
}

func (p *pass) writeServingRefusal() {
	p.writeWarning(conditions.ServingCertificateApproved, p.Serving.Reason, p.Serving.Message)
	if p.Serving.Message != "" {
		p.requeueAt(p.Serving.Until)
	}
}

func (p *pass) ignoredFieldsMessage() string {
	fields := slices.Clone(p.Parsed.spec.Warnings)
	if invalid := p.Parsed.invalid; invalid != nil && p.hasInstance() {
		fields = append(fields, invalid.Message)
	}
	if p.Parsed.editedSinceLaunch && p.hasInstance() {
		fields = append(fields, "providerSpec: it was edited after the launch, which does not change the instance; "+
			"replace the Machine to apply the edit")
	}
	if _, err := drainTimeout(p.m); err != nil {
		fields = append(fields, err.Error())
	}
	o := p.m.Spec.ObjectMeta
	if o.Name != "" || o.GenerateName != "" || o.Namespace != "" || len(o.OwnerReferences) > 0 {
		fields = append(fields, "spec.metadata: only labels and annotations reach the Node")
	}
	return strings.Join(fields, "; ")
}

func (p *pass) duplicatesMessage() string {
	var ids []string
	for _, duplicate := range p.record.Duplicates {
		if !duplicate.Gone() {
			ids = append(ids, cmp.Or(duplicate.ProviderID, duplicate.ID))
		}
	}
	if len(ids) == 0 {
		return ""
	}
	if w := p.duplicateDrain; w != nil {
		return fmt.Sprintf("an instance came after its launch was given up, and goes once it is drained (%s): %s",
			w.message, firstFew(ids, ", "))
	}
	return "further instances carry this Machine's name and the cluster's tag, and go when it is deleted: " +
		firstFew(ids, ", ")
}

// maxNamed is how many items of a list a message names.
const maxNamed = 3

// firstFew joins the first items of a list for a message, and counts the rest.
func firstFew(items []string, separator string) string {
	if len(items) <= maxNamed {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:maxNamed], separator), separator, len(items)-maxNamed)
}
