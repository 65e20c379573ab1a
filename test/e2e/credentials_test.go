package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/machine/credentials"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/election"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/manifest"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

func (w world) credentialsOf(cloud cloudsim.Cloud) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace,
		Name: manifest.CredentialsSecret(cloud)}}
}

func (w world) awaitKept(secret *corev1.Secret, want bool) {
	w.t.Helper()
	w.Await(secret, fmt.Sprintf("to have Muster's marks: %v", want), func() bool {
		return slices.Contains(secret.Finalizers, credentials.Finalizer) == want &&
			metav1.HasLabel(secret.ObjectMeta, credentials.Label) == want
	})
}

// deleteNamespace returns once Kubernetes has deleted all that it can of the tenant's namespace.
func (w world) deleteNamespace() *corev1.Namespace {
	w.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
	w.Delete(namespace)
	w.Await(namespace, "to wait for finalizers alone", func() bool {
		return slices.ContainsFunc(namespace.Status.Conditions, func(c corev1.NamespaceCondition) bool {
			return c.Type == corev1.NamespaceFinalizersRemaining && c.Status == corev1.ConditionTrue
		})
	})
	return namespace
}

// slowDrain keeps a Machine's drain from ending until the function that it returns is called.
// The budget is in another namespace, so that it outlasts the Machine's.
func (w world) slowDrain(m *machinev1.Machine) (finish func()) {
	w.t.Helper()
	workloads := world{w.Sandbox.Tenant(w.t), w.t}
	_, budget := workloads.guard(m)
	return func() { workloads.Delete(budget) }
}

func TestDeletingTheNamespaceEndsItsInstancesAfterASlowDrain(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*harness.Muster){"undisturbed": func(*harness.Muster) {},
		"with a crash": (*harness.Muster).Restart} {
		t.Run(name, func(t *testing.T) {
			w := newSlowWorld(t)
			muster := w.StartMuster(w.AsAdministrator(), "--leader-elect")
			var finishes []func()
			for _, cloud := range harness.Clouds {
				w.Create(w.MachineSet(cloud, string(cloud), 1))
			}
			machines := w.AwaitRunning(len(harness.Clouds))
			for _, m := range machines {
				finishes = append(finishes, w.slowDrain(&m))
			}

			namespace := w.deleteNamespace()
			spare := election.BackupLease(w.Namespace)
			w.Await(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: spare.Namespace, Name: spare.Name}},
				"to exist", func() bool { return true })
			interrupt(muster)
			for n, m := range machines {
				w.requireRuns(&m)
				finishes[n]()
			}
			w.AwaitGone(namespace)
			w.requireNothingLeft()
		})
	}
}

func TestAMusterFromElsewhereFinishesANamespaceThatTookItsOwn(t *testing.T) {
	w := newSlowWorld(t)
	inside := w.StartMuster("--leader-elect")
	m := w.Machine(cloudsim.AWS, "a")
	w.running(m)
	secret := w.credentialsOf(cloudsim.AWS)
	w.awaitKept(secret, true)
	finish := w.slowDrain(m)

	// The Role goes with the namespace, and on a real cluster the pod does too.
	inside.MayExit()
	namespace := w.deleteNamespace()
	inside.Kill()
	finish()
	w.Get(secret)
	w.requireRuns(m)

	w.StartMusterAsShipped(w.AsAdministrator())
	w.AwaitGone(namespace)
	w.requireNothingLeft()
}

func TestASecretIsKeptOnlyWhileAMachineNeedsItAndCanBeRotated(t *testing.T) {
	w := newWorld(t)
	muster := w.StartMuster()
	m := w.Machine(cloudsim.AWS, "a")
	w.running(m)
	secret := w.credentialsOf(cloudsim.AWS)
	w.awaitKept(secret, true)
	w.awaitKept(w.credentialsOf(cloudsim.GCP), false)

	data := secret.Data
	w.Delete(secret)
	w.AwaitGone(secret)
	secret = w.credentialsOf(cloudsim.AWS)
	secret.Data = data
	w.Create(secret)
	w.awaitKept(secret, true)
	w.Update(secret, func() { secret.Labels, secret.Finalizers = nil, nil })
	w.awaitKept(secret, true)

	settled := secret.ResourceVersion
	muster.Restart()
	w.awaitReads()
	if w.Get(secret); secret.ResourceVersion != settled {
		t.Error("a restart wrote to the Secret")
	}

	// The last Machine goes while no controller looks.
	muster.Kill()
	w.Update(m, func() { m.Finalizers = nil })
	w.deleteAndAwait(m)
	muster.Start()
	w.awaitKept(secret, false)
}

func TestARoleThatCannotKeepSecretsIsReportedAndStopsNothingElse(t *testing.T) {
	w := newWorld(t)
	restoreRole := w.revoke(func(r rbacv1.PolicyRule) bool {
		return r.Resources[0] == "namespaces" || r.Resources[0] == "secrets" && slices.Contains(r.Verbs, "patch")
	})
	w.StartMuster()
	m, secret := w.Machine(cloudsim.AWS, "a"), w.credentialsOf(cloudsim.AWS)
	w.Create(m)
	w.awaitReason(m, conditions.NodeReady)
	w.awaitEvent(secret, credentials.Unprotected)

	restoreRole()
	w.awaitKept(secret, true)
	w.deleteAndAwait(m)
	w.awaitKept(secret, false)
}

func TestTheManualsCommandReleasesEverySecret(t *testing.T) {
	w := newWorld(t)
	manual, err := os.ReadFile("../../docs/guides/install.md")
	w.must(err)
	command := regexp.MustCompile("```sh\n(for secret in [^`]*)```").FindSubmatch(manual)
	if command == nil {
		t.Fatal("the manual has no such command")
	}
	testenv.Program(t, "kubectl")
	secret := w.credentialsOf(cloudsim.AWS)
	const theirs = "example.com/theirs"
	w.Update(secret, func() { secret.Finalizers = []string{theirs} })
	muster := w.StartMuster()
	w.Create(w.Machine(cloudsim.AWS, "a"))
	w.awaitKept(secret, true)
	muster.Kill()

	cmd := w.Command(t, "/bin/sh", "-ec", strings.ReplaceAll(string(command[1]), manifest.Namespace, w.Namespace))
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH"))
	harness.Output(t, cmd)
	if w.Get(secret); !slices.Equal(secret.Finalizers, []string{theirs}) || len(secret.Labels) > 0 {
		t.Errorf("the Secret has the finalizers %q and the labels %v", secret.Finalizers, secret.Labels)
	}
}
