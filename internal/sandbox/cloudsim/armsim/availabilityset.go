package armsim

import (
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func (sim *simulator) putSet(q *request) *reply {
	set, refusal := decode[armcompute.AvailabilitySet](q.body)
	if refusal != nil {
		return refusal
	}
	if refusal := checkLocationAndTags(q, set.Location, set.Tags); refusal != nil {
		return refusal
	}
	if count := deref(deref(set.Properties).PlatformFaultDomainCount); count < 1 || count > faultDomains {
		return invalidParameter("platformFaultDomainCount",
			"The specified fault domain count %d must fall in the range 1 to %d.", count, faultDomains)
	}
	s, _ := sim.load(q.account, setType, q.address)
	s.Tags, s.Body = plainTags(set.Tags), q.body
	sim.store(s)
	return ok(sim.viewSet(s))
}

func (sim *simulator) viewSet(s sideResource) armcompute.AvailabilitySet {
	set := decodeStored[armcompute.AvailabilitySet](s.Body)
	set.ID, set.Name, set.Type = &s.Path, s.name(), new(setType)
	set.Properties.VirtualMachines = sim.vmsInSet(s)
	return set
}

func (sim *simulator) vmsInSet(set sideResource) []*armcompute.SubResource {
	now := sim.model.Now()
	var vms []*armcompute.SubResource
	for _, i := range sim.model.Instances(func(i *cloudsim.Instance) bool {
		return i.Account == set.Account && i.State(now) != cloudsim.Terminated
	}) {
		if decodeStored[vmDetail](i.Detail).Set == set.ID {
			vms = append(vms, &armcompute.SubResource{ID: new(strings.ToUpper(addressOf(i).path))})
		}
	}
	return vms
}

func (sim *simulator) getSet(q *request) *reply {
	if _, stored := sim.load(q.account, setType, q.address); !stored && !createdByController(q.address) {
		return sim.getImplicit(q)
	}
	return getSide(sim, q, setType, sim.viewSet)
}

// createdByController reports whether a set's name ends in "-as". Controllers give that suffix to the sets that they
// create, so such a set must have been created. Any other set is assumed to exist.
func createdByController(set address) bool { return strings.HasSuffix(set.name, "-as") }

func (sim *simulator) deleteSet(q *request) *reply {
	s, found := sim.load(q.account, setType, q.address)
	switch {
	case !found:
		return &reply{status: http.StatusNoContent}
	case len(sim.vmsInSet(s)) > 0:
		return fail(http.StatusConflict, "OperationNotAllowed", "Availability Set '%s' cannot be deleted. "+
			"Before deleting an Availability Set please ensure that it does not contain any VM.", q.name)
	}
	sim.model.Delete(q.account, setType, s.ID)
	return ok(nil)
}

// checkSet checks the VM's availability set.
func (sim *simulator) checkSet(q *request, vm armcompute.VirtualMachine) *reply {
	if vm.Properties.AvailabilitySet == nil {
		return nil
	}
	a := parseAddress(deref(vm.Properties.AvailabilitySet.ID))
	s, exists := sim.load(q.account, setType, a)
	neverCreated := !exists && createdByController(a)
	switch {
	case len(vm.Zones) > 0 || isSpot(vm):
		return invalidParameter("availabilitySet", "A VM in an availability set can be neither zonal nor Spot.")
	case !a.is(setType) || namedMissing(a.path) || neverCreated:
		return fail(http.StatusNotFound, "NotFound", "The resource %s was not found.", a.path)
	case exists && deref(deref(decodeStored[armcompute.AvailabilitySet](s.Body).SKU).Name) != "Aligned":
		return fail(http.StatusConflict, "OperationNotAllowed",
			"Addition of a VM with managed disks to non-managed Availability Set is not supported.")
	}
	return nil
}
