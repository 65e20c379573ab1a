package rules

import (
	"net"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	// clockSkew allows for API servers whose clocks differ.
	clockSkew = 10 * time.Second
	// joinWindow is how long after an instance appears a client request for its name is approved.
	joinWindow = 2 * time.Hour
)

// NodeNames returns the names that a Machine's Node has or may take.
func NodeNames(m *machinev1.Machine) []string {
	names := dnsNames(m, corev1.NodeInternalDNS)
	if name := mapi.NodeName(m); name != "" {
		names = append(names, name)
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

func (r *review) hasDNSName(m *machinev1.Machine) bool {
	return slices.Contains(dnsNames(m, corev1.NodeInternalDNS), r.Request.Node)
}

func (r *review) linked(m *machinev1.Machine) bool {
	return mapi.NodeName(m) == r.Request.Node
}

func filter(machines []*machinev1.Machine, keep func(*machinev1.Machine) bool) []*machinev1.Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machinev1.Machine) bool { return !keep(m) })
}

// findMachineByName passes over a Machine that only keeps the name from its time as a Node. The request is then most
// likely from a new instance with the same address, whose own Machine does not show that address yet.
func findMachineByName(r *review) *Refusal {
	named := filter(r.Machines, r.hasDNSName)
	current := filter(named, func(m *machinev1.Machine) bool { return m.Status.NodeRef == nil || inService(m) })
	refusal := r.chooseMachine(current, "has the InternalDNS address")
	if len(current) == 0 && len(named) > 0 {
		former := slices.MinFunc(named, compareNames)
		refusal.Message += "; Machine " + nameOf(former) + ", which had it, " + whyOutOfService(former)
	}
	return refusal
}

func compareNames(a, b *machinev1.Machine) int { return strings.Compare(nameOf(a), nameOf(b)) }

func findMachineByNode(r *review) *Refusal {
	linked := filter(r.Machines, r.linked)
	waiting := filter(r.Machines, func(m *machinev1.Machine) bool {
		return r.hasDNSName(m) && !r.linked(m) && inService(m)
	})
	if len(waiting) > 0 && len(filter(linked, inService)) == 0 {
		return refuse(MachineUnlinked, "Machine %s is not linked to Node %s yet", nameOf(waiting[0]),
			r.Request.Node).markRoutine()
	}
	return r.chooseMachine(linked, "is linked to Node")
}

// chooseMachine sets r.machine to one of the matches. Clouds reuse names, so a Machine that is out
// of service does not make the match ambiguous for its successor.
func (r *review) chooseMachine(matches []*machinev1.Machine, relation string) *Refusal {
	if len(matches) == 0 {
		place := ""
		if r.Config.Namespace != "" {
			place = " in namespace " + r.Config.Namespace
		}
		return refuse(NoMachine, "no Machine%s %s %s", place, relation, r.Request.Node).markRoutine()
	}
	slices.SortFunc(matches, compareNames)
	switch live := filter(matches, inService); len(live) {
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

func inService(m *machinev1.Machine) bool { return whyOutOfService(m) == "" }

// whyOutOfService returns why no kubelet will work for a Machine, or "".
func whyOutOfService(m *machinev1.Machine) string {
	switch {
	case m.DeletionTimestamp != nil:
		return "is being deleted"
	case mapi.IsFailed(m):
		return "has failed"
	case conditions.ReadyOf(m).Reason == conditions.InstanceTerminating:
		return "is losing its instance"
	case conditions.Get(m.Status.Conditions, machinev1.InstanceExistsCondition).Reason == conditions.InstanceContested:
		return "names another Machine's instance"
	}
	return ""
}

func machineIneligible(r *review) *Refusal {
	if why := whyOutOfService(r.machine); why != "" {
		return refuse(MachineUnfit, "Machine %s %s", nameOf(r.machine), why)
	}
	if v := authority.OfMachine(r.machine); !v.Ours() {
		return refuse(MachineUnfit, "Machine %s has the authoritativeAPI %s, so Muster does not act for it",
			nameOf(r.machine), v.API)
	}
	return nil
}

// alreadyJoined keeps anyone with the bootstrap credentials from getting an existing Node's identity,
// and with it that Node's Secrets. Deleting the Node does not help, because the Machine keeps its nodeRef.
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

// duplicateSharesName is for the clouds that name a host after its Machine. There, a request could
// come from a duplicate instance and not from the Machine's own.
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
		return refuse(OutsideWindow, "it is older than Machine %s", nameOf(r.machine)).markRoutine()
	}
	// A cloud may refuse a launch for hours, so the window is measured from the instance's appearance.
	began, ok := instanceSince(r.machine)
	if !ok {
		began = r.machine.CreationTimestamp.Time
	}
	if end := began.Add(joinWindow); r.Request.CreationTimestamp.After(end) {
		return refuse(OutsideWindow,
			"the time for Machine %s to join ended at %s; approve this by hand, or delete the Machine",
			nameOf(r.machine), conditions.Time(end))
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

func addressNotOfMachine(r *review) *Refusal {
	const format = "it names %q, which is not in the status.addresses of Machine %s"
	own := dnsNames(r.machine, corev1.NodeInternalDNS, corev1.NodeExternalDNS, corev1.NodeHostName)
	for _, name := range r.Request.x509.DNSNames {
		if !slices.Contains(own, strings.ToLower(name)) {
			return refuse(WrongNames, format, name, nameOf(r.machine))
		}
	}
	for _, ip := range r.Request.x509.IPAddresses {
		if !slices.ContainsFunc(r.machine.Status.Addresses, func(a corev1.NodeAddress) bool {
			isIP := a.Type == corev1.NodeInternalIP || a.Type == corev1.NodeExternalIP
			return isIP && ip.Equal(net.ParseIP(a.Address))
		}) {
			return refuse(WrongNames, format, ip, nameOf(r.machine))
		}
	}
	return nil
}
