package sim

import (
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	clusterapirules "github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/test/sim/apimodel"
)

type (
	twin    = clusterv1.Machine
	twinSet = clusterv1.MachineSet
)

const twinNamespace = "twins"

// mirrored is AWS with Cluster API installed, and Muster mirroring to it.
var mirrored = func() *flavour {
	f := *aws
	f.clusterAPI = true
	return &f
}()

// clusterAPI is its objects, and a model of its controllers and of a provider. They act
// on what their own caches show, and the provider launches whenever it knows of no instance.
type clusterAPI struct {
	w         *world
	twins     *apimodel.Kind[*twin]
	sets      *apimodel.Kind[*twinSet]
	infras    *apimodel.Kind[*convert.Infra]
	templates *apimodel.Kind[*convert.Infra]
	secrets   *apimodel.Kind[*corev1.Secret]

	process *process
	view    *twinView
	// due holds the passes that are on the agenda.
	due map[string]bool
	// scaled is when the set last created or deleted a Machine, and made how many it has created.
	scaled time.Time
	made   int

	// mirroring says that the write being made is the mirror controller's.
	mirroring bool
	wishes
}

// A twinView is one process's caches of Cluster API.
type twinView struct {
	twins             *cache[*twin]
	sets              *cache[*twinSet]
	infras, templates *cache[*convert.Infra]
}

func (c *clusterAPI) newView(p *process) *twinView {
	return &twinView{newCache(p, c.twins), newCache(p, c.sets), newCache(p, c.infras), newCache(p, c.templates)}
}

// The resources whose caches can fall behind. Cluster API's own have the prefix.
const (
	twinsResource, twinSetsResource, infrasResource = "twins", "twin sets", "InfraMachines"

	theirPrefix = "Cluster API's "
)

func (w *world) installClusterAPI() {
	c := &clusterAPI{w: w, process: &process{w: w, name: "cluster-api"}, due: map[string]bool{}, wishes: newWishes()}
	w.capi = c
	c.twins = apimodel.NewKind(w.api, apimodel.Schema[*twin]{
		Resource:   twinsResource,
		CopyStatus: func(to, from *twin) { to.Status = ptr.Deref(from, twin{}).Status },
		SameSpec:   func(a, b *twin) bool { return reflect.DeepEqual(&a.Spec, &b.Spec) },
	})
	c.sets = apimodel.NewKind(w.api, apimodel.Schema[*twinSet]{
		Resource:   twinSetsResource,
		CopyStatus: func(to, from *twinSet) { to.Status = ptr.Deref(from, twinSet{}).Status },
		SameSpec:   func(a, b *twinSet) bool { return reflect.DeepEqual(&a.Spec, &b.Spec) },
	})
	c.infras, c.templates = newInfraKind(w, infrasResource), newInfraKind(w, "templates")
	c.secrets = apimodel.NewKind(w.api, apimodel.Schema[*corev1.Secret]{
		Resource: "secrets", CopyStatus: func(_, _ *corev1.Secret) {}, SameSpec: func(_, _ *corev1.Secret) bool {
			return true
		},
	})
	narrate(w, c.twins, "twin", func(t *twin) []string {
		return append(pauseFacts(t, pausedIn(t.Status.Conditions)), "phase="+t.Status.Phase,
			"providerID="+t.Spec.ProviderID)
	})
	narrate(w, c.sets, "twin set", func(s *twinSet) []string { return pauseFacts(s, pausedIn(s.Status.Conditions)) })
	narrate(w, c.infras, "InfraMachine", func(i *convert.Infra) []string {
		return append(pauseFacts(i, i.Status.Condition(clusterv1.PausedCondition).Status), string(i.Spec))
	})
	narrate(w, c.templates, "template", func(*convert.Infra) []string { return nil })
	narrate(w, c.secrets, "Secret", func(*corev1.Secret) []string { return nil })
	c.run()
}

func newInfraKind(w *world, resource string) *apimodel.Kind[*convert.Infra] {
	return apimodel.NewKind(w.api, apimodel.Schema[*convert.Infra]{
		Resource:   resource,
		CopyStatus: func(to, from *convert.Infra) { to.Status = ptr.Deref(from, convert.Infra{}).Status },
		SameSpec:   func(a, b *convert.Infra) bool { return slices.Equal(a.Spec, b.Spec) },
	})
}

func pauseFacts(o metav1.Object, reported metav1.ConditionStatus) []string {
	return []string{
		mark("paused", annotatedPaused(o)), "held=" + o.GetAnnotations()[clusterapirules.PausedByMusterAnnotation],
		"Paused=" + string(reported),
		mark("sync", slices.Contains(o.GetFinalizers(), clusterapirules.Finalizer)),
		"set=" + mapi.SetName(o),
	}
}

func annotatedPaused(o metav1.Object) bool {
	_, ok := o.GetAnnotations()[clusterv1.PausedAnnotation]
	return ok
}

func pausedIn(list []metav1.Condition) metav1.ConditionStatus {
	return ptr.Deref(meta.FindStatusCondition(list, clusterv1.PausedCondition), metav1.Condition{}).Status
}

func (c *clusterAPI) run() {
	c.view = c.newView(c.process)
	for _, resource := range []*string{&c.view.twins.Resource, &c.view.sets.Resource, &c.view.infras.Resource} {
		*resource = theirPrefix + *resource
	}
	wakeMachine := func(name string) {
		c.soon("core "+name, 0, func() { c.reconcileMachine(name) })
		c.soon("provider "+name, 0, func() { c.reconcileInfra(name) })
	}
	c.view.twins.watch(func(t *twin) {
		wakeMachine(t.Name)
		c.soon("set", 0, c.reconcileSet)
	})
	c.view.infras.watch(func(i *convert.Infra) { wakeMachine(i.Name) })
	c.view.sets.watch(func(*twinSet) { c.soon("set", 0, c.reconcileSet) })
	c.w.api.Nodes.Watch(func(change nodeChange) { wakeMachine(c.w.machineNameOf(change.Object())) })

	collect := func() { c.soon("collector", 500*time.Millisecond, c.collectGarbage) }
	c.twins.Watch(func(apimodel.Change[*twin]) { collect() })
	c.sets.Watch(func(apimodel.Change[*twinSet]) { collect() })
	c.infras.Watch(func(apimodel.Change[*convert.Infra]) { collect() })
}

func (c *clusterAPI) soon(key string, delay time.Duration, pass func()) {
	if !c.due[key] {
		c.due[key] = true
		c.process.after(delay+c.w.jitterBy(), func() {
			delete(c.due, key)
			pass()
		})
	}
}

func (c *clusterAPI) collectGarbage() {
	exists := map[types.UID]bool{theCluster.UID: true}
	for _, s := range c.sets.Items {
		exists[s.UID] = true
	}
	for _, t := range c.twins.Items {
		exists[t.UID] = true
	}
	collect(c.twins, func(owner types.UID) bool { return !exists[owner] })
	collect(c.infras, func(owner types.UID) bool { return !exists[owner] })
}

// collect deletes what has no owner left, and takes the lost owners from the rest.
func collect[P apimodel.Object](kind *apimodel.Kind[P], lost func(types.UID) bool) {
	for _, o := range kind.Items {
		left := slices.DeleteFunc(slices.Clone(o.GetOwnerReferences()), func(r metav1.OwnerReference) bool {
			return lost(r.UID)
		})
		switch {
		case len(left) == len(o.GetOwnerReferences()):
		case len(left) == 0:
			remove(kind, o.GetName())
		default:
			edit(kind, o.GetName(), func(o P) { o.SetOwnerReferences(left) })
		}
	}
}
