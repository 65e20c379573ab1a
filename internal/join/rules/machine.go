package rules

import (
	"net"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	// clockSkew allows for API servers whose clocks differ.
	clockSkew = 10 * time.Second
	// joinWindow is how long the name of an instance that has not joined is there for the taking.
	joinWindow = 2 * time.Hour
)

// NodeNames returns the names that a Machine's Node has or may take.
func NodeNames(m *machinev1.Machine) []string {
	names := dnsNames(m, corev1.NodeInternalDNS)
	if ref := m.Status.NodeRef; ref != nil {
		names = append(names, ref.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func dnsNames(m *machinev1.Machine, types ...corev1.NodeAddressType) []string {
	var names []string
	for _, a := range m.Status.Addresses {
		if name := strings.ToLower(strings.TrimSuffix(a.Address, ".")); name != "" && slices.Contains(types, a.Type) {
			names = append(names, name)
		}
	}
	return names
}

func nameOf(m *machinev1.Machine) string { return m.Namespace + "/" + m.Name }

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (r *review) named(m *machinev1.Machine) bool {
	return slices.Contains(dnsNames(m, corev1.NodeInternalDNS), r.Request.Node)
}

func (r *review) linked(m *machinev1.Machine) bool {
	return m.Status.NodeRef != nil && m.Status.NodeRef.Name == r.Request.Node
}

func where(machines []*machinev1.Machine, keep func(*machinev1.Machine) bool) []*machinev1.Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machinev1.Machine) bool { return !keep(m) })
}

func findMachineByName(r *review) *Refusal {
	return r.choose(where(r.Machines, r.named), "has the InternalDNS address")
}

func findMachineByNode(r *review) *Refusal {
	linked := where(r.Machines, r.linked)
	waiting := where(r.Machines, func(m *machinev1.Machine) bool { return r.named(m) && !r.linked(m) && inService(m) })
	if len(waiting) > 0 && len(where(linked, inService)) == 0 {
		return refuse(MachineUnlinked, "Machine %s is not linked to Node %s yet", nameOf(waiting[0]),
			r.Request.Node).routine()
	}
	return r.choose(linked, "is linked to Node")
}

// choose settles on one Machine. Clouds reuse names, so one that has retired does
// not stand in the way of its successor.
func (r *review) choose(matches []*machinev1.Machine, relation string) *Refusal {
	if len(matches) == 0 {
		place := ""
		if r.Policy.Namespace != "" {
			place = " in namespace " + r.Policy.Namespace
		}
		return refuse(NoMachine, "no Machine%s %s %s", place, relation, r.Request.Node).routine()
	}
	slices.SortFunc(matches, func(a, b *machinev1.Machine) int { return strings.Compare(nameOf(a), nameOf(b)) })
	switch live := where(matches, inService); len(live) {
	case 0:
		r.machine = matches[0]
	case 1:
		r.machine = live[0]
	default:
		return refuse(MachineAmbiguous, "each of the Machines %s and %s %s %s", nameOf(live[0]), nameOf(live[1]),
			relation, r.Request.Node)
	}
	return nil
}

func inService(m *machinev1.Machine) bool { return retired(m) == "" }

// retired returns why no kubelet will work for a Machine, or "".
func retired(m *machinev1.Machine) string {
	switch {
	case m.DeletionTimestamp != nil:
		return "is being deleted"
	case ptr.Deref(m.Status.Phase, "") == machinev1.PhaseFailed:
		return "has failed"
	case conditions.Get(m.Status.Conditions, machinev1.InstanceExistsCondition).Reason == conditions.InstanceContested:
		return "names another Machine's instance"
	}
	return ""
}

func machineUnfit(r *review) *Refusal {
	if why := retired(r.machine); why != "" {
		return refuse(MachineUnfit, "Machine %s %s", nameOf(r.machine), why)
	}
	if v := authority.OfMachine(r.machine); !v.Ours() {
		return refuse(MachineUnfit, "Machine %s has the authoritativeAPI %s, so Muster does not act for it",
			nameOf(r.machine), v.API)
	}
	return nil
}

// alreadyJoined keeps the bootstrap credentials from buying a Node's identity, and
// with it that Node's Secrets. Deleting the Node does not lift it.
func alreadyJoined(r *review) *Refusal {
	switch {
	case r.machine.Status.NodeRef != nil:
		return refuse(AlreadyJoined,
			"Machine %s has already joined, as Node %s; if that kubelet has lost its certificate, approve this by hand",
			nameOf(r.machine), r.machine.Status.NodeRef.Name)
	case r.NodeExists:
		return refuse(AlreadyJoined, "Node %s already exists; if it is left from an earlier instance, delete it",
			r.Request.Node)
	}
	return nil
}

// duplicateSharesName covers the clouds that name a host after its Machine.
func duplicateSharesName(r *review) *Refusal {
	duplicated := conditions.Get(r.machine.Status.Conditions, conditions.InstanceUnique).Status == corev1.ConditionFalse
	if duplicated && strings.HasPrefix(r.Request.Node+".", r.machine.Name+".") {
		return refuse(MachineAmbiguous, "Machine %s has a duplicate instance that could ask for the same name",
			nameOf(r.machine))
	}
	return nil
}

func outsideWindow(r *review) *Refusal {
	if predates(r.Request, r.machine) {
		// An earlier instance with the same name leaves such requests behind.
		return refuse(OutsideWindow, "it is older than Machine %s", nameOf(r.machine)).routine()
	}
	// A launch may be refused for hours, so the window closes by the instance's age.
	began, ok := instanceSince(r.machine)
	if !ok {
		began = r.machine.CreationTimestamp.Time
	}
	if end := began.Add(joinWindow); r.Request.CreationTimestamp.After(end) {
		return refuse(OutsideWindow,
			"the time for Machine %s to join ended at %s; approve this by hand, or delete the Machine",
			nameOf(r.machine), stamp(end))
	}
	return nil
}

func predates(r Request, m *machinev1.Machine) bool {
	return r.CreationTimestamp.Add(clockSkew).Before(m.CreationTimestamp.Time)
}

// instanceSince returns since when the cloud has shown a Machine's instance.
func instanceSince(m *machinev1.Machine) (time.Time, bool) {
	c := conditions.Get(m.Status.Conditions, machinev1.InstanceExistsCondition)
	return c.LastTransitionTime.Time, c.Status == corev1.ConditionTrue
}

func foreignAddress(r *review) *Refusal {
	const foreign = "it names %q, which is not in the status.addresses of Machine %s"
	own := dnsNames(r.machine, corev1.NodeInternalDNS, corev1.NodeExternalDNS, corev1.NodeHostName)
	for _, name := range r.Request.x509.DNSNames {
		if !slices.Contains(own, strings.ToLower(name)) {
			return refuse(WrongNames, foreign, name, nameOf(r.machine))
		}
	}
	for _, ip := range r.Request.x509.IPAddresses {
		if !slices.ContainsFunc(r.machine.Status.Addresses, func(a corev1.NodeAddress) bool {
			return (a.Type == corev1.NodeInternalIP || a.Type == corev1.NodeExternalIP) &&
				ip.Equal(net.ParseIP(a.Address))
		}) {
			return refuse(WrongNames, foreign, ip, nameOf(r.machine))
		}
	}
	return nil
}
