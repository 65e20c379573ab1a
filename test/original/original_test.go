package original

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/kubelet/marker"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/platform"
)

// This file runs the original.

var binaries = flag.String("original", "", "absolute path of a folder with the original's machine (for AWS), "+
	"machineset, nodelink-controller and machine-healthcheck")

// startOriginal runs the four controllers with the flags that their operator gives them, and waits for the webhooks.
func (w *world) startOriginal() {
	w.describePlatform()
	outside := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.t.Errorf("the original tried to reach %s, which is outside the sandbox", r.Host)
		rw.WriteHeader(http.StatusForbidden)
	}))
	w.t.Cleanup(outside.Close)
	env := []string{
		"KUBECONFIG=" + w.Dir.Kubeconfig(), "HTTP_PROXY=" + outside.URL, "HTTPS_PROXY=" + outside.URL,
		"AWS_EC2_METADATA_DISABLED=true",
	}
	listeners := []string{"--metrics-bind-address=0", "--health-addr=127.0.0.1:0"}
	for name, own := range map[string][]string{
		"machine": listeners, "machine-healthcheck": listeners, "nodelink-controller": nil,
		"machineset": append(w.registerWebhooks(), listeners...),
	} {
		args := append([]string{"--namespace=" + w.Namespace, "--leader-elect=true",
			"--leader-elect-lease-duration=120s", "--leader-elect-resource-namespace=" + w.Namespace}, own...)
		w.exits[name] = w.StartRestartingAddon(w.t, name, env, filepath.Join(*binaries, name), args...)
	}
	w.approveAsOriginal()
	w.awaitWebhooks()
}

// describePlatform points the original at the simulated cloud.
func (w *world) describePlatform() {
	shell := w.Command(w.t, "/bin/sh", "-c", `. "$0" && echo "$AWS_ENDPOINT_URL"`, w.Dir.Env())
	endpoint := strings.TrimSpace(harness.Output(w.t, shell))
	if !strings.HasPrefix(endpoint, "http://127.0.0.1:") {
		w.t.Fatalf("the sandbox's endpoint is %q", endpoint)
	}
	w.must(platform.DescribeAWS(w.t.Context(), w.Client, w.ClusterID, endpoint))
}

// registerWebhooks has the API server call the original's webhooks for Machines, and returns the flags that serve them.
func (w *world) registerWebhooks() []string {
	dir, address := w.t.TempDir(), w.UnusedAddress()
	host, port, err := net.SplitHostPort(address)
	w.must(err)
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	w.must(err)
	w.must(os.WriteFile(filepath.Join(dir, corev1.TLSCertKey), certificate, 0o600))
	w.must(os.WriteFile(filepath.Join(dir, corev1.TLSPrivateKeyKey), key, 0o600))
	target := func(verb string) registrationv1.WebhookClientConfig {
		url := "https://" + address + "/" + verb + "-machine-openshift-io-v1beta1-machine"
		return registrationv1.WebhookClientConfig{URL: &url, CABundle: certificate}
	}
	on := func(operations ...registrationv1.OperationType) []registrationv1.RuleWithOperations {
		return []registrationv1.RuleWithOperations{{Operations: operations, Rule: registrationv1.Rule{
			APIGroups: []string{machinev1.GroupName}, APIVersions: []string{"v1beta1"}, Resources: []string{"machines"},
		}}}
	}
	meta, versions := metav1.ObjectMeta{Name: "machine-api"}, []string{"v1"}
	ignore, harmless := new(registrationv1.Ignore), new(registrationv1.SideEffectClassNone)
	w.Create(&registrationv1.MutatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []registrationv1.MutatingWebhook{{
		Name: "default.machine.openshift.io", ClientConfig: target("mutate"), Rules: on(registrationv1.Create),
		FailurePolicy: ignore, SideEffects: harmless, AdmissionReviewVersions: versions,
	}}})
	w.Create(
		&registrationv1.ValidatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "validation.machine.openshift.io", ClientConfig: target("validate"),
			Rules:         on(registrationv1.Create, registrationv1.Update),
			FailurePolicy: ignore, SideEffects: harmless, AdmissionReviewVersions: versions,
		}}},
	)
	return []string{"--webhook-port=" + port, "--webhook-cert-dir=" + dir, "--tls-min-version=VersionTLS13"}
}

// awaitWebhooks waits until the original refuses a Machine, which it does as a standby too.
func (w *world) awaitWebhooks() {
	w.t.Helper()
	bad := w.Machine(cloudsim.AWS, "bad")
	harness.EditProviderSpec(w.Tenant, &bad.Spec, func(c *machinev1.AWSMachineProviderConfig) { c.AMI.ID = nil })
	w.Eventually("the original's webhook to refuse a Machine", func() error {
		err := w.Client.Create(w.t.Context(), bad.DeepCopy(), client.DryRunAll)
		if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "validation.machine.openshift.io") {
			return nil
		}
		return fmt.Errorf("the answer is %w", err)
	})
}

// approveAsOriginal stands in for the original's approver, which runs whoever leads. Like it, it approves only an
// instance that a Machine names.
func (w *world) approveAsOriginal() {
	w.repeat(func() {
		ctx := w.t.Context()
		var requests certificatesv1.CertificateSigningRequestList
		_ = w.Client.List(ctx, &requests) // The next round tries again.
		for _, csr := range requests.Items {
			if len(csr.Status.Conditions) == 0 && w.history.names(csr.Labels[marker.Instance]) {
				_ = harness.Approve(ctx, w.Client, &csr) // Muster may be first.
			}
		}
	})
}
