//go:build clusterapi

package clusterapi

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A templateSizer stands in for the provider's AWSMachineTemplate controller, which writes the size of an
// instance into the status of a template that a Cluster owns.
type templateSizer struct {
	client.Client
	cloud *ec2.Client
}

func (s templateSizer) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	template := infraObject("AWSMachineTemplate", "", "")
	if err := s.Get(ctx, request.NamespacedName, template); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	_, paused := template.GetAnnotations()[clusterv1.PausedAnnotation]
	owned := slices.ContainsFunc(template.GetOwnerReferences(), func(o metav1.OwnerReference) bool {
		return o.Kind == clusterv1.ClusterKind
	})
	if paused || !owned || template.Object["status"] != nil {
		return reconcile.Result{}, nil
	}
	name, _, _ := unstructured.NestedString(template.Object, "spec", "template", "spec", "instanceType")
	found, err := s.cloud.DescribeInstanceTypes(ctx,
		&ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{types.InstanceType(name)}})
	if err != nil {
		return reconcile.Result{}, err
	}
	size, sized := found.InstanceTypes[0], template.DeepCopy()
	memory := resource.NewQuantity(*size.MemoryInfo.SizeInMiB<<20, resource.BinarySI)
	sized.Object["status"] = map[string]any{"capacity": map[string]any{
		"cpu": fmt.Sprint(*size.VCpuInfo.DefaultVCpus), "memory": memory.String(),
	}}
	return reconcile.Result{}, client.IgnoreNotFound(s.Status().Patch(ctx, sized, client.MergeFrom(template)))
}
