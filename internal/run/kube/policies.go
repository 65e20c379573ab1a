package kube

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/muster/muster/api/v1alpha1"
)

// policyPoll is the time between looks for the policy's CRD.
const policyPoll = 5 * time.Second

// Policies reads and writes MachineSetPolicies, whose CRD may come and go. They
// have a cache of their own, because the manager's waits for every kind in it.
type Policies struct {
	config    *rest.Config
	options   cache.Options
	namespace string
	server    client.Client
	discovery rest.Interface
	// cached is nil while there is no watch.
	cached atomic.Pointer[cache.Cache]
}

// NewPolicies serves one namespace, or all for "". It makes no request.
func NewPolicies(c cluster.Cluster, namespace string) (*Policies, error) {
	// With a fixed mapping, a missing CRD is a plain 404 and costs no discovery.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(v1alpha1.GroupVersion.WithKind("MachineSetPolicy"), meta.RESTScopeNamespace)
	p := &Policies{config: c.GetConfig(), options: CacheOptions(namespace), namespace: namespace}
	p.options.HTTPClient, p.options.Scheme, p.options.Mapper, p.options.ByObject = c.GetHTTPClient(), c.GetScheme(), mapper, nil
	groups, err := discovery.NewDiscoveryClientForConfigAndClient(p.config, c.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	p.discovery = groups.RESTClient()
	p.server, err = client.New(p.config,
		client.Options{HTTPClient: c.GetHTTPClient(), Scheme: c.GetScheme(), Mapper: mapper})
	return p, err
}

// Installed reports whether policies are being watched.
func (p *Policies) Installed() bool { return p.cached.Load() != nil }

// Policy reads the cache. Without a watch it finds nothing.
func (p *Policies) Policy(ctx context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
	cached := p.cached.Load()
	if cached == nil {
		return nil, nil
	}
	policy, err := get[v1alpha1.MachineSetPolicy](ctx, *cached, key)
	return policy, client.IgnoreNotFound(err)
}

// FreshPolicy reads the API server.
func (p *Policies) FreshPolicy(ctx context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
	policy, err := get[v1alpha1.MachineSetPolicy](ctx, p.server, key)
	if p.absent(ctx, err) {
		return nil, nil
	}
	return policy, err
}

// absent reports whether an error proves that there is no policy. Roles from before
// policies forbid the read even where there is no CRD.
func (p *Policies) absent(ctx context.Context, err error) bool {
	if apierrors.IsForbidden(err) {
		err = p.discovery.Get().AbsPath("/apis", v1alpha1.GroupVersion.String()).Do(ctx).Error()
	}
	return apierrors.IsNotFound(err)
}

// PatchPolicyStatus writes status.
func (p *Policies) PatchPolicyStatus(ctx context.Context, from, to *v1alpha1.MachineSetPolicy) error {
	patch, err := diff(from, to)
	if err != nil {
		return err
	}
	return p.server.Status().Patch(ctx, named(from), patch)
}

// Watch tells of every policy and every change to one, whenever they can be read,
// until ctx ends.
func (p *Policies) Watch(ctx context.Context, changed func(types.NamespacedName)) {
	log := logr.FromContextOrDiscard(ctx)
	var told string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := p.server.List(ctx, &v1alpha1.MachineSetPolicyList{}, client.InNamespace(p.namespace), client.Limit(1))
		if err == nil {
			told = ""
			log.Info("Watching MachineSetPolicies")
			err = p.watch(ctx, changed)
		}
		switch {
		case err == nil || ctx.Err() != nil || err.Error() == told:
			return
		case p.absent(ctx, err):
			log.Info(
				"Policies are off until their CRD is installed, with: muster crds --muster-only | kubectl apply -f -")
		default:
			log.Error(err, "Cannot watch MachineSetPolicies")
		}
		told = err.Error()
	}, policyPoll)
}

// watch keeps the cache until the CRD or the right to read it goes.
func (p *Policies) watch(ctx context.Context, changed func(types.NamespacedName)) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	options := p.options
	options.DefaultWatchErrorHandler = func(ctx context.Context, r *toolscache.Reflector, err error) {
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			stop(err)
		} else {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		}
	}
	policies, err := cache.New(p.config, options)
	if err != nil {
		return err
	}
	informer, err := policies.GetInformer(ctx, &v1alpha1.MachineSetPolicy{})
	if err != nil {
		return err
	}
	go func() { stop(policies.Start(ctx)) }()
	if !policies.WaitForCacheSync(ctx) {
		return context.Cause(ctx)
	}
	p.cached.Store(&policies)
	defer p.cached.Store(nil)
	tell := func(obj any) {
		if name, err := toolscache.DeletionHandlingObjectToName(obj); err == nil {
			changed(name.AsNamespacedName())
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: tell,
		UpdateFunc: func(_, obj any) { tell(obj) }, DeleteFunc: tell})
	if err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
