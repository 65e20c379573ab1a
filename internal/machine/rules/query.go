package rules

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file tells the controller what to gather for a Machine before it calls Decide.

// NeedsRead reports whether the decision depends on a read of the cloud.
func (in Input) NeedsRead() bool {
	s := in.Parsed
	deleting := s.Machine.DeletionTimestamp != nil
	switch {
	case s.unmanageable != nil, deleting && !hasFinalizer(s.Machine):
		return false
	case !s.Authority.Ours():
		return s.launchDelaysPause()
		//plant:inherited-record
	case in.originalMayHaveLaunched() && deleting:
		return true
	case in.originalMayHaveLaunched() && !s.failed():
		return true
	case hasNothing(s.Record):
		// The Machine can have no instance so far, so only a launch that is still to come needs a read.
		return !deleting && s.invalid == nil && !s.failed()
	}
	return true
}

// launchDelaysPause reports whether an unanswered launch must be settled before the Machine is paused.
func (s Parsed) launchDelaysPause() bool {
	return s.Record.Stage == launchrecord.Open && s.unmanageable == nil && hasFinalizer(s.Machine) &&
		conditions.Get(s.Machine.Status.Conditions, conditions.Paused).Status != corev1.ConditionTrue
}

// InventoryKey names the inventory that lists the Machine's instance, or would list it.
func (s Parsed) InventoryKey() inventory.Key {
	return inventory.Key{Account: s.Record.Account, Cluster: s.Record.Cluster}
}

// NewInventoryKey names the same inventory through the credentials that the spec names, if those differ from the
// launch record's. The Machine switches to the new credentials only when they show its instance. They may lead to
// another account, so an absence there proves nothing.
func (s Parsed) NewInventoryKey() (inventory.Key, bool) {
	key := s.InventoryKey()
	key.Account.Credentials = s.specAccount.Credentials
	return key, key != s.InventoryKey() && s.specAccount.Provider != "" && s.Record.Instance.ID != ""
}

// ShownBy reports whether an up-to-date observation shows the instance in the Machine's launch record.
func (s Parsed) ShownBy(o inventory.Observation) bool {
	_, ok := o.Find(s.ref(s.Record))
	return ok && o.Err == nil
}

// Query returns what to ask the inventory. node is the Node that the Machine's status names, or nil.
func (in Input) Query(node *corev1.Node) inventory.Query {
	s, r, memory := in.Parsed, in.Parsed.Record, in.Memory
	starting := r.Stage == launchrecord.Launched
	ending := r.Instance.End == launchrecord.Accepted || memory.terminating(r.Instance)
	newName := r.Stage == launchrecord.None && in.CreatedHere
	closedHere := r.Stage == launchrecord.Closed && !memory.inherited
	q := inventory.Query{
		Name:           s.Machine.Name,
		Owner:          s.view.Owner,
		AbsenceResets:  memory.absenceResets,
		Place:          r.Place,
		Urgent:         starting || ending,
		Idle:           in.idle(),
		NothingToAdopt: closedHere || newName,
		SeenWith:       r.SeenWith,
		Confirmed:      s.accountConfirmed(),
		//plant:kubelet-vouches
		KubeletLives: memory.lease.renewed,
	}
	if node != nil {
		q.NodeState = stateOfNode(node)
		ownNode := node.Spec.ProviderID == "" || sameProviderID(node.Spec.ProviderID, r.Instance.ProviderID)
		if ownNode && r.Instance.ID != "" {
			q.Kubelet = node.Name
		}
	}
	if r.Instance.End != launchrecord.Terminated {
		q.Targets = append(q.Targets, inventory.Target{Ref: s.ref(r), Expected: s.instanceExpected()})
	}
	for _, duplicate := range r.Duplicates {
		if duplicate.End != launchrecord.Terminated {
			q.Targets = append(q.Targets, inventory.Target{Ref: s.refTo(duplicate, "")})
		}
	}
	return q
}

// idle reports whether the Machine has no instance, and will do nothing that needs a read before it changes or its
// back-off ends.
func (in Input) idle() bool {
	s, r := in.Parsed, in.Parsed.Record
	switch {
	case s.Machine.DeletionTimestamp != nil || len(r.Duplicates) > 0:
		return false
	case r.Stage == launchrecord.Lost:
		return r.Instance.Gone()
	case r.Stage == launchrecord.Closed:
		return s.failed() || in.Now.Before(in.launchRetryTime(r))
	}
	return false
}

func stateOfNode(node *corev1.Node) inventory.NodeState {
	state := inventory.NodeState{UID: node.UID, Ready: conditions.Node(node, corev1.NodeReady).Status}
	for _, address := range node.Status.Addresses {
		state.Addresses += address.Address + " "
	}
	return state
}

// instanceExpected reports whether every correct read should show the Machine's instance. A read that shows none of
// the expected instances delays all launches in the account.
func (s Parsed) instanceExpected() bool {
	if s.failed() || conditions.ReadyOf(s.Machine).Reason == conditions.InstanceContested {
		// Nothing ever settles the absence of such an instance, so it would delay launches for ever.
		return false
	}
	alive := s.Record.Stage == launchrecord.Born && s.Record.Instance.End == ""
	return alive || s.Record.Stage == launchrecord.Unverified
}

// ref identifies the Machine's own instance, as exactly as the record allows.
func (s Parsed) ref(r launchrecord.Record) cloud.Ref {
	ref := cloud.Ref{Name: s.Machine.Name, Place: r.Place}
	switch {
	case r.Instance != (launchrecord.OwnedInstance{}):
		return s.refTo(r.Instance, r.Launch.Token)
	case r.Stage == launchrecord.Open:
		ref.Token, ref.Position = r.Launch.Token, r.Launch.Position
	case r.Stage == launchrecord.Unverified || r.Stage == launchrecord.Lost:
		ref.ProviderID, ref.StatusID = mapi.ProviderID(s.Machine), s.status.ID
	}
	return ref
}

func (s Parsed) refTo(owned launchrecord.OwnedInstance, token string) cloud.Ref {
	return cloud.Ref{ID: owned.ID, Token: token, ProviderID: owned.ProviderID, Name: s.Machine.Name, Place: owned.Place}
}

// ProviderIDs lists the providerIDs for which the decision needs the Nodes and the other Machines.
func (s Parsed) ProviderIDs(o inventory.Observation) []string {
	ids := []string{cmp.Or(s.Record.Instance.ProviderID, mapi.ProviderID(s.Machine))}
	for _, duplicate := range s.Record.Duplicates {
		ids = append(ids, duplicate.ProviderID)
	}
	for _, i := range o.Instances {
		ids = append(ids, i.ProviderID)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}
