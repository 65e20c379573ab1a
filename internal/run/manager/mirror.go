package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/muster/muster/internal/cloud"
	clusterapicontroller "github.com/muster/muster/internal/clusterapi/controller"
	"github.com/muster/muster/internal/clusterapi/convert"
	clusterapirules "github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/run/kube"
)

// ClusterAPIOptions say whether, and where, Machines are mirrored.
type ClusterAPIOptions struct{ clusterapirules.Config }

func (o *ClusterAPIOptions) addFlags(f *pflag.FlagSet) {
	f.BoolVar(
		&o.Enabled,
		"cluster-api",
		false,
		"mirror the Machines and MachineSets of --namespace (or else "+originalNamespace+") to Cluster API, and hand them over on request",
	)
	f.StringVar(&o.Namespace, "cluster-api-namespace", convert.DefaultNamespace, "namespace of Cluster API's objects")
	f.StringVar(&o.Credentials, "cluster-api-credentials", "",
		"credentials Secret that Cluster API's cloud identity stands for (default: the cloud's usual one)")
}

func (p parts) addMirrors() error {
	config := p.ClusterAPI.Config
	config.MachineNamespace = cmp.Or(p.Namespace, originalNamespace)
	if problems := validation.IsDNS1123Label(config.Namespace); config.Enabled && len(problems) > 0 {
		return fmt.Errorf("--cluster-api-namespace %q: %s", config.Namespace, problems[0])
	}
	if config.Enabled && config.Namespace == config.MachineNamespace {
		return fmt.Errorf(
			"--cluster-api-namespace must differ from %s, the namespace that is mirrored: each API needs a user-data Secret of the same name",
			config.MachineNamespace,
		)
	}
	twins, err := kube.NewTwins(p.cluster, p.manager, config.Namespace)
	if err != nil {
		return err
	}
	w := &twinWatch{Config: config, twins: twins, converters: p.Providers.Converters()}
	r := &clusterapicontroller.Reconciler{
		Cache: kube.TwinReader{Of: twins}, Fresh: kube.TwinReader{Of: twins, Fresh: true}, API: twins,
		Config: config, Providers: p.Providers, Now: p.scheduler.Now,
	}
	// Without mirroring, an ordinary Machine costs not even a pass.
	involved := predicate.NewPredicateFuncs(func(o client.Object) bool {
		return config.Covers(o.GetNamespace()) || clusterapirules.Involved(o)
	})
	machines := p.loop("mirror-machine", &machinev1.Machine{}, 8).WithEventFilter(involved)
	sets := p.loop("mirror-machineset", &machinev1.MachineSet{}, 2).WithEventFilter(involved)
	if config.Enabled {
		w.queues.Add(2)
		machines.WatchesRawSource(w.source(&w.machines, true)).Watches(&machinev1.MachineSet{}, w.setHandler())
		sets.WatchesRawSource(w.source(&w.sets, false))
	}
	return errors.Join(machines.Complete(pass(r.ReconcileMachine)), sets.Complete(pass(r.ReconcileSet)))
}

// A twinWatch turns changes in Cluster API into passes over the pairs that they concern.
type twinWatch struct {
	clusterapirules.Config
	twins      *kube.Twins
	converters []cloud.Converter

	machines, sets waker
	// queues is done once both can be woken.
	queues sync.WaitGroup
}

func (w *twinWatch) source(into *waker, watches bool) source.Source {
	return source.Func(func(ctx context.Context, q queue) error {
		into.queue.Store(&q)
		w.queues.Done()
		if watches {
			go w.watch(ctx)
		}
		return nil
	})
}

func (w *twinWatch) watch(ctx context.Context) {
	w.queues.Wait()
	w.twins.Watch(ctx, w.converters, kube.TwinObserver{
		Changed: func(kind schema.GroupVersionKind, old, current client.Object) {
			w.changed(ctx, kind, old, current)
		},
		Installed: func() { w.wakeAll(ctx) },
	})
}

func (w *twinWatch) key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: w.MachineNamespace, Name: name}
}

func shifted(old, current client.Object) bool {
	return old == nil || current == nil || clusterapirules.BearingOf(old) != clusterapirules.BearingOf(current)
}

func (w *twinWatch) changed(ctx context.Context, kind schema.GroupVersionKind, old, current client.Object) {
	switch o := cmp.Or(current, old).(type) {
	case *clusterv1.Machine:
		if w.machines.wake(w.key(o.Name)); metav1.HasLabel(o.ObjectMeta, clusterv1.MachineControlPlaneLabel) &&
			(old == nil || current == nil) {
			w.wakeAll(ctx)
		}
	case *clusterv1.MachineSet:
		if w.sets.wake(w.key(o.Name)); shifted(old, current) {
			w.wakeMachines(ctx, func(m metav1.Object) bool { return clusterapirules.ControllingSet(m) == o.Name })
		}
	case *convert.Infra:
		w.infraChanged(ctx, kind, o, shifted(old, current))
	case *clusterv1.Cluster:
		if shifted(old, current) {
			w.wakeAll(ctx)
		}
	}
}

func (w *twinWatch) infraChanged(ctx context.Context, kind schema.GroupVersionKind, o *convert.Infra, shifted bool) {
	for _, c := range w.converters {
		switch kinds := c.InfraKinds(); {
		case kind == kinds.Machine:
			w.machines.wake(w.key(cmp.Or(metav1.GetControllerOfNoCopy(o), &metav1.OwnerReference{Name: o.Name}).Name))
		case kind == kinds.Template && shifted:
			// Any set may refer to it, and the one that it was made for may be gone.
			if w.wakeSets(ctx); o.Labels[convert.TemplateSetLabel] != "" {
				w.sets.wake(w.key(o.Labels[convert.TemplateSetLabel]))
			}
		case kind == kinds.Cluster && shifted:
			w.wakeAll(ctx)
		}
	}
}

// setHandler wakes a Machine API set's Machines, and the twins that may now need a mirror.
func (w *twinWatch) setHandler() handler.EventHandler {
	wake := func(ctx context.Context, old, current client.Object) {
		if set := cmp.Or(current, old); w.Covers(set.GetNamespace()) && shifted(old, current) &&
			w.machines.queue.Load() != nil {
			w.wakeMachines(ctx, func(m metav1.Object) bool {
				return clusterapirules.ControllingSet(m) == set.GetName()
			})
		}
	}
	return handler.Funcs{
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, _ queue) { wake(ctx, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, _ queue) { wake(ctx, e.Object, nil) },
	}
}

// These read caches, and one that has not started yet wakes everything when it does.

func (w *twinWatch) wakeAll(ctx context.Context) {
	w.wakeSets(ctx)
	w.wakeMachines(ctx, func(metav1.Object) bool { return true })
}

func (w *twinWatch) wakeSets(ctx context.Context) {
	sets, _ := w.twins.MachineSets(ctx, w.MachineNamespace)
	for _, set := range sets {
		w.sets.wake(w.key(set.Name))
	}
}

func (w *twinWatch) wakeMachines(ctx context.Context, concerned func(metav1.Object) bool) {
	cache := kube.TwinReader{Of: w.twins}
	machines, _ := cache.AllMachines(ctx, w.MachineNamespace)
	for _, m := range machines {
		if concerned(m) {
			w.machines.wake(w.key(m.Name))
		}
	}
	twins, _ := cache.AllTwins(ctx)
	for _, m := range twins {
		if concerned(m) {
			w.machines.wake(w.key(m.Name))
		}
	}
}
