package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// TemplateSetLabel has, on an InfraMachineTemplate, the NameLabel of the set that it was made for.
const TemplateSetLabel = mapi.SetLabel

// SetToCAPI converts a MachineSet to a Cluster API set and its InfraMachineTemplate. twinTemplate is
// the template that the existing twin refers to, and either may be nil. That template is returned if
// it still means the same. Otherwise a new template is, with a digest of its spec in its name.
func (c Context) SetToCAPI(
	s *machinev1.MachineSet, twin *clusterv1.MachineSet, twinTemplate *Infra,
) (*clusterv1.MachineSet, *Infra, cloud.Findings) {
	f := findings{all: new(cloud.Findings)}
	out := twin.DeepCopy()
	if out == nil {
		out = &clusterv1.MachineSet{TypeMeta: typeOf(clusterv1.GroupVersion.WithKind(setKind)),
			ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: s.Name}}
	}
	checkOwners(s, f)
	from := s.Spec.Template
	if ptr.Deref(from.Spec.ProviderID, "") != "" {
		f.block("spec.template.spec.providerID", "would give every Machine the same instance")
	}
	// On the twin, the size that Muster wrote would outlast a change of instance type, and the autoscaler
	// would prefer it to the size in the InfraMachineTemplate's status.
	own := metadata{Labels: s.Labels, Annotations: mapi.SizeRecordOf(s.Annotations).Without(s.Annotations)}
	want := metadataToCAPI(own, f.below("metadata."))
	want.Labels[clusterv1.ClusterNameLabel] = c.ClusterName
	mirrorMetadata(&out.ObjectMeta, own, want)

	had := machineSpecOf(twinTemplate)
	body := c.bodyToCAPI(s.Name, mapiBody{metadata{Labels: from.Labels, Annotations: from.Annotations}, from.Spec},
		capiBody{spec: out.Spec.Template.Spec, infra: had}, TemplateOriginsAnnotation, f.below("spec.template."))
	template := twinTemplate.DeepCopy()
	if template == nil || !bytes.Equal(body.infra, had) {
		template = c.newTemplate(s.Name, body)
	}
	spec := &out.Spec
	spec.ClusterName = c.ClusterName
	spec.Replicas = new(int32(mapi.Replicas(s)))
	spec.Deletion.Order = cmp.Or(clusterv1.MachineSetDeletionOrder(s.Spec.DeletePolicy),
		clusterv1.RandomMachineSetDeletionOrder)
	spec.Template = clusterv1.MachineTemplateSpec{
		ObjectMeta: mirrorTemplateMetadata(spec.Template.ObjectMeta, body.meta),
		Spec:       body.spec,
	}
	spec.Template.Spec.InfrastructureRef = referenceTo(c.Converter.InfraKinds().Template, template.Name)
	if s.Spec.MinReadySeconds != ptr.Deref(spec.Template.Spec.MinReadySeconds, 0) {
		spec.Template.Spec.MinReadySeconds = new(s.Spec.MinReadySeconds)
	}
	// Cluster API's controller adds the cluster's name to any selector that lacks it.
	spec.Selector = *s.Spec.Selector.DeepCopy()
	spec.Selector.MatchLabels = overlay(spec.Selector.MatchLabels,
		map[string]string{clusterv1.ClusterNameLabel: c.ClusterName}, nil)
	checkSelector(s.Spec.Selector, body.meta.Labels, f)
	if _, err := metav1.LabelSelectorAsMap(&s.Spec.Selector); err != nil {
		// Cluster API's webhook admits such a set, and its controller then fails at every pass.
		f.block("spec.selector.matchExpressions", "Cluster API selects only by one value for each key: %v", err)
	}
	return out, template, sorted(*f.all)
}

func (c Context) newTemplate(set string, body capiBody) *Infra {
	var spec templateSpec
	spec.Template.Spec = body.infra
	return &Infra{
		TypeMeta: typeOf(c.Converter.InfraKinds().Template),
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.Namespace, Name: fmt.Sprintf("%s-%x", set, digest(body.infra)),
			Labels: map[string]string{TemplateSetLabel: NameLabel(set), clusterv1.ClusterNameLabel: c.ClusterName},
		},
		Spec: encode(spec),
	}
}

// SetFromCAPI converts a MachineSet back. The twin, which may be nil, keeps its
// selector, because a selector cannot be changed.
func (c Context) SetFromCAPI(
	s *clusterv1.MachineSet, template *Infra, twin *machinev1.MachineSet,
) (*machinev1.MachineSet, cloud.Findings) {
	f := findings{all: new(cloud.Findings)}
	out := twin.DeepCopy()
	if out == nil {
		out = &machinev1.MachineSet{TypeMeta: typeOf(machinev1.GroupVersion.WithKind(setKind)),
			ObjectMeta: metav1.ObjectMeta{Namespace: c.MachineNamespace, Name: s.Name}}
	}
	kind := c.Converter.InfraKinds().Template
	from := s.Spec.Template
	inTemplate := f.below("spec.template.")
	checkOwners(s, f, clusterv1.ClusterKind)
	checkReference(from.Spec.InfrastructureRef, kind, inTemplate)
	if s.Spec.MachineNaming.Template != "" {
		f.block("spec.machineNaming", "the Machine API has no such setting")
	}
	if from.Spec.ProviderID != "" {
		inTemplate.block("spec.providerID", "would give every Machine the same instance")
	}
	mirrorMetadata(&out.ObjectMeta, metadataOf(s), metadataFromCAPI(metadataOf(s)))

	to := &out.Spec.Template
	had := metadata{Labels: to.Labels, Annotations: to.Annotations}
	body := c.bodyFromCAPI(s.Name, s.Name, capiBody{from.ObjectMeta, from.Spec, machineSpecOf(template)},
		mapiBody{had, to.Spec}, inTemplate, f.below(kind.Kind+" spec.template."))
	meta := mirrorTemplateMetadata(had, body.meta)
	to.Labels, to.Annotations, to.Spec = meta.Labels, meta.Annotations, body.spec
	out.Spec.Replicas = new(ptr.Deref(s.Spec.Replicas, 1))
	out.Spec.MinReadySeconds = ptr.Deref(from.Spec.MinReadySeconds, 0)
	const random = string(clusterv1.RandomMachineSetDeletionOrder)
	if order := string(s.Spec.Deletion.Order); cmp.Or(order, random) != cmp.Or(out.Spec.DeletePolicy, random) {
		out.Spec.DeletePolicy = order
	}
	if twin == nil {
		out.Spec.Selector = selectorFromCAPI(s.Spec.Selector, body.meta.Labels)
	}
	checkSelector(out.Spec.Selector, body.meta.Labels, f)
	return out, sorted(*f.all)
}

// selectorFromCAPI leaves out the labels that the Machine API's Machines do not carry. It selects
// by the set's name if Cluster API's selector did, or if nothing else is left.
func selectorFromCAPI(from metav1.LabelSelector, carried map[string]string) metav1.LabelSelector {
	to := *from.DeepCopy()
	maps.DeleteFunc(to.MatchLabels, func(key, _ string) bool { _, ok := carried[key]; return !ok })
	to.MatchExpressions = slices.DeleteFunc(to.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
		return isClusterAPIKey(r.Key)
	})
	_, selectedByName := from.MatchLabels[clusterv1.MachineSetNameLabel]
	needsName := selectedByName || len(to.MatchLabels)+len(to.MatchExpressions) == 0
	if set, ok := carried[mapi.SetLabel]; ok && needsName {
		to.MatchLabels = overlay(to.MatchLabels, map[string]string{mapi.SetLabel: set}, nil)
	}
	to.MatchLabels = overlay(to.MatchLabels, nil, nil)
	return to
}

// checkSelector blocks a set whose selector would miss the mirrors of its own Machines, because
// the set would replace those Machines.
func checkSelector(selector metav1.LabelSelector, mirrored map[string]string, f findings) {
	switch parsed, err := metav1.LabelSelectorAsSelector(&selector); {
	case err != nil:
		f.block("spec.selector", "%v", err)
	case parsed.Empty():
		f.block("spec.selector", "must not be empty")
	case !parsed.Matches(labels.Set(mirrored)):
		f.block("spec.selector", "%s would not match the converted template's labels, %s", parsed, labels.Set(mirrored))
	}
}
