package azure

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
	"github.com/muster/muster/test/conformance"
)

// newUnpacedRig is for tests that poll far more often than the account's quota allows.
func newUnpacedRig(t *testing.T, options armsim.Options) *rig {
	r := newRig(t, options)
	r.Env[quotaScaleVariable] = "1000"
	r.restart()
	return r
}

func (r *rig) stop(ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		must(r.t, r.Model.Stop(id, cloudsim.ByConsole))
	}
	r.Advance(conformance.Step)
}

func (r *rig) directReads() int {
	return len(r.Model.Calls(func(c cloudsim.Call) bool { return c.Action == "VirtualMachines_Get" }))
}

func TestAVMThatLeavesAliveIsReadInThatList(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]armsim.Options{
		"with a stale index": {GraphLag: conformance.Step + time.Second}, "without an index": {Sovereign: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options)
			ids := r.plant(200, worker)
			r.Advance(time.Minute)
			last := ids[len(ids)-1]
			_, _, _ = r.list(alive(last))
			r.stop(last)
			listed, _, _ := r.list(alive())
			if !slices.ContainsFunc(
				listed,
				func(i cloud.Instance) bool { return i.ID == last && i.State == cloud.Stopped },
			) {
				t.Errorf("the stopped VM is not listed as stopped among %v", statesOf(listed))
			}
		})
	}
}

func TestAStopThatWasReadOutweighsALeaseThatIsNotOverdueYet(t *testing.T) {
	r := newRig(t, armsim.Options{})
	ids := r.plant(1, worker)
	must(t, r.Model.Stop(ids[0], cloudsim.ByConsole))
	r.wantStates(alive(ids...), states{cloud.Stopped: 1})
	r.Advance(conformance.Step)
	r.wantStates(alive(ids...), states{cloud.Stopped: 1})
	must(t, r.Model.Start(ids[0], cloudsim.ByConsole))
	r.Advance(conformance.Step)
	r.wantStates(alive(ids...), states{cloud.Running: 1})
	if calls := r.wantStates(alive(ids...), states{cloud.Running: 1}); calls != 1 {
		t.Errorf("a VM that runs again costs %d calls", calls)
	}
}

func TestAListThatIgnoresPowerIsCompleteAtOnceWithoutAnIndex(t *testing.T) {
	r := newRig(t, armsim.Options{Sovereign: true})
	r.plant(200, worker)
	r.wantStates(cloud.Search{ClusterID: "sandbox", IgnorePower: true}, states{cloud.Indeterminate: 200})
	if reads := r.directReads(); reads > 0 {
		t.Errorf("the list made %d direct reads", reads)
	}
}

func TestAFaultDomainIsReadOnce(t *testing.T) {
	r := newRig(t, armsim.Options{})
	want := r.boot(r.Machine("worker-a", with(zoneless)))
	r.restart()
	_, _, _ = r.list(alive(want.ID))
	listed, calls, err := r.list(alive(want.ID))
	if err != nil || calls != 1 || want.Zone == "" || listed[0].Zone != want.Zone {
		t.Errorf("got %+v and %v after %d calls, want the zone %q after one", listed, err, calls, want.Zone)
	}
}

func TestADroppedPowerStateIsBridged(t *testing.T) {
	r := newRig(t, armsim.Options{})
	ids := r.plant(1, worker)
	r.wantStates(alive(), states{cloud.Running: 1})
	must(t, armsim.SetQuirks(r.Model, ids[0], armsim.Quirks{NoPower: true}))
	r.wantStates(alive(), states{cloud.Running: 1})
	r.elapse(powerHold)
	r.wantStates(alive(), states{cloud.Indeterminate: 1})
}

func TestFastPollsKeepWithinTheQuotaOfOneVM(t *testing.T) {
	r := newRig(t, armsim.Options{})
	ids := r.plant(1, worker)
	r.Model.LiftQuotas(false)
	for range 45 {
		r.wantStates(alive(), states{cloud.Running: 1})
	}
	r.wantStates(alive(ids...), states{cloud.Running: 1})
	must(t, r.Model.Stop(ids[0], cloudsim.ByConsole))
	r.wantStates(alive(), states{cloud.Stopped: 1})
}

func TestALargeFleetWithoutKubeletsIsReadFromTheIndex(t *testing.T) {
	t.Parallel()
	r := newRig(t, armsim.Options{GraphLag: 5 * time.Second})
	ids := r.plant(300, worker)
	r.Advance(time.Minute)
	r.wantStates(alive(), states{cloud.Running: 300})
	r.stop(ids[299])
	r.Advance(5 * time.Second)
	r.wantStates(alive(), states{cloud.Running: 299, cloud.Stopped: 1})
	if reads := r.directReads(); reads != 1 {
		t.Errorf("made %d direct reads, want one to confirm the stop", reads)
	}

	// The index still shows the VM as deallocated when a direct read shows that it runs.
	must(t, r.Model.Start(ids[299], cloudsim.ByConsole))
	r.wantStates(alive(), states{cloud.Running: 299, cloud.Starting: 1})
	r.Advance(conformance.Step)
	r.wantStates(alive(), states{cloud.Running: 300})
}

func TestALargeFleetWithoutAnIndexIsReadInTurns(t *testing.T) {
	t.Parallel()
	r := newUnpacedRig(t, armsim.Options{Sovereign: true})
	const fleet = 150
	ids := r.plant(fleet, worker)
	r.stop(ids[fleet-1])
	listed, _, err := r.list(alive())
	if cloud.AsPartial(err) == nil || len(listed) > maxPowerReads || len(listed) != r.directReads() {
		t.Fatalf("listed %d VMs after %d reads with the error %v, want only those that were read, and a Partial",
			len(listed), r.directReads(), err)
	}

	before := r.directReads()
	found, err := r.account.Lookup(t.Context(), refsOf("worker", ids))
	partial := cloud.AsPartial(err)
	if partial == nil || len(found)+len(partial.Unanswered) != fleet ||
		r.directReads()-before != len(listed)+parallelReads {
		t.Fatalf(
			"Lookup found %d VMs with the error %v, want it to read only a few that List left out",
			len(found),
			err,
		)
	}

	pollUntil := func(want states) {
		t.Helper()
		for range 20 {
			if listed, _, err = r.list(alive()); err == nil && statesOf(listed)[cloud.Stopped] == want[cloud.Stopped] {
				break
			}
		}
		r.wantStates(alive(), want)
	}
	pollUntil(states{cloud.Running: fleet - 1, cloud.Stopped: 1})
	r.stop(ids[:3]...)
	pollUntil(states{cloud.Running: fleet - 4, cloud.Stopped: 4})
}

func TestListDoesNotWaitForTheQuotaOfDirectReads(t *testing.T) {
	r := newRig(t, armsim.Options{Sovereign: true})
	r.plant(100, worker)
	share := r.account.(*account).pacer.inventoryReads
	share.fullRate, share.fullBurst = 0.001, 10
	share.follow(1, 0)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	listed, err := r.account.List(ctx, alive())
	if cloud.AsPartial(err) == nil || len(listed) != 6 {
		t.Errorf("listed %d VMs with the error %v, want the six that four lists leave room for", len(listed), err)
	}
}

func TestListsSlowDownWhileOthersUseUpTheirQuota(t *testing.T) {
	r := newRig(t, armsim.Options{})
	r.Model.LiftQuotas(false)
	for range 880 {
		r.Model.Admit(cloudsim.Call{Account: sandbox, Buckets: []cloudsim.Bucket{armsim.VMListQuota()}})
	}
	r.wantStates(alive(), states{})
	lists := r.account.(*account).pacer.vmLists
	if lists.Limit() != lists.fullRate/4 || lists.Burst() != 1 {
		t.Errorf("with 19 lists left the pace is %v a second, in bursts of %d", lists.Limit(), lists.Burst())
	}
	r.Advance(time.Minute)
	r.wantStates(alive(), states{})
	if lists.Limit() != lists.fullRate || lists.Burst() != lists.fullBurst {
		t.Errorf("with the quota refilled the pace is %v a second, in bursts of %d", lists.Limit(), lists.Burst())
	}
}

func TestEachOfResourceManagersQuotasIsFollowed(t *testing.T) {
	p := newPacer(1)
	for name, share := range map[string]*quota{"reads": p.reads, "global-writes": p.writes, "deletes": p.deletes} {
		header := http.Header{}
		header.Set("x-ms-ratelimit-remaining-subscription-"+name, "3")
		if p.followHeaders(header); share.Limit() >= share.fullRate {
			t.Errorf("three remaining %s did not slow them down", name)
		}
	}
}
