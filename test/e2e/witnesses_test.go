package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/internal/sandbox/manifest"
)

// pastEveryHold outlasts a hold of one second, and two renewals of a test's kubelet.
const pastEveryHold = 8 * time.Second

func TestAnInstanceThatReadsMissIsDrainedAndTerminated(t *testing.T) {
	onEachCloud(t, func(w world, cloud cloudsim.Cloud) {
		w.StartMuster("--absence-hold=1s", "--blind-hold=1s")
		m := w.Machine(cloud, "a")
		w.running(m)
		pod, budget := w.guard(m)

		w.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads})
		w.awaitReason(m, conditions.InstanceMissing, "does not show", m.Status.NodeRef.Name)
		w.Consistently("it to stay Running", pastEveryHold, w.all(machinev1.PhaseRunning))

		w.Delete(m)
		w.awaitReason(m, conditions.DrainBlocked, budget.Name)
		w.requireRuns(m)
		w.Delete(budget)
		w.AwaitGone(pod, m)
		w.requireNothingLeft()
	})
}

// useKeysOf puts an account's valid keys into the tenant's Secret.
func (w world) useKeysOf(cloud cloudsim.Cloud, account string) {
	w.t.Helper()
	credentials, err := w.Cloud.Credentials(w.t.Context(), account)
	w.must(err)
	secret := &corev1.Secret{}
	secret.Namespace, secret.Name = w.Namespace, manifest.CredentialsSecret(cloud)
	w.Update(secret, func() { secret.Data = credentials[cloud] })
}

func TestAnotherAccountsKeysFailAndLaunchNothing(t *testing.T) {
	w := newWorld(t)
	muster := w.StartMuster("--absence-hold=1s", "--settle-period=1s", "--send-window=3s")
	kept, deleted, stopped := w.Machine(cloudsim.AWS, "kept"), w.Machine(cloudsim.AWS,
		"deleted"), w.Machine(cloudsim.AWS, "stopped")
	w.running(kept, deleted, stopped)
	w.Act(control.Stop, w.Instance(stopped.Name))
	w.awaitReason(stopped, conditions.InstanceStopped)

	stranger := w.Account + "-stranger"
	w.useKeysOf(cloudsim.AWS, stranger)
	w.awaitReason(kept, conditions.InstanceMissing, "another account", mapi.ConfirmAccountAnnotation)
	muster.Restart()
	late := w.Machine(cloudsim.AWS, "late")
	w.Create(late)
	w.Delete(deleted)
	w.awaitReason(late, conditions.AccountLooksEmpty)
	w.Consistently("nothing to fail, go or launch", pastEveryHold, func() error {
		strays, err := w.Cloud.Instances(t.Context(), control.Scope{Account: stranger})
		machines := w.Machines()
		if len(strays) > 0 || len(machines) != 4 || slices.ContainsFunc(machines, func(m machinev1.Machine) bool {
			return phase(&m) == machinev1.PhaseFailed
		}) {
			return fmt.Errorf("%d instances are in the wrong account, or one of %d Machines has failed", len(strays),
				len(machines))
		}
		return err
	})

	w.useKeysOf(cloudsim.AWS, w.Account)
	w.AwaitGone(deleted)
	w.awaitReason(late, conditions.NodeReady)
	w.awaitReason(kept, conditions.NodeReady)
	if live := w.LiveInstances(); len(live) != 3 {
		t.Errorf("%d instances live, want 3", len(live))
	}
}

func TestAFleetThatIsEvictedWholeFailsWithoutTheLongWait(t *testing.T) {
	w := newWorld(t)
	// The shipped holds: the harness's timeout is far below the five minutes of a blind wait.
	w.StartMuster()
	a, b := w.Machine(cloudsim.Azure, "a"), w.Machine(cloudsim.Azure, "b")
	w.running(a, b)
	w.Act(control.Terminate, w.Instance(a.Name))
	w.Act(control.Terminate, w.Instance(b.Name))
	w.running(w.Machine(cloudsim.Azure, "replacement"))
	w.awaitReason(a, conditions.InstanceGone)
	w.deleteAndAwait(a, b)
}

func TestAnEditThatCannotChangeTheInstanceIsNamed(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	m := w.Machine(cloudsim.AWS, "a")
	w.running(m)
	honoured := func() machinev1.Condition { return conditions.Get(m.Status.Conditions, conditions.SpecHonoured) }

	w.Update(m, func() {
		editAWS(w, &m.Spec, func(s *machinev1.AWSMachineProviderConfig) {
			s.Tags = append(s.Tags, machinev1.TagSpecification{Name: "team", Value: "data"})
		})
	})
	w.Await(m, "to record its new tag", func() bool {
		return containsAll(string(machinerules.LaunchedSpec(m)), []string{"team"})
	})
	if c := honoured(); c.Status == corev1.ConditionFalse {
		t.Errorf("a tag, which follows an edit, is reported as %+v", c)
	}
	w.Update(m, func() {
		editAWS(w, &m.Spec, func(s *machinev1.AWSMachineProviderConfig) { s.InstanceType = "m6i.4xlarge" })
	})
	w.Await(m, "to name the edit", func() bool {
		return containsAll(honoured().Message, []string{"edited after the launch"})
	})
}
