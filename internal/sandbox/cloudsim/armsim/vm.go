package armsim

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const providerIDPrefix = "azure://"

type vmDetail struct {
	// Body is the request, without what Azure never shows again.
	Body json.RawMessage `json:"body"`
	// Set is the key of its availability set.
	Set    string `json:"set,omitempty"`
	Quirks Quirks `json:"quirks,omitzero"`
}

func addressOf(i cloudsim.Instance) address {
	return parseAddress(strings.TrimPrefix(i.ProviderID, providerIDPrefix))
}

func isSpot(vm armcompute.VirtualMachine) bool {
	return of(vm.Properties.Priority) == armcompute.VirtualMachinePriorityTypesSpot
}

func zoneOf(zones []*string) string {
	if len(zones) == 0 {
		return ""
	}
	return of(zones[0])
}

// findVM returns the VM that the view shows at the request's address.
func (f *front) findVM(q *request, view cloudsim.View) (cloudsim.Instance, cloudsim.Change, bool) {
	now, providerID := f.model.Now(), providerIDPrefix+q.path
	for _, i := range f.model.Instances(func(i *cloudsim.Instance) bool {
		return i.Account == q.account && strings.EqualFold(i.Name, q.name) &&
			strings.EqualFold(i.ProviderID, providerID)
	}) {
		if change, seen := i.Seen(view, now); seen && change.State != cloudsim.Terminated {
			return i, change, true
		}
	}
	return cloudsim.Instance{}, cloudsim.Change{}, false
}

func (f *front) putVM(q *request) *reply {
	vm, refusal := decode[armcompute.VirtualMachine](q.body)
	if refusal != nil {
		return refusal
	}
	if i, change, exists := f.findVM(q, cloudsim.Truth); exists {
		return f.updateVM(q, vm, i, change)
	}
	if refusal := first(precondition(q, ""), checkEnvelope(q, vm.Location, vm.Tags), checkVM(vm)); refusal != nil {
		return refusal
	}
	nicRef := vm.Properties.NetworkProfile.NetworkInterfaces[0]
	nic, found := f.load(q.account, nicType, parseAddress(of(nicRef.ID)))
	if !found {
		return fail(http.StatusNotFound, "NotFound", "Resource %s not found.", nic.Path)
	}
	if refusal := first(f.nicHeld(nic, q.key()), f.busy(nic), checkPairing(vm, nic), f.checkDisks(q, vm),
		f.checkSet(q, vm)); refusal != nil {
		return refusal
	}
	i, err := f.launch(q.address, vm, nic)
	if err != nil {
		nic.ReservedFor, nic.ReservedUntil = q.key(), f.model.Now().Add(f.options.NICReservation)
		f.store(nic)
		return shortage(err, vm)
	}
	return &reply{status: http.StatusCreated, header: operation(q, awaitCreation, i.ID), body: viewVM(i, i.Timeline[0])}
}

// updateVM is what an unconditional PUT does to a namesake.
func (f *front) updateVM(q *request, vm armcompute.VirtualMachine, i cloudsim.Instance, change cloudsim.Change) *reply {
	if refusal := precondition(q, vmETag(i, change)); refusal != nil {
		return refusal
	}
	data := of(of(vm.Properties).OSProfile).CustomData
	switch {
	case change.State == cloudsim.Terminating:
		return fail(http.StatusConflict, "OperationNotAllowed",
			"Operation 'PUT' is not allowed on VM '%s' since the VM is marked for deletion.", q.name)
	case data != nil && *data != base64.StdEncoding.EncodeToString(i.UserData):
		return fail(http.StatusConflict, "PropertyChangeNotAllowed", "Changing property 'customData' is not allowed.")
	}
	_ = f.model.Tag(i.ID, plainTags(vm.Tags)) // the model never forgets an instance
	i, _ = f.model.Instance(i.ID)
	return ok(viewVM(i, change))
}

// launch starts a VM that has passed every check, on the given NIC.
func (f *front) launch(at address, vm armcompute.VirtualMachine, nic side) (cloudsim.Instance, error) {
	p := vm.Properties
	userData, _ := base64.StdEncoding.DecodeString(of(p.OSProfile.CustomData))
	size, _ := findSize(string(*p.HardwareProfile.VMSize))
	p.OSProfile.CustomData, p.OSProfile.AdminPassword, p.OSProfile.WindowsConfiguration = nil, nil, nil
	tags := plainTags(vm.Tags)
	lowered := address{subscription: strings.ToLower(at.subscription), group: strings.ToLower(at.group)}

	serial, zone := f.model.Serial(), zoneOf(vm.Zones)
	if p.AvailabilitySet != nil {
		// Its kubelet reports the fault domain as its zone.
		zone = strconv.FormatUint(serial%faultDomains, 10)
	}

	i, err := f.model.Launch(cloudsim.Instance{
		ID:      guid("vm " + strconv.FormatUint(serial, 10)),
		Account: nic.Account, Region: *vm.Location, Zone: zone,
		Name: at.name, Type: size.name, Spot: isSpot(vm), Token: tags[tokenTag], Tags: tags,
		NodeName:   strings.ToLower(*p.OSProfile.ComputerName),
		ProviderID: providerIDPrefix + lowered.sibling(vmType, at.name).path,
		PrivateIP:  *ipConfigs(restore[armnetwork.Interface](nic.Body))[0].Properties.PrivateIPAddress,
		UserData:   userData,
		Detail:     encode(vmDetail{Body: encode(vm), Set: strings.ToLower(of(of(p.AvailabilitySet).ID))}),
	})
	if err != nil {
		return i, err
	}
	nic.Holder, nic.ReservedFor, nic.ReservedUntil = i.ID, "", f.model.Now()
	if of(of(p.NetworkProfile.NetworkInterfaces[0].Properties).DeleteOption) == armcompute.DeleteOptionsDelete {
		nic.Instance = i.ID
	}
	f.store(nic)
	f.attachDisks(i, at, vm)
	return i, nil
}

func shortage(err error, vm armcompute.VirtualMachine) *reply {
	size := *vm.Properties.HardwareProfile.VMSize
	if errors.Is(err, cloudsim.ErrQuota) {
		return fail(
			http.StatusConflict,
			"OperationNotAllowed",
			"Operation could not be completed as it results in exceeding approved Total Regional Cores quota. Additional details - Location: %s, Current Limit: 0.",
			*vm.Location,
		)
	}
	return fail(http.StatusConflict, "SkuNotAvailable",
		"The requested VM size '%s' is currently not available in location '%s'.", size, *vm.Location)
}

func (f *front) deleteVM(q *request) *reply {
	i, _, exists := f.findVM(q, cloudsim.Truth)
	if !exists {
		return &reply{status: http.StatusNoContent}
	}
	_ = f.model.Terminate(i.ID, cloudsim.ByAPI) // the model never forgets an instance
	return &reply{status: http.StatusAccepted, header: operation(q, awaitDeletion, i.ID)}
}
