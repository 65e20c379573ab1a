package rules

import (
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file is the health checks' part in a policy's keepFailed. The rest is in machineset/rules.

// Keepable reports whether a Machine has an instance to inspect, and has never joined. node may be nil.
func Keepable(m *machinev1.Machine, node *corev1.Node) bool {
	return mapi.ProviderID(m) != "" && !mapi.HasJoined(m, node) && !disruptionrules.InstanceLost(m, node)
}

// DeletesLateMachine reports whether the check would delete the Machine for not joining, unless it is paused.
func (c Check) DeletesLateMachine(m *machinev1.Machine) bool {
	compiled := compile(c)
	return c.Covers(m) && compiled.startupTimeout() > 0 && compiled.methodFor(m) == ByDeletion
}

// keepFor returns for how long the Machine is to be kept instead of being deleted, or zero.
func (t *target) keepFor() time.Duration {
	if !Keepable(t.machine, t.node) || mapi.SetName(t.machine) == "" {
		return 0
	}
	return v1alpha1.Duration(t.machine.Annotations[mapi.KeepForAnnotation]).Value()
}

func (c candidate) isToBeKept() bool { return c.method == ByDeletion && c.keepFor() > 0 }

// leftToItsSet reports whether the Machine is kept, and no check counts it. Once it has joined it may run pods, and
// so is checked like any other.
func (t *target) leftToItsSet() bool {
	return mapi.IsKept(t.machine) && !mapi.HasJoined(t.machine, t.node)
}

// reportKept has a check say that it leaves a kept Machine alone.
func (c *check) reportKept(m *machinev1.Machine) {
	if m.DeletionTimestamp == nil {
		c.kept = append(c.kept, machineWait{m.Name, Wait{Reason: conditions.Kept, Message: mapi.DescribeKept(m)}})
	}
}
