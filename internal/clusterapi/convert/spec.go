package convert

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// nodeDeletionTimeout is Cluster API's default, in seconds.
const nodeDeletionTimeout int32 = 10

// A mapiBody is what a Machine API Machine and a set's template have in common.
type mapiBody struct {
	meta metadata
	spec machinev1.MachineSpec
}

// A capiBody is what a Cluster API Machine and a set's template have in common, with the InfraMachine's spec.
type capiBody struct {
	meta  metadata
	spec  clusterv1.MachineSpec
	infra json.RawMessage
}

func (b capiBody) infraSpec() cloud.InfraSpec {
	return cloud.InfraSpec{Spec: b.infra, FailureDomain: b.spec.FailureDomain,
		UserDataSecret: ptr.Deref(b.spec.Bootstrap.DataSecretName, "")}
}

// A cloudInput is a cloud's converter, with the arguments that describe one Machine or template to it.
type cloudInput struct {
	cloud.Converter
	machine cloud.Machine
	context cloud.InfraContext
}

func (c Context) cloudInput(name string, body mapiBody) cloudInput {
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: body.meta.Labels}, Spec: body.spec}
	s := cloudInput{
		Converter: c.Converter,
		machine: cloud.Machine{Namespace: c.MachineNamespace, Name: name, ClusterID: c.ClusterName,
			ProviderSpec: ProviderSpec(body.spec), Platform: c.Platform},
		// Most conversions are only compared.
		context: cloud.InfraContext{
			Credentials:  c.Credentials,
			ControlPlane: mapi.IsControlPlane(m, nil),
			NoLaunch:     true,
		},
	}
	if c.InfraCluster != nil {
		s.context.Cluster = c.InfraCluster.Spec
	}
	return s
}

// sameMeaning reports whether another InfraSpec means the same as ours, which is
// what s.machine's providerSpec converts to.
func (s cloudInput) sameMeaning(ours, other cloud.InfraSpec) bool {
	if len(other.Spec) == 0 || ours.FailureDomain != other.FailureDomain ||
		ours.UserDataSecret != other.UserDataSecret {
		return false
	}
	// A spec that Muster wrote itself is recognised without converting it back.
	written := ours.Spec
	if id := s.ReadInfra(other, nil, s.context).ProviderID; id != "" {
		written = s.Identify(written, id)
	}
	if cloud.SameJSON(written, other.Spec) {
		return true
	}
	back, blocked := s.FromInfra(other, s.machine, s.context)
	s.machine.ProviderSpec = back
	theirs, again := s.ToInfra(s.machine, s.context)
	return slices.Concat(blocked, again).Err() == nil && bytes.Equal(ours.Spec, theirs.Spec)
}

// bodyToCAPI returns the wanted metadata, and the twin's specs with the source's laid over them.
func (c Context) bodyToCAPI(name string, from mapiBody, twin capiBody, originsKey string, f findings) capiBody {
	c.checkCluster(from.meta.Labels, f)
	o := from.spec.ObjectMeta
	for field, set := range map[string]bool{
		"name": o.Name != "", "generateName": o.GenerateName != "", "namespace": o.Namespace != "",
		"ownerReferences": len(o.OwnerReferences) > 0,
	} {
		if set {
			f.block("spec.metadata."+field, "Cluster API has no such field")
		}
	}

	to := capiBody{meta: metadataToCAPI(from.meta, f.below("metadata.")), spec: twin.spec, infra: twin.infra}
	record := newOrigins()
	labelKeys.join(to.meta.Labels, from.spec.Labels, record.Labels, f)
	annotationKeys.join(to.meta.Annotations, from.spec.Annotations, record.Annotations, f)
	addNodeRoles(to.meta.Labels, record.Labels, f)
	preDrain.annotate(to.meta.Annotations, from.spec.LifecycleHooks.PreDrain, record.Hooks)
	preTerminate.annotate(to.meta.Annotations, from.spec.LifecycleHooks.PreTerminate, record.Hooks)
	to.meta.Labels[clusterv1.ClusterNameLabel] = c.ClusterName
	to.meta.Annotations[originsKey] = string(encode(record))

	s := c.cloudInput(name, from)
	context := s.context
	context.NoLaunch = ptr.Deref(from.spec.ProviderID, "") != ""
	infra, found := s.ToInfra(s.machine, context)
	f.below("spec.").add(found)
	if found.Err() == nil && infra.UserDataSecret == "" {
		f.block("spec."+cloud.SpecPath+".userDataSecret",
			"required, because Cluster API launches nothing without bootstrap data")
	}
	// InfraMachines and templates cannot be edited, only replaced, so one that means the same is kept.
	existing := infra
	existing.Spec = twin.infra
	if !s.sameMeaning(infra, existing) {
		to.infra = infra.Spec
	}
	to.spec.ClusterName, to.spec.FailureDomain = c.ClusterName, infra.FailureDomain
	to.spec.Bootstrap = clusterv1.Bootstrap{DataSecretName: &infra.UserDataSecret}
	to.spec.Taints = taintsToCAPI(from.spec.Taints, f)
	to.spec.Deletion.NodeDrainTimeoutSeconds = drainTimeoutToCAPI(from.meta.Annotations,
		twin.spec.Deletion.NodeDrainTimeoutSeconds, f)
	to.spec.Deletion.NodeDeletionTimeoutSeconds = new(nodeDeletionTimeout)
	return to
}

func (c Context) checkCluster(labels map[string]string, f findings) {
	const path = "metadata.labels[" + machinev1.MachineClusterIDLabel + "]"
	switch id := labels[machinev1.MachineClusterIDLabel]; {
	case c.ClusterName == "":
		f.block(path, "required, to name the Cluster")
	case id != "" && id != c.ClusterName:
		f.block(path, "is %q, but Cluster API would tag instances for the Cluster %q", id, c.ClusterName)
	case len(validation.IsDNS1123Subdomain(c.ClusterName)) > 0:
		f.block(path, "%q cannot be the name of a Cluster", c.ClusterName)
	}
}

// bodyFromCAPI is the reverse of bodyToCAPI. set is the name of the set that owns the Machine, or "".
func (c Context) bodyFromCAPI(name, set string, from capiBody, twin mapiBody, f, infraFindings findings) mapiBody {
	c.checkCAPISpec(from.spec, f)
	record, native := originsIn(from.meta.Annotations, f)
	to := mapiBody{meta: metadataFromCAPI(from.meta), spec: twin.spec}
	to.spec.Labels = labelKeys.split(to.meta.Labels, record.Labels)
	to.spec.Annotations = annotationKeys.split(to.meta.Annotations, record.Annotations)
	// The Machine API expects these labels on every Machine, and Cluster API does not.
	usual := map[string]string{machinev1.MachineClusterIDLabel: c.ClusterName}
	if native {
		role := soleRole(to.spec.Labels)
		usual[mapi.RoleLabel], usual[mapi.MachineTypeLabel] = role, role
		usual[mapi.SetLabel] = NameLabel(set)
	}
	for key, value := range usual {
		if _, has := to.meta.Labels[key]; !has && value != "" {
			to.meta.Labels[key] = value
		}
	}

	hooks := &to.spec.LifecycleHooks
	hooks.PreDrain = preDrain.read(from.meta.Annotations, record.Hooks, hooks.PreDrain, f)
	hooks.PreTerminate = preTerminate.read(from.meta.Annotations, record.Hooks, hooks.PreTerminate, f)
	to.spec.Taints = taintsFromCAPI(from.spec.Taints, twin.spec.Taints, f)
	drainTimeoutFromCAPI(to.meta.Annotations, ptr.Deref(from.spec.Deletion.NodeDrainTimeoutSeconds, 0),
		twin.meta.Annotations[mapi.DrainTimeoutAnnotation])

	if len(from.infra) == 0 {
		f.block("spec.infrastructureRef", "%s %q was not found, or has no spec", from.spec.InfrastructureRef.Kind,
			from.spec.InfrastructureRef.Name)
		return to
	}
	// The labels in to are the converted ones, and its providerSpec is still the twin's.
	s := c.cloudInput(name, to)
	providerSpec, found := s.FromInfra(from.infraSpec(), s.machine, s.context)
	infraFindings.add(found)
	if cloud.SameJSON(providerSpec, s.machine.ProviderSpec) {
		return to
	}
	if had, unfit := s.ToInfra(s.machine, s.context); unfit.Err() != nil || !s.sameMeaning(had, from.infraSpec()) {
		to.spec.ProviderSpec.Value = &runtime.RawExtension{Raw: providerSpec}
	}
	return to
}

func (c Context) checkCAPISpec(spec clusterv1.MachineSpec, f findings) {
	deletionTimeout := ptr.Deref(spec.Deletion.NodeDeletionTimeoutSeconds, nodeDeletionTimeout)
	for path, set := range map[string]bool{
		"version":             spec.Version != "",
		"readinessGates":      len(spec.ReadinessGates) > 0,
		"bootstrap.configRef": spec.Bootstrap.ConfigRef.IsDefined(),
		"deletion.nodeVolumeDetachTimeoutSeconds": ptr.Deref(spec.Deletion.NodeVolumeDetachTimeoutSeconds, 0) != 0,
		"deletion.nodeDeletionTimeoutSeconds":     deletionTimeout != nodeDeletionTimeout,
	} {
		if set {
			f.block("spec."+path, "the Machine API has no such setting")
		}
	}
	if spec.ClusterName != c.ClusterName {
		f.block("spec.clusterName", "want %q, got %q", c.ClusterName, spec.ClusterName)
	}
	if ptr.Deref(spec.Bootstrap.DataSecretName, "") == "" {
		f.block("spec.bootstrap.dataSecretName", "required")
	}
}

// sorted puts findings in a fixed order, errors first, so that a condition that lists them does
// not change from one pass to the next.
func sorted(found cloud.Findings) cloud.Findings {
	slices.SortFunc(found, func(a, b cloud.Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), strings.Compare(a.String(), b.String()))
	})
	return slices.Compact(found)
}
