package e2e

import (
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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/internal/sandbox/manifest"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

// nodeSick is a Node condition that no kubelet resets.
const nodeSick corev1.NodeConditionType = "Sick"

// healthCheck returns a check of all the tenant's Machines. It is not yet created.
func (w world) healthCheck(name string, timeout time.Duration) *machinev1.MachineHealthCheck {
	return &machinev1.MachineHealthCheck{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: name},
		Spec: machinev1.MachineHealthCheckSpec{UnhealthyConditions: []machinev1.UnhealthyCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: metav1.Duration{Duration: timeout}},
			{Type: nodeSick, Status: corev1.ConditionTrue, Timeout: metav1.Duration{Duration: timeout}},
		}},
	}
}

// createInTenant creates a manifest's objects in the tenant's namespace.
func (w world) createInTenant(documents []byte) {
	w.t.Helper()
	objects, err := manifest.Decode(documents)
	w.must(err)
	for _, object := range objects {
		object.SetNamespace(w.Namespace)
		object.SetResourceVersion("")
		w.Create(object)
	}
}

// setSick gives a Machine's Node a status that began some time ago.
func (w world) setSick(m *machinev1.Machine, status corev1.ConditionStatus, ago time.Duration) {
	w.t.Helper()
	node := harness.Node(m.Status.NodeRef.Name)
	w.UpdateStatus(node, func() {
		node.Status.Conditions = append(
			slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == nodeSick }),
			corev1.NodeCondition{Type: nodeSick, Status: status,
				LastTransitionTime: metav1.NewTime(time.Now().Add(-ago))})
	})
}

func (w world) awaitHealthy(check *machinev1.MachineHealthCheck, healthy, expected int) {
	w.t.Helper()
	w.Await(check, fmt.Sprintf("to count %d healthy of %d", healthy, expected), func() bool {
		return ptr.Deref(check.Status.CurrentHealthy, -1) == healthy &&
			ptr.Deref(check.Status.ExpectedMachines, -1) == expected
	})
}

// awaitSaying waits for a condition in list, which points into object.
func (w world) awaitSaying(
	object client.Object, list *[]machinev1.Condition, t machinev1.ConditionType, reason string, mentions ...string,
) {
	w.t.Helper()
	w.Await(object, fmt.Sprintf("to give %s the reason %q and mention %q", t, reason, mentions), func() bool {
		c := conditions.Get(*list, t)
		return c.Reason == reason && containsAll(c.Message, mentions)
	})
}

func TestHealthBrakeKeepsAFleetThatGoesDark(t *testing.T) {
	w := newWorld(t)
	muster := w.StartMuster()
	check := w.healthCheck("all", time.Second)
	w.Create(w.MachineSet(cloudsim.AWS, "set", 10), check)
	machines := w.AwaitRunning(10)
	for _, m := range machines {
		w.Act(control.Stop, w.Instance(m.Name))
	}
	w.awaitSaying(check, &check.Status.Conditions, machinev1.RemediationAllowedCondition, conditions.BrakeEngaged,
		"unhealthy at once")
	w.awaitEvent(check, conditions.BrakeEngaged)
	muster.Restart()

	kept := slices.DeleteFunc(w.Machines(), func(m machinev1.Machine) bool {
		return m.DeletionTimestamp != nil || !slices.ContainsFunc(machines, func(old machinev1.Machine) bool {
			return old.UID == m.UID
		})
	})
	if len(kept) < 8 {
		t.Fatalf("only %d of 10 Machines are left", len(kept))
	}
	w.Act(control.Terminate, w.Instance(kept[0].Name))
	w.AwaitGone(&kept[0])

	for _, m := range kept[1:] {
		w.Act(control.Start, w.Instance(m.Name))
	}
	w.awaitHealthy(check, 10, 10)
	w.awaitSaying(check, &check.Status.Conditions, machinev1.RemediationAllowedCondition, "")
	w.requireLaunches(10 + 10 - len(kept) + 1)
}

func TestHealthChecksOfRealUsersWorkBesideAMalformedOne(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testenv.Shared(t, "corpus"), "mhc-*"))
	w := newWorld(t)
	w.must(err)
	for _, file := range files {
		documents, err := os.ReadFile(file)
		w.must(err)
		w.createInTenant(documents)
	}
	w.createInTenant(
		[]byte(
			`{"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineHealthCheck", "metadata": {"name": "malformed"},
		"spec": {"nodeStartupTimeout": "1d12h"}}`,
		),
	)
	w.StartMuster()
	w.Create(w.MachineSet(cloudsim.AWS, "set", 2))
	m := &w.AwaitRunning(2)[0]
	quoted := w.healthCheck("aro-machinehealthcheck", 0)
	w.awaitHealthy(quoted, 2, 2)
	w.awaitHealthy(w.healthCheck("srep-worker-healthcheck", 0), 2, 2)
	w.awaitHealthy(w.healthCheck("machine-api-termination-handler", 0), 0, 0)
	if allowed := quoted.Status.RemediationsAllowed; allowed != 1 {
		t.Errorf(`maxUnhealthy "1" allows %d`, allowed)
	}
	if got := w.Kubectl("get", "mhc", "malformed", "-o", "jsonpath={.status.conditions[0].message}"); !containsAll(got,
		[]string{"spec.nodeStartupTimeout", "1d12h"}) {
		t.Errorf("the malformed check says %q", got)
	}

	w.Act(control.Terminate, w.Instance(m.Name))
	w.awaitEvent(m, "MachineDeleted")
	w.AwaitGone(m)
	w.AwaitRunning(2)
	w.awaitHealthy(quoted, 2, 2)
	settled := quoted.ResourceVersion
	w.awaitReads()
	if w.Get(quoted); quoted.ResourceVersion != settled {
		t.Errorf("a settled check was written: %+v", quoted)
	}
	w.requireLaunches(3)
}

func TestHealthBackoffOutlastsARestartAndEndsWithATemplateFix(t *testing.T) {
	w := newWorld(t)
	muster := w.StartMuster("--remediation-backoff=1h")
	set, check := w.MachineSet(cloudsim.AWS, "set", 1), w.healthCheck("all", time.Hour)
	good := set.Spec.Template.Spec.DeepCopy()
	w.NeverJoin(&set.Spec.Template.Spec)
	check.Spec.NodeStartupTimeout = &metav1.Duration{Duration: 2 * time.Second}
	w.Create(set, check)
	w.awaitSaying(set, &set.Status.Conditions, conditions.ReplacementsHealthy, conditions.BackingOff, "1 round",
		"no Node joined within 2s")
	w.awaitSaying(check, &check.Status.Conditions, conditions.RemediationHeld, conditions.BackingOff)
	held := &w.awaitCount(1)[0]

	muster.Restart()
	w.awaitReads()
	if w.Get(held); held.DeletionTimestamp != nil {
		t.Fatal("a restart ended the back-off")
	}

	// The replacement is safe however slowly it joins: it starts a back-off of its own.
	w.Update(set, func() { set.Spec.Template.Spec = *good })
	w.AwaitGone(held)
	w.AwaitRunning(1)
	w.awaitSaying(set, &set.Status.Conditions, conditions.ReplacementsHealthy, "")
}

func TestHealthCheckSparesAnUpdatingNodeForAWhileAndHonoursAPause(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	check := w.healthCheck("all", 5*time.Minute)
	w.Create(w.MachineSet(cloudsim.AWS, "set", 1), check)
	m := &w.AwaitRunning(1)[0]
	w.annotate(harness.Node(m.Status.NodeRef.Name), "machineconfiguration.openshift.io/state", "Working")
	w.setSick(m, corev1.ConditionTrue, 8*time.Minute)
	w.awaitSaying(check, &check.Status.Conditions, conditions.RemediationHeld, conditions.NodeUpdating, m.Name)

	w.annotate(check, healthrules.PausedAnnotation, "")
	w.setSick(m, corev1.ConditionTrue, time.Hour)
	w.awaitReads()
	if w.Get(m); m.DeletionTimestamp != nil {
		t.Fatal("a paused check deleted the Machine")
	}
	w.Update(check, func() { delete(check.Annotations, healthrules.PausedAnnotation) })
	w.AwaitGone(m)
}

func TestFlagsOutOfRangeAreRefused(t *testing.T) {
	w := newWorld(t)
	for _, flag := range []string{"--brake-threshold=101", "--brake-burst=0", "--brake-window=0s",
		"--max-launch-batch=0"} {
		name, _, _ := strings.Cut(flag, "=")
		cmd := w.Command(t, harness.Binary(t, "muster"), "run", "--namespace", w.Namespace, "--metrics-bind-address=0",
			"--health-addr=0", flag)
		if got := harness.Refusal(t, cmd); !strings.Contains(got, name+" must") {
			t.Errorf("%s gave %s", flag, got)
		}
	}
}
