package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/deploy"
	"github.com/muster/muster/examples"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/manifest"
)

// readCRDs reads the files of --crds, and refuses a file that holds anything but CRDs.
func readCRDs(files []string) ([]*unstructured.Unstructured, error) {
	var crds []*unstructured.Unstructured
	for _, file := range files {
		documents, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("--crds: %w", err)
		}
		objects, err := manifest.Decode(documents)
		if err != nil {
			return nil, fmt.Errorf("--crds: %s: %w", file, err)
		}
		other := func(o *unstructured.Unstructured) bool { return o.GetKind() != "CustomResourceDefinition" }
		if len(objects) == 0 || slices.ContainsFunc(objects, other) {
			return nil, fmt.Errorf("--crds: %s must hold CustomResourceDefinitions and nothing else", file)
		}
		crds = append(crds, objects...)
	}
	return crds, nil
}

// install brings the CRDs and roles up to date, and creates the Secrets and the example in a new sandbox.
func (s *sandbox) install(ctx context.Context) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)); err != nil {
		return err
	}
	c, err := client.New(s.plane.Admin, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	if err := create(ctx, c, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: manifest.Namespace}}); err != nil {
		return err
	}
	shipped, crdErr := manifest.Decode(deploy.CRDs())
	musterOnly, ownErr := manifest.Decode(deploy.MusterCRDs())
	roles, roleErr := manifest.Decode(deploy.RBAC())
	if err := errors.Join(crdErr, ownErr, roleErr); err != nil {
		return err
	}
	crds := shipped
	if len(s.userCRDs) > 0 {
		s.state.UserCRDs = true
	}
	if s.state.UserCRDs {
		// As on OpenShift, Muster's own CRD goes beside the cluster's.
		crds = slices.Concat(musterOnly, s.userCRDs)
	}
	for _, object := range slices.Concat(crds, roles) {
		err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("muster-sandbox"),
			client.ForceOwnership)
		// A sandbox that was stopped while its namespace was being deleted must still start, so that the
		// deletion can finish.
		if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return fmt.Errorf("install %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	for _, crd := range crds {
		if err := awaitServed(ctx, c, crd.GetName()); err != nil {
			return fmt.Errorf("CRD %s is not served: %w", crd.GetName(), err)
		}
	}
	if !s.state.Seeded {
		if err := s.seed(ctx, c); err != nil {
			return err
		}
		s.state.Seeded = true
	}
	return s.state.save()
}

// awaitServed waits until clients can discover a CRD's kind.
func awaitServed(ctx context.Context, c client.Client, name string) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true,
		func(ctx context.Context) (bool, error) {
			var crd apiextensionsv1.CustomResourceDefinition
			if err := c.Get(ctx, client.ObjectKey{Name: name}, &crd); err != nil {
				return false, err
			}
			if !apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established) {
				return false, nil
			}
			_, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind})
			if meta.IsNoMatchError(err) {
				return false, nil
			}
			return true, err
		})
}

// seed creates the Secrets and the example.
func (s *sandbox) seed(ctx context.Context, c client.Client) error {
	for _, secret := range manifest.Secrets(manifest.Namespace, s.clouds.Credentials(cloudsim.DefaultAccount)) {
		if err := create(ctx, c, secret); err != nil {
			return err
		}
	}
	if s.Empty {
		return nil
	}
	// The policy comes before its set, so that the first Machines are spread too.
	files := []string{"workload.yaml", "policy.yaml"}
	for _, simulator := range s.clouds.Simulators {
		files = append(files, string(simulator.Cloud())+".yaml")
	}
	for _, file := range files {
		if err := createExample(ctx, c, file); err != nil {
			return fmt.Errorf("example %s: %w", file, err)
		}
	}
	return nil
}

func createExample(ctx context.Context, c client.Client, file string) error {
	documents, err := examples.Files.ReadFile(file)
	if err != nil {
		return err
	}
	objects, err := manifest.Decode(documents)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := create(ctx, c, object); err != nil {
			return err
		}
	}
	return nil
}

// create creates the object, and leaves an existing object as it is.
func create(ctx context.Context, c client.Client, object client.Object) error {
	if err := client.IgnoreAlreadyExists(c.Create(ctx, object)); err != nil {
		return fmt.Errorf("create %s: %w", object.GetName(), err)
	}
	return nil
}
