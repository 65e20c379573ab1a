//go:build clusterapi

package clusterapi

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/sandbox/manifest"
	"github.com/muster/muster/internal/sandbox/pki"
	"github.com/muster/muster/test/harness"
)

const (
	toolsModule = "test/clusterapi/tools"
	// Only the provider's manifests are read, so no module requires it.
	providerModule = "sigs.k8s.io/cluster-api-provider-aws/v2@v2.12.1"

	// The accounts that upstream's manifests run the two controllers under.
	coreUser     = "system:serviceaccount:capi-system:capi-manager"
	providerUser = "system:serviceaccount:capa-system:capa-controller-manager"
)

var installation struct {
	once sync.Once
	done bool
	// gateway is that of the real provider's webhooks, or nil.
	gateway *gateway
}

// install does what `clusterctl init` would, for the whole sandbox.
func (w *world) install() {
	core := harness.Tool(w.t, toolsModule, "sigs.k8s.io/cluster-api/core")
	config := filepath.Join(moduleDir(w.t, "tools", "sigs.k8s.io/cluster-api"), "core", "config")

	files, err := filepath.Glob(filepath.Join(config, "crd", "bases", "*.yaml"))
	must(w.t, err)
	crds := w.createCRDs(nil, files...)
	providerConfig := filepath.Join(moduleDir(w.t, w.t.TempDir(), providerModule), "config")
	bases := filepath.Join(providerConfig, "crd", "bases")
	for resource := range strings.FieldsSeq("awsclusters awsclustercontrolleridentities awsmachines awsmachinetemplates") {
		// The provider's kustomization adds this label, which names its contract.
		contract := map[string]string{"cluster.x-k8s.io/v1beta1": "v1beta1_v1beta2"}
		crds = append(crds, w.createCRDs(contract, filepath.Join(bases, infrastructure.Group+"_"+resource+".yaml"))...)
	}
	for _, crd := range crds {
		w.Await(crd, "to be served", func() bool {
			return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
		})
	}
	if *realProvider != "" {
		w.installRealProvider(providerConfig)
	} else {
		w.installStandIn()
	}

	kubeconfig := w.Dir.Path("core.kubeconfig")
	must(w.t, os.WriteFile(kubeconfig, kubeconfigOf(w.t, w.Sandbox, coreUser), 0o600))
	w.StartAddon(
		w.t,
		"cluster-api",
		kubeconfig,
		core,
		"--webhook-port=-1",
		"--health-addr=0",
		"--diagnostics-address=0",
		"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
		"--kube-api-qps=500",
		"--clustercache-client-qps=500",
	)
	address, port, certs := w.prepareWebhookServer("core")
	w.StartAddon(w.t, "cluster-api-webhooks", kubeconfig, harness.Tool(w.t, toolsModule, "./webhooks"), "--port", port,
		"--cert-dir", certs)
	w.registerWebhooks("core", address, filepath.Join(config, "webhook", "manifests.yaml"), "machine", "machineset")
}

// createCRDs keeps only the stored versions, because nothing converts to the others.
func (w *world) createCRDs(
	labels map[string]string, files ...string,
) (crds []*apiextensionsv1.CustomResourceDefinition) {
	for _, file := range files {
		crd := w.decode(file)[0].(*apiextensionsv1.CustomResourceDefinition)
		crd.Labels = labels
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions,
			func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		w.Create(crd)
		crds = append(crds, crd)
	}
	return crds
}

// prepareWebhookServer returns a free address, its port, and a directory with a serving certificate.
func (w *world) prepareWebhookServer(name string) (address, port, certs string) {
	pair, err := authorityOf(w.t, w.Sandbox).Server()
	must(w.t, err)
	certs = w.Dir.Path(name + "-certs")
	must(w.t, os.MkdirAll(certs, 0o700))
	must(w.t, pair.Write(filepath.Join(certs, "tls.crt"), filepath.Join(certs, "tls.key")))
	address = w.UnusedAddress()
	_, port, err = net.SplitHostPort(address)
	must(w.t, err)
	return address, port, certs
}

// registerWebhooks waits for a server, and registers those of a project's webhooks that are for the given kinds.
func (w *world) registerWebhooks(name, address, manifests string, kinds ...string) {
	ca := authorityOf(w.t, w.Sandbox)
	w.Eventually("the webhooks of "+name+" to listen", func() error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})

	// redirect reports whether a webhook is served, and points it at the server.
	redirect := func(to *registrationv1.WebhookClientConfig) bool {
		path := *to.Service.Path
		*to = registrationv1.WebhookClientConfig{URL: new("https://" + address + path), CABundle: ca.PEM}
		return slices.Contains(kinds, path[strings.LastIndex(path, "-")+1:])
	}
	objects := w.decode(manifests)
	mutating := objects[0].(*registrationv1.MutatingWebhookConfiguration)
	validating := objects[1].(*registrationv1.ValidatingWebhookConfiguration)
	mutating.Name, validating.Name = name, name
	mutating.Webhooks = keep(mutating.Webhooks, func(w *registrationv1.MutatingWebhook) bool {
		return redirect(&w.ClientConfig)
	})
	validating.Webhooks = keep(validating.Webhooks, func(w *registrationv1.ValidatingWebhook) bool {
		return redirect(&w.ClientConfig)
	})
	w.Create(mutating, validating)
}

// keep returns the items that edit, which may change them, accepts.
func keep[T any](items []T, edit func(*T) bool) (kept []T) {
	for _, item := range items {
		if edit(&item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (w *world) decode(file string) (typed []client.Object) {
	text, err := os.ReadFile(file)
	must(w.t, err)
	objects, err := manifest.Decode(text)
	must(w.t, err)
	for _, object := range objects {
		converted, err := w.Client.Scheme().ConvertToVersion(object, object.GroupVersionKind().GroupVersion())
		must(w.t, err)
		typed = append(typed, converted.(client.Object))
	}
	return typed
}

// moduleDir fetches a module into the module cache, as the go command sees it from dir.
func moduleDir(t *testing.T, dir, module string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", module)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("fetch %s: %v\n%s", module, err, out)
	}
	var found struct{ Dir string }
	must(t, json.Unmarshal(out, &found))
	return found.Dir
}

func authorityOf(t *testing.T, s *harness.Sandbox) *pki.CA {
	t.Helper()
	ca, err := pki.Open(s.Dir.Path("pki"))
	must(t, err)
	return ca
}

// kubeconfigOf gives a user every right, but leaves admission to judge it by its name.
func kubeconfigOf(t *testing.T, s *harness.Sandbox, user string) []byte {
	t.Helper()
	config, err := clientcmd.LoadFromFile(s.Dir.Kubeconfig())
	must(t, err)
	pair, err := authorityOf(t, s).Client(user, "system:masters", "system:serviceaccounts",
		"system:serviceaccounts:"+strings.Split(user, ":")[2])
	must(t, err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{
		ClientCertificateData: pair.Cert,
		ClientKeyData:         pair.Key,
	}
	encoded, err := clientcmd.Write(*config)
	must(t, err)
	return encoded
}
