package kube

import (
	"context"
	"reflect"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/run/index"
)

// This file reads and writes Machines, for every controller.

// Machine reads the cache.
func (c *Cluster) Machine(ctx context.Context, key types.NamespacedName) (*machinev1.Machine, error) {
	return get[machinev1.Machine](ctx, c.cached, key)
}

// FreshMachine reads the API server.
func (c *Cluster) FreshMachine(ctx context.Context, key types.NamespacedName) (*machinev1.Machine, error) {
	return get[machinev1.Machine](ctx, c.fresh, key)
}

// Machines reads the cache.
func (c *Cluster) Machines(
	ctx context.Context, namespace string, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	return listMachines(ctx, c.cached, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
}

// FreshMachines reads the API server.
func (c *Cluster) FreshMachines(
	ctx context.Context, namespace string, selector labels.Selector,
) ([]*machinev1.Machine, error) {
	return listMachines(ctx, c.fresh, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
}

// MachinesWithProviderID reads the cache.
func (c *Cluster) MachinesWithProviderID(ctx context.Context, providerID string) ([]*machinev1.Machine, error) {
	return listMachines(ctx, c.cached, client.MatchingFields{byLink: index.ProviderID(providerID)})
}

// RelatedMachines returns the cached Machines that share a providerID, an internal address or a Node's
// name with a Machine or Node. Some may come twice.
func (c *Cluster) RelatedMachines(ctx context.Context, obj metav1.Object) ([]*machinev1.Machine, error) {
	var related []*machinev1.Machine
	for _, link := range index.Links(obj) {
		found, err := listMachines(ctx, c.cached, client.MatchingFields{byLink: link})
		if err != nil {
			return nil, err
		}
		related = append(related, found...)
	}
	return related, nil
}

func listMachines(ctx context.Context, from client.Reader, options ...client.ListOption) ([]*machinev1.Machine, error) {
	var list machinev1.MachineList
	err := from.List(ctx, &list, options...)
	return pointers(list.Items), err
}

// CreateMachine returns the Machine as stored.
func (c *Cluster) CreateMachine(ctx context.Context, m *machinev1.Machine) (*machinev1.Machine, error) {
	return m, c.cached.Create(ctx, m)
}

// DeleteMachine never deletes another Machine that has taken the name. A Machine without finalizers
// must also be unchanged, or the deletion could overtake the finalizer that a launch adds.
func (c *Cluster) DeleteMachine(ctx context.Context, m *machinev1.Machine) error {
	if len(m.Finalizers) == 0 {
		return c.DeleteUnchangedMachine(ctx, m)
	}
	return deleteExactly(ctx, c.cached, m)
}

// DeleteUnchangedMachine conflicts if the Machine has changed in any way, for example because it has
// found its Node or been handed over.
func (c *Cluster) DeleteUnchangedMachine(ctx context.Context, m *machinev1.Machine) error {
	return c.cached.Delete(ctx, named(m),
		client.Preconditions{UID: new(m.UID), ResourceVersion: new(m.ResourceVersion)})
}

// PatchMachine writes metadata and spec.
func (c *Cluster) PatchMachine(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	// Computing a patch takes time in proportion to the JSON compared, so unchanged parts are left out.
	before, after := *from, *to
	before.Status, after.Status = machinev1.MachineStatus{}, machinev1.MachineStatus{}
	if reflect.DeepEqual(before.Spec.ProviderSpec, after.Spec.ProviderSpec) {
		before.Spec.ProviderSpec, after.Spec.ProviderSpec = machinev1.ProviderSpec{}, machinev1.ProviderSpec{}
	}
	return patch(ctx, c.cached, &before, &after)
}

// PatchMachineStatus writes status.
func (c *Cluster) PatchMachineStatus(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	version := metav1.ObjectMeta{ResourceVersion: from.ResourceVersion}
	p, err := diff(&machinev1.Machine{ObjectMeta: version, Status: from.Status},
		&machinev1.Machine{ObjectMeta: version, Status: to.Status})
	if err != nil {
		return nil, err
	}
	written := named(from)
	return written, c.cached.Status().Patch(ctx, written, p)
}
