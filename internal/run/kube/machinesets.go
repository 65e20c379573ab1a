package kube

import (
	"context"
	"fmt"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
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

// FreshMachineSets reads the API server.
func (c *Cluster) FreshMachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error) {
	return listMachineSets(ctx, c.fresh, namespace)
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

// PatchMachineSetStatus writes status, and with it the selector that the scale subresource shows.
//
// Older CRDs prune the selector, and the oldest the conditions too, so their sets always seem to lack those. While the
// latest reply shows that, a write that would change nothing else is not sent.
func (c *Cluster) PatchMachineSetStatus(ctx context.Context, from, to *machinev1.MachineSet) error {
	next := *to
	next.Status.LabelSelector = from.Status.LabelSelector
	kept := next.Status
	if c.conditionsPruned.Load() {
		kept.Conditions = from.Status.Conditions
	}
	if c.selectorPruned.Load() && reflect.DeepEqual(from.Status, kept) {
		return nil
	}
	next.Status.LabelSelector = mapi.ScaleSelector(to)
	p, err := diff(from, &next)
	if err != nil {
		return err
	}
	changes, _ := p.Data(&next) // a raw patch cannot fail
	// The scale subresource reads the count, which a diff leaves out while it is still zero.
	count := fmt.Appendf(nil, `{"status":{"replicas":%d}}`, next.Status.Replicas)
	if changes, err = jsonpatch.MergeMergePatches(changes, count); err != nil {
		return err
	}
	// A pruned selector is no cause for a warning.
	quiet := &client.SubResourcePatchOptions{
		PatchOptions: client.PatchOptions{FieldValidation: metav1.FieldValidationIgnore},
	}
	written := named(from)
	if err := c.cached.Status().Patch(ctx, written, client.RawPatch(p.Type(), changes), quiet); err != nil {
		return err
	}
	if len(next.Status.Conditions) > 0 {
		c.conditionsPruned.Store(len(written.Status.Conditions) == 0)
	}
	if next.Status.LabelSelector != "" {
		c.selectorPruned.Store(written.Status.LabelSelector == "")
	}
	return nil
}
