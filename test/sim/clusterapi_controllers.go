package sim

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/sim/apimodel"
)

// providerTag marks what the provider launched with the UID of its InfraMachine.
const providerTag = "infra"

var truth = map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionFalse}

// try writes unless the cache was behind. Then the newer version brings another pass.
func try[P apimodel.Object](patch func(from, to P) (P, error), o P, change func(P)) {
	next := apimodel.Copy(o)
	change(next)
	_, _ = patch(o, next)
}

// mayAct starts each of the core's passes: the finalizer, and then the Paused condition.
func mayAct[P interface {
	apimodel.Object
	GetConditions() []metav1.Condition
	SetConditions([]metav1.Condition)
}](kind *apimodel.Kind[P], o P, finalizer string) bool {
	want := metav1.Condition{Type: clusterv1.PausedCondition, Status: truth[annotatedPaused(o)],
		ObservedGeneration: o.GetGeneration(), LastTransitionTime: metav1.NewTime(epoch)}
	switch have := meta.FindStatusCondition(o.GetConditions(), want.Type); {
	case o.GetDeletionTimestamp() == nil && !slices.Contains(o.GetFinalizers(), finalizer):
		try(kind.Patch, o, func(o P) { o.SetFinalizers(append(o.GetFinalizers(), finalizer)) })
	case have == nil || *have != want:
		try(kind.PatchStatus, o, func(o P) { o.SetConditions(withCondition(o.GetConditions(), want)) })
	default:
		return !annotatedPaused(o)
	}
	return false
}

func withCondition(list []metav1.Condition, c metav1.Condition) []metav1.Condition {
	if have := meta.FindStatusCondition(list, c.Type); have != nil {
		*have = c
		return list
	}
	return append(list, c)
}

func dropFinalizer[P apimodel.Object](kind *apimodel.Kind[P], o P, finalizer string) {
	try(kind.Patch, o, func(o P) {
		o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(f string) bool { return f == finalizer }))
	})
}

func (c *clusterAPI) reconcileMachine(name string) {
	t, infra := c.view.twins.Find(name), c.view.infras.Find(name)
	if t == nil || !mayAct(c.twins, t, clusterv1.MachineFinalizer) {
		return
	}
	if t.DeletionTimestamp != nil {
		c.deleteMachine(t)
		return
	}
	if infra == nil {
		return
	}
	if id := decode[infraSpec](infra.Spec).ProviderID; infra.Status.Provisioned() && t.Spec.ProviderID != id {
		try(c.twins.Patch, t, func(t *twin) { t.Spec.ProviderID = id })
		return
	}
	try(c.twins.PatchStatus, t, func(t *twin) {
		s := &t.Status
		s.Phase = string(clusterv1.MachinePhaseProvisioning)
		if t.Spec.ProviderID != "" {
			s.Phase, s.Addresses = string(clusterv1.MachinePhaseProvisioned), infra.Status.Addresses
			s.Initialization.InfrastructureProvisioned = new(true)
		}
		for _, node := range c.w.api.Nodes.Items {
			if node.Spec.ProviderID == t.Spec.ProviderID {
				s.NodeRef.Name = node.Name
			}
		}
		if s.NodeRef.Name != "" {
			s.Phase = string(clusterv1.MachinePhaseRunning)
		}
		s.Conditions = withCondition(s.Conditions, metav1.Condition{Type: clusterv1.MachineReadyCondition,
			Status: truth[nodeReady(c.w.api.Nodes.Find(s.NodeRef.Name))]})
	})
}

func isHook(annotation string) bool { return strings.Contains(annotation, ".delete.hook.") }

func (c *clusterAPI) deleteMachine(t *twin) {
	hooked := slices.ContainsFunc(slices.Collect(maps.Keys(t.Annotations)), isHook)
	if hooked || !slices.Contains(t.Finalizers, clusterv1.MachineFinalizer) {
		return
	}
	c.acts(t.Name, "deletes")
	if c.infras.Find(t.Name) != nil {
		remove(c.infras, t.Name)
		return
	}
	remove(c.w.api.Nodes, t.Status.NodeRef.Name)
	dropFinalizer(c.twins, t, clusterv1.MachineFinalizer)
}

// reconcileInfra follows the older contract, whose conditions carry no generation.
func (c *clusterAPI) reconcileInfra(name string) {
	infra, owner := c.view.infras.Find(name), c.view.twins.Find(name)
	if infra == nil || owner == nil || !metav1.IsControlledBy(infra, owner) {
		return
	}
	if paused := truth[annotatedPaused(infra)]; infra.Status.Condition(clusterv1.PausedCondition).Status != paused {
		try(c.infras.PatchStatus, infra, func(i *convert.Infra) {
			i.Status.Conditions = []convert.InfraCondition{{Type: clusterv1.PausedCondition, Status: paused}}
		})
		return
	}
	if annotatedPaused(infra) {
		return
	}
	c.soon("poll "+name, pollInterval, func() { c.reconcileInfra(name) })
	spec := decode[infraSpec](infra.Spec)
	i := c.w.cloud.newest(func(i *cloudsim.Instance) bool {
		return i.ProviderID == spec.ProviderID || i.Tags[providerTag] == string(infra.UID)
	})
	switch {
	case infra.DeletionTimestamp != nil:
		c.terminate(infra, i)
	case !slices.Contains(infra.Finalizers, infraKinds.Finalizer):
		try(c.infras.Patch, infra, func(i *convert.Infra) { i.Finalizers = append(i.Finalizers, infraKinds.Finalizer) })
	case i == nil:
		c.launch(infra, spec)
	case spec.ProviderID == "":
		try(c.infras.Patch, infra, func(to *convert.Infra) { to.Spec = converter{}.Identify(to.Spec, i.ProviderID) })
	default:
		try(c.infras.PatchStatus, infra, func(to *convert.Infra) {
			state := c.w.cloud.state(i)
			to.Status.Own = encode(infraState{c.w.flavour.words[state]})
			// The AWS provider takes ready back when the instance stops or ends.
			to.Status.Ready = new(state == cloudsim.Running)
			if state == cloudsim.Running {
				to.Status.Addresses = clusterv1.MachineAddresses{
					{Type: clusterv1.MachineInternalIP, Address: i.PrivateIP},
				}
			}
		})
	}
}

func (c *clusterAPI) launch(infra *convert.Infra, spec infraSpec) {
	if c.secrets.Find(userDataSecret) == nil {
		return
	}
	c.acts(infra.Name, "launches for")
	// The cloud may refuse, and the next poll tries again.
	_, _ = c.w.cloud.launch(cloudsim.Instance{
		Account: c.w.account(mainAccount), Zone: defaultZone, Name: infra.Name, Type: spec.Type,
		Tags: map[string]string{clusterTag: clusterID, providerTag: string(infra.UID)},
	})
}

func (c *clusterAPI) terminate(infra *convert.Infra, i *cloudsim.Instance) {
	switch {
	case i == nil || c.w.cloud.state(i) == cloudsim.Terminated:
		dropFinalizer(c.infras, infra, infraKinds.Finalizer)
	case c.w.cloud.live(i):
		c.acts(infra.Name, "terminates the instance of")
		c.w.violate(untouched, c.unwished(i))
		c.w.cloud.changed("terminates", i)
		must(c.w.cloud.Terminate(i.ID, cloudsim.ByAPI))
	}
}

func (c *clusterAPI) reconcileSet() {
	set, view := c.view.sets.Find(setName), c.view.twins
	if set == nil || !mayAct(c.sets, set, clusterv1.MachineSetFinalizer) {
		return
	}
	if len(view.coming) > 0 && !view.coming[0].At.After(c.scaled) {
		// It waits to see its own writes.
		return
	}
	members := view.Select(func(t *twin) bool {
		owner := metav1.GetControllerOfNoCopy(t)
		return (owner == nil || owner.UID == set.UID) &&
			labels.SelectorFromValidatedSet(set.Spec.Selector.MatchLabels).Matches(labels.Set(t.Labels))
	})
	want := int(*set.Spec.Replicas)
	if set.DeletionTimestamp != nil {
		if want = 0; len(members) == 0 {
			dropFinalizer(c.sets, set, clusterv1.MachineSetFinalizer)
		}
	}
	var ready int32
	for _, t := range members {
		if meta.IsStatusConditionTrue(t.Status.Conditions, clusterv1.MachineReadyCondition) ||
			nodeReady(c.w.api.Nodes.Find(t.Status.NodeRef.Name)) {
			ready++
		}
		if metav1.GetControllerOfNoCopy(t) == nil {
			try(c.twins.Patch, t, func(t *twin) {
				t.OwnerReferences = append(t.OwnerReferences, controllerRef(set, "MachineSet"))
			})
		}
		c.applyFinalizers(t)
	}
	try(c.sets.PatchStatus, set, func(s *twinSet) {
		s.Status.Replicas, s.Status.ReadyReplicas = new(int32(len(members))), &ready
		s.Status.ObservedGeneration, s.Status.Deprecated = s.Generation, nil
	})
	for range want - len(members) {
		c.createMachine(set)
	}
	// Deleted Machines count, and are the first to be chosen.
	slices.SortStableFunc(members, func(a, b *twin) int {
		return cmp.Compare(truth[b.DeletionTimestamp != nil], truth[a.DeletionTimestamp != nil])
	})
	for _, t := range members[:max(len(members)-want, 0)] {
		if stored := c.twins.Find(t.Name); stored != nil && stored.DeletionTimestamp == nil {
			c.scales("deletes " + t.Name)
			c.condemned[t.Name] = true
			remove(c.twins, t.Name)
		}
	}
}

// applyFinalizers is the part of a set's server-side apply to a member that a stale cache makes dangerous. The apply
// lists the cached finalizers and has no precondition, so it restores one that has just been removed. The API server
// refuses that only for a deleted object.
func (c *clusterAPI) applyFinalizers(cached *twin) {
	for _, f := range cached.Finalizers {
		stored := c.twins.Find(cached.Name)
		if stored != nil && stored.UID == cached.UID && stored.DeletionTimestamp == nil &&
			!slices.Contains(stored.Finalizers, f) {
			try(c.twins.Patch, stored, func(t *twin) { t.Finalizers = append(t.Finalizers, f) })
		}
	}
}

func controllerRef(owner metav1.Object, kind string) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, clusterv1.GroupVersion.WithKind(kind))
}

func (c *clusterAPI) createMachine(set *twinSet) {
	from := set.Spec.Template.DeepCopy()
	template := c.templates.Find(from.Spec.InfrastructureRef.Name)
	if template == nil {
		return
	}
	c.made++
	name := setName + "-c" + strconv.Itoa(c.made)
	c.scales("creates " + name)
	from.Spec.InfrastructureRef.Kind, from.Spec.InfrastructureRef.Name = infraKinds.Machine.Kind, name
	object := metav1.ObjectMeta{Namespace: twinNamespace, Name: name, Labels: from.Labels,
		Annotations: from.Annotations}
	t := &twin{ObjectMeta: object, Spec: from.Spec}
	t.OwnerReferences, t.Finalizers = []metav1.OwnerReference{controllerRef(set,
		"MachineSet")}, []string{clusterv1.MachineFinalizer}
	t, err := c.twins.Create(t)
	must(err)
	infra := &convert.Infra{ObjectMeta: object, Spec: decode[struct {
		Template struct{ Spec json.RawMessage }
	}](template.Spec).Template.Spec}
	infra.SetGroupVersionKind(infraKinds.Machine)
	infra.OwnerReferences = []metav1.OwnerReference{controllerRef(t, "Machine")}
	must(errorOf(c.infras.Create(infra)))
}
