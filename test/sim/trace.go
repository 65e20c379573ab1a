package sim

import (
	"cmp"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/test/sim/apimodel"
)

// did records a change to the world, by the running task or by anybody else.
func (w *world) did(verb, what string) {
	who := "somebody"
	if w.actor != nil {
		who, w.lastWrite, w.lastWritten = w.actor.name, w.now, verb+" "+what
	}
	if w.tracing {
		w.logf("%s %s %s", who, verb, what)
	}
}

func (w *world) narrate() {
	narrate(w, w.api.Machines, "Machine", summary)
	narrate(w, w.api.Sets, "MachineSet", func(set *machinev1.MachineSet) []string {
		return []string{
			"ready=" + conditions.Get(set.Status.Conditions, conditions.Ready).Reason,
			"authority=" + string(set.Status.AuthoritativeAPI), "copied=" + string(set.Status.SynchronizedAPI),
		}
	})
	narrate(w, w.api.Nodes, "Node", func(n *corev1.Node) []string {
		return []string{"ready=" + string(conditions.Node(n, corev1.NodeReady).Status),
			mark("cordoned", n.Spec.Unschedulable)}
	})
	narrate(w, w.api.Pods, "pod", func(*corev1.Pod) []string { return nil })
}

// narrate records each change to a kind. A trace shows the facts that changed.
func narrate[P apimodel.Object](w *world, kind *apimodel.Kind[P], noun string, facts func(P) []string) {
	kind.Watch(func(c apimodel.Change[P]) {
		var none P
		what := noun + " " + c.Object().GetName()
		switch {
		case c.Old == none:
			w.did("creates", what)
		case c.New == none:
			w.did("removes", what)
		case c.Old.GetDeletionTimestamp() == nil && c.New.GetDeletionTimestamp() != nil:
			w.did("deletes", what)
		case !w.tracing:
			w.did("writes", what)
		default:
			changed, old := []string{what + ":"}, facts(c.Old)
			for n, fact := range facts(c.New) {
				if fact != old[n] {
					changed = append(changed, fact)
				}
			}
			w.did("writes", strings.TrimSuffix(strings.Join(changed, " "), ":"))
		}
	})
}

// summary is what matters of a Machine, without times or versions.
func summary(m *machinev1.Machine) []string {
	record := recordOf(m)
	return []string{
		mark("finalizer", hasFinalizer(m)),
		"record=" + string(record.Stage) + strings.Repeat("+", max(record.Launch.Sends-1, 0)),
		"instance=" + record.Instance.ID,
		"end=" + string(record.Instance.End),
		"providerID=" + providerIDOf(m),
		"authority=" + string(cmp.Or(m.Status.AuthoritativeAPI, m.Spec.AuthoritativeAPI)),
		"copied=" + string(m.Status.SynchronizedAPI),
		"phase=" + phaseOf(m),
		"state=" + m.Annotations[mapi.StateAnnotation],
		"ready=" + conditionOf(m, conditions.Ready).Reason,
	}
}

func mark(name string, set bool) string {
	if set {
		return "+" + name
	}
	return "-" + name
}
