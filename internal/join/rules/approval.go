// Package rules decides whether a kubelet may have the certificate that it asks
// for, and which step of joining a Machine is missing.
//
// Everything here is pure. A request is approved only when it passes every rule in
// an ordered list, and the first that it breaks supplies the reason. Nothing is
// denied: a denial is final, while a pending request can still be approved by a
// person, or here once its Machine catches up.
package rules

import (
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
)

// Input is everything that a decision may depend on.
type Input struct {
	Policy  Policy
	Request Request
	// Machines holds at least every Machine that has Request.Node among its NodeNames.
	Machines []*machinev1.Machine
	// NodeExists says whether there is a Node of that name.
	NodeExists bool
}

// A Refusal says why a request stays pending.
type Refusal struct {
	Reason  string
	Message string
	// Routine says that an untroubled join may meet it for a moment.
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

func (r *Refusal) routine() *Refusal {
	r.Routine = true
	return r
}

// A rule returns why the request stays pending, or nil to pass to the next.
type rule func(*review) *Refusal

// review is one decision in the making.
type review struct {
	Input
	// machine is set once a rule has found it.
	machine *machinev1.Machine
}

// A client request proves only that its maker has the bootstrap credentials, which
// every instance does. So it must name a Machine that is waiting for exactly this.
var clientRules = []rule{
	clientApprovalOff,
	malformed,
	notBootstrapper,
	wrongSubject,
	wrongUsages,
	namesAnything,

	findMachineByName,
	machineUnfit,
	alreadyJoined,
	duplicateSharesName,
	outsideWindow,
}

// A serving request comes from a Node that has proved who it is. It may have the
// names that the cloud gives its instance, and no others.
var servingRules = []rule{
	servingApprovalOff,
	malformed,
	notTheNode,
	wrongSubject,
	wrongUsages,
	namesNoHost,

	findMachineByNode,
	machineUnfit,
	foreignAddress,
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
