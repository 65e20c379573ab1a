// Package rules decides whether a kubelet may have the certificate that it asks
// for, and which step a Machine that has not joined the cluster is stuck at. Start with
// clientRules and servingRules in approval.go. The steps of a join are in join.go.
//
// Everything here is pure. A request is approved only when it passes every rule in
// an ordered list, and the first rule that it breaks supplies the reason. No request is
// ever denied, because a denial is final. A pending request can still be approved by a
// person, or by Muster once the Machine's status catches up.
package rules

import (
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
)

// Input is everything that a decision may depend on.
type Input struct {
	Config  Config
	Request Request
	// Machines includes every Machine that has Request.Node among its NodeNames.
	Machines []*machinev1.Machine
	// NodeExists says whether there is a Node of that name.
	NodeExists bool
}

// A Refusal says why a request stays pending.
type Refusal struct {
	Reason  string
	Message string
	// Routine is true for a refusal that an ordinary join may meet for a moment.
	Routine bool
}

// The reasons of a Refusal, and so of the event on the request.
const (
	ApprovalOff      = "ApprovalOff"
	Malformed        = "MalformedRequest"
	WrongRequester   = "WrongRequester"
	WrongSubject     = "WrongSubject"
	WrongUsages      = "WrongUsages"
	WrongNames       = "WrongNames"
	NoMachine        = "NoMachine"
	MachineAmbiguous = "MachineAmbiguous"
	MachineUnfit     = "MachineUnfit"
	MachineUnlinked  = "MachineUnlinked"
	AlreadyJoined    = "AlreadyJoined"
	OutsideWindow    = "OutsideJoinWindow"
)

func refuse(reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) markRoutine() *Refusal {
	r.Routine = true
	return r
}

// A rule returns why the request stays pending, or nil to pass to the next.
type rule func(*review) *Refusal

// A review is the state of one decision.
type review struct {
	Input
	// machine is the request's Machine. It is nil until a findMachine rule has run.
	machine *machinev1.Machine
}

// A client request proves only that its maker has the bootstrap credentials, which every
// instance has. So the request must name a Machine that is waiting for its first Node.
var clientRules = []rule{
	clientApprovalOff,
	malformed,
	notBootstrapper,
	wrongSubject,
	wrongUsages,
	hasAlternativeNames,

	findMachineByName,
	machineIneligible,
	alreadyJoined,
	duplicateSharesName,
	outsideWindow,
}

// A serving request comes from a Node that has proved who it is. The certificate may have
// the names that the cloud gives the Node's instance, and no others.
var servingRules = []rule{
	servingApprovalOff,
	malformed,
	notTheNode,
	wrongSubject,
	wrongUsages,
	wrongAlternativeNames,

	findMachineByNode,
	machineIneligible,
	addressNotOfMachine,
}

// Decide returns either the Machine for which a request may be approved, or why not.
func Decide(in Input) (*machinev1.Machine, *Refusal) {
	r := &review{Input: in}
	var rules []rule
	switch in.Request.Kind {
	case Client:
		rules = clientRules
	case Serving:
		rules = servingRules
	default:
		return nil, refuse(ApprovalOff, "it is neither a kubelet's first client request nor a serving request")
	}
	for _, check := range rules {
		if refusal := check(r); refusal != nil {
			return nil, refusal
		}
	}
	return r.machine, nil
}
