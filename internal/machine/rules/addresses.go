package rules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// writeAddresses writes status.addresses. A Machine that has had a Node keeps its internal addresses until its
// instance runs with others, because OpenShift's etcd operator finds a member's Machine by them, even a lost one's.
//
// The cloud may give a kept address to another instance. So Nodes are matched by what the cloud shows now, and load
// balancers are left by what the launch record has, never by these addresses.
func (p *pass) writeAddresses() {
	status, i := &p.m.Status, p.reportedInstance()
	joined := status.NodeRef != nil
	switch gone := p.record.Instance.Gone(); {
	case p.awaitsLaunch(), gone && !joined:
		status.Addresses = nil
	case gone, joined && i != nil && i.Ended():
		status.Addresses = withKept(nil, status.Addresses)
	case i == nil || i.Ended():
	case !joined, i.State == cloud.Running && len(mapi.InternalIPs(i.Addresses)) > 0:
		status.Addresses = slices.Clone(i.Addresses)
	default:
		status.Addresses = withKept(i.Addresses, status.Addresses)
	}
}

// withKept returns the addresses that the cloud shows, and the internal ones that a Machine had before.
func withKept(shown, before []corev1.NodeAddress) (all []corev1.NodeAddress) {
	for _, a := range slices.Concat(before, shown) {
		external := a.Type == corev1.NodeExternalIP || a.Type == corev1.NodeExternalDNS
		released := external && !slices.Contains(shown, a)
		if !released && !slices.Contains(all, a) {
			all = append(all, a)
		}
	}
	return all
}

// addressesUnlessFailed returns the addresses of a Machine whose instance is found to be gone. A Machine that had
// already failed may have kept its addresses for months, and they may be another instance's.
func (p *pass) addressesUnlessFailed() []corev1.NodeAddress {
	if p.Parsed.failed() || p.m.Status.ErrorMessage != nil {
		return nil
	}
	return p.m.Status.Addresses
}
