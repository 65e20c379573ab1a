package ec2sim_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

func inZone(zone string) edit {
	return func(in *ec2.RunInstancesInput) { in.Placement = &types.Placement{AvailabilityZone: &zone} }
}

func TestOpenShiftsRoleAllowsOnlyItsOwnActions(t *testing.T) {
	w := &world{t: t}
	config := w.config(true)
	config.OpenShiftRole = true
	w.serve(cloudsim.New(config, "key"))
	_, err := w.client.DescribeHosts(t.Context(), nil)
	wantCode(t, err, "UnauthorizedOperation")
	_, err = elb.NewFromConfig(w.sdkConfig("us-east-1", w.keys(cloudsim.DefaultAccount))).
		DeregisterInstancesFromLoadBalancer(t.Context(),
			&elb.DeregisterInstancesFromLoadBalancerInput{
				LoadBalancerName: new("a"),
				Instances:        []elbtypes.Instance{{InstanceId: new("i-1")}},
			})
	wantCode(t, err, "AccessDenied")

	w.model.Grant(cloudsim.Grant{Account: cloudsim.Account{Cloud: cloudsim.AWS, Name: cloudsim.DefaultAccount},
		Permission: "ec2:DescribeHosts"})
	_, err = w.client.DescribeHosts(t.Context(), nil)
	wantCode(t, err, "")
}

func TestADryRunChecksPermissionsAndParametersAndLaunchesNothing(t *testing.T) {
	w := unlimitedWorld(t)
	dry := func(in *ec2.RunInstancesInput) {
		in.DryRun, in.IamInstanceProfile = new(true), &types.IamInstanceProfileSpecification{Name: new("worker")}
	}
	_, err := w.run("a", dry)
	wantCode(t, err, "DryRunOperation")
	_, err = w.run("a", dry, func(in *ec2.RunInstancesInput) { in.KeyName = new("missing") })
	wantCode(t, err, "InvalidKeyPair.NotFound")
	for _, permission := range []string{"ec2:RunInstances", "ec2:CreateTags", "iam:PassRole"} {
		w.inject(cloudsim.Fault{Kind: cloudsim.Denied, Action: permission, Count: 1})
		_, err = w.run("a", dry)
		wantCode(t, err, "UnauthorizedOperation")
		if !strings.Contains(err.Error(), permission) {
			t.Errorf("%v does not name %s", err, permission)
		}
	}
	if launched := w.model.Instances(nil); len(launched) > 0 {
		t.Errorf("dry runs launched %v", launched)
	}
}

func TestTheLogTellsADryRunFromAChange(t *testing.T) {
	w := unlimitedWorld(t)
	ids := []string{w.launch("a")}
	w.advance(step)
	before, calls := w.model.Instances(nil), len(w.model.Calls(nil))
	tryBoth := func(want string) {
		t.Helper()
		_, err := w.client.CreateTags(t.Context(), &ec2.CreateTagsInput{DryRun: new(true), Resources: ids,
			Tags: []types.Tag{{Key: new("team"), Value: new("platform")}}})
		wantCode(t, err, want)
		_, err = w.client.TerminateInstances(t.Context(),
			&ec2.TerminateInstancesInput{DryRun: new(true), InstanceIds: ids})
		wantCode(t, err, want)
	}
	tryBoth("DryRunOperation")
	w.inject(cloudsim.Fault{Kind: cloudsim.Denied, Action: "ec2:CreateTags"})
	w.inject(cloudsim.Fault{Kind: cloudsim.Denied, Action: "ec2:TerminateInstances"})
	tryBoth("UnauthorizedOperation")
	if after := w.model.Instances(nil); !reflect.DeepEqual(after, before) {
		t.Errorf("dry runs left %+v", after)
	}
	for _, c := range w.model.Calls(nil)[calls:] {
		if c.Mutating || !c.DryRun {
			t.Errorf("a dry run is logged as %+v", c)
		}
	}
}

func TestWithAZoneDownOnlyCallsThatNameOtherZonesWork(t *testing.T) {
	w := unlimitedWorld(t)
	down, up := w.launch("a", inZone("us-east-1a")), w.launch("b", inZone("us-east-1b"))
	w.inject(cloudsim.Fault{Kind: cloudsim.ZoneOutage, Zone: "us-east-1a"})
	for _, in := range []ec2.DescribeInstancesInput{
		{}, {InstanceIds: []string{up, down}}, {Filters: []types.Filter{{Name: new("instance-id"), Values: []string{up}}}},
	} {
		_, err := w.describe(in)
		wantCode(t, err, "Unavailable")
	}
	_, err := w.run("c", inZone("us-east-1a"))
	wantCode(t, err, "Unavailable")
	wantCode(t, w.terminate(up, down), "Unavailable")

	_, err = w.describe(ec2.DescribeInstancesInput{InstanceIds: []string{up, w.launch("c", inZone("us-east-1b"))}})
	wantCode(t, err, "")
	wantCode(t, w.terminate(up), "")
}

func TestTheReadsOfALoadBalancerAPIShareOneQuota(t *testing.T) {
	w := newWorld(t)
	client := elbv2.NewFromConfig(w.sdkConfig("us-east-1", w.keys(cloudsim.DefaultAccount)))
	for range 40 {
		_, err := client.DescribeLoadBalancers(t.Context(), nil)
		wantCode(t, err, "")
	}
	_, err := client.DescribeTargetGroups(t.Context(), nil)
	wantCode(t, err, "Throttling")
}

func TestAllInstanceTypesAreListedInPages(t *testing.T) {
	w := unlimitedWorld(t)
	got, count := map[string]string{}, 0
	for pages := ec2.NewDescribeInstanceTypesPaginator(w.client, nil); pages.HasMorePages(); count++ {
		page, err := pages.NextPage(t.Context())
		wantCode(t, err, "")
		for _, info := range page.InstanceTypes {
			var gpus int32
			if info.GpuInfo != nil {
				gpus = *info.GpuInfo.Gpus[0].Count
			}
			got[string(info.InstanceType)] = fmt.Sprint(
				*info.VCpuInfo.DefaultVCpus,
				*info.MemoryInfo.SizeInMiB>>10,
				gpus,
				info.ProcessorInfo.SupportedArchitectures,
			)
		}
	}
	for name, want := range map[string]string{
		"m6i.metal": "128 512 0 [x86_64]", "c5.9xlarge": "36 72 0 [x86_64]", "m7g.medium": "1 4 0 [arm64]",
		"t3.medium": "2 4 0 [x86_64]", "r7i.metal-24xl": "96 768 0 [x86_64]", "g5.48xlarge": "192 768 8 [x86_64]",
		"p3.2xlarge": "8 61 1 [x86_64]", "m5.3xlarge": "",
	} {
		if got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
	if count < 2 {
		t.Errorf("%d types came in one page", len(got))
	}
}
