package controller

import (
	"context"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/loop"
)

// Cluster API's own kinds. Each converter adds three of its provider's.
var (
	twins    = clusterv1.GroupVersion.WithKind("Machine")
	twinSets = clusterv1.GroupVersion.WithKind("MachineSet")
	clusters = clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind)
)

// A SetLister lists the Machine API's sets from a cache.
type SetLister interface {
	MachineSets(ctx context.Context, namespace string) ([]*machinev1.MachineSet, error)
}

// Controllers describes the two mirror controllers, for Machines and for sets, and their watches.
// Their keys always have the Machine API's namespace, even when only the twin exists.
func (r *Reconciler) Controllers(lister SetLister) []loop.Controller {
	w := watches{r, lister}
	machines := loop.Controller{
		Name: "mirror-machine", Kind: loop.Machines, Workers: 8, Reconcile: r.ReconcileMachine,
		Watches: []loop.Watch{{Kind: loop.Machines, When: w.involved, Keys: loop.Itself}},
		Rescan:  w.allMachines,
	}
	sets := loop.Controller{
		Name: "mirror-machineset", Kind: loop.MachineSets, Workers: 2, Reconcile: r.ReconcileSet,
		Watches: []loop.Watch{{Kind: loop.MachineSets, When: w.involved, Keys: loop.Itself}},
		Rescan:  w.allSets,
	}
	if r.Config.Enabled {
		machines.Watches = append(machines.Watches, keepingPriority(w.forMachines())...)
		sets.Watches = append(sets.Watches, keepingPriority(w.forSets())...)
	}
	return []loop.Controller{machines, sets}
}

type watches struct {
	*Reconciler
	sets SetLister
}

// forMachines returns the watches that the Machines' controller needs while mirroring is on.
func (w watches) forMachines() []loop.Watch {
	all := func(ctx context.Context, _ loop.Change) ([]loop.Key, error) { return w.allMachines(ctx) }
	list := []loop.Watch{
		{Kind: loop.MachineSets, When: w.mirroredSetChanged, Keys: w.members},
		{Kind: twins, Keys: w.sameName},
		{Kind: twins, When: controlPlaneAddedOrRemoved, Keys: all},
		{Kind: twinSets, When: affectsOtherPairs, Keys: w.members},
		{Kind: clusters, When: affectsOtherPairs, Keys: all},
	}
	for _, converter := range w.Providers.Converters() {
		kinds := converter.InfraKinds()
		list = append(list,
			loop.Watch{Kind: kinds.Machine, Keys: w.machineOfInfra},
			loop.Watch{Kind: kinds.Cluster, When: affectsOtherPairs, Keys: all},
		)
	}
	return list
}

// forSets returns the watches that the sets' controller needs while mirroring is on.
func (w watches) forSets() []loop.Watch {
	all := func(ctx context.Context, _ loop.Change) ([]loop.Key, error) { return w.allSets(ctx) }
	list := []loop.Watch{
		{Kind: twinSets, Keys: w.sameName},
		{Kind: twins, When: controlPlaneAddedOrRemoved, Keys: all},
		{Kind: clusters, When: affectsOtherPairs, Keys: all},
	}
	for _, converter := range w.Providers.Converters() {
		kinds := converter.InfraKinds()
		list = append(list,
			// Any set may refer to a template, and the set that the template was made for may be gone.
			loop.Watch{Kind: kinds.Template, When: affectsOtherPairs, Keys: all},
			loop.Watch{Kind: kinds.Template, When: affectsOtherPairs, Keys: w.setOfTemplate},
			loop.Watch{Kind: kinds.Cluster, When: affectsOtherPairs, Keys: all},
		)
	}
	return list
}

func keepingPriority(list []loop.Watch) []loop.Watch {
	for n := range list {
		list[n].KeepPriority = true
	}
	return list
}

// involved spares an ordinary Machine or set its pass where mirroring is off.
func (w watches) involved(c loop.Change) bool {
	return w.Config.Covers(c.Object().GetNamespace()) || rules.Involved(c.Object())
}

// affectsOtherPairs reports whether a change to a set, a template or a Cluster matters to the pairs
// that refer to it. Most status writes do not.
func affectsOtherPairs(c loop.Change) bool {
	return c.AddedOrRemoved() || rules.WatchedFieldsOf(c.Old) != rules.WatchedFieldsOf(c.New)
}

func (w watches) mirroredSetChanged(c loop.Change) bool {
	return c.Old != nil && w.Config.Covers(c.Old.GetNamespace()) && affectsOtherPairs(c)
}

// controlPlaneAddedOrRemoved matters because Cluster API drains nothing without a control-plane Machine.
func controlPlaneAddedOrRemoved(c loop.Change) bool {
	_, controlPlane := c.Object().GetLabels()[clusterv1.MachineControlPlaneLabel]
	return controlPlane && c.AddedOrRemoved()
}

func (w watches) key(name string) loop.Key {
	return loop.Key{Namespace: w.Config.MachineNamespace, Name: name}
}

func (w watches) sameName(_ context.Context, c loop.Change) ([]loop.Key, error) {
	return []loop.Key{w.key(c.Object().GetName())}, nil
}

func (w watches) machineOfInfra(ctx context.Context, c loop.Change) ([]loop.Key, error) {
	if owner := metav1.GetControllerOfNoCopy(c.Object()); owner != nil {
		return []loop.Key{w.key(owner.Name)}, nil
	}
	return w.sameName(ctx, c)
}

func (w watches) setOfTemplate(_ context.Context, c loop.Change) ([]loop.Key, error) {
	if name := c.Object().GetLabels()[convert.TemplateSetLabel]; name != "" {
		return []loop.Key{w.key(name)}, nil
	}
	return nil, nil
}

func (w watches) allSets(ctx context.Context) ([]loop.Key, error) {
	// This fails only before the sets' cache has started, and every set gets a pass when it starts.
	sets, _ := w.sets.MachineSets(ctx, w.Config.MachineNamespace)
	return loop.KeysOf(sets...), nil
}

func (w watches) allMachines(ctx context.Context) ([]loop.Key, error) {
	return w.machinesWhere(ctx, func(metav1.Object) bool { return true })
}

// members returns the Machines of the changed set in both APIs, because a twin may now need a mirror.
func (w watches) members(ctx context.Context, c loop.Change) ([]loop.Key, error) {
	set := c.Object().GetName()
	return w.machinesWhere(ctx, func(m metav1.Object) bool { return mapi.SetName(m) == set })
}

// machinesWhere returns the selected Machines of both APIs.
func (w watches) machinesWhere(ctx context.Context, selected func(metav1.Object) bool) (keys []loop.Key, _ error) {
	machines, err := w.Cache.AllMachines(ctx, w.Config.MachineNamespace)
	for _, m := range machines {
		if selected(m) {
			keys = append(keys, w.key(m.Name))
		}
	}
	// Twins that cannot be read are no failure here: Rescan wakes them all when they become readable.
	readable, _ := w.Cache.AllTwins(ctx)
	for _, twin := range readable {
		if selected(twin) {
			keys = append(keys, w.key(twin.Name))
		}
	}
	return keys, err
}
