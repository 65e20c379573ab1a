package azure

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
	"github.com/muster/muster/test/conformance"
)

// stockRole is what OpenShift's role for the Machine API may do to each type that
// the simulator serves. It may read neither disks nor operations.
var stockRole = map[string]string{
	vmType:                            "read write delete",
	setType:                           "read write delete",
	diskType:                          "delete",
	"Microsoft.Compute/skus":          "read",
	nicType:                           "read write delete",
	ipType:                            "read write delete",
	"Microsoft.Network/loadBalancers": "read write",
	"Microsoft.Network/virtualNetworks/subnets": "read",
}

// underStockRole refuses every other action, as Resource Manager does.
func underStockRole(options armsim.Options) func(*cloudsim.Model) cloudsim.Simulator {
	verbs := map[string]string{http.MethodGet: "read", http.MethodPut: "write", http.MethodPatch: "write",
		http.MethodDelete: "delete"}
	return func(m *cloudsim.Model) cloudsim.Simulator {
		return interposed{armsim.NewWith(m, options), func(w http.ResponseWriter, r *http.Request) bool {
			_, resource, managed := strings.Cut(r.URL.Path, "/providers/")
			parts := strings.Split(resource, "/")
			kind := parts[0]
			for n := 1; n < len(parts); n += 2 {
				kind += "/" + parts[n]
			}
			if !managed || slices.Contains(strings.Fields(stockRole[kind]), verbs[r.Method]) {
				return false
			}
			w.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprintf(
				w,
				`{"error": {"code": "AuthorizationFailed", "message": "No authorization to perform action '%s/%s'."}}`,
				kind,
				verbs[r.Method],
			)
			return true
		}}
	}
}

func TestConformanceUnderTheStockRole(t *testing.T) {
	t.Parallel()
	s := subject
	s.Simulator = underStockRole(armsim.Options{})
	conformance.Run(t, s)
}

func TestTheStockRoleDeletesAnAdoptedOSDisk(t *testing.T) {
	r := newRigOn(t, underStockRole(armsim.Options{SideDelay: time.Minute}))
	original, err := armsim.LaunchOriginal(r.Model, armsim.Original{Name: "worker-a", ClusterID: "sandbox"})
	must(t, err)
	m := r.Machine("worker-a", plain)
	m.Adopted = true
	if changes := r.changes(func() { must(t, r.release(m)) }); len(changes) > 0 {
		t.Errorf("changed the cloud while a VM of the name lives: %v", changes)
	}

	must(t, r.Model.Terminate(original.ID, cloudsim.ByConsole))
	wantError(t, r.release(m), cloud.Blocked, "disk worker-a_OSDisk is still attached")
	r.Advance(time.Minute)
	for range 2 {
		wantError(t, r.release(m), cloud.Blocked, "disk worker-a_OSDisk is being deleted")
		r.restart()
	}
	r.Advance(time.Minute)
	must(t, r.release(m))
	r.WantNothingLeft()
}

func TestTheStockRoleSparesAStrangersDisk(t *testing.T) {
	r := newRigOn(t, underStockRole(armsim.Options{}))
	r.abandoned("")
	r.Model.Delete(sandbox, nicType, strings.ToLower(homeRG+nicType+"/worker-a-nic"))
	m := r.Machine("worker-a", plain)
	_, err := r.launch(m)
	wantError(t, err, cloud.Blocked, "worker-a_OSDisk' already exists")
	r.Advance(conformance.Step)
	must(t, r.release(m))
	if disks := r.resources(diskType); !slices.Equal(disks, []string{"worker-a_osdisk"}) {
		t.Errorf("the disks are %v, want the stranger's", disks)
	}
}

func TestTheStockRoleSparesTheDiskOfAnotherClustersNamesake(t *testing.T) {
	r := newRigOn(t, underStockRole(armsim.Options{}))
	r.abandoned("other")
	m := r.Machine("worker-a", plain)
	m.Adopted = true
	if changes := r.changes(func() { must(t, r.release(m)) }); len(changes) > 0 {
		t.Errorf("changed the cloud: %v", changes)
	}
}

func TestTheStockRoleLaunchesOverTheOriginalsRemains(t *testing.T) {
	r := newRigOn(t, underStockRole(armsim.Options{}))
	r.abandoned("sandbox")
	m := r.Machine("worker-a", plain)
	m.Adopted = true
	r.end(r.boot(m))
	must(t, r.release(m))
	r.WantNothingLeft()
}

func TestTheStockRoleNeverDeletesADataDiskByName(t *testing.T) {
	const disk = `dataDisks: [{nameSuffix: keep, diskSizeGB: 4, deletionPolicy: %s}]`
	r := newRigOn(t, underStockRole(armsim.Options{}))
	r.end(r.boot(r.Machine("worker-a", with(fmt.Sprintf(disk, "Detach")))))
	edited := r.Machine("worker-a", with(fmt.Sprintf(disk, "Delete")))
	edited.Adopted = true
	must(t, r.release(edited))
	if disks := r.resources(diskType); !slices.Equal(disks, []string{"worker-a_keep"}) {
		t.Errorf("the disks are %v, want the one that was detached", disks)
	}
}

func TestTheStockRoleSparesAnOSDiskThatAnotherVMHolds(t *testing.T) {
	r := newRigOn(t, func(m *cloudsim.Model) cloudsim.Simulator {
		return interposed{underStockRole(armsim.Options{})(m), func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodDelete || !strings.Contains(r.URL.Path, diskType) {
				return false
			}
			w.WriteHeader(http.StatusConflict)
			_, _ = fmt.Fprintf(
				w,
				`{"error": {"code": "OperationNotAllowed", "message": "Disk worker-a_OSDisk is attached to VM %s."}}`,
				homeRG+vmType+"/rescue",
			)
			return true
		}}
	})
	r.abandoned("sandbox")
	m := r.Machine("worker-a", plain)
	m.Adopted = true
	must(t, r.release(m))
}
