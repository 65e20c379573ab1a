package aws

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/test/conformance"
)

const plainProviderSpec = `{"kind": "AWSMachineProviderConfig", "ami": {"id": "ami-1"}, "instanceType": "m6i.large",
	"placement": {"region": "us-east-1"}, "subnet": {"id": "subnet-1"}, "securityGroups": [{"id": "sg-1"}],
	"credentialsSecret": {"name": "aws-cloud-credentials"}, "userDataSecret": {"name": "user-data"},
	"metadataServiceOptions": {"authentication": "Optional"}}`

var plainContext = cloud.InfraContext{Cluster: []byte(`{"region": "us-east-1"}`)}

func convertible(fields string) cloud.Machine {
	return cloud.Machine{
		Name:      "a",
		ClusterID: "prod",
		ProviderSpec: withFields(
			[]byte(plainProviderSpec),
			decodeLeniently[map[string]json.RawMessage]([]byte("{"+fields+"}")),
		),
	}
}

// fieldPaths lists the leaves of a type as JSON spells them.
func fieldPaths(t reflect.Type, path string) (paths []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || path == "metadata" || strings.HasSuffix(path, "filters") {
		return []string{path}
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		paths = append(paths, fieldPaths(field.Type, strings.Trim(path+"."+name, "."))...)
	}
	return paths
}

// A field that a newer API adds fails this test until someone decides its fate.
func TestEveryProviderSpecFieldIsCarriedOrNamed(t *testing.T) {
	const (
		filters = `"filters": [{"name": "tag:Name", "values": ["x"]}]`
		host    = `"placement": {"region": "us-east-1", "tenancy": "host", "host": {"affinity": "DedicatedHost", "dedicatedHost": {%s}}}`
		dynamic = `"allocationStrategy": "Dynamic", "dynamicHostAllocation": {"tags": [{"name": "k", "value": "v"}]}`
	)
	ebs := func(fields string) string {
		return `"blockDevices": [{"deviceName": "/dev/sdb", "ebs": {"volumeSize": 50, ` + fields + `}}]`
	}
	type fate struct{ fields, paths, carriedAs string }
	fates := []fate{
		{
			`"apiVersion": "machine.openshift.io/v1beta1"`,
			"apiVersion kind",
			`"ignition":{"storageType":"UnencryptedUserData"}`,
		},
		{`"ami": {"id": "ami-2"}`, "ami.id", `"ami":{"id":"ami-2"}`},
		{`"instanceType": "c7g.large"`, "instanceType", `"instanceType":"c7g.large"`},
		{
			`"cpuOptions": {"confidentialCompute": "Disabled"}`,
			"cpuOptions.confidentialCompute",
			`"cpuOptions":{"confidentialCompute":"Disabled"}`,
		},
		{`"tags": [{"name": "k", "value": "v"}]`, "tags.name tags.value", `"additionalTags":{"k":"v"}`},
		{`"iamInstanceProfile": {"id": "p"}`, "iamInstanceProfile.id", `"iamInstanceProfile":"p"`},
		{`"userDataSecret": {"name": "other"}`, "userDataSecret.name", `"UserDataSecret":"other"`},
		{`"keyName": "k"`, "keyName", `"sshKeyName":"k"`},
		{`"publicIp": false`, "publicIp", `"publicIP":false`},
		{`"networkInterfaceType": "EFA"`, "networkInterfaceType", `"networkInterfaceType":"efa"`},
		{
			`"securityGroups": [{"id": "sg-2"}, {` + filters + `}]`,
			"securityGroups.id securityGroups.filters",
			`"additionalSecurityGroups":[{"id":"sg-2"},{"filters":[{"name":"tag:Name"`,
		},
		{`"subnet": {"id": "subnet-2"}`, "subnet.id", `"subnet":{"id":"subnet-2"}`},
		{`"subnet": {` + filters + `}`, "subnet.filters", `"subnet":{"filters":[{"name":"tag:Name","values":["x"]}]}`},
		{
			`"placement": {"region": "us-east-1", "availabilityZone": "us-east-1c"}`,
			"placement.availabilityZone",
			`"FailureDomain":"us-east-1c"`,
		},
		{
			fmt.Sprintf(host, `"id": "h-0123456789abcdef0"`),
			"placement.tenancy placement.host.affinity placement.host.dedicatedHost.id",
			`"tenancy":"host","hostAffinity":"host","hostID":"h-0123456789abcdef0"`,
		},
		{
			fmt.Sprintf(host, dynamic),
			"placement.host.dedicatedHost.allocationStrategy placement.host.dedicatedHost.dynamicHostAllocation.tags.name " +
				"placement.host.dedicatedHost.dynamicHostAllocation.tags.value",
			`"dynamicHostAllocation":{"tags":{"k":"v"}}`,
		},
		{
			ebs(`"volumeType": "gp3", "iops": 4000, "throughputMib": 200, "encrypted": true, "kmsKey": {"id": "key"}`),
			"blockDevices.deviceName blockDevices.ebs.volumeSize blockDevices.ebs.volumeType blockDevices.ebs.iops blockDevices.ebs.throughputMib blockDevices.ebs.encrypted blockDevices.ebs.kmsKey.id",
			`"nonRootVolumes":[{"deviceName":"/dev/sdb","size":50,"type":"gp3","iops":4000,"throughput":200,"encrypted":true,"encryptionKey":"key"}]`,
		},
		{
			ebs(`"encrypted": true, "kmsKey": {"arn": "arn:aws:kms:k"}`),
			"blockDevices.ebs.kmsKey.arn",
			`"encryptionKey":"arn:aws:kms:k"`,
		},
		{
			`"spotMarketOptions": {"maxPrice": "0.5"}, "marketType": "Spot"`,
			"spotMarketOptions.maxPrice marketType",
			`"marketType":"Spot","spotMarketOptions":{"maxPrice":"0.5"}`,
		},
		{
			`"metadataServiceOptions": {"authentication": "Required"}`,
			"metadataServiceOptions.authentication",
			`"httpTokens":"required"`,
		},
		{
			`"placementGroupName": "g", "placementGroupPartition": 2`,
			"placementGroupName placementGroupPartition",
			`"placementGroupName":"g","placementGroupPartition":2`,
		},
		{`"capacityReservationId": "cr-1"`, "capacityReservationId", `"capacityReservationId":"cr-1"`},

		{`"metadata": {"name": "x"}`, "metadata", ""},
		{`"ami": {"id": "ami-1", "arn": "arn:x"}`, "ami.arn", ""},
		{`"ami": {` + filters + `}`, "ami.filters", ""},
		{`"iamInstanceProfile": {"arn": "arn:x"}`, "iamInstanceProfile.arn", ""},
		{`"iamInstanceProfile": {` + filters + `}`, "iamInstanceProfile.filters", ""},
		{`"credentialsSecret": {"name": "other"}`, "credentialsSecret.name", ""},
		{`"deviceIndex": 1`, "deviceIndex", ""},
		{`"securityGroups": [{"id": "sg-1", "arn": "arn:x"}]`, "securityGroups.arn", ""},
		{`"subnet": {"id": "subnet-1", "arn": "arn:x"}`, "subnet.arn", ""},
		{`"placement": {"region": "eu-west-1"}`, "placement.region", ""},
		{`"loadBalancers": [{"name": "lb", "type": "network"}]`, "loadBalancers.name loadBalancers.type", ""},
		{`"blockDevices": [{"deviceName": "/dev/sdb", "noDevice": ""}]`, "blockDevices.noDevice", ""},
		{`"blockDevices": [{"deviceName": "/dev/sdb", "virtualName": "ephemeral0"}]`, "blockDevices.virtualName", ""},
		{ebs(`"deleteOnTermination": false`), "blockDevices.ebs.deleteOnTermination", ""},
		{ebs(`"kmsKey": {` + filters + `}`), "blockDevices.ebs.kmsKey.filters", ""},
		{`"blockDevices": [{"ebs": {"volumeSize": 4}}]`, "blockDevices.ebs.volumeSize", ""},
		{`"tags": [{"name": "k", "value": "a,b"}]`, "tags.value", ""},
		{fmt.Sprintf(host, `"id": "h-01234567"`), "placement.host.dedicatedHost.id", ""},
	}
	var decided []string
	for _, f := range fates {
		paths := strings.Fields(f.paths)
		decided = append(decided, paths...)
		m := convertible(f.fields)
		infra, found := provider{}.ToInfra(m, plainContext)
		if f.carriedAs == "" {
			blockers := found.Texts(cloud.SeverityError)
			named, _, _ := strings.Cut(strings.ReplaceAll(strings.Join(blockers, ""), "[0]", ""), ":")
			if len(blockers) != 1 || !strings.HasPrefix(cloud.SpecPath+"."+paths[0], named) {
				t.Errorf("%s: want one blocker that names it, got %q", paths[0], blockers)
			}
			continue
		}
		if found != nil || !strings.Contains(string(encode(infra)), f.carriedAs) {
			t.Errorf("%s: want %s, got %s and %v", paths[0], f.carriedAs, encode(infra), found)
		}
		requireSameLaunch(t, m, infra)
	}
	for _, path := range fieldPaths(reflect.TypeFor[machinev1.AWSMachineProviderConfig](), "") {
		if !slices.Contains(decided, path) {
			t.Errorf("nothing shows that %s is carried or blocks", path)
		}
	}
}

// requireSameLaunch takes a spec back, and compares what EC2 would be asked for.
func requireSameLaunch(t *testing.T, m cloud.Machine, infra cloud.InfraSpec) {
	t.Helper()
	request := func(m cloud.Machine) string {
		c, _ := parse(m)
		if c.MetadataServiceOptions.Authentication == "" {
			c.MetadataServiceOptions.Authentication = machinev1.MetadataServiceAuthenticationOptional
		}
		for _, d := range c.BlockDevices {
			if d.EBS != nil && value(d.EBS.VolumeSize) == 0 {
				d.EBS.VolumeSize = new(int64(usualVolumeSize))
			}
		}
		slices.SortStableFunc(c.BlockDevices, func(a, b machinev1.BlockDeviceMappingSpec) int {
			return strings.Compare(value(a.DeviceName), value(b.DeviceName))
		})
		queries := []string{
			queryFor(c.AMI).String(),
			queryFor(c.Subnet).String(),
			c.Placement.AvailabilityZone,
			c.region(),
			fmt.Sprint(c.hostTags()),
		}
		for _, group := range c.SecurityGroups {
			queries = append(queries, queryFor(group).String())
		}
		return strings.ReplaceAll(
			string(encode(launch{config: c, host: c.dedicatedHost().ID}.input()))+strings.Join(queries, ","),
			",",
			"\n",
		)
	}
	back, found := m, cloud.Findings(nil)
	if back.ProviderSpec, found = (provider{}).FromInfra(infra, m, cloud.InfraContext{}); found != nil {
		t.Errorf("%s does not come back: %v", infra.Spec, found)
	} else if diff := gocmp.Diff(request(m), request(back)); diff != "" {
		t.Errorf("%s comes back as another launch:\n%s", m.ProviderSpec, diff)
	}
}

func TestAWSMachineFields(t *testing.T) {
	base, _ := provider{}.ToInfra(convertible(""), plainContext)
	for fields, want := range map[string]string{
		`"hostAffinity": "default", "cloudInit": {}, "instanceID": "i-1", "uncompressedUserData": true`: "",
		`"rootVolume": {"deviceName": "/dev/xvda", "size": 20}`:                                         "",
		`"ignition": null, "cloudInit": {"insecureSkipSecretsManager": true}`:                           "",
		`"ignition": null, "cloudInit": {"secureSecretsBackend": "secrets-manager"}`:                    "warning spec.cloudInit",
		`"ignition": {"storageType": "ClusterObjectStore", "version": "2.3"}`:                           "warning spec.ignition.storageType",

		`"imageLookupOrg": "1", "networkInterfaces": ["eni-1"]`:                           "error spec.imageLookupOrg error spec.networkInterfaces",
		`"ami": {"eksLookupType": "AmazonLinux"}`:                                         "error spec.ami.eksLookupType error spec.ami.id",
		`"addedNextYear": 1`:                                                              "error spec.addedNextYear",
		`"cpuOptions": {"nestedVirtualization": "enabled"}`:                               "error spec.cpuOptions.nestedVirtualization",
		`"elasticIpPool": {"publicIpv4Pool": "p"}`:                                        "error spec.elasticIpPool",
		`"securityGroupOverrides": {"node": "sg-1"}`:                                      "error spec.securityGroupOverrides",
		`"ignition": {"storageType": "UnencryptedUserData", "proxy": {"httpProxy": "p"}}`: "error spec.ignition.proxy",
		`"cloudInit": {"secureSecretsBackend": "ssm-parameter-store"}`:                    "error spec.cloudInit.secureSecretsBackend",
		`"instanceMetadataOptions": {"httpPutResponseHopLimit": 2}`:                       "error spec.instanceMetadataOptions.httpPutResponseHopLimit",
		`"instanceMetadataOptions": {"httpProtocolIpv6": "enabled"}`:                      "error spec.instanceMetadataOptions.httpProtocolIpv6",
		`"privateDnsName": {"hostnameType": "resource-name"}`:                             "error spec.privateDnsName",
		`"assignPrimaryIPv6": "enabled"`:                                                  "error spec.assignPrimaryIPv6",
		`"capacityReservationPreference": "None"`:                                         "error spec.capacityReservationPreference",
		`"additionalTags": {"Name": "mine"}`:                                              "error spec.additionalTags[Name]",
		`"instanceType": 5`:                                                               "error spec.instanceType",
		`"hostAffinity": "host", "tenancy": "host"`:                                       "error spec",
	} {
		infra := base
		infra.Spec = withFields(base.Spec, decodeLeniently[map[string]json.RawMessage]([]byte("{"+fields+"}")))
		_, found := provider{}.FromInfra(infra, cloud.Machine{Name: "a", ClusterID: "prod"}, plainContext)
		var got []string
		for _, f := range found {
			got = append(got, string(f.Severity), f.Path)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: want %q, got %v", fields, want, found)
		}
	}
}

func TestWhatTheAWSClusterDecides(t *testing.T) {
	const balanced = `{"region": "us-east-1", "sshKeyName": "shared", "controlPlaneLoadBalancer": {"name": "int", "loadBalancerType": "nlb"}}`
	const role = `{"identityRef": {"kind": "AWSClusterRoleIdentity", "name": "r"}}`
	for name, c := range map[string]struct {
		fields  string
		context cloud.InfraContext
		blocked bool
	}{
		"its load balancers":      {`"loadBalancers": [{"name": "int", "type": "network"}]`, cloud.InfraContext{Cluster: []byte(balanced), ControlPlane: true}, false},
		"other load balancers":    {`"loadBalancers": [{"name": "ext", "type": "network"}]`, cloud.InfraContext{Cluster: []byte(balanced), ControlPlane: true}, true},
		"an unexplained identity": {``, cloud.InfraContext{Cluster: []byte(role)}, true},
		"an explained identity":   {`"credentialsSecret": {"name": "r"}`, cloud.InfraContext{Cluster: []byte(role), Credentials: "r"}, false},
	} {
		if _, found := (provider{}).ToInfra(convertible(c.fields), c.context); (found.Err() != nil) != c.blocked {
			t.Errorf("%s: got %v", name, found)
		}
	}
	raw, _ := provider{}.FromInfra(
		cloud.InfraSpec{Spec: []byte(`{}`)},
		convertible(`"credentialsSecret": null`),
		cloud.InfraContext{Cluster: []byte(balanced), ControlPlane: true},
	)
	got := decodeLeniently[machinev1.AWSMachineProviderConfig](raw)
	if value(got.KeyName) != "shared" || len(got.LoadBalancers) != 1 || got.CredentialsSecret != nil {
		t.Errorf("want the cluster's key and load balancer, and still no Secret; got %s", raw)
	}
}

func TestDualStackIsCarried(t *testing.T) {
	m := convertible("")
	m.Platform.Status.AWS = &configv1.AWSPlatformStatus{IPFamily: configv1.DualStackIPv6Primary}
	infra, _ := provider{}.ToInfra(m, plainContext)
	if spec := decodeLeniently[infraSpec](
		infra.Spec,
	); spec.AssignPrimaryIPv6 != enabled || !spec.PrivateDNSName.AAAARecord ||
		spec.MetadataOptions.IPv6 != enabled {
		t.Errorf("got %s", infra.Spec)
	}
	requireSameLaunch(t, m, infra)
}

func TestTheCorpusComesBackAsTheSameLaunch(t *testing.T) {
	carried := 0
	for _, manifest := range conformance.Corpus(t, provider{}) {
		infra, found := provider{}.ToInfra(manifest.Machine, cloud.InfraContext{})
		if found.Err() != nil {
			t.Logf("%s: %v", manifest.File, found.Err())
			continue
		}
		carried++
		requireSameLaunch(t, manifest.Machine, infra)
	}
	if t.Logf("%d were carried", carried); carried == 0 {
		t.Error("every manifest was blocked")
	}
}

func TestWhatClusterAPISettlesDifferentlyDrawsAWarning(t *testing.T) {
	infra, found := provider{}.ToInfra(convertible(`"metadataServiceOptions": {}`), plainContext)
	if got := found.Texts(cloud.SeverityWarning); len(got) != 1 || !strings.Contains(got[0], "IMDSv1") {
		t.Errorf("with no authentication set, got %v", found)
	}
	tagged := plainContext
	tagged.Cluster = withFields(
		tagged.Cluster,
		map[string]json.RawMessage{"additionalTags": encode(map[string]string{"team": "a"})},
	)
	_, found = provider{}.FromInfra(infra, cloud.Machine{Name: "a", ClusterID: "prod"}, tagged)
	if got := found.Texts(cloud.SeverityWarning); len(got) != 1 || !strings.Contains(got[0], `"team"`) {
		t.Errorf("with a tag on the AWSCluster, got %v", found)
	}
}
