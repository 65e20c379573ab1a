package kube

import (
	"context"
	"encoding/json"

	jsonpatch "github.com/evanphx/json-patch/v5"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file reads and writes MachineSets, for every controller.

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
	return listMachineSets(ctx, c.cached, namespace)
}

func listMachineSets(ctx context.Context, from client.Reader, namespace string) ([]*machinev1.MachineSet, error) {
	var list machinev1.MachineSetList
	err := from.List(ctx, &list, client.InNamespace(namespace))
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
	scale.Status.Replicas = to.Status.Replicas
	scale.Status.LabelSelector = metav1.FormatLabelSelector(&to.Spec.Selector)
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
