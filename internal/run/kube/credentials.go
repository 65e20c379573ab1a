package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// This file serves the controller that protects credentials Secrets from early deletion.

func secretType() metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"} }

// SecretMetadata reads the API server.
func (c *Cluster) SecretMetadata(ctx context.Context, key types.NamespacedName) (*metav1.PartialObjectMetadata, error) {
	secret := &metav1.PartialObjectMetadata{TypeMeta: secretType()}
	return secret, c.fresh.Get(ctx, key, secret)
}

// PatchSecretMetadata writes labels and finalizers.
func (c *Cluster) PatchSecretMetadata(ctx context.Context, from, to *metav1.PartialObjectMetadata) error {
	p, err := diff(from, to)
	if err != nil {
		return err
	}
	return c.cached.Patch(ctx, to.DeepCopy(), p)
}

// CheckSecretsListable returns why the Secrets with a label cannot be listed, or nil.
func (c *Cluster) CheckSecretsListable(ctx context.Context, namespace, label string) error {
	list := &metav1.PartialObjectMetadataList{TypeMeta: secretType()}
	return c.fresh.List(ctx, list, client.InNamespace(namespace), client.HasLabels{label}, client.Limit(1))
}

// NamespaceTerminating reads the API server.
func (c *Cluster) NamespaceTerminating(ctx context.Context, name string) (bool, error) {
	namespace, err := get[corev1.Namespace](ctx, c.fresh, client.ObjectKey{Name: name})
	return err == nil && namespace.DeletionTimestamp != nil, err
}

// NewSecretFeed returns a Feed of the metadata of the Secrets with a label, in one namespace or in
// all for "".
func NewSecretFeed(c cluster.Cluster, namespace, label string) (Feed, error) {
	server, err := metadata.NewForConfigAndClient(c.GetConfig(), c.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	secrets := corev1.SchemeGroupVersion.WithResource("secrets")
	labelled := func(options *metav1.ListOptions) { options.LabelSelector = label }
	informer := metadatainformer.NewFilteredMetadataInformer(server, secrets, namespace, 0, nil, labelled).Informer()
	return &informerFeed{informer: informer}, informer.SetTransform(func(obj any) (any, error) {
		if secret, ok := obj.(*metav1.PartialObjectMetadata); ok {
			// kubectl apply keeps a copy of the data in an annotation.
			secret.Annotations, secret.ManagedFields = nil, nil
		}
		return obj, nil
	})
}
