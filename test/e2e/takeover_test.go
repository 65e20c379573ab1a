package e2e

import (
	"context"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/muster/muster/internal/machine/credentials"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/takeover"
	"github.com/muster/muster/test/harness"
)

// These tests give the original only its elections, with short Leases. test/original has its real controllers.

// electOriginal runs the elections of the original's controllers, and returns how many of them lead.
func (w world) electOriginal() *atomic.Int32 {
	clients, err := kubernetes.NewForConfig(w.Config)
	w.must(err)
	var leading atomic.Int32
	var running sync.WaitGroup
	w.t.Cleanup(running.Wait)
	ctx := logr.NewContext(w.t.Context(), logr.Discard())
	for _, controller := range []string{"aws", "machineset", "healthcheck", "nodelink"} {
		config := leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				Client: clients.CoordinationV1(),
				LeaseMeta: metav1.ObjectMeta{
					Namespace: w.Namespace,
					Name:      "cluster-api-provider-" + controller + "-leader",
				},
				LockConfig: resourcelock.ResourceLockConfig{Identity: "original"},
			},
			LeaseDuration: 5 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: time.Second,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) {
					leading.Add(1)
					<-ctx.Done()
					leading.Add(-1)
				},
				OnStoppedLeading: func() {},
			},
		}
		running.Go(func() {
			for ctx.Err() == nil {
				leaderelection.RunOrDie(ctx, config)
			}
		})
	}
	w.Eventually("the original to lead", func() error { return atLeast(int(leading.Load()), 4) })
	return &leading
}

func (w world) changeHands(args ...string) *exec.Cmd {
	return w.Command(w.t, harness.Binary(w.t, "muster"), append(args, "--namespace", w.Namespace)...)
}

func (w world) requireMentions(text string, words ...string) {
	w.t.Helper()
	if !containsAll(text, words) {
		w.t.Fatalf("want %q in:\n%s", words, text)
	}
}

func TestTakesOverOnlyWhenAskedAndPreflightPassesAndHandsBackOnceSettled(t *testing.T) {
	w := newWorld(t)
	original := w.electOriginal()
	set := w.MachineSet(cloudsim.AWS, "set", 3)
	w.Create(set)
	w.Inject(cloudsim.Fault{Kind: cloudsim.Denied, Action: "ec2:RunInstances"})
	replica := w.startReplica("--leader-elect")
	replica.awaitMetrics(`muster_takeover_state{state="waiting"} 1`, "muster_leader 0")

	w.requireMentions(harness.Refusal(t, w.changeHands("takeover")), "ec2:RunInstances", "left to the original")
	if original.Load() != 4 || len(w.Machines()) > 0 {
		t.Fatalf("after a refusal, %d of the original's controllers lead", original.Load())
	}

	w.ClearFaults()
	w.requireMentions(harness.Output(t, w.changeHands("takeover")), "Muster leads")
	if n := original.Load(); n != 0 {
		t.Fatalf("Muster leads beside %d of the original's controllers", n)
	}
	w.AwaitRunning(3)
	replica.awaitMetrics(`muster_takeover_state{state="ours"} 1`, "muster_leader 1")
	for _, i := range w.Instances() {
		if _, batched := i.Tags["muster-batch-0"]; batched {
			t.Errorf("%s was launched in a batch, where the original would not have found it", i.ID)
		}
	}

	w.Inject(cloudsim.Fault{Kind: cloudsim.HoldReply, Action: "RunInstances"})
	w.Inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: 8 * time.Second})
	w.scale(set, 4)
	w.awaitLaunches(4)
	w.requireMentions(harness.Output(t, w.changeHands("handback", "--dry-run")),
		"machines.machine.openshift.io/"+set.Name, "its launch is under way", "Would remove")
	replica.MayExit()
	w.requireMentions(harness.Output(t, w.changeHands("handback")), "The original leads")
	replica.AwaitExit()
	w.requireLaunches(4)
	w.requireNothingMisleadsTheOriginal(set)

	replica.Start()
	replica.awaitMetrics(`muster_takeover_state{state="waiting"} 1`, "muster_leader 0")
}

func (w world) requireNothingMisleadsTheOriginal(set *machinev1.MachineSet) {
	w.t.Helper()
	for _, m := range w.Machines() {
		if mapi.ProviderID(&m) == "" || ready(&m).Status != "" {
			w.t.Errorf("%s has the providerID %q and the condition %+v", m.Name, mapi.ProviderID(&m), ready(&m))
		}
	}
	w.Get(set)
	if a := set.Annotations; a[mapi.UpstreamCPUAnnotation] != "" || a[mapi.CPUAnnotation] == "" {
		w.t.Errorf("the set's annotations are %v", a)
	}
	if len(set.Status.Conditions) > 1 {
		w.t.Errorf("besides Paused, the set has conditions that nobody updates: %+v", set.Status.Conditions)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "aws-cloud-credentials"}}
	if w.Get(secret); len(secret.Finalizers) > 0 {
		w.t.Errorf("the Secret still has %s", credentials.Finalizer)
	}
}

func TestAHandbackWaitsForTheTagsOfABatch(t *testing.T) {
	w := newWorld(t)
	w.Inject(cloudsim.Fault{Kind: cloudsim.Throttle, Action: "CreateTags"})
	muster := w.StartMuster("--leader-elect")
	w.Create(w.MachineSet(cloudsim.AWS, "set", 6))
	w.AwaitRunning(6)
	w.requireMentions(harness.Refusal(t, w.changeHands("handback")), "no original to hand back to")

	// An original has been taken over from before.
	_, err := takeover.Store{Client: w.Client, Namespace: w.Namespace}.Edit(t.Context(),
		func(r *takeover.Record) { r.Leader = takeover.Muster })
	w.must(err)
	w.requireMentions(harness.Refusal(t, w.changeHands("handback", "--timeout=8s")),
		"tags are not known to be complete", "Muster keeps the Leases")
	w.ClearFaults()
	muster.MayExit()
	handback := w.changeHands("handback")
	w.must(handback.Start())
	muster.AwaitExit()
	for _, i := range w.Instances() {
		if i.Tags["Name"] == "" {
			t.Errorf("%s was handed back without a name", i.ID)
		}
	}
	w.electOriginal()
	if err := handback.Wait(); err != nil {
		t.Errorf("muster handback: %v", err)
	}
}
