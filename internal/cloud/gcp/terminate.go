package gcp

import (
	"context"
	"strconv"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster/muster/internal/cloud"
)

// Terminate deletes by name, which takes no precondition. So it first makes sure
// that the name's holder has the instance's ID and, in case that read was stale,
// that no deletion has freed the name for a namesake.
func (a *account) Terminate(ctx context.Context, i cloud.Instance) error {
	if i.State == cloud.Terminated {
		return nil
	}
	holder, err := a.get(ctx, i.Place, i.Name)
	if err != nil {
		return err
	}
	var past history
	if i.ID != "" {
		histories, err := a.histories(ctx, i.Place, []string{i.ID})
		if err != nil {
			return err
		}
		past = histories[i.ID]
	}
	unreadable := holder == nil || isNamesake(holder, i)
	gone := cloud.Errorf(cloud.NoSuchInstance, "instance %s is gone", i.Name)
	switch {
	case i.ID == "" && holder != nil:
		return cloud.Errorf(cloud.Blocked, "instance %s can be read again, and is checked before it is deleted", i.Name)
	case i.Missed && isNamesake(holder, i) && !past.launching():
		return gone
	case past.deletion() != nil,
		unreadable && operationFailure(insertCall, past.latest("insert")) != nil,
		isNamesake(holder, i) && !past.launching():
		return nil
	case unreadable && (holder != nil || !i.Missed):
		return cloud.Errorf(cloud.Blocked, "instance %s cannot be read just now, so it is not safe to delete by name",
			i.Name)
	case holder.GetDeletionProtection():
		return cloud.Errorf(
			cloud.Blocked,
			"instance %[1]s has deletionProtection; lift it with: gcloud compute instances update %[1]s --project %[2]s --zone %[3]s --no-deletion-protection",
			i.Name,
			a.project,
			i.Place,
		)
	}
	// There is no request ID: a repeat would replay a failed deletion instead of trying again.
	reply, err := call(ctx, a, deleteCall, a.pace.writes, compute.NewInstancesRESTClient,
		func(c *compute.InstancesClient) (*compute.Operation, error) {
			return c.Delete(ctx, &computepb.DeleteInstanceRequest{Project: a.project, Zone: i.Place, Instance: i.Name},
				once)
		})
	switch earlier := operationFailure(deleteCall, past.latest("delete")); {
	case absent(err) && i.Missed:
		return gone
	case absent(err):
		return nil
	case err != nil:
		return err
	case earlier != nil:
		return cloud.Errorf(cloud.Blocked, "trying again after a deletion failed: %v", earlier)
	}
	return operationFailure(deleteCall, reply.Proto())
}

// isNamesake reports whether the name is held by another instance than i.
func isNamesake(holder *computepb.Instance, i cloud.Instance) bool {
	return holder != nil && strconv.FormatUint(holder.GetId(), 10) != i.ID
}

// Release has nothing to do. Disks are created by the insert, and go with the
// instance unless the spec asks to keep them.
func (*account) Release(context.Context, cloud.Machine) error { return nil }
