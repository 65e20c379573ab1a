package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/kube"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

func TestCloudsAreReachedThroughTheClustersInterceptingProxy(t *testing.T) {
	mitmdump := testenv.Program(t, "mitmdump")
	w := newPrivateWorld(t)
	env, routes := w.cloudsBehindAProxy()
	address, ca := w.startMitmproxy(mitmdump, routes)
	bundle := w.configureEgress("http://" + address)

	// A Muster that knows of the sandbox uses no proxy, so this one sees an ordinary API server.
	kubeconfig := w.Proxy(func(forward *httputil.ReverseProxy) http.HandlerFunc {
		forward.ModifyResponse = func(reply *http.Response) error {
			reply.Header.Del(kube.SandboxHeader)
			return nil
		}
		return forward.ServeHTTP
	})
	muster := harness.Binary(t, "muster")
	flags := []string{
		kubeconfig, "--namespace", w.Namespace, "--metrics-bind-address=0", "--health-addr=0", "--leader-elect=false",
		"--poll-interval=250ms", "--delete-window=1ms",
	}
	start := func() (kill func()) {
		return w.StartAddonWith(t, "proxied-muster", env, muster, append([]string{"run"}, flags...)...)
	}
	preflight := func() *exec.Cmd {
		cmd := w.Command(t, muster, append([]string{"preflight"}, flags...)...)
		cmd.Env = append(cmd.Env, env...)
		return cmd
	}

	kill := start()
	var machines []*machinev1.Machine
	for _, cloud := range harness.Clouds {
		machines = append(machines, w.Machine(cloud, string(cloud)))
		w.Create(machines[len(machines)-1])
	}
	const untrusted = "certificate signed by unknown authority"
	for _, m := range machines {
		w.Await(m, "to blame the certificate", func() bool { return strings.Contains(ready(m).Message, untrusted) })
	}
	if got := harness.Refusal(t, preflight()); !strings.Contains(got, untrusted) {
		t.Errorf("without the proxy's CA, preflight says:\n%s", got)
	}
	if calls := w.Calls(); len(calls) > 0 {
		t.Fatalf("without the proxy's CA, the clouds had %d calls", len(calls))
	}

	// A running Muster would take up to a minute to read the bundle again.
	kill()
	w.Update(bundle, func() { bundle.Data = map[string]string{"ca-bundle.crt": ca} })
	start()
	for _, m := range machines {
		w.awaitReason(m, conditions.NodeReady)
	}
	harness.Output(t, preflight())
	w.deleteAndAwait(machines...)
	w.requireLaunches(len(machines))
	w.requireNothingLeft()
}

// cloudsBehindAProxy returns an environment in which each simulator has a host name, and the URLs that those names
// stand for. Go's resolver refuses names in .onion without asking a server, so only a proxy can reach them.
func (w world) cloudsBehindAProxy() (env []string, routes map[string]string) {
	w.t.Helper()
	sandbox, err := kube.SandboxEnv(w.t.Context(), w.Config)
	w.must(err)
	env, routes = []string{"GODEBUG=netdns=go", inPod}, map[string]string{}
	for name := range sandbox {
		value := sandbox.Get(name)
		if endpoint, err := url.Parse(value); err == nil && endpoint.Hostname() == "127.0.0.1" {
			host := "cloud-" + endpoint.Port() + ".onion"
			routes[host], value = value, "https://"+host
		}
		env = append(env, name+"="+value)
	}
	return env, routes
}

// startMitmproxy returns the address of a proxy that decrypts every request, and the CA that it has made for that.
func (w world) startMitmproxy(program string, routes map[string]string) (address, ca string) {
	w.t.Helper()
	encoded, err := json.Marshal(routes)
	w.must(err)
	dir := w.t.TempDir()
	sandboxCA := filepath.Join(dir, "sandbox.pem")
	w.must(os.WriteFile(sandboxCA, w.Config.CAData, 0o600))
	address = w.UnusedAddress()
	host, port, err := net.SplitHostPort(address)
	w.must(err)
	w.StartAddonWith(w.t, "mitmproxy", []string{"ROUTES=" + string(encoded), "PYTHONDONTWRITEBYTECODE=1"}, program,
		"--listen-host", host, "--listen-port", port, "--scripts", "testdata/mitmproxy.py", "--set", "confdir="+dir,
		"--set", "connection_strategy=lazy", "--set", "ssl_verify_upstream_trusted_ca="+sandboxCA)
	w.Eventually("the proxy to listen", func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	pem, err := os.ReadFile(filepath.Join(dir, "mitmproxy-ca-cert.pem"))
	w.must(err)
	return address, string(pem)
}

func TestASandboxIgnoresTheClustersProxyAndABadBundleIsReported(t *testing.T) {
	w := newPrivateWorld(t)
	var proxied atomic.Int32
	decoy := httptest.NewUnstartedServer(http.NotFoundHandler())
	decoy.Config.ConnState = func(net.Conn, http.ConnState) { proxied.Add(1) }
	decoy.Start()
	defer decoy.Close()
	bundle := w.configureEgress(decoy.URL)
	w.StartMuster()
	w.running(w.Machine(cloudsim.GCP, "a"))
	if n := proxied.Load(); n > 0 {
		t.Errorf("the proxy saw %d events", n)
	}

	w.Update(bundle, func() { bundle.Data = map[string]string{"ca-bundle.crt": "damaged"} })
	audit := w.Command(t, harness.Binary(t, "muster"), "audit", "--cloud", "--recheck=0", "--namespace", w.Namespace,
		"--kubeconfig", w.Dir.MusterKubeconfig())
	audit.Env = append(audit.Env, inPod)
	if got := harness.Refusal(t, audit); !strings.Contains(got, "CA bundle") {
		t.Errorf("with an unusable CA bundle, the audit says:\n%s", got)
	}
}

// configureEgress gives the cluster OpenShift's Infrastructure and Proxy, and returns its empty bundle of trusted CAs.
func (w world) configureEgress(proxy string) *corev1.ConfigMap {
	w.t.Helper()
	w.serveKind(configv1.GroupName, "Infrastructure", "infrastructures", apiextensionsv1.ClusterScoped)
	w.serveKind(configv1.GroupName, "Proxy", "proxies", apiextensionsv1.ClusterScoped)
	cluster := metav1.ObjectMeta{Name: "cluster"}
	bundle := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "openshift-config-managed", Name: "trusted-ca-bundle"},
	}
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: bundle.Namespace}}, bundle)
	w.Create(&configv1.Infrastructure{ObjectMeta: cluster},
		&configv1.Proxy{ObjectMeta: cluster, Status: configv1.ProxyStatus{HTTPProxy: proxy, HTTPSProxy: proxy}})
	return bundle
}

// serveKind adds a CRD that accepts any object in the version v1, and waits until clients can discover it.
func (w world) serveKind(group, kind, plural string, scope apiextensionsv1.ResourceScope) {
	w.t.Helper()
	crd := anyObjectCRD(group, kind)
	crd.Name, crd.Spec.Names.Plural = plural+"."+group, plural
	crd.Spec.Scope, crd.Spec.Versions[0].Name = scope, "v1"
	w.Create(crd)
	w.Eventually(kind+" to be served", func() error {
		_, err := w.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: group, Kind: kind}, "v1")
		return err
	})
}
