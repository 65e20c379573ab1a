package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

// Nothing here can leave loopback, even when the test fails. A decoy stands for the user's
// real clouds and is their proxy too, and no SDK may look for a metadata service.
func TestCommandsAimedAtASandboxReachOnlyItsClouds(t *testing.T) {
	w := newWorld(t)
	var strays atomic.Int32
	decoy := httptest.NewUnstartedServer(http.NotFoundHandler())
	decoy.Config.ConnState = func(net.Conn, http.ConnState) { strays.Add(1) }
	decoy.Start()
	defer decoy.Close()
	secure := "https://" + decoy.Listener.Addr().String()
	bare := []string{
		"HOME=" + t.TempDir(), "HTTPS_PROXY=" + decoy.URL, "HTTP_PROXY=" + decoy.URL,
		"AWS_EC2_METADATA_DISABLED=true", "MUSTER_GCP_DEFAULT_CREDENTIALS=off",
	}
	elsewhere := append([]string{
		"AWS_ENDPOINT_URL=" + decoy.URL, "AWS_ENDPOINT_URL_EC2=" + decoy.URL, "AWS_ACCESS_KEY_ID=mine",
		"AWS_SECRET_ACCESS_KEY=mine",
		"MUSTER_AZURE_ENDPOINT=" + secure, "AZURE_AUTHORITY_HOST=" + secure, "MUSTER_GCP_ENDPOINT=" + decoy.URL,
		"MUSTER_GCP_AUTH_ENDPOINT=" + decoy.URL,
	}, bare...)
	muster := func(env []string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), harness.Binary(t, "muster"),
			append(args, "--namespace", w.Namespace)...)
		cmd.Env = env
		return cmd
	}

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "aws-cloud-credentials"}}
	w.Get(secret)
	w.Delete(secret)
	run := muster(elsewhere, "run", "--kubeconfig", w.Dir.MusterKubeconfig(), "--metrics-bind-address=0",
		"--health-addr=0", "--leader-elect=false", "--poll-interval=250ms", "--delete-window=1ms")
	w.must(run.Start())
	defer func() { _, _ = run.Process.Kill(), run.Wait() }()
	// With no Secret to name or to default to, the identity is the sandbox's and not the user's.
	own := w.Machine(cloudsim.AWS, "own")
	w.unsetKeys(&own.Spec, "credentialsSecret")
	w.running(own)
	w.deleteAndAwait(own)
	secret.ResourceVersion = ""
	w.Create(secret)
	w.running(w.Machine(cloudsim.AWS, "aws"), w.Machine(cloudsim.Azure, "azure"), w.Machine(cloudsim.GCP, "gcp"))

	for _, env := range [][]string{elsewhere, bare} {
		// Other tenants' Nodes are findings, so the exit status says nothing.
		out, _ := muster(env, "audit", "--cloud", "--recheck=0", "-o", "json", "--kubeconfig",
			w.Dir.Kubeconfig()).Output()
		var result struct {
			Checked         struct{ Instances int }
			CloudIncomplete bool
		}
		if json.Unmarshal(out, &result) != nil || result.CloudIncomplete || result.Checked.Instances != 3 ||
			strays.Load() > 0 {
			t.Fatalf("the decoy saw %d events, and the audit says:\n%s", strays.Load(), out)
		}
	}
}
