// Package launchrecord is the record that Muster keeps on each Machine: the launch it
// intends, and afterwards the instance that came of it.
//
// The record is written before the effect that it describes, under a
// resourceVersion precondition. Whoever reads a Machine therefore knows of every
// request that anyone can have sent for it. Every later release reads this format.
package launchrecord

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
)

// Annotation is the Machine annotation that holds the record, as JSON.
const Annotation = "muster.dev/launch-intent"

const version = 1

// Stage is how far a Machine's launch has come.
type Stage string

// The stored stages.
//
//	Open ──► Launched ──► Born ──► Lost
//	 │ ▲         │
//	 ▼ │         ▼
//	Closed ◄── Failing
const (
	// Open means that a request may have been sent, and its outcome is not known.
	Open Stage = "open"
	// Closed means that nothing came of the token, so that another may follow.
	Closed Stage = "closed"
	// Launched means that the cloud accepted the request.
	Launched Stage = "launched"
	// Failing means that the launch failed late, and its remains must go.
	Failing Stage = "failing"
	// Born means that the instance was seen running, or adopted. No launch follows.
	Born Stage = "born"
	// Lost means that the instance ended without Muster's asking.
	Lost Stage = "lost"
)

// The stages of a Machine with no record of its own. They are never stored.
const (
	// None means that nobody can have launched for the Machine.
	None Stage = ""
	// Unsure means that somebody else may have a launch in flight for it: the
	// original, or the Machine that it was restored from.
	Unsure Stage = "unsure"
	// Claimed means that it names an instance that Muster has yet to verify.
	Claimed Stage = "claimed"
)

// Stored reports whether a record at this stage is written to the Machine.
func (s Stage) Stored() bool {
	return slices.Contains([]Stage{Open, Closed, Launched, Failing, Born, Lost}, s)
}

// Intent is the record.
type Intent struct {
	Version int      `json:"v"`
	Machine Identity `json:"machine"`
	Stage   Stage    `json:"stage"`

	// Account, Cluster and Place say where to look, whatever becomes of the spec.
	Account cloud.AccountKey `json:"account"`
	Cluster string           `json:"cluster,omitempty"`
	Place   string           `json:"place,omitempty"`

	// SeenWith fingerprints the last few credentials that are known to reach that account,
	// oldest first. A Secret's name says nothing of whose keys it holds.
	SeenWith []string `json:"seenWith,omitempty"`
	// Spec is the providerSpec that the instance was launched from, or adopted with.
	Spec json.RawMessage `json:"spec,omitempty"`

	// Number counts the tokens that this Machine has used.
	Number int    `json:"number,omitempty"`
	Launch Launch `json:"launch,omitzero"`
	// Abandoned are the last few tokens of batches that were given up without a definite
	// refusal. Those of the Machine's own launches can be derived.
	Abandoned []string `json:"abandoned,omitempty"`
	// Refusal is why the last launch came to nothing.
	Refusal *cloud.Error `json:"refusal,omitempty"`

	Instance Held `json:"instance,omitzero"`
	// Duplicates are further instances that provably belong to the Machine.
	Duplicates []Held `json:"duplicates,omitempty"`

	// SideResources says that deletion must release more than instances; Adopted,
	// that some of it may be the original's.
	SideResources bool `json:"sideResources,omitempty"`
	Adopted       bool `json:"adopted,omitempty"`
	// Memberships are what the instance may have joined, at Addresses.
	Memberships []string `json:"memberships,omitempty"`
	Addresses   []string `json:"addresses,omitempty"`

	// DrainStarted anchors the drain timeout across restarts.
	DrainStarted time.Time `json:"drainStarted,omitzero"`
}

// maxSeenWith bounds the record.
const maxSeenWith = 4

// Trust notes that credentials reach the Machine's account.
func (i *Intent) Trust(credentials string) {
	if !slices.Contains(i.SeenWith, credentials) {
		recent := i.SeenWith[max(len(i.SeenWith)+1-maxSeenWith, 0):]
		i.SeenWith = append(slices.Clone(recent), credentials)
	}
}

// Identity names the Machine that a record was written for, because users copy
// manifests and backups restore them.
type Identity struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// Launch is one immutable request.
type Launch struct {
	Token string `json:"token"`
	// Count is how many instances the request asks for; Position, which is ours.
	Count    int `json:"count,omitempty"`
	Position int `json:"position,omitempty"`
	// Choices and Digest let the request be rebuilt, and prove it the same. A batch's
	// digest leaves out what tells its members apart.
	Choices json.RawMessage `json:"choices,omitempty"`
	Digest  string          `json:"digest,omitempty"`
	// Sends counts the times that it may have been sent. Each has its own write.
	Sends int `json:"sends,omitempty"`
}

// Held is an instance that belongs to the Machine.
type Held struct {
	ID         string `json:"id,omitempty"`
	ProviderID string `json:"providerID,omitempty"`
	Place      string `json:"place,omitempty"`
	End        End    `json:"end,omitempty"`
}

// End is what is known of an instance's end.
type End string

// The steps of an instance's end.
const (
	// Accepted means that the cloud has begun to terminate it.
	Accepted End = "accepted"
	// Absent means that it was missed for long enough. A sighting undoes this.
	Absent End = "absent"
	// Terminated means that the cloud said so. Nothing undoes this.
	Terminated End = "terminated"
)

// Gone reports whether the instance is confirmed gone.
//
//plant:confirmed-gone
func (h Held) Gone() bool { return h.End == Absent || h.End == Terminated }

// Decode reads the annotation's value.
func Decode(value string) (Intent, error) {
	var i Intent
	if err := json.Unmarshal([]byte(value), &i); err != nil {
		return Intent{}, fmt.Errorf("not a launch intent: %w", err)
	}
	if i.Version != version {
		return Intent{}, fmt.Errorf("it has format %d, and this release reads format %d", i.Version, version)
	}
	if !i.Stage.Stored() {
		return Intent{}, fmt.Errorf("it has the unknown stage %q", i.Stage)
	}
	if l := i.Launch; l.Position < 0 || l.Position >= max(l.Count, 1) || l.Count > maxCount {
		return Intent{}, fmt.Errorf("it has position %d in a launch of %d", l.Position, l.Count)
	}
	return i, nil
}

// Encode returns the annotation's value.
func (i Intent) Encode() string {
	i.Version = version
	out, _ := json.Marshal(i) // its raw fields came from JSON
	return string(out)
}
