package kube

import (
	"context"
	"encoding/json"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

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
	return listMachines(ctx, c.cached, client.MatchingFields{byHandle: providerIDHandle(providerID)})
}

// MachinesNear returns the cached Machines that share a providerID, an address or
// a Node's name with a Machine or Node. Some may come twice.
func (c *Cluster) MachinesNear(ctx context.Context, obj client.Object) ([]*machinev1.Machine, error) {
	var near []*machinev1.Machine
	for _, handle := range handlesOf(obj) {
		found, err := listMachines(ctx, c.cached, client.MatchingFields{byHandle: handle})
		if err != nil {
			return nil, err
		}
		near = append(near, found...)
	}
	return near, nil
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

// DeleteMachine never deletes a namesake. A Machine without finalizers must also be
// unchanged, or the deletion could overtake the finalizer that a launch adds.
func (c *Cluster) DeleteMachine(ctx context.Context, m *machinev1.Machine) error {
	if len(m.Finalizers) == 0 {
		return c.DeleteUnchangedMachine(ctx, m)
	}
	return deleteExactly(ctx, c.cached, m)
}

// PatchMachine writes metadata and spec.
func (c *Cluster) PatchMachine(ctx context.Context, from, to *machinev1.Machine) (*machinev1.Machine, error) {
	// To work out a patch costs as much as the text that it compares.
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

// MachineSet reads the cache.
func (c *Cluster) MachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error) {
	return get[machinev1.MachineSet](ctx, c.cached, key)
}

// FreshMachineSet reads the API server.
func (c *Cluster) FreshMachineSet(ctx context.Context, key types.NamespacedName) (*machinev1.MachineSet, error) {
	return get[machinev1.MachineSet](ctx, c.fresh, key)
}

// MachineSets reads the cache.
func (c *Cluster) MachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error) {
	var list machinev1.MachineSetList
	err := c.cached.List(ctx, &list, client.InNamespace(namespace))
	return pointers(list.Items), err
}

// PatchMachineSet writes metadata and spec.
func (c *Cluster) PatchMachineSet(ctx context.Context, from, to *machinev1.MachineSet) error {
	_, err := patch(ctx, c.cached, from, to)
	return err
}

// PatchMachineSetStatus writes status.
func (c *Cluster) PatchMachineSetStatus(ctx context.Context, from, to *machinev1.MachineSet) error {
	p, err := diff(from, to)
	if err != nil {
		return err
	}
	changes, _ := p.Data(to) // a raw patch cannot fail
	// The scale subresource reads two fields that a diff would leave out: a count
	// that is still zero, and a selector that the Go type has no field for.
	var scale struct {
		Status struct {
			Replicas      int32  `json:"replicas"`
			LabelSelector string `json:"labelSelector"`
		} `json:"status"`
	}
	scale.Status.Replicas, scale.Status.LabelSelector = to.Status.Replicas, metav1.FormatLabelSelector(
		&to.Spec.Selector,
	)
	always, err := json.Marshal(scale)
	if err != nil {
		return err
	}
	if changes, err = jsonpatch.MergeMergePatches(changes, always); err != nil {
		return err
	}
	// Schemas without the selector prune it, which is no cause for a warning.
	quiet := &client.SubResourcePatchOptions{
		PatchOptions: client.PatchOptions{FieldValidation: metav1.FieldValidationIgnore},
	}
	return c.cached.Status().Patch(ctx, named(from), client.RawPatch(p.Type(), changes), quiet)
}
