package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	joinrules "github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

// The five reports that Muster was founded on.

func TestStateFieldsAgreeAfterACrashOrAnEdit(t *testing.T) {
	onOneCloud(t, cloudsim.Azure, func(w world, cloud cloudsim.Cloud) {
		var statusWritesFail atomic.Bool
		muster := w.StartMuster(w.proxy(func(r *http.Request) int {
			if statusWritesFail.Load() && strings.HasSuffix(r.URL.Path, "/status") {
				return http.StatusInternalServerError
			}
			return 0
		}))
		m := w.Machine(cloud, "a")
		w.running(m)
		w.awaitState(m, wordsOf[cloud].running)

		w.annotate(m, mapi.StateAnnotation, "edited")
		w.awaitState(m, wordsOf[cloud].running)
		w.UpdateStatus(m, func() { m.Status.ProviderStatus.Raw = []byte(`{"instanceState":7,"vmState":"edited"}`) })
		w.Await(m, "to be repaired", func() bool {
			return strings.Contains(string(m.Status.ProviderStatus.Raw), wordsOf[cloud].running)
		})
		w.UpdateStatus(m, func() { m.Status.ProviderStatus = nil })
		w.awaitState(m, wordsOf[cloud].running)

		statusWritesFail.Store(true)
		w.Act(control.Stop, w.Instance(m.Name))
		w.Await(m, "to be half written", func() bool {
			annotation, status := states(m)
			return annotation == wordsOf[cloud].stopped && status == wordsOf[cloud].running
		})
		muster.Kill()
		statusWritesFail.Store(false)
		muster.Start()
		w.awaitState(m, wordsOf[cloud].stopped)
	})
}

func TestTerminatedInstanceFailsItsMachine(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster("--absence-hold=2s")
		m, witness := w.Machine(cloud, "a"), w.Machine(cloud, "b")
		w.running(m, witness)
		node := harness.Node(m.Status.NodeRef.Name)

		w.Act(control.Terminate, w.Instance(m.Name))
		w.AwaitPhase(m, machinev1.PhaseFailed)
		w.awaitState(m, "Unknown")
		if got := ptr.Deref(m.Status.ErrorMessage, ""); got != "can't find created instance" ||
			m.Status.ErrorReason != nil {
			w.t.Errorf("errorMessage is %q and errorReason %v", got, m.Status.ErrorReason)
		}
		if c := conditions.Get(m.Status.Conditions,
			machinev1.InstanceExistsCondition); c.Reason != machinev1.InstanceMissingReason {
			w.t.Errorf("InstanceExists is %+v", c)
		}
		w.awaitReads()
		w.requireLaunches(2)

		// The cloud's controller removes the Node of a dead instance.
		w.Delete(node)
		w.deleteAndAwait(m, witness)
		w.requireLaunches(2)
		w.requireNothingLeft()
	})
}

func TestStoppedInstanceIsShownAsStopped(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster()
		m := w.Machine(cloud, "a")
		w.running(m)

		w.Act(control.Stop, w.Instance(m.Name))
		w.awaitState(m, wordsOf[cloud].stopped)
		if phase(m) != machinev1.PhaseRunning || ready(m).Reason != conditions.InstanceStopped {
			w.t.Errorf("phase is %s and Ready %+v", phase(m), ready(m))
		}

		w.Act(control.Start, w.Instance(m.Name))
		w.awaitState(m, wordsOf[cloud].running)
		w.awaitReason(m, conditions.NodeReady)
		w.requireLaunches(1)
	})
}

func TestScalingUpLaunchesOneInstanceWhileSearchesLag(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		w.Inject(cloudsim.Fault{Kind: cloudsim.SearchLag, Delay: 5 * time.Second})
		w.Inject(cloudsim.Fault{Kind: cloudsim.HoldReply, Action: wordsOf[cloud].launch, Count: 1})
		w.StartMuster("--send-window=10s")
		set := w.MachineSet(cloud, "set", 0)
		w.Create(set)
		w.scale(set, 1)

		// The reply is held, so what is stored now was stored before the launch.
		w.awaitLaunches(1)
		m := &w.Machines()[0]
		if phase(m) == "" || len(m.Finalizers) == 0 {
			w.t.Errorf("it was launched with phase %q and finalizers %v", phase(m), m.Finalizers)
		}
		for n := range 10 {
			w.annotate(m, "example.com/provoke-a-pass", fmt.Sprint(n))
		}
		w.AwaitRunning(1)
		w.requireLaunches(1)
	})
}

func TestEarlierDuplicateIsReportedAndDeletedWithItsMachine(t *testing.T) {
	// Only EC2 lets two instances in one place share a name.
	w := newWorld(t)
	w.StartMuster("--join-patience=2s")
	m := w.Machine(cloudsim.AWS, "a")
	w.running(m)
	own := *m.Spec.ProviderID

	duplicate := w.LaunchStray(cloudsim.AWS, m.Name)
	w.Await(m, "to report the duplicate", func() bool {
		return strings.Contains(conditions.Get(m.Status.Conditions, conditions.InstanceUnique).Message, duplicate.ID)
	})
	w.awaitEvent(m, "DuplicateInstances")
	request := w.AwaitRequest(duplicate, harness.ClientSigner)
	w.awaitRefusal(request, joinrules.NoMachine, w.Namespace+" ", duplicate.NodeName)
	w.awaitReads()
	w.requirePending(request)
	if w.Get(m); *m.Spec.ProviderID != own || len(w.LiveInstances()) != 2 {
		t.Errorf("providerID is %s, with %d live instances", *m.Spec.ProviderID, len(w.LiveInstances()))
	}

	w.deleteAndAwait(m)
	w.requireNothingLeft()
}

func TestClusterAPIMachineIsPausedAndOthersAreProvisioned(t *testing.T) {
	// Authority is decided before any cloud is asked.
	onOneCloud(t, cloudsim.GCP, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster()
		theirs, theirSet := w.MachineSet(cloud, "theirs", 3), w.MachineSet(cloud, "paused", 3)
		theirs.Spec.Template.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		theirSet.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		ours := w.Machine(cloud, "ours")
		w.Create(theirs, theirSet)
		w.running(ours)
		if ours.Status.AuthoritativeAPI != machinev1.MachineAuthorityMachineAPI || paused(ours.Status.Conditions) {
			w.t.Errorf("our Machine has status %+v", ours.Status)
		}
		w.Await(theirs, "to be ours", func() bool {
			return theirs.Status.AuthoritativeAPI == machinev1.MachineAuthorityMachineAPI
		})
		w.Await(theirSet, "to pause", func() bool {
			return theirSet.Status.AuthoritativeAPI == machinev1.MachineAuthorityClusterAPI &&
				paused(theirSet.Status.Conditions)
		})

		for _, m := range w.awaitCount(4) {
			if m.Name == ours.Name {
				continue
			}
			w.Await(&m, "to pause", func() bool { return paused(m.Status.Conditions) })
			if phase(&m) != "" || len(m.Finalizers) > 0 ||
				m.Status.AuthoritativeAPI != machinev1.MachineAuthorityClusterAPI {
				w.t.Errorf("%s has finalizers %v and status %+v", m.Name, m.Finalizers, m.Status)
			}
		}
		w.requireLaunches(1)
	})
}

func paused(list []machinev1.Condition) bool {
	return conditions.Get(list, conditions.Paused).Status == corev1.ConditionTrue
}
