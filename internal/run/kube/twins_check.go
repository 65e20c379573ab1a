package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// This file serves mirroring: it finds what rules mirroring out. A field that the API server prunes would be written
// again without end, and no hand-over would finish.

// MigrationLease is held, in Cluster API's usual namespace, by the original's own mirroring controllers.
const MigrationLease = "machine-api-migration-leader"

// publishTimeout is how long a CRD that has just been installed may take to reach the OpenAPI.
const publishTimeout = 20 * time.Second

var (
	machineKind = machinev1.GroupVersion.WithKind("Machine")
	setKind     = machinev1.GroupVersion.WithKind("MachineSet")

	authorityFields = []string{
		"spec.authoritativeAPI", "status.authoritativeAPI", "status.synchronizedAPI", "status.synchronizedGeneration",
	}
	// mirroredFields are the fields that mirroring writes, and that some CRDs of each kind lack.
	mirroredFields = map[schema.GroupVersionKind][]string{
		machineKind: authorityFields,
		setKind:     append([]string{"spec.template.spec.authoritativeAPI", "status.conditions"}, authorityFields...),
		twinKind:    {"spec.taints", "spec.deletion", "status.initialization", "status.deprecated.v1beta1"},
		twinSetKind: {"spec.template.spec.taints", "spec.template.spec.deletion", "spec.deletion.order"},
	}
)

// MirroringObstacles returns each reason why mirroring cannot work in the cluster. It only reads. It is no obstacle
// that Cluster API is not installed yet.
func MirroringObstacles(ctx context.Context, config *rest.Config, twinNamespace string) (obstacles []string, _ error) {
	c, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	api := c.RESTClient()
	kinds := []schema.GroupVersionKind{machineKind, setKind}
	served, err := servedVersions(ctx, api, clusterv1.GroupVersion.Group)
	switch want := clusterv1.GroupVersion.Version; {
	case err != nil:
		return nil, err
	case slices.Contains(served, want):
		kinds = append(kinds, twinKind, twinSetKind)
	case len(served) > 0:
		obstacles = append(obstacles, fmt.Sprintf("Cluster API's CRDs serve only %s, and not %s",
			strings.Join(served, ", "), want))
	}
	for _, kind := range kinds {
		lack, err := awaitSchemaLack(ctx, api, kind)
		if err != nil {
			return nil, fmt.Errorf("read the schema of %s: %w", kind.GroupKind(), err)
		}
		if lack != "" {
			obstacles = append(obstacles, lack)
		}
	}
	rival, err := rivalMirror(ctx, c.Leases(twinNamespace))
	if rival != "" {
		obstacles = append(obstacles, rival)
	}
	return obstacles, err
}

func servedVersions(ctx context.Context, c rest.Interface, name string) (versions []string, _ error) {
	var group metav1.APIGroup
	if err := c.Get().AbsPath("/apis", name).Do(ctx).Into(&group); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("ask the API server for the versions of %s: %w", name, err)
	}
	for _, v := range group.Versions {
		versions = append(versions, v.Version)
	}
	return versions, nil
}

// schemaLack says which fields a kind's CRD lacks for mirroring, or returns "".
func schemaLack(ctx context.Context, c rest.Interface, kind schema.GroupVersionKind) (string, error) {
	pruned, err := prunedFields(ctx, c, kind, mirroredFields[kind])
	if len(pruned) == 0 {
		return "", err
	}
	return fmt.Sprintf("the CRD of %s lacks %s", kind.GroupKind(), strings.Join(pruned, ", ")), nil
}

// awaitSchemaLack is schemaLack with patience for a new CRD of the Machine API's. It does not wait for one of Cluster
// API's, which may be missing, and which checkTwinSchema judges before its first use.
func awaitSchemaLack(ctx context.Context, c rest.Interface, kind schema.GroupVersionKind) (lack string, err error) {
	// If the time runs out, err says what was missing.
	_ = wait.PollUntilContextTimeout(
		ctx,
		250*time.Millisecond,
		publishTimeout,
		true,
		func(context.Context) (bool, error) {
			lack, err = schemaLack(ctx, c, kind)
			if errors.Is(err, errUnpublished) && kind.Group != machinev1.GroupName {
				err = nil
			}
			return !errors.Is(err, errUnpublished), nil
		},
	)
	return lack, err
}

// checkTwinSchema makes a kind unreadable whose CRD, perhaps installed while Muster runs, lacks a mirrored field.
func (t *Twins) checkTwinSchema(ctx context.Context, kind schema.GroupVersionKind) error {
	if mirroredFields[kind] == nil {
		return nil
	}
	switch lack, err := schemaLack(ctx, t.core.RESTClient(), kind); {
	case errors.Is(err, errUnpublished):
		return notInstalled(kind)
	case lack != "":
		// Like a missing permission, this lasts until somebody acts, so it is reported as a refusal.
		return apierrors.NewBadRequest(lack)
	default:
		return err
	}
}

// rivalMirror says who else mirrors the Machine API, or returns "". It looks only in the twins' namespace, because
// Muster has no role in another.
func rivalMirror(ctx context.Context, leases coordinationv1client.LeaseInterface) (string, error) {
	lease, err := leases.Get(ctx, MigrationLease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("read Lease %s: %w", MigrationLease, err)
	}
	holder, renewed := ptr.Deref(lease.Spec.HolderIdentity, ""), ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{})
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	if holder == "" || time.Since(renewed.Time) > duration {
		return "", nil
	}
	return fmt.Sprintf("OpenShift's own controllers already mirror to Cluster API: %s holds the Lease %s/%s",
		holder, lease.Namespace, lease.Name), nil
}
