package aws

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	configv1 "github.com/openshift/api/config/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func TestEachFeatureReachesTheRequest(t *testing.T) {
	type parameters = map[string]string
	const nic, root, second = "NetworkInterface.1.", "BlockDeviceMapping.1.", "BlockDeviceMapping.2."
	const market, reservation = "InstanceMarketOptions.", "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId"
	for name, c := range map[string]struct {
		changes string
		family  configv1.IPFamilyType
		want    parameters
	}{
		"plain": {changes: `{keyName: "", publicIp: null}`, want: parameters{
			"ClientToken": "c0ffee00-0000-4000-8000-000000000001", "MinCount": "1", "MaxCount": "1", "UserData": "Ym9vdA==",
			"Placement.AvailabilityZone": "us-east-1b", nic + "DeviceIndex": "0", nic + "DeleteOnTermination": "true",
			"TagSpecification.1.ResourceType": "instance", "TagSpecification.2.ResourceType": "volume",
			"KeyName": absent, nic + "AssociatePublicIpAddress": absent, market + "MarketType": absent, "MetadataOptions.HttpTokens": absent,
		}},
		"key and profile": {changes: `{keyName: ops, iamInstanceProfile: {id: worker}}`, want: parameters{"KeyName": "ops", "IamInstanceProfile.Name": "worker"}},
		"profile by ARN":  {changes: `iamInstanceProfile: {arn: "arn:p"}`, want: parameters{"IamInstanceProfile.Arn": "arn:p", "IamInstanceProfile.Name": absent}},
		"a subnet ID decides the zone": {changes: `subnet: {id: subnet-1}`, want: parameters{
			nic + "SubnetId": "subnet-1", "Placement.AvailabilityZone": "us-east-1a",
		}},
		"default subnet and group": {changes: `{subnet: {}, securityGroups: []}`, want: parameters{
			"Placement.AvailabilityZone": "us-east-1b", nic + "SecurityGroupId.1": absent,
		}},
		"groups, one matching nothing": {
			changes: `securityGroups: [{id: sg-b}, {filters: [{name: "tag:Name", values: [missing]}]}, {id: sg-a}, {id: sg-b}]`,
			want:    parameters{nic + "SecurityGroupId.1": "sg-a", nic + "SecurityGroupId.2": "sg-b", nic + "SecurityGroupId.3": absent},
		},
		"no public IP": {changes: `publicIp: false`, want: parameters{nic + "AssociatePublicIpAddress": "false"}},
		"carrier IP":   {changes: wavelength, want: parameters{nic + "AssociateCarrierIpAddress": "true", nic + "AssociatePublicIpAddress": absent}},
		"ENA":          {changes: `networkInterfaceType: ENA`, want: parameters{nic + "InterfaceType": "interface"}},
		"EFA":          {changes: `networkInterfaceType: EFA`, want: parameters{nic + "InterfaceType": "efa"}},
		"volumes": {
			changes: `blockDevices:
- ebs: {volumeType: gp3, volumeSize: 120, iops: 4000, throughputMib: 250, encrypted: true, kmsKey: {id: key, arn: ignored}}
- {deviceName: /dev/sdb, ebs: {volumeType: gp2, volumeSize: 9, iops: 300, deleteOnTermination: false, encrypted: true, kmsKey: {arn: "arn:k"}}}`,
			want: parameters{
				root + "DeviceName": "/dev/xvda", root + "Ebs.VolumeSize": "120", root + "Ebs.Iops": "4000", root + "Ebs.Throughput": "250",
				root + "Ebs.Encrypted": "true", root + "Ebs.KmsKeyId": "key",
				second + "DeviceName": "/dev/sdb", second + "Ebs.Iops": absent, second + "Ebs.DeleteOnTermination": "true", second + "Ebs.KmsKeyId": "arn:k",
			},
		},
		"other devices": {
			changes: `blockDevices: [{deviceName: /dev/sda}, {deviceName: /dev/sdb, virtualName: ephemeral0}, {deviceName: /dev/sdc, noDevice: ""}]`,
			want:    parameters{root + "VirtualName": "ephemeral0", second + "DeviceName": "/dev/sdc", second + "NoDevice": ""},
		},
		"spot": {changes: `spotMarketOptions: {}`, want: parameters{
			market + "MarketType": "spot", market + "SpotOptions.SpotInstanceType": "one-time",
			market + "SpotOptions.InstanceInterruptionBehavior": "terminate", market + "SpotOptions.MaxPrice": absent,
		}},
		"spot by market type": {changes: `marketType: Spot`, want: parameters{market + "MarketType": "spot"}},
		"spot price":          {changes: `spotMarketOptions: {maxPrice: "0.12"}`, want: parameters{market + "SpotOptions.MaxPrice": "0.12"}},
		"reservation":         {changes: `{marketType: OnDemand, capacityReservationId: cr-1}`, want: parameters{reservation: "cr-1", market + "MarketType": absent}},
		"capacity block":      {changes: `{marketType: CapacityBlock, capacityReservationId: cr-1}`, want: parameters{reservation: "cr-1", market + "MarketType": "capacity-block"}},
		"dedicated":           {changes: `placement: {region: us-east-1, tenancy: dedicated}`, want: parameters{"Placement.Tenancy": "dedicated"}},
		"any host":            {changes: onHost(`{affinity: AnyAvailable}`), want: parameters{"Placement.Affinity": "default", "Placement.HostId": absent}},
		"host and group": {
			changes: onHost(`{affinity: DedicatedHost, dedicatedHost: {id: h-1}}`) + "\nplacementGroupName: g\nplacementGroupPartition: 3",
			want: parameters{
				"Placement.Tenancy": "host", "Placement.Affinity": "host", "Placement.HostId": "h-1",
				"Placement.GroupName": "g", "Placement.PartitionNumber": "3", "Placement.AvailabilityZone": "us-east-1b",
			},
		},
		"SEV-SNP":    {changes: `cpuOptions: {confidentialCompute: AMDEncryptedVirtualizationNestedPaging}`, want: parameters{"CpuOptions.AmdSevSnp": "enabled"}},
		"no SEV-SNP": {changes: `cpuOptions: {confidentialCompute: Disabled}`, want: parameters{"CpuOptions.AmdSevSnp": "disabled"}},
		"IMDSv2":     {changes: `metadataServiceOptions: {authentication: Required}`, want: parameters{"MetadataOptions.HttpTokens": "required"}},
		"IPv4 first": {family: configv1.DualStackIPv4Primary, want: parameters{
			"MetadataOptions.HttpProtocolIpv6": "enabled", "PrivateDnsNameOptions.HostnameType": "resource-name",
			"PrivateDnsNameOptions.EnableResourceNameDnsARecord": "true", "PrivateDnsNameOptions.EnableResourceNameDnsAAAARecord": "true",
			nic + "PrimaryIpv6": absent,
		}},
		"IPv6 first": {family: configv1.DualStackIPv6Primary, want: parameters{nic + "PrimaryIpv6": "true", nic + "Ipv6AddressCount": "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.changes)
			r.machine.Platform = awsPlatform(configv1.AWSPlatformStatus{IPFamily: c.family})
			wantParameters(t, r.sent("RunInstances", func() { r.boot() }), c.want)
		})
	}
}

const wavelength = `{publicIp: true, subnet: {}, placement: {region: us-east-1, availabilityZone: us-east-1-wl1-bos-wlz-1}}`

func TestTagsLayerSpecOverPlatformAndIdentityOverBoth(t *testing.T) {
	r := newRig(
		t,
		`tags: [{name: team, value: spec}, {name: Name, value: x}, {name: kubernetes.io/cluster/sandbox, value: shared}]`,
	)
	r.machine.Platform = awsPlatform(configv1.AWSPlatformStatus{ResourceTags: []configv1.AWSResourceTag{
		{Key: "team", Value: "platform"}, {Key: "site", Value: "east"}, {Key: hostTag, Value: "h-1"},
	}})
	i := r.boot()
	want := map[string]string{
		"team": "spec", "site": "east", "Name": "worker-a", "kubernetes.io/cluster/sandbox": "owned",
		cloud.OwnerTag: r.machine.Owner, cloud.TokenTag: i.Token,
	}
	if diff := cmp.Diff(want, i.Tags); diff != "" {
		t.Error(diff)
	}
}

func TestAnImageFilterPicksTheNewestAvailable(t *testing.T) {
	r := newRig(t, `{ami: {filters: [{name: name, values: ["rhcos-*"]}]}, blockDevices: [{ebs: {}}]}`)
	item := func(id, state, date string) string {
		return "<item><imageId>" + id + "</imageId><imageState>" + state + "</imageState><creationDate>" + date +
			"T00:00:00.000Z</creationDate><rootDeviceName>/dev/" + id + "</rootDeviceName></item>"
	}
	r.answer(
		"DescribeImages",
		http.StatusOK,
		"<R><imagesSet>"+item("ami-c", "available", "2025-01-01")+item("ami-b", "available", "2025-03-01")+
			item("ami-d", "pending", "2025-04-01")+item("ami-a", "available", "2025-02-01")+"</imagesSet></R>",
	)
	request, err := r.request()
	must(t, err)
	var chosen choices
	must(t, json.Unmarshal(request.Choices, &chosen))
	if chosen.Image != "ami-b" || chosen.RootDevice != "/dev/ami-b" {
		t.Errorf("chose %+v, want ami-b", chosen)
	}
}

// Intents outlive releases, so this form must stay readable.
func TestLaunchObeysStoredChoices(t *testing.T) {
	r := newRig(t, "")
	stored := `{"image":"ami-old","subnet":"subnet-old","zone":"us-east-1a","groups":["sg-old"]}`
	form := r.sent("RunInstances", func() {
		_, err := r.account.Launch(
			t.Context(),
			cloud.Request{Machine: r.machine, Token: r.Token(), Choices: []byte(stored)},
		)
		must(t, err)
	})
	wantParameters(t, form, map[string]string{
		"ImageId": "ami-old", "NetworkInterface.1.SubnetId": "subnet-old",
		"Placement.AvailabilityZone": "us-east-1a", "NetworkInterface.1.SecurityGroupId.1": "sg-old",
	})
}

func TestResolveCachesAnswersAndNeverFailures(t *testing.T) {
	r := newRig(t, `{publicIp: true, blockDevices: [{ebs: {}}]}`)
	resolve := func() { _, _ = r.request() }
	all := []string{"DescribeImages", "DescribeSubnets", "DescribeSecurityGroups", "DescribeAvailabilityZones"}
	r.Inject(cloudsim.Fault{Kind: cloudsim.Throttle, Count: 1})
	for _, want := range [][]string{all[:1], all, nil} {
		if got := r.actions(resolve); !slices.Equal(got, want) {
			t.Errorf("Resolve called %v, want %v", got, want)
		}
	}
	r.Advance(searchTTL)
	if got := r.actions(resolve); !slices.Equal(got, all[:3]) {
		t.Errorf("later, Resolve called %v, want %v", got, all[:3])
	}
}

func TestWhatDoesNotExistIsNamed(t *testing.T) {
	const nothing = `{filters: [{name: "tag:Name", values: [missing]}]}`
	for _, c := range []struct {
		changes string
		class   cloud.Class
		field   string
	}{
		{`ami: {id: ami-missing}`, cloud.Invalid, "ami"},
		{`{ami: {id: ami-missing}, blockDevices: [{ebs: {}}]}`, cloud.Invalid, "ami"},
		{`instanceType: m6i.huge`, cloud.Invalid, "instanceType"},
		{`subnet: {id: subnet-missing}`, cloud.Invalid, "subnet"},
		{`subnet: {filters: [{name: colour, values: [blue]}]}`, cloud.Invalid, "subnet"},
		{`securityGroups: [{id: sg-missing}]`, cloud.Invalid, "securityGroups"},
		{`keyName: missing`, cloud.Invalid, "keyName"},
		{`placementGroupName: missing`, cloud.Invalid, "placementGroupName"},
		{`capacityReservationId: cr-missing`, cloud.Invalid, "capacityReservationId"},
		{`blockDevices: [{ebs: {volumeType: gp3, iops: 5}}]`, cloud.Invalid, "blockDevices"},
		{onHost(`{dedicatedHost: {id: h-missing}}`), cloud.Invalid, "placement.host"},
		{dynamicHost + `instanceType: m6i.huge`, cloud.Invalid, "instanceType"},
		{dynamicHost + `keyName: missing`, cloud.Invalid, "keyName"},
		{`ami: ` + nothing, cloud.Blocked, "ami"},
		{`subnet: ` + nothing, cloud.Blocked, "subnet"},
		{`securityGroups: [` + nothing + `]`, cloud.Blocked, "securityGroups"},
		{`iamInstanceProfile: {id: missing}`, cloud.Blocked, "iamInstanceProfile"},
	} {
		r := newRig(t, c.changes)
		_, err := r.tryLaunch()
		wantError(t, err, c.class, "providerSpec.value."+c.field+": ")
		r.WantNothingLeft()
	}
}

func TestLaunchErrorClasses(t *testing.T) {
	for _, c := range []struct {
		status int
		code   string
		want   cloud.Class
	}{
		{500, "InsufficientHostCapacity", cloud.NoCapacity},
		{400, "InsufficientFreeAddressesInSubnet", cloud.NoCapacity},
		{400, "Unsupported", cloud.NoCapacity},
		{400, "InstanceLimitExceeded", cloud.Quota},
		{400, "MaxSpotInstanceCountExceeded", cloud.Quota},
		{503, "RequestLimitExceeded", cloud.Throttled},
		{403, "UnauthorizedOperation", cloud.Unauthorised},
		{400, "RequestExpired", cloud.Unauthorised},
		{400, "InvalidParameterCombination", cloud.Invalid},
		{400, "InvalidAMIID.Unavailable", cloud.Blocked},
		// The spec found its subnet by a filter, which may find another.
		{400, "InvalidSubnetID.NotFound", cloud.Blocked},
		{400, "SomethingNew", cloud.Blocked},
		{400, "IdempotentParameterMismatch", cloud.Unknown},
		{400, "IdempotentInstanceTerminated", cloud.Unknown},
		{409, "Conflict", cloud.Unknown},
		{500, "InternalError", cloud.Unknown},
		{500, "InvalidParameterValue", cloud.Unknown},
	} {
		r := newRig(t, "")
		r.answer("RunInstances", c.status, ec2Error(c.code, "No."))
		_, err := r.tryLaunch()
		wantError(t, err, c.want, "RunInstances: "+c.code+": No.")
	}
}

func TestAnAnswerThatIsNotEC2sProvesNothing(t *testing.T) {
	for status, body := range map[int]string{200: "", 201: "<R><instancesSet>", 302: "", 400: "<html></html>", 502: "bad gateway"} {
		r := newRig(t, "")
		r.answer("RunInstances", status, body)
		_, err := r.tryLaunch()
		wantError(t, err, cloud.Unknown, "RunInstances: ")
	}
}

func TestMessagesLeaveOutWhatChangesEachTime(t *testing.T) {
	r := newRig(t, "")
	r.answer(
		"RunInstances",
		http.StatusForbidden,
		ec2Error("UnauthorizedOperation", "Not allowed. Encoded authorization failure message: x1Y2"),
	)
	if _, err := r.tryLaunch(); err == nil || strings.Contains(err.Error(), "x1Y2") ||
		!strings.HasPrefix(err.Error(), "RunInstances: UnauthorizedOperation: Not allowed.") {
		t.Errorf("got %v", err)
	}
}

func TestRefusalsBeforeAnythingIsSentAreDefinite(t *testing.T) {
	r := newRig(t, "")
	request, err := r.request()
	must(t, err)
	launch := func(edit func(*cloud.Request)) error {
		edited := request
		edit(&edited)
		_, err := r.account.Launch(t.Context(), edited)
		return err
	}
	wantError(
		t,
		launch(func(r *cloud.Request) { r.UserData = []byte(strings.Repeat("x", maxUserData+1)) }),
		cloud.Blocked,
		"userDataSecret",
	)
	wantError(t, launch(func(r *cloud.Request) { r.Choices = nil }), cloud.Blocked, "choices")
	wantError(t, launch(func(r *cloud.Request) { r.Token = "" }), cloud.Blocked, "token")

	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	r.Env["AWS_ENDPOINT_URL"] = closed.URL
	r.restart()
	wantError(t, launch(func(*cloud.Request) {}), cloud.Blocked, "cannot reach")
	r.WantNothingLeft()
}

func TestALaunchThatCannotHaveItsTurnInTimeIsThrottled(t *testing.T) {
	r := newRig(t, "")
	r.Env[quotaScaleVariable] = "0.01" // one launch a minute
	r.restart()
	r.boot()
	request, err := r.request()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if calls := r.actions(func() { _, err = r.account.Launch(ctx, request) }); len(calls) > 0 {
		t.Errorf("Launch called %v", calls)
	}
	wantError(t, err, cloud.Throttled, "RunInstances")
}

func TestShape(t *testing.T) {
	for name, want := range map[string]cloud.InstanceSize{
		"r5.xlarge":     {VCPUs: 4, MemoryMiB: 32768, Arch: "amd64"},
		"m6g.large":     {VCPUs: 2, MemoryMiB: 8192, Arch: "arm64"},
		"g4dn.12xlarge": {VCPUs: 48, MemoryMiB: 196608, GPUs: 4, GPUResource: "nvidia.com/gpu", Arch: "amd64"},
	} {
		r := newRig(t, "instanceType: "+name)
		calls := r.actions(func() {
			for range 2 {
				if got, err := r.account.InstanceSize(t.Context(), r.machine); err != nil || got != want {
					t.Errorf("%s has the shape %+v, %v; want %+v", name, got, err, want)
				}
			}
		})
		if len(calls) != 1 {
			t.Errorf("two Shapes called %v", calls)
		}
	}
	r := newRig(t, "instanceType: missing")
	_, err := r.account.InstanceSize(t.Context(), r.machine)
	wantError(t, err, cloud.Invalid, "providerSpec.value.instanceType: ")
}

func TestLateFailuresAreClassedByTheirCause(t *testing.T) {
	for ebs, want := range map[string]cloud.Class{
		`{volumeSize: 1}`: cloud.Invalid, `{encrypted: true, kmsKey: {id: missing}}`: cloud.Blocked,
	} {
		i := newRig(t, "blockDevices: [{ebs: "+ebs+"}]").boot()
		if i.LaunchFailure == nil || i.LaunchFailure.Class != want {
			t.Errorf("%s failed with %+v, want %s", ebs, i.LaunchFailure, want)
		}
	}
}

func manyTags(count int) string {
	var list []string
	for n := range count {
		list = append(list, fmt.Sprintf("{name: t%d, value: v}", n))
	}
	return "tags: [" + strings.Join(list, ",") + "]"
}

func TestASpecWithNoRoomForMustersTagsIsKeptUpAndNotLaunched(t *testing.T) {
	r := newRig(t, manyTags(48))
	if spec, err := r.Provider.Parse(r.machine); err != nil || len(spec.Warnings) != 1 {
		t.Errorf("Parse warns %q, with error %v", spec.Warnings, err)
	}
	_, err := r.tryLaunch()
	wantError(t, err, cloud.Invalid, "providerSpec.value.tags")
	id := r.plant(1)[0].ID
	must(t, r.account.Sync(t.Context(), r.machine, r.lookup(id)))
	if got := len(r.lookup(id).Tags); got != maxTags {
		t.Errorf("the adopted instance has %d tags", got)
	}
}
