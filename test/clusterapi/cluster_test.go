//go:build clusterapi

package clusterapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/go-logr/logr/funcr"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/internal/sandbox/kubelet/marker"
	"github.com/muster/muster/test/harness"
)

const (
	region       = "us-east-1"
	controlPlane = "control-plane"
)

// createCluster describes the tenant's cluster to Cluster API, as an installer would.
func (w *world) createCluster() {
	w.t.Helper()
	member := map[string]string{clusterv1.ClusterNameLabel: w.ClusterID}
	kubeconfig := &corev1.Secret{
		ObjectMeta: w.twinMeta(w.ClusterID + "-kubeconfig"),
		Type:       clusterv1.ClusterSecretType,
		Data:       map[string][]byte{"value": kubeconfigOf(w.t, w.Sandbox, coreUser)},
	}
	kubeconfig.Labels = member

	network := infraObject("AWSCluster", w.twinNamespace, w.ClusterID)
	network.SetAnnotations(map[string]string{clusterv1.ManagedByAnnotation: "installer"})
	network.Object["spec"] = map[string]any{"region": region}
	w.Create(kubeconfig, network)
	w.UpdateStatus(network, func() { network.Object["status"] = map[string]any{"ready": true} })

	cluster := &clusterv1.Cluster{ObjectMeta: w.twinMeta(w.ClusterID), Spec: clusterv1.ClusterSpec{
		InfrastructureRef: infraReference("AWSCluster", w.ClusterID),
	}}
	// Without a control-plane Machine the core neither drains nor deletes Nodes. This
	// one is paused, and stands for nothing.
	placeholder := &clusterv1.Machine{ObjectMeta: w.twinMeta(controlPlane), Spec: clusterv1.MachineSpec{
		ClusterName:       w.ClusterID,
		Bootstrap:         clusterv1.Bootstrap{DataSecretName: new("none")},
		InfrastructureRef: infraReference("AWSMachine", controlPlane),
	}}
	placeholder.Labels = map[string]string{clusterv1.ClusterNameLabel: w.ClusterID,
		clusterv1.MachineControlPlaneLabel: ""}
	placeholder.Annotations = map[string]string{clusterv1.PausedAnnotation: ""}
	w.Create(placeholder)
	w.UpdateStatus(placeholder, func() { placeholder.Status.NodeRef.Name = controlPlane })
	w.Create(cluster)
	w.Await(cluster, "to be reached", func() bool {
		return meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterRemoteConnectionProbeCondition) &&
			meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterControlPlaneInitializedCondition)
	})
}

func infraObject(kind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(infrastructure.WithKind(kind))
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

func infraReference(kind, name string) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: infrastructure.Group, Kind: kind, Name: name}
}

// startProvider runs the provider or its stand-in for the tenant, until stopProvider or the test's end.
func (w *world) startProvider() {
	w.t.Helper()
	if *realProvider != "" {
		w.stopProvider = w.startRealProvider()
	} else {
		w.stopProvider = w.startStandIn()
	}
	w.t.Cleanup(w.stopProvider)
}

// startControllers runs the controllers that add builds, in this process and under the provider's account.
func (w *world) startControllers(name string, add func(manager.Manager) error) (stop func()) {
	w.t.Helper()
	server, err := clientcmd.RESTConfigFromKubeConfig(kubeconfigOf(w.t, w.Sandbox, providerUser))
	must(w.t, err)
	server.QPS = -1
	log, err := w.Dir.OpenLog(w.Namespace + "-" + name)
	must(w.t, err)
	m, err := manager.New(server, manager.Options{
		Scheme: w.Client.Scheme(),
		Logger: funcr.New(func(_, line string) { _, _ = fmt.Fprintln(log, line) },
			funcr.Options{LogTimestamp: true}),
		Metrics:    metrics.Options{BindAddress: "0"},
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{w.twinNamespace: {}}},
		Controller: config.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 10},
	})
	must(w.t, err)
	must(w.t, add(m))
	ctx, cancel := context.WithCancel(w.t.Context())
	stopped := make(chan error)
	go func() { stopped <- m.Start(ctx) }()
	return sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-stopped, log.Close()); err != nil {
			w.t.Errorf("the %s: %v", name, err)
		}
	})
}

func (w *world) keys() aws.Credentials {
	all, err := w.Cloud.Credentials(w.t.Context(), w.Account)
	must(w.t, err)
	keys := all[cloudsim.AWS]
	return aws.Credentials{AccessKeyID: string(keys["aws_access_key_id"]),
		SecretAccessKey: string(keys["aws_secret_access_key"])}
}

// ec2 has the tenant's keys and the gateway's address, and reads no other configuration.
func (w *world) ec2() *ec2.Client {
	return ec2.New(ec2.Options{
		Region: region, BaseEndpoint: &w.gateway.URL,
		Credentials: credentials.StaticCredentialsProvider{Value: w.keys()},
	})
}

func (w *world) startApprover() {
	w.t.Helper()
	w.t.Cleanup(w.startControllers("approver", func(m manager.Manager) error {
		return builder.ControllerManagedBy(m).For(&certificatesv1.CertificateSigningRequest{}).
			Complete(approver{m.GetClient(), w.Cloud, w.Account})
	}))
}

// An approver approves the certificates of what Cluster API launched. Muster approves only
// for Machines that it runs.
type approver struct {
	client.Client
	cloud   control.Client
	account string
}

func (a approver) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var csr certificatesv1.CertificateSigningRequest
	if err := a.Get(ctx, request.NamespacedName, &csr); err != nil || len(csr.Status.Conditions) > 0 {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	instances, err := a.cloud.Instances(ctx, control.Scope{Account: a.account})
	if !slices.ContainsFunc(instances, func(i cloudsim.Instance) bool {
		return i.ID == csr.Labels[marker.Instance] && launchedByClusterAPI(i)
	}) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, harness.Approve(ctx, a.Client, &csr)
}
