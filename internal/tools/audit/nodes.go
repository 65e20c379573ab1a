package audit

import (
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
)

// clusterAPIAnnotation marks the Node of a Cluster API Machine.
const clusterAPIAnnotation = "cluster.x-k8s.io/machine"

// A tier is judged by itself, because dumps are often filtered by role, and many
// clusters keep no Machines for their control plane.
type tier string

const (
	controlPlane tier = "control-plane"
	workers      tier = "worker"
)

var tiers = []tier{controlPlane, workers}

func machineTier(m *machinev1.Machine) tier {
	if mapi.IsControlPlane(m, nil) {
		return controlPlane
	}
	return workers
}

func nodeTier(n *corev1.Node) tier {
	if mapi.IsControlPlane(nil, n) {
		return controlPlane
	}
	return workers
}

// looksPartial reports whether so much lacks its counterpart that a filtered dump
// is a likelier cause than a fault.
func (a *auditor) looksPartial(lacking, all int) bool { return a.dump && 2*lacking > all }

// nodesShown says for each tier whether a Node that is not here can be called gone.
func (a *auditor) nodesShown() map[tier]bool {
	if len(a.Nodes) == 0 && (a.dump || a.Nodes == nil) {
		return nil
	}
	linked, lacking := map[tier]int{}, map[tier]int{}
	for _, m := range a.machines {
		if name := mapi.NodeName(m); name != "" {
			linked[machineTier(m)]++
			if a.nodes[name] == nil {
				lacking[machineTier(m)]++
			}
		}
	}
	shown := map[tier]bool{}
	for _, t := range tiers {
		if shown[t] = !a.looksPartial(lacking[t], linked[t]); !shown[t] {
			a.notChecked(
				"whether %s Machines have lost their Nodes: the input lacks %d of their %s, so it looks partial",
				t, lacking[t], count(linked[t], "Node"))
		}
	}
	return shown
}

// checkNodes finds Nodes without Machines.
func (a *auditor) checkNodes() {
	if a.dump && len(a.Nodes) == 0 {
		a.notChecked("Nodes: the input has none")
	}
	all, strays := map[tier]int{}, map[tier][]*corev1.Node{}
	hasMachine := nodeMatcher(a.Machines)
	for _, n := range a.Nodes {
		namespace, _, annotated := strings.Cut(n.Annotations[mapi.MachineAnnotation], "/")
		if annotated && a.Namespace != "" && namespace != a.Namespace || n.Annotations[clusterAPIAnnotation] != "" {
			continue
		}
		all[nodeTier(n)]++
		created := n.CreationTimestamp.Time
		linking := !annotated && !created.IsZero() && !a.lasted(created, grace) &&
			slices.ContainsFunc(a.machines, awaitsNode)
		if !hasMachine(n) && !linking && n.DeletionTimestamp == nil {
			strays[nodeTier(n)] = append(strays[nodeTier(n)], n)
		}
	}
	for _, t := range tiers {
		if a.looksPartial(len(strays[t]), all[t]) {
			a.notChecked("whether %s Nodes have Machines: the input has none for %d of %d, so it looks partial", t,
				len(strays[t]), all[t])
			continue
		}
		managed := slices.ContainsFunc(a.machines, func(m *machinev1.Machine) bool { return machineTier(m) == t })
		for _, n := range strays[t] {
			a.checkStray(n, managed)
		}
	}
}

func awaitsNode(m *machinev1.Machine) bool { return m.Status.NodeRef == nil }

func (a *auditor) checkStray(n *corev1.Node, managed bool) {
	f := Finding{
		Check:    NodeWithoutMachine,
		Severity: report.Warning,
		Message:  "no Machine names it or its instance",
		Advice:   "Nothing will replace it or end its instance. Unless it is run by other means, drain it, end the instance and delete the Node.",
	}
	switch machine := n.Annotations[mapi.MachineAnnotation]; {
	case machine != "":
		f.Message = fmt.Sprintf("its Machine %s no longer exists", machine)
	case a.oneNamespace:
		return
	case !managed:
		a.notChecked("%[1]s Nodes: there are no %[1]s Machines, so they are taken to be run by other means",
			nodeTier(n))
		return
	}
	a.found(n, f)
}

// nodeMatcher returns a test of whether any Machine has any tie to a Node.
func nodeMatcher(machines []*machinev1.Machine) func(*corev1.Node) bool {
	names, linked, instances, addresses := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, m := range machines {
		names[nameOf(m)], linked[mapi.NodeName(m)] = true, true
		if key := claimOf(m); key != "" {
			instances[key] = true
		}
		for _, ip := range mapi.InternalIPs(m.Status.Addresses) {
			addresses[ip] = true
		}
	}
	return func(n *corev1.Node) bool {
		key := instanceKey(n.Spec.ProviderID)
		// Addresses are reused, so they speak only for a Node without a providerID.
		return names[n.Annotations[mapi.MachineAnnotation]] || linked[n.Name] || instances[key] ||
			key == "" && slices.ContainsFunc(mapi.InternalIPs(n.Status.Addresses), func(ip string) bool {
				return addresses[ip]
			})
	}
}
