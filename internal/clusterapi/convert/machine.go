package convert

import (
	"cmp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

const (
	machineKind = "Machine"
	setKind     = "MachineSet"
)

// MachineToCAPI converts a Machine to a Cluster API Machine and its InfraMachine. twin and
// twinInfra are the existing ones, and either may be nil.
func (c Context) MachineToCAPI(
	m *machinev1.Machine, twin *clusterv1.Machine, twinInfra *Infra,
) (*clusterv1.Machine, *Infra, cloud.Findings) {
	f := findings{all: new(cloud.Findings)}
	out, infra := twin.DeepCopy(), twinInfra.DeepCopy()
	if out == nil {
		out = &clusterv1.Machine{TypeMeta: typeOf(clusterv1.GroupVersion.WithKind(machineKind)),
			ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: m.Name}}
	}
	kind := c.Converter.InfraKinds().Machine
	if infra == nil {
		infra = &Infra{TypeMeta: typeOf(kind), ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace,
			Name: cmp.Or(out.Spec.InfrastructureRef.Name, m.Name)}}
	}
	checkOwners(m, f, setKind)
	body := c.bodyToCAPI(m.Name, mapiBody{metadataOf(m), m.Spec}, capiBody{spec: out.Spec, infra: infra.Spec},
		OriginsAnnotation, f)
	if set := setOf(m); set != "" {
		body.meta.Labels[clusterv1.MachineSetNameLabel] = NameLabel(set)
	}
	out.Spec, infra.Spec = body.spec, body.infra
	out.Spec.InfrastructureRef = referenceTo(kind, infra.Name)
	// A providerID is never removed, because either API launches again for a Machine without one.
	out.Spec.ProviderID = cmp.Or(mapi.ProviderID(m), out.Spec.ProviderID)
	if out.Spec.ProviderID != "" {
		infra.Spec = c.Converter.Identify(infra.Spec, out.Spec.ProviderID)
	}
	mirrorMetadata(&out.ObjectMeta, metadataOf(m), body.meta)
	delete(body.meta.Annotations, OriginsAnnotation)
	mirrorMetadata(&infra.ObjectMeta, metadataOf(m), body.meta)
	return out, infra, sorted(*f.all)
}

// MachineFromCAPI converts a Machine back, and rebuilds the labels and the
// annotation that describe its instance. The twin may be nil, or not yet stored.
func (c Context) MachineFromCAPI(
	m *clusterv1.Machine, infra *Infra, twin *machinev1.Machine,
) (*machinev1.Machine, cloud.Findings) {
	f := findings{all: new(cloud.Findings)}
	out := twin.DeepCopy()
	if out == nil {
		out = &machinev1.Machine{TypeMeta: typeOf(machinev1.GroupVersion.WithKind(machineKind)),
			ObjectMeta: metav1.ObjectMeta{Namespace: c.MachineNamespace, Name: m.Name}}
	}
	kind := c.Converter.InfraKinds().Machine
	checkOwners(m, f, setKind, clusterv1.ClusterKind)
	checkReference(m.Spec.InfrastructureRef, kind, f)
	if setOf(m) == "" && ptr.Deref(m.Spec.MinReadySeconds, 0) != 0 {
		f.warn("spec.minReadySeconds", "has no effect in the Machine API outside a MachineSet")
	}
	from := machineBody(m, infra)
	body := c.bodyFromCAPI(m.Name, setOf(m), from, mapiBody{metadataOf(out), out.Spec}, f, f.below(kind.Kind+" "))
	out.Spec = body.spec
	mirrorMetadata(&out.ObjectMeta, from.meta, body.meta)

	facts := c.facts(m, infra)
	if id := cmp.Or(m.Spec.ProviderID, facts.ProviderID); id != "" {
		out.Spec.ProviderID = &id
	}
	instanceLabels := map[string]string{
		mapi.RegionLabel: facts.Region, mapi.ZoneLabel: facts.Zone, mapi.InstanceTypeLabel: facts.Type,
	}
	for key, value := range instanceLabels {
		if value != "" && facts.ID != "" {
			metav1.SetMetaDataLabel(&out.ObjectMeta, key, value)
		}
	}
	delete(out.Annotations, mapi.StateAnnotation)
	if facts.State != "" {
		out.Annotations[mapi.StateAnnotation] = facts.State
	}
	return out, sorted(*f.all)
}

func machineBody(m *clusterv1.Machine, infra *Infra) capiBody {
	body := capiBody{meta: metadataOf(m), spec: m.Spec}
	if infra != nil {
		body.infra = infra.Spec
	}
	return body
}

func (c Context) facts(m *clusterv1.Machine, infra *Infra) cloud.InfraFacts {
	if infra == nil {
		return cloud.InfraFacts{}
	}
	context := c.cloudInput(m.Name, mapiBody{}).context
	return c.Converter.ReadInfra(machineBody(m, infra).infraSpec(), infra.Status.Own, context)
}

func typeOf(kind schema.GroupVersionKind) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}
}

func referenceTo(kind schema.GroupVersionKind, name string) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: kind.Group, Kind: kind.Kind, Name: name}
}

func checkReference(ref clusterv1.ContractVersionedObjectReference, kind schema.GroupVersionKind, f findings) {
	if ref.GroupKind() != kind.GroupKind() {
		f.block("spec.infrastructureRef", "want a reference to %s, got %s", kind.GroupKind(), ref.GroupKind())
	}
}

// checkOwners blocks an owner that would go on managing the object from the other side.
func checkOwners(o metav1.Object, f findings, allowed ...string) {
	seen := map[string]bool{}
	for _, owner := range o.GetOwnerReferences() {
		if !slices.Contains(allowed, owner.Kind) || seen[owner.Kind] {
			f.block("metadata.ownerReferences", "the owner %s %s has no counterpart in the other API", owner.Kind,
				owner.Name)
		}
		seen[owner.Kind] = true
	}
}

// setOf returns the name of the set that owns a Machine, or "". Unlike mapi.SetName, it also
// counts an owner that is not the controller, as checkOwners does.
func setOf(m metav1.Object) string {
	for _, owner := range m.GetOwnerReferences() {
		if owner.Kind == setKind {
			return owner.Name
		}
	}
	return ""
}
