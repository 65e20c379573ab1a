package gcesim

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// OperationRetention is how long an operation, and with it a request ID, is
// remembered.
const OperationRetention = 24 * time.Hour

const (
	operationKind = "operation"
	consoleUser   = "person@example.com"
)

func newOperation(s scope, name, kind string, target *string, at time.Time) *computepb.Operation {
	op := &computepb.Operation{
		Kind: new("compute#operation"), Name: &name, SelfLink: s.link("operations", name),
		OperationType: &kind, TargetLink: target, User: new(Email(s.account.Name)),
		Status: computepb.Operation_RUNNING.Enum(), InsertTime: timestamp(at), StartTime: timestamp(at),
	}
	if s.zone != "" {
		op.Zone = s.link()
	} else {
		op.Region = s.link()
	}
	return op
}

func finish(op *computepb.Operation, at time.Time) {
	op.Status, op.EndTime, op.Progress = computepb.Operation_DONE.Enum(), timestamp(at), new(int32(100))
}

func fail(op *computepb.Operation, status int, code, message string) {
	op.HttpErrorStatusCode, op.HttpErrorMessage = new(int32(status)), new(strings.ToUpper(http.StatusText(status)))
	op.Error = &computepb.Error{Errors: []*computepb.Errors{{Code: &code, Message: &message}}}
}

// failLaunch fails the operation with Compute Engine's error for one of the model's refusals.
func failLaunch(op *computepb.Operation, s scope, err error) {
	if errors.Is(err, cloudsim.ErrQuota) {
		fail(op, http.StatusForbidden, "QUOTA_EXCEEDED",
			fmt.Sprintf("Quota 'CPUS' exceeded.  Limit: 24.0 in region %s.", s.region))
		return
	}
	fail(op, http.StatusServiceUnavailable, "ZONE_RESOURCE_POOL_EXHAUSTED", fmt.Sprintf(
		"The zone '%s' does not have enough resources available to fulfill the request.  "+
			"Try a different zone, or try again later.", s.path()))
}

// instanceOperation returns the operation that one step of an instance's timeline began, with the status
// RUNNING.
func instanceOperation(i cloudsim.Instance, kind string, step int) *computepb.Operation {
	s, began := scopeOfInstance(i), i.Timeline[step]
	op := newOperation(s, fmt.Sprintf("operation-%s-%d", i.ID, step), kind, s.link("instances", i.Name), began.At)
	op.TargetId = new(numericID(i))
	switch {
	case step == 0 && i.Token != "":
		op.ClientOperationId = &i.Token
	case began.Cause == cloudsim.ByConsole:
		op.User = new(consoleUser)
	case began.Cause == cloudsim.BySpot:
		op.User, op.StatusMessage = new("system"), new("Instance was preempted.")
	}
	return op
}

// operationType returns the type of the operation that a step begins, or "".
func operationType(step int, c cloudsim.Change) string {
	switch {
	case step == 0:
		return "insert"
	case c.State == cloudsim.Pending:
		return "start"
	case c.State == cloudsim.Stopping && c.Cause == cloudsim.BySpot:
		return "compute.instances.preempted"
	case c.State == cloudsim.Stopping:
		return "stop"
	case c.State == cloudsim.Terminating:
		return "delete"
	}
	return ""
}

// operationsOf derives an instance's operations from its timeline, so that they also cover changes that
// were made directly on the model. An operation exists as soon as it is accepted, and ends when the view
// shows the next step.
func operationsOf(i cloudsim.Instance, view cloudsim.View, now time.Time) []*computepb.Operation {
	var ops []*computepb.Operation
	for step, began := range i.Timeline[:len(i.Timeline)-1] {
		kind, ended := operationType(step, began), i.Timeline[step+1]
		if kind == "" || now.Sub(ended.At) > OperationRetention {
			continue
		}
		op := instanceOperation(i, kind, step)
		ops = append(ops, op)
		if view(ended).After(now) {
			continue
		}
		finish(op, ended.At)
		if ended.Cause == cloudsim.ByLateFault {
			failLaunch(op, scopeOfInstance(i), cloudsim.ErrNoCapacity)
		} else if kind == "insert" && ended.State == cloudsim.Terminating {
			fail(op, http.StatusConflict, "OPERATION_CANCELED_BY_USER",
				"The instance was deleted while it was being created.")
		}
	}
	return ops
}

// operations returns the operations of one zone or one region. It leaves out the operations on the
// timelines of instances that keep rejects.
func (sim *simulator) operations(
	s scope, view cloudsim.View, keep func(*cloudsim.Instance) bool,
) []*computepb.Operation {
	var ops []*computepb.Operation
	if s.zone != "" {
		all := sim.instances(s, keep)
		now := sim.model.Now()
		for _, i := range all {
			ops = append(ops, operationsOf(i, view, now)...)
		}
	}
	for _, r := range sim.children(s, operationKind, s.path("operations")) {
		op := &computepb.Operation{}
		_ = protojson.Unmarshal(r.Detail, op) // record wrote it
		ops = append(ops, op)
	}
	return ops
}

// children returns the account's resources of one kind whose ID is below parent.
func (sim *simulator) children(s scope, kind, parent string) []cloudsim.Resource {
	parent += "/"
	return sim.model.Resources(func(r cloudsim.Resource) bool {
		return r.Account == s.account && r.Kind == kind && strings.HasPrefix(r.ID, parent)
	})
}

// finishedOperation returns an operation that no instance's timeline holds.
func (sim *simulator) finishedOperation(s scope, kind string, target *string) *computepb.Operation {
	now := sim.model.Now()
	op := newOperation(s, fmt.Sprintf("operation-%d", firstID+sim.model.Serial()), kind, target, now)
	finish(op, now)
	return op
}

func (sim *simulator) record(s scope, op *computepb.Operation) *computepb.Operation {
	sim.model.Put(cloudsim.Resource{
		Account: s.account, Kind: operationKind, ID: s.path("operations", op.GetName()),
		Gone: sim.model.Now().Add(OperationRetention), Detail: encode(op),
	})
	return op
}

// recordAccepted records a change that is already made, and answers that the change is under way. The
// caller learns the outcome only by polling the operation.
func (sim *simulator) recordAccepted(s scope, kind, target string) *computepb.Operation {
	op := sim.record(s, sim.finishedOperation(s, kind, new(linkPrefix+target)))
	op.Status, op.EndTime, op.Progress = computepb.Operation_RUNNING.Enum(), nil, nil
	return op
}

// couldMatch returns a test that accepts at least the instances whose operations the filter could match.
// The test avoids building a whole fleet's operations for a filter that names a few targets or requests.
func couldMatch(text string) func(*cloudsim.Instance) bool {
	groups, _ := parseFilter(text, new(computepb.Operation).ProtoReflect().Descriptor())
	if len(groups) == 0 {
		return anyInstance
	}
	named := map[string]bool{}
	for _, t := range groups[0] {
		field := t.field.JSONName()
		identifiesInstance := field == "targetId" || field == "clientOperationId"
		if t.negated || t.value == "" || !identifiesInstance {
			return anyInstance
		}
		named[t.value] = true
	}
	return func(i *cloudsim.Instance) bool { return named[i.ID] || named[i.Token] }
}

func (sim *simulator) listOperations(r *request) (proto.Message, *refusal) {
	var all []*computepb.Operation
	if !r.emptyReads {
		all = sim.operations(r.scope, cloudsim.ByID, couldMatch(r.URL.Query().Get("filter")))
	}
	items, next, refused := page(r, all, (*computepb.Operation).GetName)
	return &computepb.OperationList{Kind: new("compute#operationList"), Items: items, NextPageToken: next}, refused
}

func (sim *simulator) getOperation(r *request) (proto.Message, *refusal) {
	name := r.PathValue("name")
	named := func(i *cloudsim.Instance) bool { return strings.Contains(name, i.ID) }
	for _, op := range sim.operations(r.scope, cloudsim.ByID, named) {
		if op.GetName() == name {
			return op, nil
		}
	}
	return nil, notFound(r.path("operations", name))
}
