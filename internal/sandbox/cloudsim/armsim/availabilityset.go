package armsim

import (
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func (f *front) putSet(q *request) *reply {
	set, refusal := decode[armcompute.AvailabilitySet](q.body)
	if refusal != nil {
		return refusal
	}
	if refusal := checkEnvelope(q, set.Location, set.Tags); refusal != nil {
		return refusal
	}
	if count := of(of(set.Properties).PlatformFaultDomainCount); count < 1 || count > faultDomains {
		return invalidParameter("platformFaultDomainCount",
			"The specified fault domain count %d must fall in the range 1 to %d.", count, faultDomains)
	}
	s, _ := f.load(q.account, setType, q.address)
	s.Tags, s.Body = plainTags(set.Tags), q.body
	f.store(s)
	return ok(f.viewSet(s))
}

func (f *front) viewSet(s side) armcompute.AvailabilitySet {
	set := restore[armcompute.AvailabilitySet](s.Body)
	set.ID, set.Name, set.Type = &s.Path, s.name(), new(setType)
	set.Properties.VirtualMachines = f.members(s)
	return set
}

func (f *front) members(set side) []*armcompute.SubResource {
	now := f.model.Now()
	var members []*armcompute.SubResource
	for _, i := range f.model.Instances(func(i *cloudsim.Instance) bool {
		return i.Account == set.Account && i.State(now) != cloudsim.Terminated
	}) {
		if restore[vmDetail](i.Detail).Set == set.ID {
			members = append(members, &armcompute.SubResource{ID: new(strings.ToUpper(addressOf(i).path))})
		}
	}
	return members
}

func (f *front) getSet(q *request) *reply { return getSide(f, q, setType, f.viewSet) }

func (f *front) deleteSet(q *request) *reply {
	s, found := f.load(q.account, setType, q.address)
	switch {
	case !found:
		return &reply{status: http.StatusNoContent}
	case len(f.members(s)) > 0:
		return fail(
			http.StatusConflict,
			"OperationNotAllowed",
			"Availability Set '%s' cannot be deleted. Before deleting an Availability Set please ensure that it does not contain any VM.",
			q.name,
		)
	}
	f.model.Delete(q.account, setType, s.ID)
	return ok(nil)
}

// checkSet takes a set for granted unless it has the suffix that controllers
// give to those they create.
func (f *front) checkSet(q *request, vm armcompute.VirtualMachine) *reply {
	if vm.Properties.AvailabilitySet == nil {
		return nil
	}
	a := parseAddress(of(vm.Properties.AvailabilitySet.ID))
	s, exists := f.load(q.account, setType, a)
	switch {
	case len(vm.Zones) > 0 || isSpot(vm):
		return invalidParameter("availabilitySet", "A VM in an availability set can be neither zonal nor Spot.")
	case !a.is(setType) || missing(a.path) || !exists && strings.HasSuffix(a.name, "-as"):
		return fail(http.StatusNotFound, "NotFound", "The resource %s was not found.", a.path)
	case exists && of(of(restore[armcompute.AvailabilitySet](s.Body).SKU).Name) != "Aligned":
		return fail(http.StatusConflict, "OperationNotAllowed",
			"Addition of a VM with managed disks to non-managed Availability Set is not supported.")
	}
	return nil
}
