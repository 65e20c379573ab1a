package shadow

import (
	"cmp"
	"fmt"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/loop"
)

// A kind is a way in which what the cluster shows can differ from what Muster sees. It is a metric's label.
type kind string

const (
	// dead is a Machine that is not Failed, although its instance is gone.
	dead kind = "dead"
	// missing is a Machine whose instance reads miss, without proof that the instance is gone.
	missing kind = "missing"
	// alive is a Failed Machine whose instance or kubelet lives.
	alive kind = "alive"
	// wrongPhase is any other difference in the phase.
	wrongPhase kind = "phase"
	// staleState is an instance state that the cloud does not report.
	staleState kind = "state"
	duplicate  kind = "duplicate"
	contested  kind = "contested"
	orphan     kind = "orphan"
)

var kinds = []kind{dead, missing, alive, wrongPhase, staleState, duplicate, contested, orphan}

// A disagreement is one thing that Muster sees and the cluster does not show.
type disagreement struct {
	kind kind
	// machine is zero for an orphan.
	machine           loop.Key
	instance, message string
}

// disagreements returns what the stored Machine gets wrong, or does not show.
func (c comparison) disagreements(record launchrecord.Record) (found []disagreement) {
	add := func(k kind, instance, format string, args ...any) {
		found = append(found, disagreement{k, keyOf(c.stored), instance, fmt.Sprintf(format, args...)})
	}
	for _, extra := range record.Duplicates {
		if !extra.Gone() {
			add(duplicate, cmp.Or(extra.ProviderID, extra.ID),
				"a further instance has the Machine's name and the cluster's tag")
		}
	}
	own, ready := c.instanceName(record.Instance), c.ready()
	shown, planned := cmp.Or(mapi.Phase(c.stored), "without a phase"), mapi.Phase(c.plan.Machine)
	switch {
	case c.deleting():
		// The original does not keep the status of a deleted Machine up to date, and nobody relies on it.
	case ready.Reason == conditions.InstanceContested:
		add(contested, own, "%s", ready.Message)
	case ready.Reason == conditions.InstanceReappeared:
		add(alive, own, "%s", ready.Message)
	case c.newlyFailed() && record.Stage == launchrecord.Lost:
		add(dead, own, "the Machine is shown %s, but %s", shown, ready.Message)
	case ready.Reason == conditions.InstanceMissing && !mapi.IsFailed(c.stored):
		add(missing, own, "the Machine is shown %s, but %s", shown, ready.Message)
	case planned != mapi.Phase(c.stored):
		add(wrongPhase, own, "the Machine is shown %s, and Muster would show it %s", shown, planned)
	case c.instanceShown() && !mapi.IsFailed(c.stored):
		state := c.status(c.plan.Machine).State
		annotated, inStatus := c.stored.Annotations[mapi.StateAnnotation], c.status(c.stored).State
		if annotated != state || inStatus != state {
			add(staleState, own, "the cloud says %q, but the Machine's annotation says %q and its providerStatus %q",
				state, annotated, inStatus)
		}
	}
	return found
}
