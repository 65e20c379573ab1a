//go:build clusterapi

package clusterapi

import (
	"context"
	"errors"
	"fmt"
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
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const providerFinalizer = "awsmachine.infrastructure.cluster.x-k8s.io"

func (w *world) startStandIn() (stop func()) {
	w.t.Helper()
	retry := controller.Options{
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](
			20*time.Millisecond, time.Second),
	}
	itsAWSMachine := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
		name := o.(*clusterv1.Machine).Spec.InfrastructureRef.Name
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace(), Name: name}}}
	})
	return w.startControllers("provider", func(m manager.Manager) error {
		return errors.Join(
			builder.ControllerManagedBy(m).For(infraObject("AWSMachine", "", "")).WithOptions(retry).
				Watches(&clusterv1.Machine{}, itsAWSMachine).Complete(provider{m.GetClient(), ec2Account{w.ec2()}}),
			builder.ControllerManagedBy(m).For(infraObject("AWSMachineTemplate", "", "")).WithOptions(retry).
				Complete(templateSizer{m.GetClient(), w.ec2()}),
		)
	})
}

// A provider stands in for the AWS provider's AWSMachine controller. It does what the real one does,
// but waits less.
type provider struct {
	client.Client
	cloud ec2Account
}

// A subject is an AWSMachine, with the objects that the provider reads for it.
type subject struct {
	*awsMachine
	machine clusterv1.Machine
	cluster clusterv1.Cluster
	subnets []clusterSubnet
}

func (p provider) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := infraObject("AWSMachine", request.Namespace, request.Name)
	if err := p.Get(ctx, request.NamespacedName, object); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	m, err := p.gather(ctx, object)
	if m == nil || err != nil {
		return reconcile.Result{}, err
	}

	paused := metav1.HasAnnotation(m.ObjectMeta, clusterv1.PausedAnnotation) || ptr.Deref(m.cluster.Spec.Paused, false)
	wasPaused := m.reportsPaused()
	m.setCondition(clusterv1.PausedCondition,
		map[bool]string{true: clusterv1.PausedReason, false: clusterv1.NotPausedReason}[paused], "")
	settled := true
	switch {
	case paused || wasPaused:
		// It says that it has resumed before it acts.
	case m.DeletionTimestamp != nil:
		settled, err = p.remove(ctx, m)
	case m.Status.FailureReason != "":
		// A failure is final.
	case m.machine.Spec.Bootstrap.DataSecretName == nil ||
		!ptr.Deref(m.cluster.Status.Initialization.InfrastructureProvisioned, false):
		settled = false
	default:
		settled, err = p.provision(ctx, m)
	}
	// What a failed pass has learnt is saved too.
	if err := errors.Join(err, p.save(ctx, object, m.awsMachine)); err != nil || settled {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: 500 * time.Millisecond}, nil
}

// gather fails without the Machine, the Cluster or the AWSCluster, and then not even Paused is reported.
// It returns nil for an AWSMachine that has no owner.
func (p provider) gather(ctx context.Context, object *unstructured.Unstructured) (*subject, error) {
	typed, err := read[awsMachine](object)
	owner := slices.IndexFunc(typed.OwnerReferences, func(o metav1.OwnerReference) bool {
		return o.Kind == "Machine" && strings.HasPrefix(o.APIVersion, clusterv1.GroupVersion.Group+"/")
	})
	if err != nil || owner < 0 {
		return nil, err
	}
	m := &subject{awsMachine: typed}
	if err := p.Get(ctx, m.key(m.OwnerReferences[owner].Name), &m.machine); err != nil {
		return nil, err
	}
	if err := p.Get(ctx, m.key(m.machine.Labels[clusterv1.ClusterNameLabel]), &m.cluster); err != nil {
		return nil, err
	}
	network := infraObject("AWSCluster", "", "")
	if err := p.Get(ctx, m.key(m.cluster.Spec.InfrastructureRef.Name), network); err != nil {
		return nil, err
	}
	cluster, err := read[awsCluster](network)
	m.subnets = cluster.Spec.Network.Subnets
	return m, err
}

func (m *subject) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: m.Namespace, Name: name}
}

// userData is read on every pass. Only a launch needs the Secret, but one that lacks the key fails any pass.
func (p provider) userData(ctx context.Context, m *subject) ([]byte, error) {
	var secret corev1.Secret
	if err := p.Get(ctx, m.key(ptr.Deref(m.machine.Spec.Bootstrap.DataSecretName, "")), &secret); err != nil {
		return nil, err
	}
	data, ok := secret.Data["value"]
	if !ok {
		return nil, errors.New(`the bootstrap Secret has no "value"`)
	}
	return data, nil
}

// provision adopts the instance that the providerID or the tags name, and otherwise launches one.
func (p provider) provision(ctx context.Context, m *subject) (settled bool, err error) {
	instance, err := p.cloud.find(ctx, m)
	if err != nil {
		return false, err
	}
	if !slices.Contains(m.Finalizers, providerFinalizer) {
		m.Finalizers = append(m.Finalizers, providerFinalizer)
		return false, nil
	}
	userData, err := p.userData(ctx, m)
	if instance == nil {
		if err == nil {
			instance, err = p.cloud.launch(ctx, m, userData)
		}
		if err != nil {
			m.setPartOfReady(instanceReady, "InstanceProvisionFailed", err.Error())
			return false, err
		}
	}
	m.observe(instance)
	if client.IgnoreNotFound(err) != nil {
		return false, err
	}
	return instance.State.Name != types.InstanceStateNamePending, p.cloud.enforce(ctx, m.awsMachine, instance)
}

func (m *awsMachine) observe(instance *types.Instance) {
	state := instance.State.Name
	m.Spec.InstanceID = *instance.InstanceId
	m.Spec.ProviderID = "aws:///" + *instance.Placement.AvailabilityZone + "/" + m.Spec.InstanceID
	m.Status.InstanceState, m.Status.Ready = state, state == types.InstanceStateNameRunning
	m.Status.Interruptible = m.Spec.SpotMarketOptions != nil
	m.setPartOfReady(instanceReady, map[types.InstanceStateName]string{
		"pending": "InstanceNotReady", "stopping": "InstanceStopped", "stopped": "InstanceStopped",
		"shutting-down": "InstanceTerminated", "terminated": "InstanceTerminated",
	}[state], "")
	if state == types.InstanceStateNameTerminated {
		m.Status.FailureReason = "UpdateError"
		m.Status.FailureMessage = fmt.Sprintf("the instance is %s", state)
	}
	if ending(instance) {
		return
	}
	nic := instance.NetworkInterfaces[0]
	m.Status.Addresses = []clusterv1.MachineAddress{
		{Type: clusterv1.MachineInternalDNS, Address: *nic.PrivateDnsName},
		{Type: clusterv1.MachineInternalIP, Address: *nic.PrivateIpAddress},
	}
}

func ending(i *types.Instance) bool {
	return i.State.Name == types.InstanceStateNameShuttingDown || i.State.Name == types.InstanceStateNameTerminated
}

// remove lets go of an AWSMachine once its instance has ended, or at the first read that does not show it.
func (p provider) remove(ctx context.Context, m *subject) (settled bool, err error) {
	if _, err := p.userData(ctx, m); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	instance, err := p.cloud.find(ctx, m)
	switch {
	case errors.Is(err, errNoSuchInstance):
	case err != nil:
		return false, err
	case instance == nil:
	case instance.State.Name == types.InstanceStateNameShuttingDown:
		return false, nil
	case instance.State.Name != types.InstanceStateNameTerminated:
		m.setPartOfReady(instanceReady, "Deleted", "")
		return false, p.cloud.terminate(ctx, *instance.InstanceId)
	case m.Spec.HostAllocation != nil && m.Status.Host.ID != "":
		if err := p.cloud.releaseHost(ctx, m.Status.Host.ID); err != nil {
			return false, err
		}
	}
	m.Finalizers = slices.DeleteFunc(m.Finalizers, func(f string) bool { return f == providerFinalizer })
	return true, nil
}

// save sends merge patches with no precondition. One that changes the finalizers replaces the whole list,
// and so drops a finalizer that Muster added during the pass.
func (p provider) save(ctx context.Context, object *unstructured.Unstructured, m *awsMachine) error {
	old, err := read[awsMachine](object)
	if err != nil {
		return err
	}
	next := object.DeepCopy()
	next.SetFinalizers(m.Finalizers)
	next.SetAnnotations(m.Annotations)
	if m.Spec.InstanceID != "" {
		maps.Copy(next.Object["spec"].(map[string]any),
			map[string]any{"providerID": m.Spec.ProviderID, "instanceID": m.Spec.InstanceID})
	}
	if !equality.Semantic.DeepEqual(next, object) {
		if err := p.Patch(ctx, next, client.MergeFrom(object)); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if equality.Semantic.DeepEqual(old.Status, m.Status) {
		return nil
	}
	next = object.DeepCopy()
	if next.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&m.Status); err != nil {
		return err
	}
	return client.IgnoreNotFound(p.Status().Patch(ctx, next, client.MergeFrom(object)))
}
