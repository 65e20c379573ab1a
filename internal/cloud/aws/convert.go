package aws

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/cloud"
)

const usualCredentials = "aws-cloud-credentials"

func (provider) InfraKinds() cloud.InfraKinds {
	version := schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2"}
	return cloud.InfraKinds{
		Machine: version.WithKind("AWSMachine"), Template: version.WithKind("AWSMachineTemplate"),
		Cluster:   version.WithKind("AWSCluster"),
		Finalizer: "awsmachine.infrastructure.cluster.x-k8s.io",
	}
}

// infraSpec has the fields of an AWSMachine's spec that can be converted. Any other field blocks the
// hand-over, with a finding that names it.
type infraSpec struct {
	ProviderID string `json:"providerID,omitempty"`
	InstanceID string `json:"instanceID,omitempty"`

	AMI                infraImage        `json:"ami"`
	InstanceType       string            `json:"instanceType"`
	CPUOptions         infraCPU          `json:"cpuOptions,omitzero"`
	AdditionalTags     map[string]string `json:"additionalTags,omitempty"`
	IAMInstanceProfile string            `json:"iamInstanceProfile,omitempty"`
	// SSHKeyName is nil for the AWSCluster's key, and "" for none.
	SSHKeyName      *string       `json:"sshKeyName,omitempty"`
	MetadataOptions infraMetadata `json:"instanceMetadataOptions,omitzero"`

	Subnet               infraReference   `json:"subnet,omitzero"`
	SecurityGroups       []infraReference `json:"additionalSecurityGroups,omitempty"`
	PublicIP             *bool            `json:"publicIP,omitempty"`
	NetworkInterfaceType string           `json:"networkInterfaceType,omitempty"`
	PrivateDNSName       infraDNSName     `json:"privateDnsName,omitzero"`
	AssignPrimaryIPv6    string           `json:"assignPrimaryIPv6,omitempty"`

	RootVolume     *infraVolume  `json:"rootVolume,omitempty"`
	NonRootVolumes []infraVolume `json:"nonRootVolumes,omitempty"`

	Tenancy                 machinev1.InstanceTenancy `json:"tenancy,omitempty"`
	HostAffinity            string                    `json:"hostAffinity,omitempty"`
	HostID                  string                    `json:"hostID,omitempty"`
	DynamicHostAllocation   *infraHostAllocation      `json:"dynamicHostAllocation,omitempty"`
	PlacementGroupName      string                    `json:"placementGroupName,omitempty"`
	PlacementGroupPartition int32                     `json:"placementGroupPartition,omitempty"`

	MarketType            machinev1.MarketType `json:"marketType,omitempty"`
	SpotMarketOptions     *infraSpot           `json:"spotMarketOptions,omitempty"`
	CapacityReservationID string               `json:"capacityReservationId,omitempty"`
	ReservationPreference string               `json:"capacityReservationPreference,omitempty"`

	Ignition             *infraIgnition `json:"ignition,omitempty"`
	CloudInit            infraCloudInit `json:"cloudInit,omitzero"`
	UncompressedUserData bool           `json:"uncompressedUserData,omitempty"`
}

type (
	infraImage struct {
		ID string `json:"id,omitempty"`
	}
	infraCPU struct {
		ConfidentialCompute machinev1.AWSConfidentialComputePolicy `json:"confidentialCompute,omitempty"`
	}
	infraReference struct {
		ID      string             `json:"id,omitempty"`
		Filters []machinev1.Filter `json:"filters,omitempty"`
	}
	infraMetadata struct {
		Endpoint string `json:"httpEndpoint,omitempty"`
		IPv6     string `json:"httpProtocolIpv6,omitempty"`
		HopLimit int64  `json:"httpPutResponseHopLimit,omitempty"`
		Tokens   string `json:"httpTokens,omitempty"`
		Tags     string `json:"instanceMetadataTags,omitempty"`
	}
	infraDNSName struct {
		AAAARecord   bool   `json:"enableResourceNameDnsAAAARecord,omitempty"`
		ARecord      bool   `json:"enableResourceNameDnsARecord,omitempty"`
		HostnameType string `json:"hostnameType,omitempty"`
	}
	infraVolume struct {
		DeviceName    string `json:"deviceName,omitempty"`
		Size          int64  `json:"size"`
		Type          string `json:"type,omitempty"`
		IOPS          int64  `json:"iops,omitempty"`
		Throughput    int32  `json:"throughput,omitempty"`
		Encrypted     *bool  `json:"encrypted,omitempty"`
		EncryptionKey string `json:"encryptionKey,omitempty"`
	}
	infraHostAllocation struct {
		Tags map[string]string `json:"tags,omitempty"`
	}
	infraSpot struct {
		MaxPrice string `json:"maxPrice,omitempty"`
	}
	infraIgnition struct {
		StorageType string `json:"storageType,omitempty"`
		// Version is the Ignition version of the stub that fetches user data from a bucket.
		Version string `json:"version,omitempty"`
	}
	infraCloudInit struct {
		SkipSecretsManager bool   `json:"insecureSkipSecretsManager,omitempty"`
		Backend            string `json:"secureSecretsBackend,omitempty"`
	}
)

const (
	enabled, disabled = "enabled", "disabled"
	// plainUserData makes Cluster API pass user data on unchanged, as the Machine API does.
	plainUserData = "UnencryptedUserData"
)

// infraCluster is what an AWSCluster decides for its Machines.
type infraCluster struct {
	Region         string            `json:"region"`
	SSHKeyName     string            `json:"sshKeyName"`
	AdditionalTags map[string]string `json:"additionalTags"`
	Identity       struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
	} `json:"identityRef"`
	Network           infraNetwork  `json:"network"`
	Balancer          infraBalancer `json:"controlPlaneLoadBalancer"`
	SecondaryBalancer infraBalancer `json:"secondaryControlPlaneLoadBalancer"`
}

type infraBalancer struct {
	Name string `json:"name"`
	Type string `json:"loadBalancerType"`
}

// decodeLeniently decodes what it can and ignores errors. It is for objects that their CRD has already
// validated.
func decodeLeniently[T any](raw json.RawMessage) (v T) {
	_ = json.Unmarshal(raw, &v) // a part that does not decode reads as unset
	return v
}

// balancers returns the load balancers that a control-plane Machine belongs to.
func (c infraCluster) balancers() (all []machinev1.LoadBalancerReference) {
	kinds := map[string]machinev1.AWSLoadBalancerType{
		"": machinev1.ClassicLoadBalancerType, "classic": machinev1.ClassicLoadBalancerType,
		"elb": machinev1.ClassicLoadBalancerType, "nlb": machinev1.NetworkLoadBalancerType,
	}
	for _, lb := range []infraBalancer{c.Balancer, c.SecondaryBalancer} {
		if kind, ok := kinds[lb.Type]; ok && lb.Name != "" {
			all = append(all, machinev1.LoadBalancerReference{Name: lb.Name, Type: kind})
		}
	}
	return all
}

// identityProblem explains why the two APIs cannot be assumed to use the same AWS account. It returns
// "" if they can.
func (c infraCluster) identityProblem(credentials string) string {
	if kind := c.Identity.Kind; credentials == "" && kind != "" && kind != "AWSClusterControllerIdentity" {
		return "the AWSCluster acts as " + kind + " " + c.Identity.Name +
			", and Muster has not been told which Secret that stands for"
	}
	return ""
}

func (provider) Identify(spec json.RawMessage, providerID string) json.RawMessage {
	return withFields(spec,
		map[string]json.RawMessage{"providerID": encode(providerID), "instanceID": encode(path.Base(providerID))})
}

type infraStatus struct {
	State string    `json:"instanceState"`
	Host  infraHost `json:"dedicatedHost"`
}

type infraHost struct {
	ID string `json:"id"`
}

func (provider) ReadInfra(infra cloud.InfraSpec, rawStatus json.RawMessage, c cloud.InfraContext) cloud.InfraFacts {
	spec, status := decodeLeniently[infraSpec](infra.Spec), decodeLeniently[infraStatus](rawStatus)
	// The providerID has the zone that the instance is really in.
	var zone, id string
	if parts := strings.Split(spec.ProviderID, "/"); len(parts) > 2 {
		zone, id = parts[len(parts)-2], parts[len(parts)-1]
	}
	return cloud.InfraFacts{
		ProviderID: spec.ProviderID, ID: cmp.Or(id, spec.InstanceID), Host: status.Host.ID,
		State: status.State, Running: status.State == string(types.InstanceStateNameRunning),
		Type: spec.InstanceType, Region: decodeLeniently[infraCluster](c.Cluster).Region,
		Zone: cmp.Or(zone, infra.FailureDomain),
	}
}

func (provider) WriteInfraStatus(status json.RawMessage, s cloud.Status) json.RawMessage {
	fields := map[string]json.RawMessage{"instanceState": nil}
	if s.State != "" {
		fields["instanceState"] = encode(s.State)
	}
	if s.Host != "" {
		// Cluster API releases an allocated host only if it finds the host's ID here.
		fields["dedicatedHost"] = encode(infraHost{s.Host})
	}
	return withFields(status, fields)
}

// withFields sets an object's fields, and removes those given as nil. An object
// that needs no change comes back byte for byte, and an empty one as nil.
func withFields(raw json.RawMessage, set map[string]json.RawMessage) json.RawMessage {
	fields := map[string]json.RawMessage{}
	changed := false
	maps.Copy(fields, decodeLeniently[map[string]json.RawMessage](raw))
	for key, v := range set {
		changed = changed || !bytes.Equal(fields[key], v)
		fields[key] = v
		if v == nil {
			delete(fields, key)
		}
	}
	switch {
	case !changed:
		return raw
	case len(fields) == 0:
		return nil
	}
	return encode(fields)
}

// encode is for plain structs, strings and maps of them, which always encode.
func encode[T any](v T) json.RawMessage {
	raw, _ := json.Marshal(v)
	return raw
}
