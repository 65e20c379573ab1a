package sandbox

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/muster/muster/internal/run/election"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

const terseMachine = `
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata: {name: terse, labels: {machine.openshift.io/cluster-api-cluster: sandbox}}
spec:
  providerSpec:
    value: {kind: GCPMachineProviderSpec, region: us-central1, Zone: us-east1-b, colour: blue}
`

// admissionWorks is a step of TestNewcomer, whose sandbox has the webhooks on.
func admissionWorks(t *testing.T, tn *harness.Tenant) {
	kubectl := testenv.Program(t, "kubectl")
	create := tn.Command(t, kubectl, "create", "--dry-run=server", "--output=yaml", "--filename=-")
	create.Stdin = strings.NewReader(terseMachine)
	created := harness.Output(t, create)
	for _, pattern := range []string{
		`machineType: \w+-standard-4\n`, `name: gcp-cloud-credentials\n`, `subnetwork: sandbox-worker-subnet\n`,
		`colour: blue\n`, `Zone: us-east1-b\n`,
		`Warning: spec.providerSpec.value.colour: unknown field`,
		`Warning: spec.providerSpec.value.region: .*us-east1-b`,
	} {
		requireMatch(t, created, pattern)
	}

	restore := tn.Command(t, kubectl, "create", "--dry-run=server", "--output=yaml", "--filename=-")
	restore.Stdin = strings.NewReader(strings.Replace(terseMachine, "{name: terse,", `{name: terse, ownerReferences: [
  {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker-gcp, uid: former, controller: true}],`, 1) +
		"  providerID: gce://sandbox/us-east1-b/terse\n")
	if restored := harness.Output(t, restore); strings.Contains(restored, "ownerReferences") {
		t.Errorf("a restored Machine is left to the garbage collector:\n%s", restored)
	}

	refusal := harness.Refusal(t,
		tn.Command(
			t,
			kubectl,
			"patch",
			"machineset",
			"worker-azure",
			"--type=merge",
			"--patch",
			`{"spec": {"template": {"spec": {"providerSpec": {"value": {"vmSize": null, "osDisk": {"diskSizeGB": 0}}}}}}}`,
		))
	requireMatch(
		t,
		refusal,
		`providerSpec.vmSize: Required value, providerSpec.osDisk.diskSizeGB: Invalid value: 0: `,
	)

	requireMatch(t, harness.Refusal(t,
		tn.Command(t, kubectl, "scale", "machineset", "worker-azure", "--replicas=100000")), `limit of 10000`)
	leap := tn.Command(t, kubectl, "patch", "machineset", "worker-azure", "--subresource=scale", "--type=merge",
		"--dry-run=server", "--patch", `{"spec": {"replicas": 400}}`)
	requireMatch(t, harness.Output(t, leap), `Warning: spec.replicas: leaps from \d+ to 400`)

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: tn.Namespace, Name: "muster-webhook"}}
	configuration := &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "muster"}}
	tn.Get(secret)
	tn.Get(configuration)
	if published := configuration.Webhooks[0].ClientConfig.CABundle; len(published) == 0 ||
		string(published) != string(secret.Data["ca.crt"]) {
		t.Errorf("the configuration trusts %q, which is not the Secret's CA", published)
	}
}

func freeAddress(t *testing.T) *net.TCPAddr {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr)
}

func TestAStandbyServesWithGivenCertificates(t *testing.T) {
	t.Parallel()
	tn, dir := harness.Shared(t).Tenant(t), t.TempDir()
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	roots, poolErr := cert.NewPoolFromBytes(chain)
	if err := cmp.Or(err, poolErr, os.WriteFile(filepath.Join(dir, "tls.crt"), chain, 0o600),
		os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600)); err != nil {
		t.Fatal(err)
	}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: tn.Namespace, Name: election.OwnLease},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600)),
			RenewTime: new(metav1.NowMicro())},
	}
	tn.Create(lease)
	hooks, probes := freeAddress(t), freeAddress(t)
	tn.StartMuster("--leader-elect", "--health-addr", probes.String(),
		"--webhook-host", hooks.IP.String(), "--webhook-port", fmt.Sprint(hooks.Port), "--webhook-cert-dir", dir)

	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	for _, url := range []string{"http://" + probes.String() + "/readyz/webhook",
		"https://" + hooks.String() + "/validate-machine-openshift-io-v1beta1-machine"} {
		tn.Eventually(url, func() error {
			reply, err := client.Get(url)
			if err != nil {
				return err
			}
			if reply.StatusCode != http.StatusOK {
				err = fmt.Errorf("the status is %s", reply.Status)
			}
			return cmp.Or(reply.Body.Close(), err)
		})
	}
	if tn.Get(lease); *lease.Spec.HolderIdentity != "another" {
		t.Errorf("the replica was no standby: the Lease is held by %s", *lease.Spec.HolderIdentity)
	}
}
