package takeover

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/conditions"
)

func TestHandBackRemovesUpToDateAndLeavesTheOriginalsConditions(t *testing.T) {
	m := &machinev1.Machine{}
	m.Status.Conditions = []machinev1.Condition{{Type: machinev1.MachineDrainable}, {Type: conditions.UpToDate}}
	for _, leftover := range Leftovers {
		if _, onMachines := leftover.list().(*machinev1.MachineList); onMachines {
			leftover.remove(m)
		}
	}
	if left := m.Status.Conditions; len(left) != 1 || left[0].Type != machinev1.MachineDrainable {
		t.Errorf("the Machine is left with %v", left)
	}
}
