package ec2sim_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/ec2sim"
)

func (w *world) instance(id string) types.Instance {
	w.t.Helper()
	found, err := w.describe(ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	wantCode(w.t, err, "")
	return found[0]
}

func (w *world) interfacesOf(instance string) []types.NetworkInterface {
	w.t.Helper()
	out, err := w.client.DescribeNetworkInterfaces(w.t.Context(), &ec2.DescribeNetworkInterfacesInput{
		Filters: []types.Filter{{Name: new("attachment.instance-id"), Values: []string{instance}}},
	})
	wantCode(w.t, err, "")
	return out.NetworkInterfaces
}

func groupIDs(groups []types.GroupIdentifier) (ids []string) {
	for _, g := range groups {
		ids = append(ids, *g.GroupId)
	}
	return ids
}

func tagMap(list []types.Tag) map[string]string {
	tags := map[string]string{}
	for _, t := range list {
		tags[*t.Key] = *t.Value
	}
	return tags
}

func TestAnInstanceHasOneInterfaceUntilItEnds(t *testing.T) {
	w := unlimitedWorld(t)
	w.launch("other")
	id := w.launch("a", func(in *ec2.RunInstancesInput) {
		in.SecurityGroupIds = []string{"sg-1"}
		in.TagSpecifications = append(in.TagSpecifications, types.TagSpecification{
			ResourceType: "network-interface", Tags: []types.Tag{{Key: new("k"), Value: new("v")}},
		})
	})
	nics, i := w.interfacesOf(id), w.instance(id)
	if len(nics) != 1 {
		t.Fatalf("it has %d interfaces", len(nics))
	}
	nic := nics[0]
	if *nic.NetworkInterfaceId != *i.NetworkInterfaces[0].NetworkInterfaceId || *nic.Attachment.InstanceId != id ||
		*nic.PrivateDnsName != *i.PrivateDnsName || !slices.Equal(groupIDs(nic.Groups), []string{"sg-1"}) ||
		!maps.Equal(tagMap(nic.TagSet), map[string]string{"k": "v"}) {
		t.Errorf("its interface is %+v", nic)
	}

	byID := &ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: []string{*nic.NetworkInterfaceId}}
	_, err := w.client.DescribeNetworkInterfaces(t.Context(), byID)
	wantCode(t, err, "")
	wantCode(t, w.terminate(id), "")
	w.advance(2 * step)
	_, err = w.client.DescribeNetworkInterfaces(t.Context(), byID)
	wantCode(t, err, "InvalidNetworkInterfaceID.NotFound")
	if left := w.interfacesOf(id); len(left) > 0 {
		t.Errorf("%d interfaces outlived it", len(left))
	}
}

func TestSecurityGroupsAreReplacedThroughTheInterface(t *testing.T) {
	w := unlimitedWorld(t)
	id := w.launch("a")
	defaults, err := w.client.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{
		Filters: []types.Filter{{Name: new("group-name"), Values: []string{"default"}}},
	})
	wantCode(t, err, "")
	usual := []string{*defaults.SecurityGroups[0].GroupId}
	for _, c := range []struct {
		groups, want []string
		code         string
	}{
		{nil, usual, "InvalidParameterCombination"},
		{[]string{"sg-1", "sg-missing"}, usual, "InvalidGroup.NotFound"},
		{[]string{"sg-1", "sg-2"}, []string{"sg-1", "sg-2"}, ""},
		{[]string{"sg-3"}, []string{"sg-3"}, ""},
	} {
		_, err := w.client.ModifyNetworkInterfaceAttribute(t.Context(), &ec2.ModifyNetworkInterfaceAttributeInput{
			NetworkInterfaceId: w.interfacesOf(id)[0].NetworkInterfaceId, Groups: c.groups,
		})
		wantCode(t, err, c.code)
		if got := groupIDs(w.instance(id).SecurityGroups); !slices.Equal(got, c.want) {
			t.Errorf("after asking for %q the groups are %q, want %q", c.groups, got, c.want)
		}
	}
}

func TestMetadataOptionsChangeOneByOneOnARunningInstance(t *testing.T) {
	w := unlimitedWorld(t)
	id := w.launch("a", func(in *ec2.RunInstancesInput) {
		in.MetadataOptions = &types.InstanceMetadataOptionsRequest{HttpTokens: "required"}
	})
	setHops := func(hops int32) error {
		_, err := w.client.ModifyInstanceMetadataOptions(t.Context(),
			&ec2.ModifyInstanceMetadataOptionsInput{InstanceId: &id, HttpPutResponseHopLimit: &hops})
		return err
	}
	wantCode(t, setHops(2), "IncorrectInstanceState")
	w.advance(step)
	wantCode(t, setHops(65), "InvalidParameterValue")
	if hops := *w.instance(id).MetadataOptions.HttpPutResponseHopLimit; hops != 1 {
		t.Errorf("the hop limit is %d, want the default of 1", hops)
	}
	wantCode(t, setHops(2), "")
	if o := w.instance(id).MetadataOptions; *o.HttpPutResponseHopLimit != 2 || o.HttpTokens != "required" ||
		o.HttpEndpoint != "enabled" || o.HttpProtocolIpv6 != "disabled" || o.InstanceMetadataTags != "disabled" {
		t.Errorf("the options are %+v", o)
	}
}

func TestDeleteTagsComparesAValueOnlyIfOneIsGiven(t *testing.T) {
	w := unlimitedWorld(t)
	id := w.launch("a")
	w.advance(step)
	resources := []string{id, *w.instance(id).BlockDeviceMappings[0].Ebs.VolumeId,
		*w.interfacesOf(id)[0].NetworkInterfaceId}
	var tags []types.Tag
	for _, key := range []string{"Name", "any", "same", "other", "empty"} {
		tags = append(tags, types.Tag{Key: &key, Value: new("v")})
	}
	_, err := w.client.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: resources, Tags: tags})
	wantCode(t, err, "")
	remove := func(want map[string]string, tags ...types.Tag) {
		t.Helper()
		_, err := w.client.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: resources, Tags: tags})
		wantCode(t, err, "")
		stored, _ := w.model.Instance(id)
		for n, got := range []map[string]string{
			tagMap(w.instance(id).Tags), ec2sim.Volumes(stored)[0].Tags, tagMap(w.interfacesOf(id)[0].TagSet),
		} {
			if !maps.Equal(got, want) {
				t.Errorf("%s has the tags %v, want %v", resources[n], got, want)
			}
		}
	}
	remove(map[string]string{"Name": "v", "other": "v", "empty": "v"},
		types.Tag{Key: new("any")}, types.Tag{Key: new("same"), Value: new("v")}, types.Tag{Key: new("absent")},
		types.Tag{Key: new("other"), Value: new("w")}, types.Tag{Key: new("empty"), Value: new("")})
	remove(nil)
}

func TestOpenShiftsRoleCannotChangeARunningInstance(t *testing.T) {
	w := &world{t: t}
	config := w.config(true)
	config.OpenShiftRole = true
	w.serve(cloudsim.New(config, "key"))
	id := w.launch("a")
	w.advance(step)
	nic := w.instance(id).NetworkInterfaces[0].NetworkInterfaceId
	for action, call := range map[string]func() error{
		"DescribeNetworkInterfaces": func() error { return errorOf(w.client.DescribeNetworkInterfaces(t.Context(), nil)) },
		"DeleteTags": func() error {
			return errorOf(w.client.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: []string{id}}))
		},
		"ModifyInstanceMetadataOptions": func() error {
			return errorOf(w.client.ModifyInstanceMetadataOptions(t.Context(),
				&ec2.ModifyInstanceMetadataOptionsInput{InstanceId: &id, HttpTokens: "required"}))
		},
		"ModifyNetworkInterfaceAttribute": func() error {
			return errorOf(w.client.ModifyNetworkInterfaceAttribute(t.Context(),
				&ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: nic, Groups: []string{"sg-1"}}))
		},
	} {
		wantCode(t, call(), "UnauthorizedOperation")
		w.model.Grant(cloudsim.Grant{Account: cloudsim.Account{Cloud: cloudsim.AWS, Name: cloudsim.DefaultAccount},
			Permission: "ec2:" + action})
		wantCode(t, call(), "")
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestASubnetIsFoundByAFilterOnItsID(t *testing.T) {
	out, err := unlimitedWorld(t).client.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{
		Filters: []types.Filter{{Name: new("subnet-id"), Values: []string{"subnet-1", "subnet-missing"}}},
	})
	wantCode(t, err, "")
	if len(out.Subnets) != 1 || *out.Subnets[0].SubnetId != "subnet-1" {
		t.Errorf("found %+v", out.Subnets)
	}
}

func TestAnImageGivesTheSizeOfItsRootSnapshot(t *testing.T) {
	out, err := unlimitedWorld(t).client.DescribeImages(t.Context(),
		&ec2.DescribeImagesInput{ImageIds: []string{"ami-1"}})
	wantCode(t, err, "")
	image := out.Images[0]
	if root := image.BlockDeviceMappings[0]; *root.DeviceName != *image.RootDeviceName || *root.Ebs.VolumeSize != 2 {
		t.Errorf("the first device is %s, of %d GiB", *root.DeviceName, *root.Ebs.VolumeSize)
	}
}
