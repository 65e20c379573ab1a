package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/manual"
	"github.com/muster/muster/test/testenv"
)

// shell returns a function that runs a script as a reader would: in one directory, with muster and kubectl on the path,
// and in the tenant's namespace.
func (w world) shell() func(script string) string {
	dir := w.t.TempDir()
	w.must(os.Symlink(harness.Binary(w.t, "muster"), filepath.Join(dir, "muster")))
	w.must(os.Symlink(testenv.Program(w.t, "kubectl"), filepath.Join(dir, "kubectl")))
	config, err := clientcmd.LoadFromFile(w.Dir.Kubeconfig())
	w.must(err)
	config.Contexts[config.CurrentContext].Namespace = w.Namespace
	kubeconfig := filepath.Join(dir, "kubeconfig")
	w.must(clientcmd.WriteToFile(*config, kubeconfig))
	return func(script string) string {
		w.t.Helper()
		cmd := w.CommandWithin(w.t, 3*time.Minute, "/bin/sh", "-ec", script)
		cmd.Dir = dir
		cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig, "PATH="+dir+":/usr/bin:/bin")
		return harness.Output(w.t, cmd)
	}
}

// watchDeletions returns a function that stops watching, and says how many Machines were being deleted at once at most.
func (w world) watchDeletions() (most func() int) {
	watcher, err := client.NewWithWatch(w.Config, client.Options{Scheme: w.Client.Scheme()})
	w.must(err)
	ctx, stop := context.WithCancel(w.t.Context())
	events, err := watcher.Watch(ctx, &machinev1.MachineList{}, client.InNamespace(w.Namespace))
	w.must(err)
	result := make(chan int, 1)
	go func() {
		deleting, peak := map[string]bool{}, 0
		for event := range events.ResultChan() {
			if m, ok := event.Object.(*machinev1.Machine); ok && event.Type == watch.Deleted {
				delete(deleting, m.Name)
			} else if ok && m.DeletionTimestamp != nil {
				deleting[m.Name] = true
			}
			peak = max(peak, len(deleting))
		}
		result <- peak
	}()
	return func() int {
		stop()
		return <-result
	}
}

func TestGuidePatchesSixSetsUnderOneBudget(t *testing.T) {
	w := newSlowWorld(t)
	guide, sh := manual.Read(t, "guides/patching.md"), w.shell()
	follow := func(words string) string { return sh(guide.Code(t, words)) }
	source := w.MachineSet(cloudsim.AWS, "", 0)
	source.Name = "worker-aws"
	source.Spec.Selector.MatchLabels[mapi.SetLabel] = source.Name
	source.Spec.Template.Labels[mapi.SetLabel] = source.Name
	w.Create(source)
	w.StartMuster()

	follow("mkdir fleet")
	old := w.AwaitRunning(24)
	var pools []governed
	for n := range 6 {
		name := metav1.ObjectMeta{Namespace: w.Namespace, Name: fmt.Sprint("pool-", n+1)}
		pools = append(pools, governed{
			world:  w,
			set:    &machinev1.MachineSet{ObjectMeta: name},
			policy: &v1alpha1.MachineSetPolicy{ObjectMeta: name},
		})
	}
	awaitAll := func(pools []governed, reason string, mentions ...string) {
		t.Helper()
		for _, pool := range pools {
			w.EventuallyWithin(pool.set.Name+" to report "+reason, 3*time.Minute, func() error {
				return pool.reports(v1alpha1.UpToDate, reason, mentions...)
			})
		}
	}

	// The window must be closed on whichever day the test runs.
	closedDay := fmt.Sprint(int(time.Now().Weekday()+3) % 7)
	sh(strings.Replace(guide.Code(t, "kind: MachineDisruptionBudget"), "sat", closedDay, 1))
	follow("kubectl run train")
	job := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "train"}}
	w.Get(job)
	spared := old[slices.IndexFunc(old, func(m machinev1.Machine) bool { return mapi.NodeName(&m) == job.Spec.NodeName })]

	w.cliSaid(follow("muster plan"), old[23].Name, "ami.id", "ami-0fedcba9876543210", "window", "/train")
	mostAtOnce := w.watchDeletions()
	sh("kubectl apply -f fleet")
	awaitAll(pools, v1alpha1.ReasonRolloutHeld, "no window open")
	w.requireLaunches(24)
	w.requireKept(old)

	// Hooks stand for slow drains. Without them a Machine may be gone before the next set asks for a place.
	setHooks := func(hooks ...machinev1.LifecycleHook) {
		for _, m := range old {
			w.Update(&m, func() { m.Spec.LifecycleHooks.PreDrain = hooks })
		}
	}
	setHooks(machinev1.LifecycleHook{Name: "slow", Owner: "test"})
	follow("kubectl patch")
	budget := &v1alpha1.MachineDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "workers"}}
	w.Await(
		budget,
		"to be spent",
		func() bool { return budget.Status.Disrupted == 2 && len(budget.Status.Waiting) == 4 },
	)
	setHooks()
	follow("--until canary")
	awaitAll(pools, v1alpha1.ReasonRolloutPaused, "1 of 4")
	w.requireLaunches(24 + 6)

	follow("muster rollout resume")
	awaitAll(pools[1:], v1alpha1.ReasonComplete)
	awaitAll(pools[:1], v1alpha1.ReasonRolloutHeld, "3 of 4", spared.Name, "/train", "training")
	w.requireKept([]machinev1.Machine{spared})
	if node := w.AwaitNode(job.Spec.NodeName, corev1.ConditionTrue); node.Spec.Unschedulable {
		t.Errorf("the job's Node is cordoned")
	}

	follow("kubectl delete pod")
	w.AwaitGone(&spared)
	w.AwaitRunning(24)
	w.requireLaunches(2 * 24)
	if most := mostAtOnce(); most != 2 {
		t.Errorf("%d of 24 Machines were being deleted at once, want 2", most)
	}
	follow("muster freeze")
	guide.RequireEveryBlockUsed(t)
}
