package azure

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/muster/muster/internal/cloud"
)

// A launch is one attempt at a VM.
type launch struct {
	*config
	choices
	account  *account
	token    string
	userData []byte
	// keptDisks names the data disks that outlived an earlier VM of this Machine.
	keptDisks []string
}

func (a *account) Launch(ctx context.Context, r cloud.Request) (cloud.Instance, error) {
	c, err := parse(r.Machine)
	if err != nil {
		return cloud.Instance{}, err
	}
	l := &launch{config: c, account: a, token: r.Token, userData: r.UserData}
	if json.Unmarshal(r.Choices, &l.choices) != nil || l.Group == "" || l.Region == "" {
		return cloud.Instance{}, blocked("the launch intent's choices cannot be read")
	}
	if len(r.UserData) > maxUserData {
		return cloud.Instance{}, blocked("the user data has %d bytes, and Azure takes at most %d", len(r.UserData),
			maxUserData)
	}
	vm, err := l.run(ctx)
	if err != nil {
		return cloud.Instance{}, err
	}
	return a.instance(vm, statusOf(vm), network{}), nil
}

func (l *launch) run(ctx context.Context) (*armcompute.VirtualMachine, error) {
	switch vm, err := l.account.readVM(ctx, l.at()); {
	case err != nil:
		return nil, err
	case vm != nil:
		return l.recognise(vm)
	}
	if err := l.prepare(ctx); err != nil {
		return nil, err
	}
	return l.createVM(ctx)
}

func (l *launch) at() location { return location{l.Group, l.Name} }

// recognise returns the VM that has the name only if this launch made it.
func (l *launch) recognise(vm *armcompute.VirtualMachine) (*armcompute.VirtualMachine, error) {
	switch {
	case tags(vm.Tags).get(cloud.TokenTag) == l.token:
		return vm, nil
	case l.owns(vm.Tags):
		return nil, blocked("VM %s from an earlier launch of this Machine still exists", l.Name)
	}
	return nil, blocked("the name %s is taken in resource group %s by a VM that is not this Machine's", l.Name, l.Group)
}

func (l *launch) createVM(ctx context.Context) (*armcompute.VirtualMachine, error) {
	call := "create VM " + l.Name
	sending, cancel := share(ctx)
	defer cancel()
	var response *http.Response
	_, err := l.account.vms.BeginCreateOrUpdate(policy.WithCaptureResponse(sending, &response), l.Group, l.Name,
		l.vmRequest(),
		&armcompute.VirtualMachinesClientBeginCreateOrUpdateOptions{IfNoneMatch: new("*")})

	doubt := cloud.Errorf(cloud.Unknown, "%s: the reply names no VM", call)
	refused := refusalIn(err)
	taken := refused.status == http.StatusPreconditionFailed || refused.is("Conflict")
	switch {
	case err == nil:
		var vm armcompute.VirtualMachine
		if runtime.UnmarshalAsJSON(response, &vm) == nil && vmID(&vm) != "" {
			return &vm, nil
		}
	case taken:
		doubt = cloud.Errorf(cloud.Unknown, "%s: %s: the name is taken by a VM that cannot be read yet", call,
			refused.Code)
	default:
		if doubt = createError(call, err, l.ownSetCulprits()...); doubt.Class != cloud.Unknown {
			return nil, doubt
		}
	}

	// Reading it back now spares the Machine a settle period. Another VM proves
	// nothing unless ours was refused: that read may be stale.
	if vm, _ := l.account.readVM(ctx, l.at()); vm != nil {
		if ours, err := l.recognise(vm); err == nil || taken {
			return ours, err
		}
	}
	return nil, doubt
}

// ownSetCulprits excuses the spec when another Machine's Release has just
// deleted the availability set, which was empty.
func (l *launch) ownSetCulprits() []culprit {
	if l.FaultDomains == 0 {
		return nil
	}
	return []culprit{{"availabilitysets/", ""}}
}
