package azure

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
	"github.com/muster/muster/test/conformance"
)

// These tests stand in for the original, which resumes when Muster is away. They spell out the names that it derives
// for the Machine worker-a of the set worker.

const originalsGroup = armsim.DefaultGroup

// deleteAsOriginal deletes by name, without reading a tag.
func (r *rig) deleteAsOriginal() {
	r.t.Helper()
	a, ctx := r.account.(*account), r.t.Context()
	must(r.t, dropPoller(a.vms.BeginDelete(ctx, originalsGroup, "worker-a", nil)))
	r.Advance(conformance.Step)
	must(r.t, dropPoller(a.disks.BeginDelete(ctx, originalsGroup, "worker-a_OSDisk", nil)))
	must(r.t, dropPoller(a.nics.BeginDelete(ctx, originalsGroup, "worker-a-nic", nil)))
	must(r.t, dropPoller(a.ips.BeginDelete(ctx, originalsGroup, "sandbox-worker-a", nil)))
	must(r.t, dropPoller(a.sets.Delete(ctx, originalsGroup, "sandbox_worker-as", nil)))
}

// resendNICAsOriginal is the first step of the original's launch. It replaces the tags of the public IP and the NIC.
func (r *rig) resendNICAsOriginal() {
	r.t.Helper()
	a, ctx := r.account.(*account), r.t.Context()
	clusterOnly := tags{"kubernetes.io_cluster.sandbox": new("owned")}
	ip, err := a.ips.Get(ctx, originalsGroup, "sandbox-worker-a", nil)
	must(r.t, err)
	ip.Properties.IPConfiguration = nil // Only Azure sets this field.
	must(r.t, dropPoller(a.ips.BeginCreateOrUpdate(
		ctx,
		originalsGroup,
		"sandbox-worker-a",
		armnetwork.PublicIPAddress{
			Location:   ip.Location,
			SKU:        ip.SKU,
			Properties: ip.Properties,
			Tags:       clusterOnly,
		},
		nil,
	)))
	nic, err := a.nics.Get(ctx, originalsGroup, "worker-a-nic", nil)
	must(r.t, err)
	must(r.t, dropPoller(a.nics.BeginCreateOrUpdate(ctx, originalsGroup, "worker-a-nic",
		armnetwork.Interface{Location: nic.Location, Properties: nic.Properties, Tags: clusterOnly}, nil)))
}

// stopBeforeVM leaves everything that a launch creates before the VM.
func (r *rig) stopBeforeVM(m cloud.Machine) {
	r.t.Helper()
	r.Inject(cloudsim.Fault{Kind: cloudsim.Throttle, Action: "VirtualMachines_CreateOrUpdate", Count: 1})
	_, err := r.launch(m)
	wantError(r.t, err, cloud.Throttled, "create VM")
}

func TestTheOriginalDeletesAllThatMusterCreated(t *testing.T) {
	for name, stop := range map[string]func(*rig, cloud.Machine){
		"running":       func(r *rig, m cloud.Machine) { r.boot(m) },
		"half launched": (*rig).stopBeforeVM,
		"half deleted":  func(r *rig, m cloud.Machine) { must(r.t, r.account.Terminate(r.t.Context(), r.boot(m))) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newStockRig(t, armsim.Options{})
			stop(r, r.Machine("worker-a", subject.Rich))
			r.deleteAsOriginal()
			r.WantNothingLeft()
			r.wantDisks()
		})
	}
}

func TestMusterGoesOnFromALaunchThatBothBegan(t *testing.T) {
	for name, c := range map[string]struct {
		goOn func(*rig, cloud.Machine)
		kept []string
	}{
		"deleted":      {goOn: func(*rig, cloud.Machine) {}},
		"launched":     {goOn: func(r *rig, m cloud.Machine) { r.end(r.boot(m)) }, kept: []string{"worker-a_keep"}},
		"late failure": {goOn: (*rig).failLate},
	} {
		t.Run(name, func(t *testing.T) {
			r := newStockRig(t, armsim.Options{})
			m := r.Machine("worker-a", with(zoneless, keptDisk, `publicIP: true`))
			r.stopBeforeVM(m)
			r.resendNICAsOriginal()
			m.Adopted = true
			c.goOn(r, m)
			must(t, r.release(m))
			r.WantNothingLeft()
			r.wantDisks(c.kept...)
		})
	}
}
