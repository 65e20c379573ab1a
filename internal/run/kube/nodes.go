package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
)

// Node reads the cache.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return get[corev1.Node](ctx, c.cached, client.ObjectKey{Name: name})
}

// Nodes reads the cache.
func (c *Cluster) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	return listNodes(ctx, c.cached, &client.ListOptions{})
}

// FreshNode reads the API server.
func (c *Cluster) FreshNode(ctx context.Context, name string) (*corev1.Node, error) {
	return get[corev1.Node](ctx, c.fresh, client.ObjectKey{Name: name})
}

// KubeletLease reads the API server.
func (c *Cluster) KubeletLease(ctx context.Context, node string) (*coordinationv1.Lease, error) {
	return get[coordinationv1.Lease](ctx, c.fresh, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: node})
}

// NodesWithProviderID reads the cache.
func (c *Cluster) NodesWithProviderID(ctx context.Context, providerID string) ([]*corev1.Node, error) {
	return listNodes(ctx, c.cached, client.MatchingFields{byHandle: providerIDHandle(providerID)})
}

// NodesWithIP reads the cache.
func (c *Cluster) NodesWithIP(ctx context.Context, ip string) ([]*corev1.Node, error) {
	return listNodes(ctx, c.cached, client.MatchingFields{byHandle: ipHandle(ip)})
}

// ControlPlaneNodes reads the API server. A Node with both labels comes twice.
func (c *Cluster) ControlPlaneNodes(ctx context.Context) ([]*corev1.Node, error) {
	var all []*corev1.Node
	for _, label := range mapi.ControlPlaneLabels {
		nodes, err := listNodes(ctx, c.fresh, client.HasLabels{label})
		if err != nil {
			return nil, err
		}
		all = append(all, nodes...)
	}
	return all, nil
}

func listNodes(ctx context.Context, from client.Reader, option client.ListOption) ([]*corev1.Node, error) {
	var list corev1.NodeList
	err := from.List(ctx, &list, option)
	return pointers(list.Items), err
}

// PatchNode writes metadata and spec.
func (c *Cluster) PatchNode(ctx context.Context, from, to *corev1.Node) error {
	_, err := patch(ctx, c.cached, from, to)
	return err
}

// DeleteNode never deletes a namesake.
func (c *Cluster) DeleteNode(ctx context.Context, node *corev1.Node) error {
	return deleteExactly(ctx, c.cached, node)
}

// PodsOn reads the API server.
func (c *Cluster) PodsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := c.fresh.List(ctx, &list, client.MatchingFields{"spec.nodeName": node})
	return pointers(list.Items), err
}

// PodsIn reads the API server.
func (c *Cluster) PodsIn(ctx context.Context, namespace string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := c.fresh.List(ctx, &list, client.InNamespace(namespace))
	return pointers(list.Items), err
}

// Evict asks once. Left alone, client-go would sleep through a budget's Retry-After.
func (c *Cluster) Evict(ctx context.Context, pod *corev1.Pod, gracePeriodSeconds *int64) error {
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{
			GracePeriodSeconds: gracePeriodSeconds, Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		},
	}
	return c.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error()
}

// DaemonSetExists shares its answers, for every draining Node asks the same.
func (c *Cluster) DaemonSetExists(ctx context.Context, key types.NamespacedName) (bool, error) {
	return c.daemons.get(key, func() (bool, error) {
		_, err := get[appsv1.DaemonSet](ctx, c.fresh, key)
		return err == nil, client.IgnoreNotFound(err)
	})
}

// VolumeOfClaim reads the API server.
func (c *Cluster) VolumeOfClaim(ctx context.Context, key types.NamespacedName) (*corev1.PersistentVolume, error) {
	claim, err := get[corev1.PersistentVolumeClaim](ctx, c.fresh, key)
	if err != nil || claim.Spec.VolumeName == "" {
		return nil, err
	}
	return get[corev1.PersistentVolume](ctx, c.fresh, client.ObjectKey{Name: claim.Spec.VolumeName})
}
