package kube

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
)

// Secret returns a Secret's data, at most a few seconds old. While the API server
// cannot answer, the last data stands, so that the cloud stays readable.
func (c *Cluster) Secret(ctx context.Context, ref cloud.SecretRef) (map[string][]byte, error) {
	return c.secrets.get(ref, func() (map[string][]byte, error) {
		secret, err := get[corev1.Secret](ctx, c.fresh, client.ObjectKey(ref))
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	})
}

// Platform returns what OpenShift says of the cloud, or nothing on plain Kubernetes.
// An object that may exist and cannot be read is an error, not nothing: to go on
// without it could mean the wrong endpoint or missing tags.
func (c *Cluster) Platform(ctx context.Context) (cloud.Platform, error) {
	return c.platform.get(struct{}{}, func() (p cloud.Platform, err error) {
		infra, err := get[configv1.Infrastructure](ctx, c.fresh, client.ObjectKey{Name: "cluster"})
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			return p, nil
		}
		if err != nil {
			return p, fmt.Errorf("read Infrastructure cluster: %w", err)
		}
		p.InfrastructureName = infra.Status.InfrastructureName
		p.Status = ptr.Deref(infra.Status.PlatformStatus, configv1.PlatformStatus{})
		key := client.ObjectKey{Namespace: "openshift-config-managed", Name: "kube-cloud-config"}
		config, err := get[corev1.ConfigMap](ctx, c.fresh, key)
		if err == nil {
			p.CABundle = []byte(config.Data["ca-bundle.pem"])
		} else if !apierrors.IsNotFound(err) {
			return p, fmt.Errorf("read ConfigMap %s: %w", key, err)
		}
		return p, nil
	})
}

const (
	// maxAge is how long an edit to a Secret or to Infrastructure can go unnoticed.
	maxAge = 3 * time.Second
	// maxUnused is how long a Secret that nobody asks for stays in memory.
	maxUnused = 10 * time.Minute
)

// recent remembers the answers to reads, which spares a watch on every Secret and
// the permission to list them.
type recent[K comparable, V any] struct {
	// lasting keeps the last answer even through a refusal.
	lasting bool

	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	asked time.Time

	// mu makes a fleet that asks at once share one read.
	mu    sync.Mutex
	value V
	read  time.Time
}

func (r *recent[K, V]) get(key K, read func() (V, error)) (V, error) {
	e := r.entry(key)
	e.mu.Lock()
	defer e.mu.Unlock()
	known := !e.read.IsZero()
	if known && time.Since(e.read) < maxAge {
		return e.value, nil
	}
	value, err := read()
	switch {
	case err == nil:
		e.value = value
	case !known || !r.lasting && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
		e.value, e.read = value, time.Time{}
		return value, err
	}
	e.read = time.Now()
	return e.value, nil
}

func (r *recent[K, V]) entry(key K) *entry[V] {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[key]
	if e == nil {
		maps.DeleteFunc(r.entries, func(_ K, e *entry[V]) bool { return time.Since(e.asked) > maxUnused })
		if r.entries == nil {
			r.entries = map[K]*entry[V]{}
		}
		e = &entry[V]{}
		r.entries[key] = e
	}
	e.asked = time.Now()
	return e
}
