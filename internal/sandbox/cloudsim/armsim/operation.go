package armsim

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// An operation's name says what the operation waits for, so operations need no storage and survive a
// restart.
const (
	awaitCreation = "create"
	awaitDeletion = "delete"
	awaitTime     = "until"
)

// operation returns the headers of an accepted request.
func operation(q *request, awaits, target string) map[string]string {
	namespace, _, _ := strings.Cut(q.kind, "/")
	link := q.url
	link.Path = "/subscriptions/" + q.subscription + "/providers/" + namespace + "/locations/" + DefaultRegion +
		"/operations/" + awaits + "." + target
	link.RawPath, link.RawQuery = "", "api-version="+q.url.Query().Get("api-version")
	return map[string]string{"Azure-AsyncOperation": link.String(), "Retry-After": "1"}
}

func operationUntil(q *request, end time.Time) map[string]string {
	return operation(q, awaitTime, strconv.FormatInt(end.UnixNano(), 10))
}

type operationStatus struct {
	Status string    `json:"status"`
	Error  *armError `json:"error,omitempty"`
}

func finished(done bool) *reply {
	if done {
		return ok(operationStatus{Status: "Succeeded"})
	}
	return ok(operationStatus{Status: "InProgress"})
}

func (sim *simulator) getOperation(q *request) *reply {
	now := sim.model.Now()
	awaits, target, _ := strings.Cut(q.name, ".")
	if end, err := strconv.ParseInt(target, 10, 64); awaits == awaitTime && err == nil {
		return finished(now.UnixNano() >= end)
	}
	vm, found := sim.model.Instance(target)
	switch {
	case !found || vm.Account != q.account:
		return fail(http.StatusNotFound, "NotFound", "The operation was not found.")
	case awaits == awaitDeletion:
		return finished(vm.State(now) == cloudsim.Terminated)
	}
	switch outcome := vm.Timeline[1]; {
	case outcome.At.After(now):
		return finished(false)
	case outcome.State == cloudsim.Failed:
		return ok(operationStatus{Status: "Failed", Error: new(allocationFailure(vm))})
	case outcome.State == cloudsim.Terminating:
		return ok(operationStatus{Status: "Canceled", Error: &armError{
			Code: "OperationPreempted", Message: "Operation execution has been preempted by a more recent operation.",
		}})
	}
	return finished(true)
}

func allocationFailure(vm cloudsim.Instance) armError {
	code := "AllocationFailed"
	if vm.Zone != "" && decodeStored[vmDetail](vm.Detail).Set == "" {
		code = "Zonal" + code
	}
	if vm.Spot {
		code = "Overconstrained" + strings.Replace(code, "Failed", "Request", 1)
	}
	return armError{Code: code,
		Message: "Allocation failed. We do not have sufficient capacity for the requested VM size."}
}
