package azure

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
)

func TestZeroQuotaPilesNothingUp(t *testing.T) {
	r := newRig(t, armsim.Options{NICReservation: 3 * time.Minute})
	r.Inject(cloudsim.Fault{Kind: cloudsim.NoQuota})
	set := []cloud.Machine{r.Machine("worker-a", plain), r.Machine("worker-b", plain), r.Machine("worker-c", plain)}
	for range 4 {
		for _, m := range set {
			_, err := r.launch(m)
			wantError(t, err, cloud.Quota, "Cores quota")
		}
		if sides := r.Model.SideResources(); len(sides) != len(set) {
			t.Fatalf("want one NIC per Machine, got %d side resources", len(sides))
		}
	}
	wantError(t, r.release(set[0]), cloud.Blocked, "delete network interface worker-a-nic: NicReservedForAnotherVm")
	r.Advance(3 * time.Minute)
	for _, m := range set {
		must(t, r.release(m))
	}
	r.WantNothingLeft()
}

func TestAnOverconstrainedSpotVMIsClearedAway(t *testing.T) {
	r := newRig(t, armsim.Options{})
	r.Inject(cloudsim.Fault{Kind: cloudsim.LateFailure})
	m := r.Machine("worker-a", subject.Spot)
	i := r.boot(m)
	if i.State != cloud.Broken || i.RawState != "Failed" || i.LaunchFailure == nil {
		t.Fatalf("got %+v, want it broken by its launch", i)
	}
	wantError(t, i.LaunchFailure, cloud.NoCapacity, "OverconstrainedZonalAllocationRequest")
	r.end(i)
	must(t, r.release(m))
	r.WantNothingLeft()
}

func TestReleaseDoesNotNeedTheSpec(t *testing.T) {
	for name, spec := range map[string]string{"edited": with(`resourceGroup: elsewhere`), "broken": `{"vmSize": 7}`,
		"gone": `null`} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, armsim.Options{})
			i := r.boot(r.Machine("worker-a", subject.Rich))
			r.end(i)
			m := r.Machine("worker-a", spec)
			m.Place = i.Place
			r.restart()
			must(t, r.release(m))
			r.WantNothingLeft()
		})
	}
}

func TestReleaseNamesWhatIsStillThere(t *testing.T) {
	r := newRig(t, armsim.Options{SideDelay: time.Minute})
	original, err := armsim.LaunchOriginal(r.Model, armsim.Original{Name: "worker-a", ClusterID: "sandbox"})
	must(t, err)
	m := r.Machine("worker-a", plain)
	m.Adopted = true
	must(t, r.Model.Terminate(original.ID, cloudsim.ByConsole))
	wantError(t, r.release(m), cloud.Blocked, "disk worker-a_OSDisk is still attached")

	r.Advance(time.Minute)
	changes := r.changes(func() {
		for range 2 {
			wantError(t, r.release(m), cloud.Blocked,
				"disk worker-a_OSDisk is being deleted; network interface worker-a-nic is being deleted")
		}
	})
	if len(changes) != 2 {
		t.Errorf("want one deletion of each, got %v", changes)
	}
	r.Advance(time.Minute)
	must(t, r.release(m))
	r.WantNothingLeft()
}

func TestAnAdoptedMachineSparesALiveNamesake(t *testing.T) {
	r := newRig(t, armsim.Options{})
	_, err := armsim.LaunchOriginal(r.Model, armsim.Original{Name: "worker-a"})
	must(t, err)
	m := r.Machine("worker-a", plain)
	m.Adopted = true
	if changes := r.changes(func() { must(t, r.release(m)) }); len(changes) > 0 {
		t.Errorf("changed the cloud: %v", changes)
	}
}

func TestTheAvailabilitySetGoesWithItsLastMember(t *testing.T) {
	r := newRig(t, armsim.Options{})
	creator, last := r.Machine("worker-a", with(zoneless)), r.Machine("worker-b", with(zoneless))
	first, second := r.boot(creator), r.boot(last)
	r.end(first)
	must(t, r.release(creator))
	if len(r.resources(setType)) != 1 {
		t.Fatal("the set went while it had a member")
	}
	r.end(second)
	must(t, r.release(last))
	r.WantNothingLeft()
}
