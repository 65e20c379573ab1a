package shadow

import (
	"context"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	machinesetcontroller "github.com/muster/muster/internal/machineset/controller"
	"github.com/muster/muster/internal/mapi/conditions"
)

type statusWrites struct {
	machinesetcontroller.API
	count int
}

func (s *statusWrites) PatchMachineStatus(_ context.Context, _, to *machinev1.Machine) (*machinev1.Machine, error) {
	s.count++
	return to, nil
}

func TestUpToDateIsWithheldAndIsNoAction(t *testing.T) {
	server := &statusWrites{}
	r := &machinesetcontroller.Reconciler{API: server}
	New(nil, nil, nil).Sets(r)
	to := &machinev1.Machine{}
	to.Status.Conditions = []machinev1.Condition{{Type: conditions.UpToDate}}
	_, err := r.API.PatchMachineStatus(t.Context(), &machinev1.Machine{}, to)
	if actions := r.API.(*setAPI).pass.actions; err != nil || server.count > 0 || len(actions) > 0 {
		t.Errorf("%d writes, the actions %v, and the error %v", server.count, actions, err)
	}
}
