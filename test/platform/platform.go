// Package platform gives a sandbox OpenShift's settings, for the tests and the benchmark that need them.
package platform

import (
	"context"
	"errors"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// DescribeAWS creates the settings without which the original does not start. It takes its endpoints from nowhere else.
func DescribeAWS(ctx context.Context, c client.Client, clusterID, endpoint string) error {
	aws := &configv1.AWSPlatformStatus{Region: "us-east-1"}
	for _, service := range []string{"ec2", "elasticloadbalancing", "sts"} {
		aws.ServiceEndpoints = append(aws.ServiceEndpoints,
			configv1.AWSServiceEndpoint{Name: service, URL: endpoint})
	}
	return errors.Join(
		Configure(ctx, c, "DNS", "dnses", &configv1.DNS{}),
		Configure(ctx, c, "Infrastructure", "infrastructures",
			&configv1.Infrastructure{Status: configv1.InfrastructureStatus{
				InfrastructureName: clusterID,
				PlatformStatus:     &configv1.PlatformStatus{Type: configv1.AWSPlatformType, AWS: aws},
			}}),
	)
}

// Configure creates one of OpenShift's settings, under a CRD with no schema:
// OpenShift's own would refuse an endpoint without TLS.
func Configure(ctx context.Context, c client.Client, kind, plural string, settings client.Object) error {
	err := c.Create(ctx, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + configv1.GroupName},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: configv1.GroupName, Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: configv1.GroupVersion.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object",
						XPreserveUnknownFields: new(true)},
				},
			}},
		},
	})
	if err != nil {
		return err
	}
	settings.SetName("cluster")
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := c.Create(ctx, settings)
		if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
			return false, nil
		}
		return true, err
	})
}
