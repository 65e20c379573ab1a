package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file serves the Machine controller's drain: pods, their owners and their volumes.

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

// Evict sends one request. By default client-go would sleep for a disruption budget's Retry-After, and retry.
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

// DaemonSetExists caches its answers briefly, because every drain asks about the same DaemonSets.
func (c *Cluster) DaemonSetExists(ctx context.Context, key types.NamespacedName) (bool, error) {
	return c.daemonSets.get(key, func() (bool, error) {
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
