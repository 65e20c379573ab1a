//go:build clusterapi

package clusterapi

import (
	"errors"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/admission/webhook"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

// startGuardedMuster registers the shipped guard for the world's namespaces, and serves it.
func (w *world) startGuardedMuster() {
	w.t.Helper()
	ca, certs, address := authorityOf(w.t, w.Sandbox), w.t.TempDir(), w.UnusedAddress()
	pair, err := ca.Server()
	host, port, splitErr := net.SplitHostPort(address)
	must(w.t, errors.Join(err, splitErr))
	must(w.t, pair.Write(filepath.Join(certs, "tls.crt"), filepath.Join(certs, "tls.key")))
	w.installShipped("cluster-api.yaml")
	w.StartMuster("--cluster-api", "--cluster-api-namespace", w.twinNamespace, "--poll-interval=3s",
		"--webhook-host", host, "--webhook-port", port, "--webhook-cert-dir", certs)

	for _, object := range w.decode("../../deploy/manifests/cluster-api-webhook.yaml") {
		if c, ok := object.(*registrationv1.ValidatingWebhookConfiguration); ok {
			c.Name = w.Namespace
			c.Webhooks = slices.DeleteFunc(c.Webhooks, func(h registrationv1.ValidatingWebhook) bool {
				return *h.ClientConfig.Service.Path != webhook.GuardPath
			})
			c.Webhooks[0].ClientConfig = registrationv1.WebhookClientConfig{URL: new("https://" + address +
				webhook.GuardPath), CABundle: ca.PEM}
			c.Webhooks[0].NamespaceSelector.MatchExpressions[0].Values = []string{w.Namespace, w.twinNamespace}
			w.Create(c)
		}
	}
}

func TestAdmissionGuardsWhicheverSideIsTheMirror(t *testing.T) {
	t.Parallel()
	w, kubectl := newWorld(t), testenv.Program(t, "kubectl")
	w.startClusterAPI()
	w.startGuardedMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	w.Create(set)
	m := w.awaitFleet(1, machineAPI)[0]
	w.awaitAuthority(machineAPI, set)
	w.Eventually("the guard to answer", func() error {
		edit := client.RawPatch("application/merge-patch+json", []byte(`{"spec": {"replicas": 9}}`))
		if err := w.Client.Patch(t.Context(), w.twinSet(set), edit, client.DryRunAll); !apierrors.IsInvalid(err) {
			return errors.Join(errors.New("the edit is not refused"), err)
		}
		return nil
	})
	refused := func(namespace, command string, words ...string) {
		t.Helper()
		args := append(strings.Fields(strings.NewReplacer("SET", set.Name, "MACHINE", m.Name).Replace(command)),
			"--namespace", namespace)
		w.requireSaid(harness.Refusal(t, w.Command(t, kubectl, args...)), words...)
	}

	ours := "mirror of MachineSet.machine.openshift.io " + w.Namespace + "/" + set.Name
	refused(w.twinNamespace, "scale machinesets.cluster.x-k8s.io SET --replicas 2", "spec.replicas", ours)
	refused(w.twinNamespace, "delete machinesets.cluster.x-k8s.io SET --cascade=foreground", "Foreground", ours)
	refused(w.twinNamespace, "annotate machines.cluster.x-k8s.io MACHINE cluster.x-k8s.io/paused-",
		"cluster.x-k8s.io/paused")
	refused(w.twinNamespace, `patch awsmachine MACHINE --type merge --patch {"spec":{"additionalTags":{"a":"b"}}}`,
		"spec.additionalTags")
	must(t, w.patch(w.twin(&m), `{"metadata": {"labels": {"another-party": "yes"}}}`))

	harness.Output(t, w.cli("migrate", "machineset", set.Name, "--to", "cluster-api", "--with-machines"))
	theirs := "mirror of MachineSet.cluster.x-k8s.io " + w.twinNamespace + "/" + set.Name
	refused(w.Namespace, "scale machinesets.machine.openshift.io SET --replicas 2", "spec.replicas", theirs)
	refused(w.Namespace, "delete machinesets.machine.openshift.io SET --cascade=foreground", "Foreground", theirs)
	refused(w.Namespace, "annotate machines.machine.openshift.io MACHINE machine.openshift.io/delete-machine=yes",
		"delete-machine")

	// The controllers of both APIs, and the garbage collector, work on behind it.
	must(t, w.patch(w.twinSet(set), `{"spec": {"replicas": 2}}`))
	w.awaitFleet(2, clusterAPI)
	harness.Output(t, w.cli("migrate", "machineset", set.Name, "--to", "machine-api", "--with-machines"))
	w.Delete(set)
	w.awaitNothingLeft()
	w.requireLaunches(1, 1)
	must(t, checkHistory(w.history()))
}
