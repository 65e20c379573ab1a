package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/examples"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/manifest"
	"github.com/muster/muster/test/platform"
)

// prepareCluster gives every controller the same: all permissions, and the cloud's
// example with no replicas.
func (s *stage) prepareCluster(ctx context.Context) error {
	example, err := examples.Files.ReadFile(string(s.cloud) + ".yaml")
	if err != nil {
		return err
	}
	s.set = &machinev1.MachineSet{}
	if err := yaml.UnmarshalStrict(example, s.set); err != nil {
		return err
	}
	s.set.Spec.Replicas = new(int32(0))
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "bench"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: manifest.Namespace,
			Name: manifest.ServiceAccount}},
	}
	if err := errors.Join(s.client.Create(ctx, s.set), s.client.Create(ctx, binding)); err != nil ||
		s.cloud != cloudsim.AWS {
		return err
	}
	return platform.DescribeAWS(ctx, s.client, manifest.ClusterID, s.env["AWS_ENDPOINT_URL"])
}

func (s *stage) scale(ctx context.Context, replicas int) error {
	return s.client.Patch(ctx, s.set,
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)))
}

// addClutter puts Pods on the fleet's Nodes, and Secrets beside the controller's own.
// All are in the controller's namespace, so that no cache escapes them by its scope.
func (s *stage) addClutter(ctx context.Context) error {
	const podSize, secretSize = 16 << 10, 512 << 10
	var nodes corev1.NodeList
	if err := s.client.List(ctx, &nodes); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	add := func(n int, object client.Object) {
		object.SetNamespace(manifest.Namespace)
		object.SetName(fmt.Sprint("clutter-", n))
		group.Go(func() error { return s.client.Create(ctx, object) })
	}
	for n := range s.pods {
		add(n, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"padding": strings.Repeat("x", podSize)}},
			Spec: corev1.PodSpec{
				NodeName:   nodes.Items[n%len(nodes.Items)].Name,
				Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1.0"}},
			},
		})
	}
	for n := range s.secrets {
		data := make([]byte, secretSize)
		_, _ = rand.Read(data) // It never fails.
		add(n, &corev1.Secret{Data: map[string][]byte{"padding": data}})
	}
	return group.Wait()
}
