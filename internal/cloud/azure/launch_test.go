package azure

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
	"github.com/muster/muster/test/conformance"
)

const createVM = "VirtualMachines_CreateOrUpdate"

func TestLostRepliesAreSettledWithinTheLaunch(t *testing.T) {
	r := newRig(t, armsim.Options{})
	r.Inject(cloudsim.Fault{Kind: cloudsim.LoseReply})
	changes := r.changes(func() { r.boot(r.Machine("worker-a", subject.Rich)) })
	want := []string{"PublicIPAddresses_CreateOrUpdate", "NetworkInterfaces_CreateOrUpdate",
		"AvailabilitySets_CreateOrUpdate", createVM}
	if diff := cmp.Diff(want, changes); diff != "" {
		t.Errorf("want each resource asked for once (-want +got):\n%s", diff)
	}
}

func TestAHeldReplyLeavesTimeToReadBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, armsim.Options{})
	r.timeout = 6 * time.Second
	r.Inject(cloudsim.Fault{Kind: cloudsim.HoldReply, Action: createVM})
	r.boot(r.Machine("worker-a", plain))
}

func TestALostReplyThatCannotBeReadBackIsUnknown(t *testing.T) {
	r := newRig(t, armsim.Options{})
	r.Inject(cloudsim.Fault{Kind: cloudsim.LoseReply, Action: createVM})
	r.Inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: time.Minute})
	_, err := r.launch(r.Machine("worker-a", plain))
	wantError(t, err, cloud.Unknown, "create VM worker-a")
}

func TestANamesakeThatWinsTheRaceIsNotOverwritten(t *testing.T) {
	r := newInterposedRig(t, func(m *cloudsim.Model, _ http.ResponseWriter, r *http.Request) bool {
		if isVMPut(r) {
			if _, err := armsim.LaunchOriginal(m, armsim.Original{Name: "worker-a"}); err != nil {
				t.Error(err)
			}
		}
		return false
	})
	_, err := r.launch(r.Machine("worker-a", plain))
	wantError(t, err, cloud.Blocked, "taken in resource group sandbox-rg by a VM that is not this Machine's")
	if launched := r.Launched("worker-a"); len(launched) != 1 || len(launched[0].Tags) > 0 {
		t.Errorf("want the namesake alone and untouched, got %+v", launched)
	}
}

func TestOthersSideResourcesAreLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		cluster string
		adopted bool
	}{
		"untagged":                 {},
		"the cluster's":            {cluster: "sandbox"},
		"another cluster, adopted": {cluster: "other", adopted: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, armsim.Options{})
			r.abandoned(c.cluster)
			m := r.Machine("worker-a", with(`publicIP: true`))
			m.Adopted = c.adopted
			changes := r.changes(func() {
				_, err := r.launch(m)
				wantError(t, err, cloud.Blocked,
					"network interface worker-a-nic exists in resource group sandbox-rg and is not this Machine's")
				must(t, r.release(m))
			})
			if len(changes) > 0 {
				t.Errorf("changed the cloud: %v", changes)
			}
		})
	}
}

func TestAnAdoptedMachineReusesTheOriginalsNIC(t *testing.T) {
	r := newRig(t, armsim.Options{})
	r.abandoned("sandbox")
	m := r.Machine("worker-a", plain)
	m.Adopted = true
	var i cloud.Instance
	if diff := cmp.Diff([]string{"Disks_Delete", createVM}, r.changes(func() { i = r.boot(m) })); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	r.end(i)
	must(t, r.release(m))
	r.WantNothingLeft()
}

func TestARetryFollowsAnEditedSpec(t *testing.T) {
	r := newRig(t, armsim.Options{NICReservation: 3 * time.Minute})
	r.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Count: 1})
	_, err := r.launch(r.Machine("worker-a", with(`publicIP: true`)))
	wantError(t, err, cloud.NoCapacity, "SkuNotAvailable")

	edited := r.Machine("worker-a", with(`{publicIP: true, location: westus2}`))
	_, err = r.launch(edited)
	wantError(t, err, cloud.Blocked, "NicReservedForAnotherVm")
	r.Advance(3 * time.Minute)
	r.puts(edited).want(t, `{ip.location: westus2, nic.location: westus2}`)
}

func TestASlowNICIsAwaitedAcrossLaunches(t *testing.T) {
	t.Parallel()
	r := newRig(t, armsim.Options{SideDelay: time.Minute})
	m := r.Machine("worker-a", plain)
	r.timeout = 6 * time.Second
	_, err := r.launch(m)
	wantError(t, err, cloud.Blocked, "waiting for network interface worker-a-nic to be ready")
	r.Advance(time.Minute)
	r.restart()
	if changes := r.changes(func() { r.boot(m) }); !slices.Equal(changes, []string{createVM}) {
		t.Errorf("the second launch called %v, want only the VM", changes)
	}
}

func TestADetachedDiskIsKeptAndAttachedAgain(t *testing.T) {
	r := newRig(t, armsim.Options{})
	m := r.Machine("worker-a", with(`dataDisks: [{nameSuffix: keep, diskSizeGB: 4, deletionPolicy: Detach}]`))
	r.end(r.boot(m))
	must(t, r.release(m))
	if disks := r.resources(diskType); !slices.Equal(disks, []string{"worker-a_keep"}) {
		t.Fatalf("the disks are %v, want only the detached one", disks)
	}
	r.puts(m).want(t, `vm.storageProfile.dataDisks.0.createOption: Attach`)
}

func TestAnAvailabilitySetDeletedMidLaunchCanPass(t *testing.T) {
	raced := false
	r := newInterposedRig(t, func(m *cloudsim.Model, _ http.ResponseWriter, r *http.Request) bool {
		if isVMPut(r) && !raced {
			raced = true
			m.Delete(sandbox, setType, strings.ToLower(homeRG+setType+"/sandbox_worker-as"))
		}
		return false
	})
	m := r.Machine("worker-a", with(zoneless))
	_, err := r.launch(m)
	wantError(t, err, cloud.Blocked, "sandbox_worker-as")
	r.Advance(conformance.Step)
	r.boot(m)
}

func TestOversizedUserDataIsNamed(t *testing.T) {
	r := newRig(t, armsim.Options{})
	m := r.Machine("worker-a", plain)
	chosen, err := r.account.Resolve(t.Context(), m)
	must(t, err)
	_, err = r.account.Launch(t.Context(),
		cloud.Request{Machine: m, Token: r.Token(), Choices: chosen, UserData: make([]byte, maxUserData+1)})
	wantError(t, err, cloud.Blocked, "user data has 65536 bytes")
}
