package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// killAsLaunchLands leaves an instance that no controller has heard of and no read shows.
func (w world) killAsLaunchLands(c cloudsim.Cloud) (*harness.Muster, *machinev1.Machine) {
	w.t.Helper()
	w.Inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: 5 * time.Second})
	w.Inject(cloudsim.Fault{Kind: cloudsim.HoldReply, Action: wordsOf[c].launch, Count: 1})
	muster := w.StartMuster("--absence-hold=2s")
	m := w.Machine(c, "a")
	w.Create(m)
	w.awaitLaunches(1)
	muster.Kill()
	w.ClearFaults(cloudsim.Lag)
	return muster, m
}

func TestCrashAsTheLaunchLandsCostsOneInstance(t *testing.T) {
	onEachCloud(t, func(w world, c cloudsim.Cloud) {
		muster, m := w.killAsLaunchLands(c)
		muster.Start()
		w.AwaitPhase(m, machinev1.PhaseRunning)
		w.requireLaunches(1)
	})
}

func TestMachineDeletedAfterThatCrashTakesItsInstance(t *testing.T) {
	onEachCloud(t, func(w world, c cloudsim.Cloud) {
		muster, m := w.killAsLaunchLands(c)
		w.Delete(m)
		muster.Start()
		w.AwaitGone(m)
		w.requireLaunches(1)
		w.requireNothingLeft()
	})
}

func TestRepeatedCrashesReplayOneToken(t *testing.T) {
	w := newWorld(t)
	const crashes = 3
	w.Inject(cloudsim.Fault{Kind: cloudsim.SearchLag, Delay: time.Minute})
	w.Inject(cloudsim.Fault{Kind: cloudsim.HoldReply, Action: "RunInstances", Count: crashes})
	muster := w.StartMuster()
	m := w.Machine(cloudsim.AWS, "a")
	w.Create(m)
	for n := range crashes {
		w.awaitCalls(n+1, "RunInstances")
		muster.Restart()
	}
	w.AwaitPhase(m, machinev1.PhaseRunning)

	instance := w.Instance(m.Name)
	if *m.Spec.ProviderID != instance.ProviderID {
		t.Errorf("providerID is %s, want %s", *m.Spec.ProviderID, instance.ProviderID)
	}
	for _, call := range w.Calls("RunInstances") {
		if call.Token != instance.Token {
			t.Errorf("an attempt used token %q, want %q", call.Token, instance.Token)
		}
	}
}

func TestConflictAfterTheLaunchCostsOneInstance(t *testing.T) {
	w := newWorld(t)
	w.Inject(cloudsim.Fault{Kind: cloudsim.SearchLag, Delay: time.Minute})
	var conflicts atomic.Int32
	w.StartMuster(w.proxy(func(r *http.Request) int {
		launched, _ := w.Cloud.Instances(r.Context(), w.scope())
		if len(launched) > 0 && conflicts.CompareAndSwap(0, 1) {
			return http.StatusConflict
		}
		return 0
	}))
	m := w.Machine(cloudsim.AWS, "a")
	w.running(m)
	if conflicts.Load() != 1 || *m.Spec.ProviderID != w.Instance(m.Name).ProviderID {
		t.Errorf("providerID is %s after %d conflicts", *m.Spec.ProviderID, conflicts.Load())
	}
}

func TestLateFailureIsReportedAndRetried(t *testing.T) {
	onEachCloud(t, func(w world, c cloudsim.Cloud) {
		w.Inject(cloudsim.Fault{Kind: cloudsim.LateFailure})
		w.StartMuster("--absence-hold=1s")
		m := w.Machine(c, "a")
		w.Create(m)
		w.awaitReason(m, string(cloud.NoCapacity))
		if phase(m) != machinev1.PhaseProvisioning || m.Spec.ProviderID != nil || m.Status.ErrorMessage != nil {
			w.t.Errorf("it has providerID %v and status %+v", m.Spec.ProviderID, m.Status)
		}

		w.ClearFaults()
		w.awaitReason(m, conditions.NodeReady)
		if live := w.LiveInstances(); len(live) != 1 {
			w.t.Errorf("%d instances live", len(live))
		}
		w.deleteAndAwait(m)
		w.requireNothingLeft()
	})
}

func TestRefusedLaunchesBackOffAndRecover(t *testing.T) {
	// In the shared sandbox, the writes to fifty Machines would delay other tests' Leases.
	w := newPrivateWorld(t)
	const machines, rounds = 50, 4
	w.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity})
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	w.NeverJoin(&set.Spec.Template.Spec)
	w.Create(set)

	// One Machine alone shows the curve, for the provider paces a crowd itself.
	w.awaitCalls(rounds+1, "RunInstances")
	calls := w.Calls("RunInstances")
	for n := range rounds {
		if gap, least := calls[n+1].At.Sub(calls[n].At), 750*time.Millisecond<<n; gap < least {
			t.Errorf("retry %d came after %s, want at least %s", n+1, gap, least)
		}
	}
	w.scale(set, machines)
	w.Await(set, "to show the cause", func() bool {
		return set.Status.Replicas == machines &&
			containsAll(conditions.Get(set.Status.Conditions, conditions.Ready).Message,
				[]string{"InsufficientInstanceCapacity"})
	})

	w.ClearFaults()
	w.Eventually("every Machine to be provisioned", func() error {
		all := w.Machines()
		if n := slices.IndexFunc(all,
			func(m machinev1.Machine) bool { return phase(&m) != machinev1.PhaseProvisioned }); n >= 0 {
			return fmt.Errorf("%s is %s: %s", all[n].Name, phase(&all[n]), ready(&all[n]).Message)
		}
		return nil
	})
	w.requireLaunches(machines)
}
