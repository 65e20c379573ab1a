package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A DrainReport is what one round of a drain found.
type DrainReport struct {
	// Ahead names a control-plane Node that must finish first. Nothing was done.
	Ahead string
	// Cordoned says that the Node is cordoned.
	Cordoned bool
	// Residents are the pods that were on it by then.
	Residents []types.UID
	// Pods are those that have yet to go.
	Pods []PodReport
	// Dismissed says that it evicted a pod that had come in spite of the cordon.
	Dismissed bool
	// KeptVolumes are the handles of volumes whose pods stay on the Node.
	KeptVolumes []string
}

// A PodReport says why a pod is still there.
type PodReport struct {
	// Name is namespace/name.
	Name string
	// Refusal is why it could not be evicted, naming the budget. Without one, it
	// is shutting down.
	Refusal string
}

// The original's messages for Drained=True. It sets no reason, so they are what
// tells the two apart on a Machine that it began to delete.
const (
	drainFinished = "Drain finished successfully"
	drainSkipped  = "Node drain skipped"
)

const (
	drainInterval        = time.Second
	blockedDrainInterval = 5 * time.Second
	// churnInterval spares pods that keep coming back a restart every few seconds.
	churnInterval = 30 * time.Second
	// maxNamed is how many pods or volumes a message names.
	maxNamed = 3
)

// drainTimeout reads the annotation. Zero means no bound.
func drainTimeout(m *machinev1.Machine) (time.Duration, error) {
	value, ok := m.Annotations[mapi.DrainTimeoutAnnotation]
	if !ok {
		return 0, nil
	}
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("annotation %s: %q is not a positive duration such as 10m, so the drain is unbounded",
			mapi.DrainTimeoutAnnotation, value)
	}
	return d, nil
}

func nodeUndrained(p *pass) *wait {
	// A skipped drain is reconsidered, for a Node may yet appear.
	old := p.condition(machinev1.MachineDrained)
	if old.Status == corev1.ConditionTrue && (old.Message != drainSkipped || p.intent.Instance.End != "") {
		return nil
	}
	_, skip := p.m.Annotations[mapi.SkipDrainAnnotation]
	switch {
	case skip, p.intent.Instance.Gone():
		// The pods of a gone instance are dead, so a budget would protect nothing.
		return p.drainSkipped()
	case len(p.node.ambiguous) > 0:
		return p.undrained(nodeUnlinked(p))
	case p.node.node == nil && p.m.Status.NodeRef == nil && p.holds() && p.intent.Instance.End == "" &&
		!p.searchedForNode(p.deletionStep()):
		return p.working(FindNodes, conditions.Draining, "looking for its Node")
	case p.node.node == nil && p.m.Status.NodeRef == nil:
		return p.drainSkipped()
	case p.node.node == nil:
		return p.drainFinished()
	}

	round := p.drainRound(p.node.node, p.nodeDead(), 0)
	if round.Drain.Ahead != "" {
		return p.undrained(p.drainProgress(p.node.node, round))
	}
	begun := round.Drain.Cordoned && p.intent.DrainStarted.IsZero()
	if begun {
		p.note("DrainProceeds", "Draining Node "+p.node.node.Name)
	}
	if round.done() && len(round.Drain.Pods) == 0 {
		return p.drainFinished()
	}
	if begun {
		p.intent.DrainStarted = p.Now.UTC().Truncate(time.Second)
	}
	w := p.drainProgress(p.node.node, round)
	if timeout, _ := drainTimeout(p.m); timeout > 0 && !p.intent.DrainStarted.IsZero() {
		deadline := p.intent.DrainStarted.Add(timeout)
		if p.due(deadline) {
			message := fmt.Sprintf("Gave up after %s: %s", timeout, w.message)
			p.set(conditions.True(machinev1.MachineDrained, "DrainTimedOut", message))
			p.warn("DrainTimedOut", message)
			return nil
		}
		w.message += "; giving up at " + deadline.Format(time.RFC3339)
	}
	return p.undrained(w)
}

// drainRound keeps rounds going, and returns the latest. One that left no pod is
// repeated after whenEmpty, or never for zero.
func (p *pass) drainRound(node *corev1.Node, dead bool, whenEmpty time.Duration) attempt {
	again := whenEmpty
	switch last := p.Memory.latest(Drain).Drain; {
	case slices.ContainsFunc(last.Pods, func(r PodReport) bool { return r.Refusal == "" }):
		again = drainInterval
	case last.Dismissed && len(last.Pods) > 0:
		again = churnInterval
	case last.Ahead != "" || len(last.Pods) > 0:
		again = blockedDrainInterval
	}
	c := Call{Op: Drain, key: string(node.UID), Node: node, NodeDead: dead}
	if own := p.node.node; own != nil && own != node {
		c.OwnNode = own.Name
	}
	c.Residents = p.last(c).Drain.Residents
	return p.run(c, again)
}

// drainDuplicates passes on the duplicates that may be terminated now. Those that have joined
// the cluster are drained first, one at a time, and w says what that waits for.
func (p *pass) drainDuplicates(duplicates []cloud.Instance) (due []cloud.Instance, w *wait) {
	timeout, _ := drainTimeout(p.m)
	_, skip := p.m.Annotations[mapi.SkipDrainAnnotation]
	var busy bool
	for _, i := range duplicates {
		nodes := p.nodesOf(i.ProviderID)
		n := slices.IndexFunc(nodes, Reports)
		if n < 0 || skip || strings.EqualFold(i.ProviderID, p.intent.Instance.ProviderID) {
			due = append(due, i)
			continue
		}
		if busy {
			continue
		}
		busy = true
		round := p.drainRound(nodes[n], false, 0)
		if round.done() && round.Drain.Cordoned && len(round.Drain.Pods) == 0 ||
			timeout > 0 && p.due(cmp.Or(round.first, p.Now).Add(timeout)) {
			due = append(due, i)
		} else {
			w = p.drainProgress(nodes[n], round)
		}
	}
	return due, w
}

// nodeDead reports whether it is pointless to wait for the kubelet.
func (p *pass) nodeDead() bool {
	return conditions.Node(p.node.node, corev1.NodeReady).Status == corev1.ConditionUnknown ||
		p.instance != nil && p.instance.State == cloud.Stopped
}

func (p *pass) drainProgress(node *corev1.Node, round attempt) *wait {
	if round.Err != nil {
		return &wait{reason: conditions.DrainBlocked, event: "DrainRequeued",
			message: "cannot drain: " + round.Err.Message}
	}
	if round.Drain.Ahead != "" {
		return &wait{reason: conditions.WaitingForTurn, routine: true, event: "DrainRequeued", message: fmt.Sprintf(
			"control-plane Nodes drain one at a time, with no timeout, and %s is cordoned", round.Drain.Ahead)}
	}
	var blocked, leaving []string
	for _, pod := range round.Drain.Pods {
		if pod.Refusal != "" {
			blocked = append(blocked, fmt.Sprintf("pod %s: %s", pod.Name, pod.Refusal))
		} else {
			leaving = append(leaving, pod.Name)
		}
	}
	switch old := p.condition(conditions.Ready); {
	case len(blocked) > 0:
		return &wait{reason: conditions.DrainBlocked, event: "DrainRequeued",
			message: "cannot evict " + someOf(blocked, "; ")}
	case len(leaving) > 0:
		return &wait{reason: conditions.Draining, routine: true,
			message: "waiting for pods to stop: " + someOf(leaving, ", ")}
	case old.Reason == conditions.DrainBlocked:
		// After a restart, what was stored stands until the first round reports.
		message, _, _ := strings.Cut(old.Message, "; giving up at ")
		return &wait{reason: old.Reason, message: message}
	}
	return &wait{reason: conditions.Draining, routine: true, message: "draining Node " + node.Name}
}

func someOf(items []string, separator string) string {
	if len(items) <= maxNamed {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:maxNamed], separator), separator, len(items)-maxNamed)
}

func (p *pass) undrained(w *wait) *wait {
	c := conditions.NotYet(machinev1.MachineDrained, w.reason, w.message)
	if !w.routine {
		c = conditions.False(machinev1.MachineDrained, machinev1.MachineDrainError, w.message)
	}
	p.set(c)
	return w
}

func (p *pass) drainSkipped() *wait {
	if p.set(conditions.True(machinev1.MachineDrained, "", drainSkipped)) {
		p.note("DrainSkipped", drainSkipped)
	}
	return nil
}

func (p *pass) drainFinished() *wait {
	if p.set(conditions.True(machinev1.MachineDrained, "", drainFinished)) {
		// The original's Deleted means drained.
		p.note("Deleted", "Node drained")
		p.note("DrainSucceeded", drainFinished)
	}
	return nil
}

// volumesAttached gives the evicted pods' volumes time to detach cleanly, so that
// they can attach elsewhere at once.
func volumesAttached(p *pass) *wait {
	drained := p.condition(machinev1.MachineDrained)
	old := p.condition(conditions.VolumesDetached)
	node := p.node.node
	if node == nil || drained.Message != drainFinished || p.nodeDead() || p.intent.Instance.End != "" ||
		old.Status == corev1.ConditionTrue || old.Reason == "DetachTimedOut" {
		return nil
	}
	var attached []string
	if len(node.Status.VolumesAttached) > 0 {
		// The rounds go on, to tell which volumes belong to pods that stay.
		kept := p.drainRound(node, false, drainInterval).Drain.KeptVolumes
		for _, v := range node.Status.VolumesAttached {
			if !slices.ContainsFunc(kept, func(handle string) bool { return names(v.Name, handle) }) {
				attached = append(attached, string(v.Name))
			}
		}
	}
	slices.Sort(attached)
	switch {
	case len(attached) == 0:
		if old.Status != "" {
			p.set(conditions.True(conditions.VolumesDetached, "", ""))
		}
		return nil
	case p.due(drained.LastTransitionTime.Add(p.Config.VolumeDetachTimeout)):
		message := fmt.Sprintf("gave up after %s on volumes: %s", p.Config.VolumeDetachTimeout, someOf(attached, ", "))
		p.set(conditions.False(conditions.VolumesDetached, "DetachTimedOut", message))
		p.warn("DetachTimedOut", message)
		return nil
	}
	message := fmt.Sprintf("waiting up to %s for volumes to detach: %s", p.Config.VolumeDetachTimeout,
		someOf(attached, ", "))
	p.set(conditions.NotYet(conditions.VolumesDetached, conditions.WaitingForVolumes, message))
	return &wait{reason: conditions.WaitingForVolumes, message: message, routine: true}
}

// names reports whether a Node's name for a volume ends in its handle, as it does
// for CSI ("driver^handle") and for the in-tree plugins ("…/handle").
func names(name corev1.UniqueVolumeName, handle string) bool {
	return strings.HasSuffix(string(name), "^"+handle) || strings.HasSuffix(string(name), "/"+handle)
}
