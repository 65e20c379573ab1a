package rules

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// nodeMatch is the Machine's Node, or the Nodes that are equally likely to be.
type nodeMatch struct {
	node      *corev1.Node
	ambiguous []*corev1.Node
}

// matchNode finds the Machine's Node: by providerID, or by address among Nodes
// that have none. A Node with another providerID is never linked. If the original
// did link one, that stands while the instance bears it out, so that it is drained.
func (p *pass) matchNode() nodeMatch {
	if p.contest != "" || !p.holds() || p.namesakeLives() {
		return nodeMatch{}
	}
	candidates := p.ownNodes()
	if len(candidates) == 0 {
		candidates = slices.DeleteFunc(slices.Clone(p.Nodes), func(n *corev1.Node) bool {
			if n.Spec.ProviderID == "" {
				return !p.linked(n) && !p.sharesAddress(n)
			}
			return !p.linked(n) ||
				!p.sharesAddress(n) && path.Base(n.Spec.ProviderID) != path.Base(p.intent.Instance.ProviderID)
		})
	}
	if n := slices.IndexFunc(candidates, p.linked); n >= 0 {
		return nodeMatch{node: candidates[n]}
	}
	if len(candidates) == 1 {
		return nodeMatch{node: candidates[0]}
	}
	return nodeMatch{ambiguous: candidates}
}

// searchedForNode asks the API server for the Node of a Machine that has linked none, and reports
// whether it has answered. A cache that lags must not decide that there is no Node to drain.
// A search lists every Node, so it is repeated only when the occasion changes.
func (p *pass) searchedForNode(occasion string) bool {
	i := cloud.Instance{ProviderID: cmp.Or(p.intent.Instance.ProviderID, ptr.Deref(p.m.Spec.ProviderID, "")),
		Addresses: p.m.Status.Addresses}
	if p.instance != nil {
		i = *p.instance
	}
	return p.run(Call{Op: FindNodes, key: i.ProviderID + " " + occasion, Instances: []cloud.Instance{i}}, 0).done()
}

// deletionStep is an occasion that changes as the last hook goes, just before the termination.
func (p *pass) deletionStep() string {
	hooks := p.m.Spec.LifecycleHooks
	return fmt.Sprint("deleting, with hooks: ", len(hooks.PreDrain) > 0, len(hooks.PreTerminate) > 0)
}

func (p *pass) linked(n *corev1.Node) bool {
	ref := p.m.Status.NodeRef
	return ref != nil && n.UID == ref.UID && n.Name == ref.Name
}

// ownNodes returns the Nodes with the providerID of the Machine's instance. A copy
// of a manifest can hold a providerID that has since passed to a namesake, so once an
// adopted instance is gone, only a Node that was tied to this Machine counts.
func (p *pass) ownNodes() []*corev1.Node {
	unproven := p.intent.Instance.Gone() && p.intent.Launch.Token == ""
	return slices.DeleteFunc(p.nodesOf(p.intent.Instance.ProviderID), func(n *corev1.Node) bool {
		return unproven && !p.linked(n) && n.Annotations[mapi.MachineAnnotation] != p.key()
	})
}

// namesakeLives reports whether somebody else's instance has taken over the
// providerID, and with it the Node.
func (p *pass) namesakeLives() bool {
	h := p.intent.Instance
	return slices.ContainsFunc(p.Sighting.Instances, func(i cloud.Instance) bool {
		return i.ID != h.ID && !i.Ended() && strings.EqualFold(i.ProviderID, h.ProviderID) &&
			!slices.ContainsFunc(p.intent.Duplicates, func(d launchrecord.Held) bool { return d.ID == i.ID })
	})
}

func (p *pass) nodesOf(providerID string) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n *corev1.Node) bool {
		return providerID == "" || !strings.EqualFold(n.Spec.ProviderID, providerID)
	})
}

// sharesAddress trusts only the addresses of a running instance, and no Node that
// is known to be another Machine's: addresses are reused.
func (p *pass) sharesAddress(n *corev1.Node) bool {
	if p.instance == nil || p.instance.State != cloud.Running {
		return false
	}
	if owner, ok := n.Annotations[mapi.MachineAnnotation]; ok && owner != p.key() {
		return false
	}
	ours := mapi.InternalIPs(p.instance.Addresses)
	return slices.ContainsFunc(mapi.InternalIPs(n.Status.Addresses), func(ip string) bool {
		return slices.Contains(ours, ip)
	})
}

func (p *pass) key() string { return p.m.Namespace + "/" + p.m.Name }

// wantNode returns the Node with the Machine's labels, annotations and taints, or
// nil when it has them. Others write there too, so nothing is removed unless a
// policy asks for it.
func (p *pass) wantNode() *corev1.Node {
	node := p.node.node
	if node == nil || node.DeletionTimestamp != nil {
		return nil
	}
	want := *node
	spec, _ := nodeMetadata(p.m.Spec)
	if mark, marked := p.m.Annotations[SyncNodeAnnotation]; marked {
		syncNode(&want, spec, mark)
	} else {
		addToNode(&want, spec)
	}
	want.Labels = merged(want.Labels, p.spotLabel())
	want.Annotations = merged(want.Annotations, map[string]string{mapi.MachineAnnotation: p.key()})
	if maps.Equal(want.Labels, node.Labels) && maps.Equal(want.Annotations, node.Annotations) &&
		equality.Semantic.DeepEqual(want.Spec.Taints, node.Spec.Taints) {
		return nil
	}
	return &want
}

// addToNode gives a shallow copy of a Node what a spec asks for.
func addToNode(node *corev1.Node, spec machinev1.MachineSpec) {
	node.Labels, node.Annotations = merged(node.Labels, spec.Labels), merged(node.Annotations, spec.Annotations)
	for _, taint := range spec.Taints {
		if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			node.Spec.Taints = append(slices.Clip(node.Spec.Taints), taint)
		}
	}
}

func (p *pass) spotLabel() map[string]string {
	if p.instance == nil || !p.instance.Spot {
		return nil
	}
	return map[string]string{mapi.InterruptibleLabel: ""}
}

// merged returns a new map in which later maps win, or nil if it would be empty.
func merged(all ...map[string]string) map[string]string {
	var out map[string]string
	for _, m := range all {
		if out == nil && len(m) > 0 {
			out = make(map[string]string, len(m))
		}
		maps.Copy(out, m)
	}
	return out
}

func nodeUnlinked(p *pass) *wait {
	switch {
	case p.node.node != nil:
		return nil
	case len(p.node.ambiguous) > 0:
		var names []string
		for _, n := range p.node.ambiguous {
			names = append(names, n.Name)
		}
		slices.Sort(names)
		return &wait{reason: conditions.NodeAmbiguous, message: fmt.Sprintf(
			"several Nodes match its instance (%s); delete those that are stale", strings.Join(names, ", "))}
	case p.m.Status.NodeRef != nil:
		return &wait{reason: conditions.NodeGone, message: fmt.Sprintf(
			"its Node %s is gone or another instance's, and the instance has not registered again",
			p.m.Status.NodeRef.Name,
		)}
	case p.Join.Reason != "":
		return &wait{reason: p.Join.Reason, message: p.Join.Message, routine: p.Join.Routine}
	}
	return &wait{reason: conditions.WaitingForNode, message: "the instance runs, and has not registered a Node",
		routine: true}
}

func nodeNotReady(p *pass) *wait {
	ready := conditions.Node(p.node.node, corev1.NodeReady)
	if ready.Status == corev1.ConditionTrue {
		return nil
	}
	return &wait{reason: conditions.NodeNotReady, message: fmt.Sprintf(
		"Node %s is not ready: %s", p.node.node.Name, cmp.Or(ready.Message, ready.Reason,
			"its kubelet has reported nothing"))}
}
