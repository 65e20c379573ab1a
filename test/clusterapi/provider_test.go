//go:build clusterapi

package clusterapi

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var infrastructure = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2"}

const (
	providerFinalizer = "awsmachine.infrastructure.cluster.x-k8s.io"
	// The real provider keeps its own notes on an AWSMachine, such as this one.
	providerAnnotation = "sigs.k8s.io/cluster-api-provider-aws-last-applied-tags"
)

// providerAdmission refuses the edits that the real provider's webhooks refuse.
const providerAdmission = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: aws-provider}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [infrastructure.cluster.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [awsmachines, awsmachinetemplates]}
  validations:
  - message: the AWS provider does not allow this spec to be modified
    expression: >-
      [dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field,
        field in ["providerID", "instanceID", "additionalTags", "additionalSecurityGroups"] ||
        field in dyn(object.spec) && field in dyn(oldObject.spec) && dyn(object.spec)[field] == dyn(oldObject.spec)[field]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: aws-provider}
spec: {policyName: aws-provider, validationActions: [Deny]}
`

// awsMachine is the part of an AWSMachine that the stand-in uses. It shares no type
// with Muster, so that it cannot agree with a mistake of Muster's.
type awsMachine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              awsMachineSpec `json:"spec"`
	Status            struct {
		Ready         bool                       `json:"ready"`
		InstanceState types.InstanceStateName    `json:"instanceState,omitempty"`
		Addresses     []clusterv1.MachineAddress `json:"addresses,omitempty"`
		Conditions    []clusterv1.Condition      `json:"conditions,omitempty"`
	} `json:"status"`
}

func readAWSMachine(object *unstructured.Unstructured) (*awsMachine, error) {
	m := &awsMachine{}
	return m, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, m)
}

// setCondition writes a condition of the old kind, which names no generation.
func (m *awsMachine) setCondition(kind clusterv1.ConditionType, holds bool, reason string) {
	next := clusterv1.Condition{Type: kind, Status: corev1.ConditionFalse, Reason: reason,
		LastTransitionTime: metav1.Now()}
	if holds {
		next.Status = corev1.ConditionTrue
	}
	switch n := slices.IndexFunc(m.Status.Conditions, func(c clusterv1.Condition) bool { return c.Type == kind }); {
	case n < 0:
		m.Status.Conditions = append(m.Status.Conditions, next)
	case m.Status.Conditions[n].Status != next.Status:
		m.Status.Conditions[n] = next
	}
}

func (m *awsMachine) reportsPaused() bool {
	return slices.ContainsFunc(m.Status.Conditions, func(c clusterv1.Condition) bool {
		return c.Type == clusterv1.PausedCondition && c.Status == corev1.ConditionTrue
	})
}

// A provider stands in for the AWS provider's AWSMachine controller. It follows the
// contract, and where that leaves a choice it does what the real one does.
type provider struct {
	client.Client
	cloud ec2Account
}

func (p provider) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := infraObject("AWSMachine", request.Namespace, request.Name)
	if err := p.Get(ctx, request.NamespacedName, object); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	m, err := readAWSMachine(object)
	if err != nil {
		return reconcile.Result{}, err
	}
	// Without an owner and its Cluster it does nothing, and does not even report Paused.
	owner := slices.IndexFunc(m.OwnerReferences, func(o metav1.OwnerReference) bool {
		return o.Kind == "Machine" && strings.HasPrefix(o.APIVersion, clusterv1.GroupVersion.Group+"/")
	})
	if owner < 0 {
		return reconcile.Result{}, nil
	}
	var machine clusterv1.Machine
	if err := p.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: m.OwnerReferences[owner].Name},
		&machine); err != nil {
		return reconcile.Result{}, err
	}
	var cluster clusterv1.Cluster
	if err := p.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: machine.Labels[clusterv1.ClusterNameLabel]},
		&cluster); err != nil {
		return reconcile.Result{}, err
	}

	paused := metav1.HasAnnotation(m.ObjectMeta, clusterv1.PausedAnnotation) || ptr.Deref(cluster.Spec.Paused, false)
	wasPaused := m.reportsPaused()
	m.setCondition(clusterv1.PausedCondition, paused,
		map[bool]string{true: clusterv1.PausedReason, false: clusterv1.NotPausedReason}[paused])
	settled := true
	switch {
	case paused || wasPaused:
		// It says that it has resumed before it acts.
	case m.DeletionTimestamp != nil:
		settled, err = p.remove(ctx, m)
	case machine.Spec.Bootstrap.DataSecretName == nil ||
		!ptr.Deref(cluster.Status.Initialization.InfrastructureProvisioned, false):
		settled = false
	case !slices.Contains(m.Finalizers, providerFinalizer):
		m.Finalizers = append(m.Finalizers, providerFinalizer)
	default:
		settled, err = p.provision(ctx, m, &machine)
	}
	if err == nil {
		err = p.save(ctx, object, m)
	}
	if err != nil || settled {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: 500 * time.Millisecond}, nil
}

// provision adopts the instance that the providerID names, and otherwise launches one.
func (p provider) provision(ctx context.Context, m *awsMachine, machine *clusterv1.Machine) (settled bool, err error) {
	instance, err := p.cloud.find(ctx, m)
	if err == nil && instance == nil {
		var bootstrap corev1.Secret
		if err := p.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: *machine.Spec.Bootstrap.DataSecretName},
			&bootstrap); err != nil {
			return false, err
		}
		instance, err = p.cloud.launch(ctx, m, machine, bootstrap.Data["value"])
	}
	if err != nil {
		return false, err
	}
	m.Spec.InstanceID = *instance.InstanceId
	m.Spec.ProviderID = "aws:///" + *instance.Placement.AvailabilityZone + "/" + m.Spec.InstanceID
	tags, err := json.Marshal(m.Spec.AdditionalTags)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, providerAnnotation, string(tags))
	m.Status.InstanceState = instance.State.Name
	m.Status.Ready = instance.State.Name == types.InstanceStateNameRunning
	m.setCondition("Ready", m.Status.Ready, "")
	if m.Status.Ready {
		m.Status.Addresses = []clusterv1.MachineAddress{
			{Type: clusterv1.MachineInternalDNS, Address: *instance.PrivateDnsName},
			{Type: clusterv1.MachineInternalIP, Address: *instance.PrivateIpAddress},
		}
	}
	return instance.State.Name != types.InstanceStateNamePending, err
}

// remove lets go of an AWSMachine once its instance has ended.
func (p provider) remove(ctx context.Context, m *awsMachine) (settled bool, err error) {
	instance, err := p.cloud.find(ctx, m)
	switch {
	case err != nil:
		return false, err
	case instance == nil || instance.State.Name == types.InstanceStateNameTerminated:
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(f string) bool { return f == providerFinalizer })
		return true, nil
	case instance.State.Name == types.InstanceStateNameShuttingDown:
		return false, nil
	}
	return false, p.cloud.terminate(ctx, *instance.InstanceId)
}

// save writes what has changed, the status last, unless the object has changed meanwhile.
func (p provider) save(ctx context.Context, object *unstructured.Unstructured, m *awsMachine) error {
	next := object.DeepCopy()
	next.SetFinalizers(m.Finalizers)
	next.SetAnnotations(m.Annotations)
	if m.Spec.ProviderID != "" && m.Spec.InstanceID != "" {
		maps.Copy(next.Object["spec"].(map[string]any),
			map[string]any{"providerID": m.Spec.ProviderID, "instanceID": m.Spec.InstanceID})
	}
	if !equality.Semantic.DeepEqual(next, object) {
		if err := p.Update(ctx, next); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	old, err := readAWSMachine(object)
	if err != nil || equality.Semantic.DeepEqual(old.Status, m.Status) {
		return err
	}
	if next.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&m.Status); err != nil {
		return err
	}
	return client.IgnoreNotFound(p.Status().Update(ctx, next))
}
