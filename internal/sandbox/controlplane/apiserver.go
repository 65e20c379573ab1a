package controlplane

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"runtime/debug"

	"k8s.io/apimachinery/pkg/version"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/util/keyutil"
	basecompatibility "k8s.io/component-base/compatibility"
	baseversion "k8s.io/component-base/version"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/muster/muster/internal/sandbox/statedir"
)

func startAPIServer(ctx context.Context, config Config, etcdURL string) error {
	o, err := apiServerOptions(config, etcdURL)
	if err != nil {
		return err
	}
	completed, err := o.Complete(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return err
	}
	go func() {
		config.Fail(fmt.Errorf("the API server stopped: %w", runAPIServer(ctx, completed, config.VersionHeader)))
	}()
	return nil
}

// runAPIServer is app.Run, with a header on the answers to /version.
func runAPIServer(ctx context.Context, o options.CompletedOptions, versionHeader http.Header) error {
	config, err := app.NewConfig(o)
	if err != nil {
		return err
	}
	generic := config.Aggregator.GenericConfig
	withFilters := generic.BuildHandlerChainFunc
	generic.BuildHandlerChainFunc = func(api http.Handler, c *genericserver.Config) http.Handler {
		return withFilters(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/version" {
				maps.Copy(w.Header(), versionHeader)
			}
			api.ServeHTTP(w, r)
		}), c)
	}
	completed, err := config.Complete()
	if err != nil {
		return err
	}
	server, err := app.CreateServerChain(completed)
	if err != nil {
		return err
	}
	prepared, err := server.PrepareRun()
	if err != nil {
		return err
	}
	return prepared.Run(ctx)
}

func apiServerOptions(config Config, etcdURL string) (*options.ServerRunOptions, error) {
	keys := filepath.Dir(config.CA.CertFile)
	certFile, keyFile := filepath.Join(keys, "apiserver.crt"), filepath.Join(keys, "apiserver.key")
	serving, err := config.CA.Server()
	if err != nil {
		return nil, err
	}
	if err := serving.Write(certFile, keyFile); err != nil {
		return nil, err
	}
	tokenKeyFile := filepath.Join(keys, "service-accounts.key")
	if _, _, err := keyutil.LoadOrGenerateKeyFile(tokenKeyFile); err != nil {
		return nil, err
	}
	registry := basecompatibility.NewComponentGlobalsRegistry()
	effective := linkedVersion{compatibility.DefaultBuildEffectiveVersion()}
	if err := registry.Register(basecompatibility.DefaultKubeComponent, effective,
		feature.DefaultMutableFeatureGate); err != nil {
		return nil, err
	}

	o := options.NewServerRunOptions()
	o.GenericServerRunOptions.ComponentGlobalsRegistry = registry
	o.Etcd.StorageConfig.Transport.ServerList = []string{etcdURL}

	loopback := net.IPv4(127, 0, 0, 1)
	o.SecureServing.Listener = config.Listener
	o.SecureServing.BindAddress, o.GenericServerRunOptions.AdvertiseAddress = loopback, loopback
	o.SecureServing.ServerCert.CertKey.CertFile, o.SecureServing.ServerCert.CertKey.KeyFile = certFile, keyFile
	o.ServiceClusterIPRanges = "172.30.0.0/16"
	// Endpoints may not hold a loopback address.
	o.EndpointReconcilerType = "none"

	o.Authentication.Anonymous.Allow = false
	o.Authentication.ClientCert.ClientCA = config.CA.CertFile
	o.Authentication.ServiceAccounts.Issuers = []string{"https://kubernetes.default.svc"}
	o.Authentication.ServiceAccounts.KeyFiles = []string{tokenKeyFile}
	o.ServiceAccountSigningKeyFile = tokenKeyFile
	o.Authorization.Modes = []string{"RBAC"}

	o.AllowPrivileged = true
	// No controller here would remove the finalizers that this plugin adds.
	o.Admission.GenericAdmission.DisablePlugins = []string{"StorageObjectInUseProtection"}
	if config.Audited != "" {
		// A size of zero never rotates the log, so that a reader misses nothing.
		o.Audit.LogOptions.MaxSize = 0
		o.Audit.LogOptions.Path = config.Dir.AuditLog()
		o.Audit.PolicyFile = config.Dir.Path("audit-policy.yaml")
		if err := statedir.WriteFile(o.Audit.PolicyFile, fmt.Appendf(nil, auditPolicy, config.Audited)); err != nil {
			return nil, err
		}
	}
	return o, registry.Set()
}

// auditPolicy logs one line, without bodies, for each request of one user. Watches are left out.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, verbs: [watch]}
- {level: Metadata, users: [%q]}
`

// Version returns the version of Kubernetes that is linked in.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "k8s.io/kubernetes" {
				return module.Version
			}
		}
	}
	return "v" + baseversion.DefaultKubeBinaryVersion + ".0"
}

// linkedVersion serves Version at /version. Kubernetes expects linker flags to set its version, and
// without them serves a placeholder that kubectl cannot parse.
type linkedVersion struct {
	basecompatibility.MutableEffectiveVersion
}

func (v linkedVersion) Info() *version.Info {
	info := v.MutableEffectiveVersion.Info()
	info.GitVersion, info.GitCommit = Version(), ""
	return info
}
