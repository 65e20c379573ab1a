package convert

import (
	"cmp"
	"reflect"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capierrors "sigs.k8s.io/cluster-api/api/deprecated/errors"
)

// MachineStatusToCAPI returns the statuses that a Machine's twins should have.
// Their conditions stay Cluster API's.
func (c Context) MachineStatusToCAPI(
	m *machinev1.Machine, twin *clusterv1.Machine, twinInfra *Infra,
) (clusterv1.MachineStatus, InfraStatus) {
	status, infra := *twin.Status.DeepCopy(), InfraStatus{}
	if twinInfra != nil {
		infra = twinInfra.DeepCopy().Status
	}
	status.Phase = cmp.Or(ptr.Deref(m.Status.Phase, ""), string(clusterv1.MachinePhasePending))
	status.NodeRef.Name = ptr.Deref(m.Status.NodeRef, corev1.ObjectReference{}).Name
	status.LastUpdated = ptr.Deref(m.Status.LastUpdated, metav1.Time{})
	status.Addresses = nil
	for _, a := range m.Status.Addresses {
		if a.Address != "" {
			status.Addresses = append(status.Addresses,
				clusterv1.MachineAddress{Type: clusterv1.MachineAddressType(a.Type), Address: a.Address})
		}
	}
	provisioned := ptr.Deref(m.Spec.ProviderID, "") != "" &&
		(status.Phase == machinev1.PhaseProvisioned || status.Phase == machinev1.PhaseRunning ||
			status.Phase == machinev1.PhaseDeleting)
	if provisioned {
		status.Initialization = clusterv1.MachineInitializationStatus{InfrastructureProvisioned: new(true),
			BootstrapDataSecretCreated: new(true)}
	}
	failure := machineFailure(status)
	failure.FailureReason, failure.FailureMessage = retype[capierrors.MachineStatusError](
		m.Status.ErrorReason,
	), clone(
		m.Status.ErrorMessage,
	)
	status.Deprecated = nil
	if !reflect.ValueOf(failure).IsZero() {
		status.Deprecated = &clusterv1.MachineDeprecatedStatus{V1Beta1: &failure}
	}

	infra.Ready, infra.Addresses = &provisioned, status.Addresses.DeepCopy()
	infra.Own = c.Converter.WriteInfraStatus(infra.Own, c.Converter.Traits().Status.Read(providerStatus(m.Status)))
	return status, infra
}

// MachineStatusFromCAPI returns the status that a Machine's twin should have. Its
// conditions and authority stay as they are. The InfraMachine may be nil.
func (c Context) MachineStatusFromCAPI(
	m *clusterv1.Machine, infra *Infra, twin *machinev1.Machine, now time.Time,
) machinev1.MachineStatus {
	status := *twin.Status.DeepCopy()
	switch phase := m.Status.Phase; {
	case m.DeletionTimestamp != nil || twin.DeletionTimestamp != nil || phase == string(clusterv1.MachinePhaseDeleted):
		status.Phase = new(machinev1.PhaseDeleting)
	case phase == machinev1.PhaseProvisioning, phase == machinev1.PhaseProvisioned, phase == machinev1.PhaseRunning,
		phase == machinev1.PhaseDeleting, phase == machinev1.PhaseFailed:
		status.Phase = &phase
	default:
		status.Phase = nil
	}
	if name := m.Status.NodeRef.Name; name == "" {
		status.NodeRef = nil
	} else if status.NodeRef == nil || status.NodeRef.Name != name {
		status.NodeRef = &corev1.ObjectReference{Kind: "Node", Name: name}
	}
	if updated := m.Status.LastUpdated; !updated.IsZero() {
		status.LastUpdated = &updated
	}
	status.Addresses = nil
	for _, a := range m.Status.Addresses {
		status.Addresses = append(status.Addresses,
			corev1.NodeAddress{Type: corev1.NodeAddressType(a.Type), Address: a.Address})
	}
	failure := machineFailure(m.Status)
	status.ErrorReason, status.ErrorMessage = retype[machinev1.MachineStatusError](
		failure.FailureReason,
	), clone(
		failure.FailureMessage,
	)

	layout, facts, raw := c.Converter.Traits().Status, c.facts(m, infra), providerStatus(status)
	next := layout.Read(raw)
	next.ID, next.State, next.Host = cmp.Or(facts.ID, next.ID), facts.State, cmp.Or(facts.Host, next.Host)
	creation := metav1.Condition{
		Type: layout.Condition, Status: metav1.ConditionTrue,
		LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
		Reason:             machinev1.MachineCreationSucceededConditionReason, Message: "Machine successfully created",
	}
	if !facts.Running {
		creation.Status, creation.Reason, creation.Message = metav1.ConditionFalse, "InstanceNotRunning", "Cluster API does not report the instance as running"
	}
	meta.SetStatusCondition(&next.Conditions, creation)
	if !reflect.DeepEqual(next, layout.Read(raw)) {
		status.ProviderStatus = &runtime.RawExtension{Raw: layout.Write(raw, next)}
	}
	return status
}

// SetStatusToCAPI returns the status that a set's twin should have.
func SetStatusToCAPI(s *machinev1.MachineSet, twin *clusterv1.MachineSet) clusterv1.MachineSetStatus {
	from, status := s.Status, *twin.Status.DeepCopy()
	status.Replicas, status.ReadyReplicas, status.AvailableReplicas = &from.Replicas, &from.ReadyReplicas, &from.AvailableReplicas
	if selector, err := metav1.LabelSelectorAsSelector(&twin.Spec.Selector); err == nil {
		status.Selector = selector.String()
	}
	old := setCounts(status)
	old.FullyLabeledReplicas, old.ReadyReplicas, old.AvailableReplicas = from.FullyLabeledReplicas, from.ReadyReplicas, from.AvailableReplicas
	old.FailureReason, old.FailureMessage = retype[capierrors.MachineSetStatusError](
		from.ErrorReason,
	), clone(
		from.ErrorMessage,
	)
	status.Deprecated = &clusterv1.MachineSetDeprecatedStatus{V1Beta1: &old}
	return status
}

// SetStatusFromCAPI returns the status that a set's twin should have, once it has the set's spec.
func SetStatusFromCAPI(s *clusterv1.MachineSet, twin *machinev1.MachineSet) machinev1.MachineSetStatus {
	from, status := setCounts(s.Status), *twin.Status.DeepCopy()
	status.Replicas = ptr.Deref(s.Status.Replicas, 0)
	status.FullyLabeledReplicas, status.ReadyReplicas, status.AvailableReplicas = from.FullyLabeledReplicas, from.ReadyReplicas, from.AvailableReplicas
	status.ErrorReason, status.ErrorMessage = retype[machinev1.MachineSetStatusError](
		from.FailureReason,
	), clone(
		from.FailureMessage,
	)
	if s.Status.ObservedGeneration == s.Generation {
		status.ObservedGeneration = twin.Generation
	}
	return status
}

// setCounts prefers the older counts, which go by Nodes as the Machine API's do.
func setCounts(s clusterv1.MachineSetStatus) clusterv1.MachineSetV1Beta1DeprecatedStatus {
	if s.Deprecated != nil && s.Deprecated.V1Beta1 != nil {
		return *s.Deprecated.V1Beta1
	}
	return clusterv1.MachineSetV1Beta1DeprecatedStatus{
		FullyLabeledReplicas: ptr.Deref(s.Replicas, 0), ReadyReplicas: ptr.Deref(s.ReadyReplicas, 0),
		AvailableReplicas: ptr.Deref(s.AvailableReplicas, 0),
	}
}

func machineFailure(s clusterv1.MachineStatus) (failure clusterv1.MachineV1Beta1DeprecatedStatus) {
	if s.Deprecated == nil {
		return failure
	}
	return ptr.Deref(s.Deprecated.V1Beta1, failure)
}

func providerStatus(s machinev1.MachineStatus) []byte {
	return ptr.Deref(s.ProviderStatus, runtime.RawExtension{}).Raw
}

func retype[To, From ~string](p *From) *To {
	if p == nil {
		return nil
	}
	return new(To(*p))
}
