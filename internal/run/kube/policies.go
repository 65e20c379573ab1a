package kube

import (
	"context"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/run/loop"
)

// This file serves MachineSetPolicies.

// Policies reads and writes MachineSetPolicies, whose CRD is optional, and is their Feed.
type Policies struct {
	*optionalKind
	server client.Client
}

// NewPolicies serves one namespace, or all for "". It makes no request.
func NewPolicies(c *Cluster, in cluster.Cluster, namespace string) (*Policies, error) {
	kind := newOptionalKind(c, loop.Policies, namespace, announcePolicies)
	kind.decode = func(u *unstructured.Unstructured) (client.Object, error) {
		policy := &v1alpha1.MachineSetPolicy{}
		return policy, recode(u.Object, policy)
	}
	server, err := clientFor(in, loop.Policies)
	return &Policies{kind, server}, err
}

// clientFor returns an uncached client for one namespaced kind. With a fixed mapping, a missing CRD is a plain 404 and
// costs no discovery.
func clientFor(in cluster.Cluster, kind schema.GroupVersionKind) (client.Client, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(kind, meta.RESTScopeNamespace)
	return client.New(
		in.GetConfig(),
		client.Options{HTTPClient: in.GetHTTPClient(), Scheme: in.GetScheme(), Mapper: mapper},
	)
}

func announcePolicies(log logr.Logger, err error) {
	switch {
	case err == nil:
		log.Info("Watching MachineSetPolicies")
	case meta.IsNoMatchError(err):
		log.Info("Policies are off until their CRD is installed, with: muster crds --muster-only | kubectl apply -f -")
	default:
		log.Error(err, "Cannot watch MachineSetPolicies")
	}
}

// Installed reports whether policies are being watched.
func (p *Policies) Installed() bool {
	store, _ := p.cacheNow()
	return store != nil
}

// Policy reads the cache, and finds nothing while there is none. It never waits, so that trouble with
// policies cannot stop the sets that have none. A set calls FreshPolicy before it acts.
func (p *Policies) Policy(_ context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
	store, _ := p.cacheNow()
	if store == nil {
		return nil, nil
	}
	obj, _, err := store.GetByKey(key.String())
	policy, _ := obj.(*v1alpha1.MachineSetPolicy)
	return policy, err
}

// FreshPolicy reads the API server.
func (p *Policies) FreshPolicy(ctx context.Context, key types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
	policy, err := get[v1alpha1.MachineSetPolicy](ctx, p.server, key)
	if apierrors.IsForbidden(err) {
		// A Role without policies in it forbids the read even where there is no CRD, and so no policy.
		if _, err := p.discover(ctx); meta.IsNoMatchError(err) {
			return nil, nil
		}
	}
	return policy, client.IgnoreNotFound(err)
}

// PatchPolicyStatus writes status.
func (p *Policies) PatchPolicyStatus(ctx context.Context, from, to *v1alpha1.MachineSetPolicy) error {
	patch, err := diff(from, to)
	if err != nil {
		return err
	}
	return p.server.Status().Patch(ctx, named(from), patch)
}
