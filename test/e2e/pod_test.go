package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/election"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/manifest"
)

// The tests in this file are about Muster as a pod: how it starts and stops, and what it does while another replica
// is dead.

// inPod tells Muster that it runs in a pod. The kubeconfig still says where the API server is.
const inPod = "KUBERNETES_SERVICE_HOST=127.0.0.1"

// webhookFlags returns the flags that make Muster serve its webhooks, and a function that asks them once.
func (w world) webhookFlags() (flags []string, ask func() (connectionKept bool, _ error)) {
	w.t.Helper()
	dir, address := w.t.TempDir(), w.UnusedAddress()
	host, port, err := net.SplitHostPort(address)
	w.must(err)
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	w.must(err)
	w.must(os.WriteFile(filepath.Join(dir, corev1.TLSCertKey), certificate, 0o600))
	w.must(os.WriteFile(filepath.Join(dir, corev1.TLSPrivateKeyKey), key, 0o600))
	roots, err := cert.NewPoolFromBytes(certificate)
	w.must(err)
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	ask = func() (bool, error) {
		const review = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1"}}`
		reply, err := caller.Post("https://"+address+"/validate-machine-openshift-io-v1beta1-machine",
			"application/json", strings.NewReader(review))
		if err != nil {
			return false, err
		}
		_, err = io.Copy(io.Discard, reply.Body)
		return !reply.Close, errors.Join(err, reply.Body.Close())
	}
	return []string{"--webhook-host", host, "--webhook-port", port, "--webhook-cert-dir", dir}, ask
}

// A blackHole takes admission requests and never answers, like a replica whose host has lost power.
type blackHole struct {
	mu sync.Mutex
	// calls has the user and the path of each request.
	calls []string
}

func (b *blackHole) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &review) != nil {
		return
	}
	b.mu.Lock()
	b.calls = append(b.calls, review.Request.UserInfo.Username+" "+r.URL.Path)
	b.mu.Unlock()
	<-r.Context().Done()
}

func (b *blackHole) callsWith(text string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.calls), func(call string) bool { return !strings.Contains(call, text) })
}

// registerDeadWebhooks registers the chart's webhooks for the world's namespace, with a black hole behind them.
func (w world) registerDeadWebhooks() *blackHole {
	w.t.Helper()
	hole := &blackHole{}
	server := httptest.NewTLSServer(hole)
	w.t.Cleanup(func() { _ = server.Config.Close() })
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	redirect := func(to *registrationv1.WebhookClientConfig, namespaces *metav1.LabelSelector, timeout *int32) {
		*to = registrationv1.WebhookClientConfig{URL: new(server.URL + *to.Service.Path), CABundle: ca}
		*namespaces = metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.Namespace}}
		*timeout = 1
	}
	text, err := os.ReadFile("../../deploy/manifests/cluster-api-webhook.yaml")
	w.must(err)
	objects, err := manifest.Decode(text)
	w.must(err)
	var mutating registrationv1.MutatingWebhookConfiguration
	var validating registrationv1.ValidatingWebhookConfiguration
	w.must(w.Client.Scheme().Convert(objects[1], &mutating, nil))
	w.must(w.Client.Scheme().Convert(objects[2], &validating, nil))
	for n := range mutating.Webhooks {
		h := &mutating.Webhooks[n]
		redirect(&h.ClientConfig, h.NamespaceSelector, h.TimeoutSeconds)
	}
	for n := range validating.Webhooks {
		h := &validating.Webhooks[n]
		redirect(&h.ClientConfig, h.NamespaceSelector, h.TimeoutSeconds)
	}
	for _, configuration := range []client.Object{&mutating, &validating} {
		configuration.SetName(w.Namespace)
		w.Create(configuration)
		w.t.Cleanup(func() { w.must(w.Client.Delete(context.Background(), configuration)) })
	}
	w.Eventually("another user's write to reach each webhook", func() error {
		w.must(w.Client.Create(w.t.Context(), w.Machine(cloudsim.AWS, "probe"), client.DryRunAll))
		return errors.Join(atLeast(len(hole.callsWith("/mutate-")), 1),
			atLeast(len(hole.callsWith("/validate-machine-")), 1), atLeast(len(hole.callsWith("/validate-auth")), 1))
	})
	return hole
}

func TestMustersOwnWritesSkipItsWebhooksAndMeetTheirRules(t *testing.T) {
	w := newWorld(t)
	good, bad := w.MachineSet(cloudsim.AWS, "good", 1), w.MachineSet(cloudsim.AWS, "bad", 1)
	editAWS(w, &good.Spec.Template.Spec, func(c *machinev1.AWSMachineProviderConfig) { c.InstanceType = "" })
	bad.Spec.Template.Spec.Labels = map[string]string{"not a label": ""}
	w.Create(good, bad)
	hole := w.registerDeadWebhooks()
	flags, _ := w.webhookFlags()
	w.StartMuster(flags...)

	w.Await(good, "to have its Machine", func() bool { return good.Status.AvailableReplicas == 1 })
	if calls := hole.callsWith(":muster "); len(calls) > 0 {
		t.Fatalf("Muster waited for its own webhooks: %q", calls)
	}
	w.Await(bad, "to report the refusal", func() bool {
		c := conditions.Get(bad.Status.Conditions, conditions.Ready)
		return c.Reason == conditions.ScalingFailed && strings.Contains(c.Message, "not a label")
	})
	m := &w.AwaitRunning(1)[0]
	if spec := string(m.Spec.ProviderSpec.Value.Raw); !strings.Contains(spec, `.large"`) {
		t.Errorf("the Machine lacks its default type: %s", spec)
	}

	// The content of a mirror comes from Cluster API's users, so it is still checked.
	mirror := w.Machine(cloudsim.AWS, "mirror")
	mirror.Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
	config := *w.Config
	config.Impersonate.UserName = "system:serviceaccount:" + manifest.Namespace + ":muster"
	asMuster, err := client.New(&config, client.Options{Scheme: w.Client.Scheme(), Mapper: w.Client.RESTMapper()})
	w.must(err)
	w.must(asMuster.Create(t.Context(), mirror, client.DryRunAll))
	if calls := hole.callsWith(":muster "); len(calls) != 2 || len(hole.callsWith(":muster /validate-auth")) > 0 {
		t.Errorf("a mirror's creation made the calls %q, want its defaults and its validation", calls)
	}
}

func TestAStartingPodRepeatsEachRequestThatGetsNoAnswer(t *testing.T) {
	w := newWorld(t)
	var seen sync.Map
	proxy := w.Proxy(func(forward *httputil.ReverseProxy) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			if _, again := seen.LoadOrStore(r.URL.Path, true); !again && !strings.Contains(r.URL.Path, w.Namespace) {
				rw.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			forward.ServeHTTP(rw, r)
		}
	})
	flags, _ := w.webhookFlags()
	muster := w.StartMusterWithEnv(inPod, append(flags, proxy, "--cluster-api")...)
	replica{Muster: muster, w: w}.awaitLog("Starting workers")
	if !containsAll(muster.Log(), []string{"Waiting for the API server", "/version", "selfsubjectreviews"}) {
		t.Errorf("the log does not say what Muster waited for:\n%s", muster.Log())
	}
}

func TestAPodThatIsNotReadySaysWhatItWaitsFor(t *testing.T) {
	w := newWorld(t)
	proxy := w.Proxy(func(forward *httputil.ReverseProxy) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/api/v1/nodes" {
				<-r.Context().Done()
				return
			}
			forward.ServeHTTP(rw, r)
		}
	})
	replica := w.startReplica(proxy)
	w.Eventually("a failed probe to be explained", func() error {
		page, _ := fetchPage(replica.probes + "/readyz")
		if !containsAll(replica.Log(), []string{"Not ready yet", "Nodes"}) {
			return fmt.Errorf("the probe says %q", page)
		}
		return nil
	})
	replica.Stop()
	if log := replica.Log(); strings.Contains(log, "statuses") || strings.Contains(log, "ERROR") {
		t.Errorf("the log has an error, or a line that names nothing:\n%s", log)
	}
}

func TestAStoppingPodResignsAtOnceAndStillAnswersWebhooks(t *testing.T) {
	w := newWorld(t)
	var writing atomic.Bool
	proxy := w.Proxy(func(forward *httputil.ReverseProxy) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/machines/") {
				_, _ = io.Copy(io.Discard, r.Body)
				writing.Store(true)
				<-r.Context().Done()
				return
			}
			forward.ServeHTTP(rw, r)
		}
	})
	flags, ask := w.webhookFlags()
	muster := w.StartMusterWithEnv(inPod, append(flags, proxy, "--leader-elect", "--approve-certificates=none")...)
	w.Create(w.Machine(cloudsim.AWS, "a"))
	w.Eventually("a pass to be under way", func() error {
		if !writing.Load() {
			return errors.New("none is")
		}
		return nil
	})

	muster.Terminate()
	w.Eventually("the Lease to be given up", func() error {
		if holder := w.holderOf(w.Namespace, election.OwnLease); holder != "" {
			return errors.New("it is held by " + holder)
		}
		return nil
	})
	if kept, err := ask(); err != nil || kept {
		t.Errorf("after the Lease is given up, the webhook keeps the connection (%v) or fails: %v", kept, err)
	}
	muster.AwaitExit()
	if strings.Contains(muster.Log(), "ERROR") {
		t.Errorf("a clean stop logs an error:\n%s", muster.Log())
	}
}
