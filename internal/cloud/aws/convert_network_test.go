package aws

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
)

var networkContext = cloud.InfraContext{Cluster: []byte(`{"region": "us-east-1", "network": {
	"vpc": {"ipv6": {}}, "subnets": [
	{"id": "subnet-edge", "availabilityZone": "us-east-1-bos-1a", "zoneType": "local-zone"},
	{"id": "subnet-pods", "availabilityZone": "us-east-1a",
		"tags": {"sigs.k8s.io/cluster-api-provider-aws/association": "secondary"}},
	{"id": "public-a", "resourceID": "subnet-public", "availabilityZone": "us-east-1a", "isPublic": true},
	{"id": "subnet-a", "availabilityZone": "us-east-1a"},
	{"id": "subnet-b", "availabilityZone": "us-east-1b"}]}}`)}

// outline lists the severity and path of each finding.
func outline(found cloud.Findings) string {
	var parts []string
	for _, f := range found {
		parts = append(parts, string(f.Severity), strings.TrimPrefix(f.Path, cloud.SpecPath+"."))
	}
	return strings.Join(parts, " ")
}

func TestWhatClusterAPICouldNotLaunchIsBlocked(t *testing.T) {
	const byName = `"publicIp": true, "subnet": {"filters": [{"name": "tag:Name", "values": ["x"]}]},
		"placement": {"region": "us-east-1", "availabilityZone": %q}`
	tags := func(count int) string {
		var list []machinev1.TagSpecification
		for n := range count {
			list = append(list, machinev1.TagSpecification{Name: fmt.Sprint("k", n)})
		}
		return `"tags": ` + string(encode(list))
	}
	for _, c := range []struct {
		fields  string
		context cloud.InfraContext
		want    string
	}{
		{`"publicIp": true`, plainContext, "error publicIp"},
		{`"publicIp": true`, cloud.InfraContext{}, "warning publicIp"},
		{`"publicIp": true, "subnet": {"id": "subnet-a"}`, networkContext, "error publicIp"},
		{`"publicIp": true, "subnet": {"id": "subnet-public"}`, networkContext, ""},
		{fmt.Sprintf(byName, "us-east-1a"), networkContext, ""},
		{fmt.Sprintf(byName, "us-east-1b"), networkContext, "error publicIp"},
		{`"subnet": {}`, networkContext, "error subnet"},
		{`"securityGroups": []`, networkContext, "error securityGroups"},
		{tags(45), plainContext, ""},
		{tags(46), plainContext, "error tags"},
	} {
		if _, found := (provider{}).ToInfra(convertible(c.fields), c.context); outline(found) != c.want {
			t.Errorf("%.90s: want %q, got %v", c.fields, c.want, found)
		}
	}
}

func TestAPrimaryIPv6AddressNeedsAnAWSClusterWithIPv6(t *testing.T) {
	m := convertible("")
	m.Platform.Status.AWS = &configv1.AWSPlatformStatus{IPFamily: configv1.DualStackIPv6Primary}
	if _, found := (provider{}).ToInfra(m, plainContext); !strings.Contains(fmt.Sprint(found.Err()), "vpc.ipv6") {
		t.Errorf("without IPv6, got %v", found)
	}
	if _, found := (provider{}).ToInfra(m, networkContext); found != nil {
		t.Errorf("with IPv6, got %v", found)
	}
}

// Without a subnet, the Machine API would launch into the account's default VPC.
func TestAnAWSMachineWithoutASubnetComesBackWithTheAWSClusters(t *testing.T) {
	base, _ := provider{}.ToInfra(convertible(""), plainContext)
	for _, c := range []struct {
		zone   string
		public bool
		want   string
	}{
		{"", false, "subnet-a"}, {"us-east-1b", false, "subnet-b"}, {"us-east-1a", true, "subnet-public"},
		{"us-east-1b", true, "warning spec.subnet"},
	} {
		infra := cloud.InfraSpec{FailureDomain: c.zone, UserDataSecret: base.UserDataSecret,
			Spec: withFields(base.Spec, map[string]json.RawMessage{"subnet": nil, "publicIP": encode(c.public)})}
		raw, found := provider{}.FromInfra(infra, convertible(""), networkContext)
		subnet := decodeLeniently[machinev1.AWSMachineProviderConfig](raw).Subnet
		if got := idOf(subnet) + outline(found); got != c.want {
			t.Errorf("in zone %q, with publicIP %t: want %s, got %s", c.zone, c.public, c.want, got)
		}
	}
}
