package ec2sim_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/ec2sim"
)

const step = 10 * time.Second

// A world is a simulator, on a clock that the test moves, and the real SDK.
type world struct {
	t         *testing.T
	model     *cloudsim.Model
	simulator cloudsim.Simulator
	server    *httptest.Server
	client    *ec2.Client
	elapsed   atomic.Int64
}

func newWorld(t *testing.T) *world {
	w := &world{t: t}
	w.serve(cloudsim.New(w.config(false), "key"))
	return w
}

func unlimitedWorld(t *testing.T) *world {
	w := &world{t: t}
	w.serve(cloudsim.New(w.config(true), "key"))
	return w
}

func (w *world) config(unlimited bool) cloudsim.Config {
	now := func() time.Time { return time.Unix(1_800_000_000, w.elapsed.Load()) }
	return cloudsim.Config{Now: now, Boot: step, Shutdown: step, Unlimited: unlimited}
}

func (w *world) serve(model *cloudsim.Model) {
	w.model, w.simulator = model, ec2sim.New(model)
	w.server = httptest.NewServer(w.simulator)
	w.t.Cleanup(w.server.Close)
	w.client = ec2.NewFromConfig(w.sdkConfig("us-east-1", w.keys(cloudsim.DefaultAccount)))
}

func (w *world) keys(account string) aws.Credentials {
	secret := w.simulator.Credentials(account)
	return aws.Credentials{
		AccessKeyID:     string(secret["aws_access_key_id"]),
		SecretAccessKey: string(secret["aws_secret_access_key"]),
	}
}

func (w *world) sdkConfig(region string, keys aws.Credentials) aws.Config {
	return aws.Config{
		Region: region, BaseEndpoint: &w.server.URL, HTTPClient: w,
		Credentials: credentials.StaticCredentialsProvider{Value: keys},
		Retryer:     func() aws.Retryer { return aws.NopRetryer{} },
	}
}

// Do hides the body's WriteTo, which fails once the SDK has closed the body and so
// can cut off an answer that came quickly.
func (w *world) Do(r *http.Request) (*http.Response, error) {
	r.Body = io.NopCloser(io.LimitReader(r.Body, r.ContentLength))
	return w.server.Client().Do(r)
}

func (w *world) advance(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) inject(f cloudsim.Fault) { wantCode(w.t, w.model.Inject(f), "") }

type edit = func(*ec2.RunInstancesInput)

func (w *world) run(token string, edits ...edit) ([]types.Instance, error) {
	in := &ec2.RunInstancesInput{
		ClientToken:  &token,
		ImageId:      new("ami-1"),
		InstanceType: "m5.large",
		MinCount:     new(int32(1)),
		MaxCount:     new(int32(1)),
		TagSpecifications: []types.TagSpecification{
			{ResourceType: "instance", Tags: []types.Tag{{Key: new("Name"), Value: &token}}},
		},
	}
	for _, edit := range edits {
		edit(in)
	}
	out, err := w.client.RunInstances(w.t.Context(), in)
	if err != nil {
		return nil, err
	}
	return out.Instances, nil
}

func (w *world) launch(token string, edits ...edit) string {
	w.t.Helper()
	instances, err := w.run(token, edits...)
	wantCode(w.t, err, "")
	return *instances[0].InstanceId
}

func counts(least, most int32) edit {
	return func(in *ec2.RunInstancesInput) { in.MinCount, in.MaxCount = &least, &most }
}

func (w *world) describe(in ec2.DescribeInstancesInput) ([]types.Instance, error) {
	var found []types.Instance
	out, err := w.client.DescribeInstances(w.t.Context(), &in)
	if err != nil {
		return nil, err
	}
	for _, r := range out.Reservations {
		found = append(found, r.Instances...)
	}
	return found, nil
}

func (w *world) wantMatches(want int, filter string, values ...string) {
	w.t.Helper()
	found, err := w.describe(ec2.DescribeInstancesInput{Filters: []types.Filter{{Name: &filter, Values: values}}})
	if err != nil || len(found) != want {
		w.t.Errorf("%s=%v matches %d instances, %v; want %d", filter, values, len(found), err, want)
	}
}

func (w *world) terminate(ids ...string) error {
	_, err := w.client.TerminateInstances(w.t.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids})
	return err
}

// wantCode takes "" for success.
func wantCode(t *testing.T, err error, want string) {
	t.Helper()
	if e, ok := errors.AsType[smithy.APIError](err); ok && e.ErrorCode() == want || err == nil && want == "" {
		return
	}
	t.Fatalf("got %v, want the code %q", err, want)
}

func TestAClientTokenLaunchesOncePerZone(t *testing.T) {
	w := unlimitedWorld(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { _, _ = w.run("a") })
	}
	wg.Wait()
	id := w.launch("a")
	w.wantMatches(1, "client-token", "a")

	_, err := w.run("a", func(in *ec2.RunInstancesInput) { in.InstanceType = "m5.xlarge" })
	wantCode(t, err, "IdempotentParameterMismatch")
	w.launch(
		"a",
		func(in *ec2.RunInstancesInput) { in.Placement = &types.Placement{AvailabilityZone: new("us-east-1c")} },
	)
	w.wantMatches(2, "client-token", "a")

	wantCode(t, w.terminate(id), "")
	w.advance(step)
	_, err = w.run("a")
	wantCode(t, err, "IdempotentInstanceTerminated")
}

func TestTokensAndCredentialsSurviveARestart(t *testing.T) {
	w := newWorld(t)
	id, keys := w.launch("a"), w.keys("x")
	saved, err := w.model.Save()
	wantCode(t, err, "")
	model, err := cloudsim.Load(w.config(false), saved)
	wantCode(t, err, "")
	w.serve(model)
	if again := w.launch("a"); again != id || w.keys("x") != keys {
		t.Errorf("after a restart the token gave %s, want %s, or the keys changed", again, id)
	}
}

func TestABatchIsNumberedAndFilledAsFarAsPossible(t *testing.T) {
	w := newWorld(t)
	w.inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Skip: 3, Count: 1})
	for range 2 {
		instances, err := w.run("a", counts(2, 5))
		wantCode(t, err, "")
		var indexes []int32
		for _, i := range instances {
			indexes = append(indexes, *i.AmiLaunchIndex)
		}
		if !slices.Equal(indexes, []int32{0, 1, 2}) {
			t.Errorf("the launch indexes are %v", indexes)
		}
	}
	w.inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Skip: 1, Count: 1})
	_, err := w.run("b", counts(2, 2))
	wantCode(t, err, "InsufficientInstanceCapacity")
	w.wantMatches(0, "client-token", "b")
	w.launch("b", counts(2, 2))
	w.wantMatches(2, "client-token", "b")
}

func TestLagHidesANewInstanceEvenFromWrites(t *testing.T) {
	w := newWorld(t)
	w.inject(cloudsim.Fault{Kind: cloudsim.Lag, Delay: step})
	w.inject(cloudsim.Fault{Kind: cloudsim.SearchLag, Delay: 2 * step})
	id := w.launch("a")
	_, err := w.describe(ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	wantCode(t, err, "InvalidInstanceID.NotFound")
	wantCode(t, w.terminate(id), "InvalidInstanceID.NotFound")
	w.advance(step)
	w.wantMatches(1, "instance-id", id, "i-unknown")
	w.wantMatches(0, "client-token", "a")
	w.advance(step)
	w.wantMatches(1, "client-token", "a")
}

func TestATombstoneLosesItsTagsAndThenGoes(t *testing.T) {
	w := newWorld(t)
	w.inject(cloudsim.Fault{Kind: cloudsim.LateFailure})
	id := w.launch("a")
	w.wantMatches(1, "tag:Name", "a")
	w.advance(step)
	w.wantMatches(0, "tag:Name", "a")
	found, err := w.describe(ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	wantCode(t, err, "")
	if i := found[0]; i.State.Name != "terminated" || *i.StateReason.Code != "Server.InsufficientInstanceCapacity" ||
		i.PrivateIpAddress != nil {
		t.Errorf("got %+v", i)
	}
	w.advance(time.Hour)
	w.wantMatches(0, "instance-id", id)
}

func TestOneBadIDTerminatesNothing(t *testing.T) {
	w := newWorld(t)
	wantCode(t, w.terminate(w.launch("a"), "i-unknown"), "InvalidInstanceID.NotFound")
	w.wantMatches(1, "instance-state-name", "pending")
}

func TestFiltersHaveWildcardsAndCase(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"web.1", "web-22", "web*"} {
		w.launch(name)
	}
	for pattern, want := range map[string]int{"web*": 3, `web\*`: 1, "web.?": 1, "WEB*": 0, "web": 0} {
		w.wantMatches(want, "tag:Name", pattern)
	}
}

func TestPagesMayBeEmptyAndMissNothing(t *testing.T) {
	w := newWorld(t)
	w.launch("other", counts(20, 20))
	w.launch("wanted", counts(2, 2))
	var sizes []int
	found := 0
	pages := ec2.NewDescribeInstancesPaginator(w.client, &ec2.DescribeInstancesInput{
		MaxResults: new(int32(5)), Filters: []types.Filter{{Name: new("tag:Name"), Values: []string{"wanted"}}},
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(t.Context())
		wantCode(t, err, "")
		sizes = append(sizes, len(page.Reservations))
		for _, r := range page.Reservations {
			found += len(r.Instances)
		}
	}
	if found != 2 || len(sizes) != 5 || !slices.Contains(sizes[:4], 0) {
		t.Errorf("found %d instances in pages of %v reservations", found, sizes)
	}
}

func TestBadDescribesAreRefused(t *testing.T) {
	w := newWorld(t)
	for code, in := range map[string]ec2.DescribeInstancesInput{
		"InvalidParameterCombination": {InstanceIds: []string{"i-1"}, MaxResults: new(int32(5))},
		"InvalidInstanceID.Malformed": {InstanceIds: []string{"worker"}},
		"InvalidParameterValue":       {Filters: []types.Filter{{Name: new("colour"), Values: []string{"blue"}}}},
		"InvalidPaginationToken":      {NextToken: new("!")},
		"FilterLimitExceeded":         {Filters: []types.Filter{{Name: new("instance-id"), Values: slices.Repeat([]string{"i-1"}, 201)}}},
	} {
		_, err := w.describe(in)
		wantCode(t, err, code)
	}
}

func TestBadLaunchesAreRefused(t *testing.T) {
	w := unlimitedWorld(t)
	device := func(ebs types.EbsBlockDevice) []types.BlockDeviceMapping {
		return []types.BlockDeviceMapping{{DeviceName: new("/dev/xvda"), Ebs: &ebs}}
	}
	for _, c := range []struct {
		code string
		edit edit
	}{
		{"UnknownParameter", func(in *ec2.RunInstancesInput) { in.KernelId = new("aki-1") }},
		{"UnknownParameter", func(in *ec2.RunInstancesInput) { in.Placement = &types.Placement{SpreadDomain: new("a")} }},
		{"MissingParameter", func(in *ec2.RunInstancesInput) { in.ImageId = nil }},
		{"InvalidParameterValue", counts(2, 1)},
		{"InvalidParameterValue", func(in *ec2.RunInstancesInput) { in.UserData = new("not base64") }},
		{"InvalidParameterValue", func(in *ec2.RunInstancesInput) { in.Placement = &types.Placement{Tenancy: "Host"} }},
		{"InvalidParameterValue", func(in *ec2.RunInstancesInput) { in.Placement = &types.Placement{AvailabilityZone: new("eu-west-1a")} }},
		{"InvalidParameterValue", func(in *ec2.RunInstancesInput) { in.TagSpecifications[0].Tags[0].Key = new("aws:x") }},
		{"InvalidParameterCombination", func(in *ec2.RunInstancesInput) { in.Placement = &types.Placement{HostId: new("h-1")} }},
		{"InvalidParameterCombination", func(in *ec2.RunInstancesInput) {
			in.BlockDeviceMappings = device(types.EbsBlockDevice{VolumeType: "gp2", Iops: new(int32(0))})
		}},
		{"InvalidParameterDependency", func(in *ec2.RunInstancesInput) {
			in.BlockDeviceMappings = device(types.EbsBlockDevice{KmsKeyId: new("")})
		}},
	} {
		_, err := w.run("a", c.edit)
		wantCode(t, err, c.code)
	}
	w.wantMatches(0, "client-token", "a")
	_, err := w.client.DescribeVolumes(t.Context(), nil)
	wantCode(t, err, "InvalidAction")
}

func TestLaunchesHaveAQuotaOfFiveAndTwoASecond(t *testing.T) {
	w := newWorld(t)
	for _, allowed := range []int{5, 2} {
		for range allowed {
			w.launch("a")
		}
		_, err := w.run("a")
		wantCode(t, err, "RequestLimitExceeded")
		w.advance(time.Second)
	}
}

func TestOnlyTheRightKeysSeeAnAccountsRegion(t *testing.T) {
	w := newWorld(t)
	w.launch("a")
	role, token := ec2sim.WebIdentity(w.model, cloudsim.DefaultAccount)
	assume := func(token string) (*sts.AssumeRoleWithWebIdentityOutput, error) {
		return sts.NewFromConfig(w.sdkConfig("us-east-1", aws.Credentials{})).AssumeRoleWithWebIdentity(t.Context(),
			&sts.AssumeRoleWithWebIdentityInput{RoleArn: &role, RoleSessionName: new("test"), WebIdentityToken: &token})
	}
	_, err := assume("wrong")
	wantCode(t, err, "InvalidIdentityToken")
	out, err := assume(token)
	wantCode(t, err, "")
	own, session := w.keys(cloudsim.DefaultAccount), out.Credentials
	for _, c := range []struct {
		region string
		keys   aws.Credentials
		code   string
		sees   int
	}{
		{"us-east-1", own, "", 1},
		{"eu-west-1", own, "", 0},
		{"us-east-1", w.keys("other"), "", 0},
		{"us-east-1", aws.Credentials{AccessKeyID: own.AccessKeyID, SecretAccessKey: w.keys("other").SecretAccessKey}, "AuthFailure", 0},
		{"us-east-1", aws.Credentials{AccessKeyID: "nobody", SecretAccessKey: own.SecretAccessKey}, "AuthFailure", 0},
		{"us-east-1", aws.Credentials{AccessKeyID: *session.AccessKeyId, SecretAccessKey: *session.SecretAccessKey}, "AuthFailure", 0},
		{"us-east-1", aws.Credentials{AccessKeyID: *session.AccessKeyId, SecretAccessKey: *session.SecretAccessKey, SessionToken: *session.SessionToken}, "", 1},
	} {
		w.client = ec2.NewFromConfig(w.sdkConfig(c.region, c.keys))
		found, err := w.describe(ec2.DescribeInstancesInput{})
		if wantCode(t, err, c.code); len(found) != c.sees {
			t.Errorf("%s in %s sees %d instances, want %d", c.keys.AccessKeyID, c.region, len(found), c.sees)
		}
	}
}
