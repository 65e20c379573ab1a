package rules

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/sched"
)

// A hold is why a remedy that is due must wait.
type hold struct{ reason, message string }

// held is a hold on the named Machine.
type held struct {
	machine string
	hold
}

// holdRules stand between a timeout and its remedy. The first that objects is the
// one reported, so what no waiting cures comes first.
var holdRules = []func(*triage, candidate) *hold{
	withoutAuthority,
	withoutController,
	templateUnusable,
	launchUnreadable,
	nodeUpdating,
	tooManyUnhealthy,
	backingOff,
	justStarted,
	// The gate comes last, because to pass it is to claim a place.
	gateObjects,
}

func (t *triage) firstHold(c candidate) *hold {
	for _, rule := range holdRules {
		if h := rule(t, c); h != nil {
			return h
		}
	}
	return nil
}

func withoutAuthority(_ *triage, c candidate) *hold {
	if why := disruptionrules.OtherAuthority(c.machine); why != "" {
		return &hold{conditions.NotAuthoritative, why}
	}
	return nil
}

func gateObjects(t *triage, c candidate) *hold {
	w := t.gate.Ask(disruptionrules.Request{Machine: c.facts(), Cause: disruptionrules.HealthCheck,
		InPlace: c.method != ByDeletion})
	if w == nil {
		return nil
	}
	if w.Reason == conditions.BrakeEngaged {
		t.braking = w.Message
	}
	return &hold{w.Reason, w.Message}
}

func withoutController(t *triage, c candidate) *hold {
	if c.method != ByDeletion || metav1.GetControllerOfNoCopy(c.machine) != nil {
		return nil
	}
	const message = "no controller owns it, so nothing would replace it"
	t.notice(Notice{c.machine, corev1.EventTypeNormal, "SkippedNoController",
		"The Machine is unhealthy, but " + message})
	return &hold{conditions.NoController, message}
}

// Without a read of the cloud Muster can neither launch nor link, so the lack of a
// Node says nothing about the Machine.
func launchUnreadable(_ *triage, c candidate) *hold {
	if mapi.HasJoined(c.machine, c.node) || mapi.IsFailed(c.machine) ||
		conditions.ReadyOf(c.machine).Reason != conditions.CloudUnreadable {
		return nil
	}
	return &hold{conditions.CloudUnreadable, "the cloud cannot be read, so its instance may be well"}
}

// While no controller ran, or no instance showed, nothing was approved or linked.
func justStarted(t *triage, c candidate) *hold {
	since := t.Started
	if exists := conditions.Get(c.machine.Status.Conditions,
		machinev1.InstanceExistsCondition); exists.Status == corev1.ConditionTrue {
		since = sched.Later(since, exists.LastTransitionTime.Time)
	}
	until := since.Add(c.check.startupTimeout() / 5)
	if mapi.HasJoined(c.machine, c.node) || mapi.IsFailed(c.machine) || t.due(until) {
		return nil
	}
	return &hold{
		conditions.ControllerStarting,
		"the controller has just started or just seen its instance, so it has until " + conditions.Time(
			until,
		) + " to join",
	}
}

func nodeUpdating(t *triage, c candidate) *hold {
	if c.node == nil || c.doomed() || !updating(c.node) {
		return nil
	}
	until := sched.Later(c.since, c.deadline).Add(t.Config.UpdateGrace)
	if t.due(until) {
		return nil
	}
	return &hold{conditions.NodeUpdating, "its Node is being updated, and has until " + conditions.Time(until)}
}

// updating reads the annotations of OpenShift's machine-config operator.
func updating(node *corev1.Node) bool {
	get := func(key string) string { return node.Annotations["machineconfiguration.openshift.io/"+key] }
	return get("state") == "Working" || get("currentConfig") != get("desiredConfig") ||
		get("currentImage") != get("desiredImage")
}

// A limit protects every Machine that its check covers, so a lax check is no way
// round a strict one. Only a doomed Machine answers to the acting check alone.
func tooManyUnhealthy(_ *triage, c candidate) *hold {
	for _, covering := range c.checks {
		if covering.headroom() < 0 && (covering == c.check || !c.doomed()) {
			return &hold{machinev1.TooManyUnhealthyReason, covering.overLimit()}
		}
	}
	return nil
}
