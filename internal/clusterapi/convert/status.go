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

	"github.com/muster/muster/internal/mapi"
)

// MachineStatusToCAPI returns the statuses that a Machine's twin and InfraMachine should have.
// Their conditions are Cluster API's to write, and stay as they are.
func (c Context) MachineStatusToCAPI(
	m *machinev1.Machine, twin *clusterv1.Machine, twinInfra *Infra,
) (clusterv1.MachineStatus, InfraStatus) {
	status, infra := *twin.Status.DeepCopy(), InfraStatus{}
	if twinInfra != nil {
		infra = twinInfra.DeepCopy().Status
	}
	status.Phase = cmp.Or(mapi.Phase(m), string(clusterv1.MachinePhasePending))
	status.NodeRef.Name = mapi.NodeName(m)
	status.LastUpdated = ptr.Deref(m.Status.LastUpdated, metav1.Time{})
	status.Addresses = nil
	for _, a := range m.Status.Addresses {
		if a.Address != "" {
			status.Addresses = append(status.Addresses,
				clusterv1.MachineAddress{Type: clusterv1.MachineAddressType(a.Type), Address: a.Address})
		}
	}
	pastProvisioning := status.Phase == machinev1.PhaseProvisioned || status.Phase == machinev1.PhaseRunning ||
		status.Phase == machinev1.PhaseDeleting
	provisioned := mapi.ProviderID(m) != "" && pastProvisioning
	if provisioned {
		status.Initialization = clusterv1.MachineInitializationStatus{InfrastructureProvisioned: new(true),
			BootstrapDataSecretCreated: new(true)}
	}
	failure := machineFailure(status)
	failure.FailureReason = retype[capierrors.MachineStatusError](m.Status.ErrorReason)
	failure.FailureMessage = clone(m.Status.ErrorMessage)
	status.Deprecated = nil
	if !reflect.ValueOf(failure).IsZero() {
		status.Deprecated = &clusterv1.MachineDeprecatedStatus{V1Beta1: &failure}
	}

	infra.Ready = &provisioned
	infra.Addresses = status.Addresses.DeepCopy()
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
	status.ErrorReason = retype[machinev1.MachineStatusError](failure.FailureReason)
	status.ErrorMessage = clone(failure.FailureMessage)

	layout := c.Converter.Traits().Status
	facts := c.facts(m, infra)
	raw := providerStatus(status)
	next := layout.Read(raw)
	next.ID, next.State, next.Host = cmp.Or(facts.ID, next.ID), facts.State, cmp.Or(facts.Host, next.Host)
	creation := metav1.Condition{
		Type: layout.Condition, Status: metav1.ConditionTrue,
		LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
		Reason:             machinev1.MachineCreationSucceededConditionReason, Message: "Machine successfully created",
	}
	if !facts.Running {
		creation.Status = metav1.ConditionFalse
		creation.Reason = "InstanceNotRunning"
		creation.Message = "Cluster API does not report the instance as running"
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
	status.Replicas = &from.Replicas
	status.ReadyReplicas = &from.ReadyReplicas
	status.AvailableReplicas = &from.AvailableReplicas
	if selector, err := metav1.LabelSelectorAsSelector(&twin.Spec.Selector); err == nil {
		status.Selector = selector.String()
	}
	old := setCounts(status)
	old.FullyLabeledReplicas = from.FullyLabeledReplicas
	old.ReadyReplicas = from.ReadyReplicas
	old.AvailableReplicas = from.AvailableReplicas
	old.FailureReason = retype[capierrors.MachineSetStatusError](from.ErrorReason)
	old.FailureMessage = clone(from.ErrorMessage)
	status.Deprecated = &clusterv1.MachineSetDeprecatedStatus{V1Beta1: &old}
	return status
}

// SetStatusFromCAPI returns the status that a set's twin should have, once it has the set's spec.
func SetStatusFromCAPI(s *clusterv1.MachineSet, twin *machinev1.MachineSet) machinev1.MachineSetStatus {
	from, status := setCounts(s.Status), *twin.Status.DeepCopy()
	status.Replicas = ptr.Deref(s.Status.Replicas, 0)
	status.FullyLabeledReplicas = from.FullyLabeledReplicas
	status.ReadyReplicas = from.ReadyReplicas
	status.AvailableReplicas = from.AvailableReplicas
	status.ErrorReason = retype[machinev1.MachineSetStatusError](from.FailureReason)
	status.ErrorMessage = clone(from.FailureMessage)
	if s.Status.ObservedGeneration == s.Generation {
		status.ObservedGeneration = twin.Generation
	}
	return status
}

// setCounts prefers Cluster API's deprecated counts, because they are based on Nodes, as the Machine API's are.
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
