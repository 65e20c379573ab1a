package azure

import (
	"context"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	corev1 "k8s.io/api/core/v1"
)

// A network has the NICs and public IPs of some VMs, keyed by location in lower case.
type network struct {
	nics map[location]*armnetwork.Interface
	ips  map[location]*armnetwork.PublicIPAddress
}

func nicsOf(vm *armcompute.VirtualMachine) []location {
	var nics []location
	for ref := range nonNil(of(of(vm.Properties).NetworkProfile).NetworkInterfaces) {
		nics = append(nics, locate(of(ref.ID)).lower())
	}
	return nics
}

func publicIPsOf(nic *armnetwork.Interface) []location {
	var ips []location
	for config := range nonNil(of(of(nic).Properties).IPConfigurations) {
		if ip := of(config.Properties).PublicIPAddress; ip != nil {
			ips = append(ips, locate(of(ip.ID)).lower())
		}
	}
	return ips
}

// addresses returns a VM's addresses. complete is false if the network lacks a NIC or public IP that
// the VM refers to.
func (n network) addresses(vm *armcompute.VirtualMachine) (all []corev1.NodeAddress, complete bool) {
	add := func(kind corev1.NodeAddressType, value string) {
		if address := (corev1.NodeAddress{Type: kind, Address: value}); value != "" && !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	host := of(of(of(vm.Properties).OSProfile).ComputerName)
	add(corev1.NodeHostName, host)
	add(corev1.NodeInternalDNS, host)
	complete = true
	for _, at := range nicsOf(vm) {
		nic := of(of(n.nics[at]).Properties)
		complete = complete && n.nics[at] != nil
		if suffix := of(of(nic.DNSSettings).InternalDomainNameSuffix); suffix != "" && host != "" {
			add(corev1.NodeInternalDNS, host+"."+suffix)
		}
		for config := range nonNil(nic.IPConfigurations) {
			add(corev1.NodeInternalIP, of(of(config.Properties).PrivateIPAddress))
		}
		for _, at := range publicIPsOf(n.nics[at]) {
			ip := of(of(n.ips[at]).Properties)
			complete = complete && n.ips[at] != nil
			add(corev1.NodeExternalIP, of(ip.IPAddress))
			add(corev1.NodeExternalDNS, of(of(ip.DNSSettings).Fqdn))
		}
	}
	return all, complete
}

// listNetwork reads the network of many VMs with a list per resource group.
func (a *account) listNetwork(ctx context.Context, vms []*armcompute.VirtualMachine) (n network, err error) {
	var nics, ips []location
	for _, vm := range vms {
		nics = append(nics, nicsOf(vm)...)
	}
	n.nics, err = listByGroup(nics, func(nic *armnetwork.Interface) *string { return nic.ID },
		func(group string) ([]*armnetwork.Interface, error) {
			return readAll(ctx, "list network interfaces", a.nics.NewListPager(group, nil),
				func(p armnetwork.InterfacesClientListResponse) []*armnetwork.Interface { return p.Value })
		})
	if err != nil {
		return n, err
	}
	for _, at := range nics {
		ips = append(ips, publicIPsOf(n.nics[at])...)
	}
	n.ips, err = listByGroup(ips, func(ip *armnetwork.PublicIPAddress) *string { return ip.ID },
		func(group string) ([]*armnetwork.PublicIPAddress, error) {
			return readAll(ctx, "list public IPs", a.ips.NewListPager(group, nil),
				func(p armnetwork.PublicIPAddressesClientListResponse) []*armnetwork.PublicIPAddress { return p.Value })
		})
	return n, err
}

// listByGroup lists, once each, the resource groups of the wanted resources.
func listByGroup[T any](
	wanted []location, id func(*T) *string, list func(group string) ([]*T, error),
) (map[location]*T, error) {
	found, listed := map[location]*T{}, map[string]bool{}
	for _, at := range wanted {
		if listed[at.group] {
			continue
		}
		listed[at.group] = true
		items, err := list(at.group)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			found[locate(of(id(item))).lower()] = item
		}
	}
	return found, nil
}

// readNetwork reads the network of one VM.
func (a *account) readNetwork(ctx context.Context, vm *armcompute.VirtualMachine) (network, error) {
	n := network{nics: map[location]*armnetwork.Interface{}, ips: map[location]*armnetwork.PublicIPAddress{}}
	for _, at := range nicsOf(vm) {
		nic, err := a.nics.Get(ctx, at.group, at.name, nil)
		if err != nil && !isNotFound(err) {
			return n, readError("get network interface "+at.name, err)
		}
		n.nics[at] = &nic.Interface
		for _, at := range publicIPsOf(&nic.Interface) {
			ip, err := a.ips.Get(ctx, at.group, at.name, nil)
			if err != nil && !isNotFound(err) {
				return n, readError("get public IP "+at.name, err)
			}
			n.ips[at] = &ip.PublicIPAddress
		}
	}
	return n, nil
}
