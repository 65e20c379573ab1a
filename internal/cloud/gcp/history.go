package gcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster/muster/internal/cloud"
)

const (
	deleteCall = "instances.delete"
	// termsPerFilter keeps a filter, and so a URL, short.
	termsPerFilter = 20
)

// stopCauses describes the system events that stop an instance.
var stopCauses = map[string]string{
	"compute.instances.preempted":                  "preempted by Compute Engine",
	"compute.instances.hostError":                  "stopped by a host error",
	"compute.instances.terminateOnHostMaintenance": "stopped for host maintenance",
	"compute.instances.guestTerminate":             "shut down from inside",
}

// A history is the operations on the instance with one ID, oldest first. Finished operations expire,
// so a missing operation proves nothing.
type history []*computepb.Operation

func finished(op *computepb.Operation) bool { return op.GetStatus() == computepb.Operation_DONE }

// latest returns the last operation of a type, or nil.
func (h history) latest(kind string) *computepb.Operation {
	for _, op := range slices.Backward(h) {
		if op.GetOperationType() == kind {
			return op
		}
	}
	return nil
}

// deletion returns the delete operation that has succeeded, or else one that is still running, or nil.
func (h history) deletion() *computepb.Operation {
	var best *computepb.Operation
	for _, op := range h {
		if op.GetOperationType() == "delete" && operationFailure(deleteCall, op) == nil && !finished(best) {
			best = op
		}
	}
	return best
}

func (h history) launching() bool {
	insert := h.latest("insert")
	return insert != nil && !finished(insert)
}

// applyTo updates the state and reason of an instance that is not running, from its operations. It
// reports whether they show neither a deletion nor a failed launch.
func (h history) applyTo(i *cloud.Instance, started time.Time) (onlyStopped bool) {
	deletion := h.deletion()
	failure := blameSpec(operationFailure(insertCall, h.latest("insert")))
	switch {
	case deletion != nil:
		// A deletion is checked first, because deleting an instance early also makes its insert fail.
		i.State, i.Reason = cloud.Terminating, "deleted by "+cmp.Or(deletion.GetUser(), "an unknown user")
	case failure != nil && started.IsZero():
		i.State, i.Reason, i.LaunchFailure = cloud.Broken, failure.Error(), cloud.Classify(failure)
	default:
		i.Reason = cmp.Or(h.stopCause(started), i.Reason)
		return true
	}
	return false
}

// inferState fills in the state of an instance that cannot be read, from its operations. It returns
// false if they prove nothing about the instance's present state.
func (h history) inferState(i cloud.Instance) (cloud.Instance, bool) {
	if insert := h.latest("insert"); insert != nil {
		i.Token = cmp.Or(i.Token, insert.GetClientOperationId())
		i.Created = parseTime(insert.GetInsertTime())
	}
	onlyStopped := h.applyTo(&i, time.Time{})
	switch {
	case onlyStopped:
		return i, h.launching()
	case i.LaunchFailure != nil || finished(h.deletion()):
		i.State, i.RawState = cloud.Terminated, statusDeleted
	default:
		i.RawState = statusStopping
	}
	return i, true
}

// stopCause returns the system event that stopped an instance since it last started, or "".
func (h history) stopCause(started time.Time) string {
	for _, op := range slices.Backward(h) {
		if cause, ok := stopCauses[op.GetOperationType()]; ok && !parseTime(op.GetInsertTime()).Before(started) {
			return cause
		}
	}
	return ""
}

// histories returns the histories of instances in one zone, by ID.
func (a *account) histories(ctx context.Context, zone string, ids []string) (map[string]history, error) {
	var terms []string
	for _, id := range ids {
		// IDs are stored where anyone may edit them, and one bad term would fail the whole call.
		if n, err := strconv.ParseUint(id, 10, 64); err == nil {
			terms = append(terms, fmt.Sprintf("(targetId = %d)", n))
		}
	}
	ops, err := a.operations(ctx, zone, terms)
	slices.SortStableFunc(ops, func(x, y *computepb.Operation) int {
		return parseTime(x.GetInsertTime()).Compare(parseTime(y.GetInsertTime()))
	})
	byID := map[string]history{}
	for _, op := range ops {
		id := strconv.FormatUint(op.GetTargetId(), 10)
		byID[id] = append(byID[id], op)
	}
	return byID, err
}

// launchedIDs returns the ID that each token's insert gave its instance.
func (a *account) launchedIDs(ctx context.Context, zone string, tokens []string) (map[string]string, error) {
	var terms []string
	for _, token := range tokens {
		if isLabelValue(token) {
			terms = append(terms, fmt.Sprintf("(clientOperationId = %q)", token))
		}
	}
	ops, err := a.operations(ctx, zone, terms)
	ids := map[string]string{}
	for _, op := range ops {
		if op.GetOperationType() == "insert" && op.GetTargetId() != 0 {
			ids[op.GetClientOperationId()] = strconv.FormatUint(op.GetTargetId(), 10)
		}
	}
	return ids, err
}

// operations returns the zone's operations that match any of the terms.
func (a *account) operations(ctx context.Context, zone string, terms []string) ([]*computepb.Operation, error) {
	var all []*computepb.Operation
	for chunk := range slices.Chunk(terms, termsPerFilter) {
		request := &computepb.ListZoneOperationsRequest{Project: a.project, Zone: zone,
			Filter: new(strings.Join(chunk, " OR "))}
		ops, err := list(ctx, a, "zoneOperations.list", a.pacer.operationReads, compute.NewZoneOperationsRESTClient,
			func(c *compute.ZoneOperationsClient, page string) ([]*computepb.Operation, string, error) {
				return c.List(ctx, request, noRetry).InternalFetch(pageSize, page)
			})
		if err != nil && !unknownZone(err) {
			return nil, err
		}
		all = append(all, ops...)
	}
	return all, nil
}
