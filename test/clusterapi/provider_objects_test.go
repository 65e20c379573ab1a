//go:build clusterapi

package clusterapi

import (
	"encoding/json"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

var infrastructure = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2"}

const instanceReady, groupsReady = "InstanceReady", "SecurityGroupsReady"

// awsMachine is the part of an AWSMachine that the stand-in uses. It shares no type
// with Muster, so that it cannot agree with a mistake of Muster's.
type awsMachine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              awsMachineSpec `json:"spec"`
	Status            struct {
		Ready          bool                       `json:"ready"`
		Interruptible  bool                       `json:"interruptible,omitempty"`
		InstanceState  types.InstanceStateName    `json:"instanceState,omitempty"`
		Addresses      []clusterv1.MachineAddress `json:"addresses,omitempty"`
		Conditions     []clusterv1.Condition      `json:"conditions,omitempty"`
		FailureReason  string                     `json:"failureReason,omitempty"`
		FailureMessage string                     `json:"failureMessage,omitempty"`
		Host           struct {
			ID string `json:"id"`
		} `json:"dedicatedHost,omitzero"`
	} `json:"status"`
}

type awsMachineSpec struct {
	ProviderID         string            `json:"providerID,omitempty"`
	InstanceID         string            `json:"instanceID,omitempty"`
	AMI                reference         `json:"ami"`
	InstanceType       string            `json:"instanceType"`
	IAMInstanceProfile string            `json:"iamInstanceProfile"`
	Subnet             reference         `json:"subnet"`
	PublicIP           *bool             `json:"publicIP"`
	SecurityGroups     []reference       `json:"additionalSecurityGroups"`
	AdditionalTags     map[string]string `json:"additionalTags"`
	SpotMarketOptions  *struct{}         `json:"spotMarketOptions"`
	HostAllocation     *struct{}         `json:"dynamicHostAllocation"`
	Metadata           struct {
		HopLimit int32                 `json:"httpPutResponseHopLimit"`
		Tokens   types.HttpTokensState `json:"httpTokens"`
	} `json:"instanceMetadataOptions"`
	Ignition *struct {
		StorageType string `json:"storageType"`
	} `json:"ignition"`
	CloudInit struct {
		SkipSecretsManager bool `json:"insecureSkipSecretsManager"`
	} `json:"cloudInit"`
}

type reference struct {
	ID      string `json:"id"`
	Filters []struct {
		Name   string   `json:"name"`
		Values []string `json:"values"`
	} `json:"filters"`
}

func (r reference) filters() (filters []types.Filter) {
	for _, f := range r.Filters {
		filters = append(filters, types.Filter{Name: &f.Name, Values: f.Values})
	}
	return filters
}

// awsCluster is the part of an AWSCluster that the stand-in uses.
type awsCluster struct {
	Spec struct {
		Network struct {
			Subnets []clusterSubnet `json:"subnets"`
		} `json:"network"`
	} `json:"spec"`
}

type clusterSubnet struct {
	ID     string `json:"id"`
	Zone   string `json:"availabilityZone"`
	Public bool   `json:"isPublic"`
}

func read[T any](object *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
}

// setCondition writes a condition of the old kind, which names no generation. A condition without a reason holds.
func (m *awsMachine) setCondition(kind clusterv1.ConditionType, reason, message string) {
	next := clusterv1.Condition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message,
		LastTransitionTime: metav1.Now()}
	if reason == "" || reason == clusterv1.PausedReason {
		next.Status = corev1.ConditionTrue
	}
	switch n := slices.IndexFunc(m.Status.Conditions, func(c clusterv1.Condition) bool { return c.Type == kind }); {
	case n < 0:
		m.Status.Conditions = append(m.Status.Conditions, next)
	case m.Status.Conditions[n].Reason != reason:
		m.Status.Conditions[n] = next
	}
}

// setPartOfReady sets one of the conditions that Ready sums up.
func (m *awsMachine) setPartOfReady(kind clusterv1.ConditionType, reason, message string) {
	m.setCondition(kind, reason, message)
	for _, c := range m.Status.Conditions {
		isPart := c.Type == instanceReady || c.Type == groupsReady
		if isPart && c.Status == corev1.ConditionFalse {
			reason, message = c.Reason, c.Message
		}
	}
	m.setCondition("Ready", reason, message)
}

func (m *awsMachine) reportsPaused() bool {
	return slices.ContainsFunc(m.Status.Conditions, func(c clusterv1.Condition) bool {
		return c.Type == clusterv1.PausedCondition && c.Status == corev1.ConditionTrue
	})
}

// noted returns what the provider has noted in one of its annotations.
func noted[T any](m *awsMachine, annotation string) (value T) {
	_ = json.Unmarshal([]byte(m.Annotations[annotation]), &value) // There is none at first.
	return value
}

func note[T any](m *awsMachine, annotation string, value T) {
	text, _ := json.Marshal(value) // Maps of strings always encode.
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, annotation, string(text))
}
