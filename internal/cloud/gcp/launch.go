package gcp

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster/muster/internal/cloud"
)

const insertCall = "instances.insert"

func (a *account) Launch(ctx context.Context, r cloud.Request) (cloud.Instance, error) {
	request, err := a.insertRequest(r)
	if err != nil {
		return cloud.Instance{}, err
	}
	ref := cloud.Ref{Token: r.Token, Name: r.Machine.Name, Place: request.GetZone()}
	reply, err := call(ctx, a, insertCall, a.pace.writes, compute.NewInstancesRESTClient,
		func(c *compute.InstancesClient) (*compute.Operation, error) { return c.Insert(ctx, request, once) })
	if err == nil {
		err = operationFailure(insertCall, reply.Proto())
	}
	switch {
	case hasStatus(err, http.StatusConflict):
		return a.claim(ctx, ref, err)
	case err != nil:
		return cloud.Instance{}, blameSpec(err)
	case reply.Proto().GetTargetId() == 0:
		return cloud.Instance{}, cloud.Errorf(cloud.Unknown, "%s: the operation does not name its instance", insertCall)
	}
	ref.ID = strconv.FormatUint(reply.Proto().GetTargetId(), 10)
	i := a.sketch(ref)
	if finished(reply.Proto()) {
		// This is an earlier request's operation, and anything may have happened since.
		i.State, i.RawState = cloud.Indeterminate, ""
		found, _ := a.Lookup(ctx, []cloud.Ref{ref}) // without an answer, the ID is still certain
		for _, f := range found {
			if ref.Matches(f) {
				return f, nil
			}
		}
	}
	i.Clusters, i.Owner = []string{r.Machine.ClusterID}, r.Machine.Owner
	body := request.GetInstanceResource()
	i.Type, i.Spot = lastSegment(body.GetMachineType()), interruptible(body)
	return i, nil
}

func (a *account) insertRequest(r cloud.Request) (*computepb.InsertInstanceRequest, error) {
	s, err := parse(r.Machine)
	if err != nil {
		return nil, err
	}
	b := blueprint{spec: s}
	if json.Unmarshal(r.Choices, &b.choices) != nil || len(b.Images) != len(s.Disks) {
		return nil, cloud.Errorf(cloud.Blocked, "the launch's stored choices do not fit the providerSpec")
	}
	if b.Project != a.project {
		// A request ID means nothing in another project.
		return nil, cloud.Errorf(cloud.Blocked,
			"the launch was prepared for project %s, and the credentials now lead to %s", b.Project, a.project)
	}
	body, err := b.instance(r.Token, r.UserData)
	return &computepb.InsertInstanceRequest{Project: a.project, Zone: s.zone(), RequestId: &r.Token,
		InstanceResource: body}, err
}

// claim settles a conflict. The name may be held by this very launch, if the
// cloud has forgotten its request ID.
func (a *account) claim(ctx context.Context, ref cloud.Ref, conflict error) (cloud.Instance, error) {
	holder, err := a.get(ctx, ref.Place, ref.Name)
	switch {
	case err != nil:
		return cloud.Instance{}, cloud.Errorf(cloud.Unknown, "%v, and its holder cannot be read: %v", conflict, err)
	case holder.GetLabels()[cloud.TokenTag] == ref.Token:
		return a.observe(holder), nil
	}
	return cloud.Instance{}, cloud.Errorf(cloud.Blocked, "the name %s is taken in zone %s: %v", ref.Name, ref.Place,
		conflict)
}
