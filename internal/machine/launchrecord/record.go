// Package launchrecord defines the launch record: the JSON in a Machine's annotation muster.dev/launch-intent. The
// record first describes the launch request that Muster is about to send, and later the instance that came of it.
//
// The record is written before the call that it describes, under a resourceVersion precondition. Whoever reads a
// Machine therefore knows of every request that anyone can have sent for it. Every later release reads this format.
//
// Start with Stage and Record in record.go. Package machine/rules decides when a record changes.
package launchrecord

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
)

// Annotation is the Machine annotation that holds the record.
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
	// Closed means that the last request left no instance, so another request may follow.
	Closed Stage = "closed"
	// Launched means that the cloud accepted the request.
	Launched Stage = "launched"
	// Failing means that the launch failed after the cloud had accepted it. Its instance must be terminated.
	Failing Stage = "failing"
	// Born means that the instance was seen running, or was adopted. No further launch ever follows.
	Born Stage = "born"
	// Lost means that the instance ended although Muster did not terminate it.
	Lost Stage = "lost"
)

// The stages of a Machine that has no record of its own. They are never stored.
const (
	// None means that nobody can have launched for the Machine.
	None Stage = ""
	// Unsure means that somebody else may have a launch in flight for the Machine: the original, or the
	// controller of the Machine that this one was restored from.
	Unsure Stage = "unsure"
	// Unverified means that the Machine's spec or status names an instance that no read has shown yet.
	Unverified Stage = "claimed"
)

// Stored reports whether a record at this stage is written to the Machine.
func (s Stage) Stored() bool {
	return slices.Contains([]Stage{Open, Closed, Launched, Failing, Born, Lost}, s)
}

// A Record is one Machine's launch record.
type Record struct {
	Version int      `json:"v"`
	Machine Identity `json:"machine"`
	Stage   Stage    `json:"stage"`

	// Account, Cluster and Place say where to look for the instance, even after the spec has been edited.
	Account cloud.AccountKey `json:"account"`
	Cluster string           `json:"cluster,omitempty"`
	Place   string           `json:"place,omitempty"`

	// SeenWith has the fingerprints of the last few credentials that are known to reach that account, oldest
	// first. The Secret's name is not enough, because its content can be replaced with another account's keys.
	SeenWith []string `json:"seenWith,omitempty"`
	// Spec is the providerSpec that the instance was launched from, or adopted with.
	Spec json.RawMessage `json:"spec,omitempty"`
	// Defaults are what the launch gave to fields that Spec leaves empty. Spec describes the instance both with
	// and without them.
	Defaults cloud.Defaults `json:"defaults,omitempty"`

	// Number counts the tokens that this Machine has used.
	Number int    `json:"number,omitempty"`
	Launch Launch `json:"launch,omitzero"`
	// Abandoned has the tokens of the last few batches that were given up without a definite refusal. The tokens
	// of the launches that the Machine made alone are not listed, because Token derives them.
	Abandoned []string `json:"abandoned,omitempty"`
	// Refusal is why the last launch left no instance.
	Refusal *cloud.Error `json:"refusal,omitempty"`
	// LateFailures is stored so that a restart does not bring back frequent launches that are billed.
	LateFailures LateFailures `json:"lateFailures,omitzero"`

	Instance OwnedInstance `json:"instance,omitzero"`
	// Duplicates are further instances that provably belong to the Machine.
	Duplicates []OwnedInstance `json:"duplicates,omitempty"`

	// SideResources is true if the Machine may have side resources, which its deletion must delete too.
	SideResources bool `json:"sideResources,omitempty"`
	// Unanswered is the last launch that was ruled out, until its side resources are deleted.
	Unanswered cloud.UnansweredLaunch `json:"unanswered,omitzero"`
	// Adopted is true if the original may have created some of the Machine's resources.
	Adopted bool `json:"adopted,omitempty"`
	// Memberships are the load balancers that the instance may have joined, and Addresses are the IPs that it
	// joined them with.
	Memberships []string `json:"memberships,omitempty"`
	Addresses   []string `json:"addresses,omitempty"`

	// DrainStarted is when the Node was cordoned. It is stored so that a restart does not move the drain's deadline.
	DrainStarted time.Time `json:"drainStarted,omitzero"`
}

// LateFailures counts the launches of one generation of the spec that failed after the cloud had accepted them, or
// had billed for a part of them.
type LateFailures struct {
	Count      int   `json:"count"`
	Generation int64 `json:"generation"`
	// Number is the record's Number at the last of them.
	Number int `json:"number"`
}

// maxSeenWith bounds the size of the record.
const maxSeenWith = 4

// AddSeenWith records that the credentials with that fingerprint reach the Machine's account.
func (r *Record) AddSeenWith(credentials string) {
	if !slices.Contains(r.SeenWith, credentials) {
		r.SeenWith = appendBounded(r.SeenWith, credentials, maxSeenWith)
	}
}

// appendBounded returns a new list that ends in item, without the oldest entries that exceed the limit.
func appendBounded(list []string, item string, limit int) []string {
	recent := list[max(len(list)+1-limit, 0):]
	return append(slices.Clone(recent), item)
}

// Identity names the Machine that a record was written for. A record can turn up on another object, because users copy
// manifests and restore backups.
type Identity struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// Names reports whether the identity has a Machine's namespace and name. The UIDs may differ, as after a restore.
func (id Identity) Names(m metav1.Object) bool {
	return id.Namespace == m.GetNamespace() && id.Name == m.GetName()
}

// Launch describes one launch request. The request never changes, however often it is sent.
type Launch struct {
	Token string `json:"token"`
	// Count is how many instances the request asks for, and Position says which of them is this Machine's.
	Count    int `json:"count,omitempty"`
	Position int `json:"position,omitempty"`
	// Choices are what the provider resolved, such as an image. With them the request can be built again.
	Choices json.RawMessage `json:"choices,omitempty"`
	// Digest proves that a request that was built again is the same. A batch's digest leaves out the fields that
	// differ between its members.
	Digest string `json:"digest,omitempty"`
	// Sends counts the times that the request may have been sent. Each send is preceded by its own write.
	Sends int `json:"sends,omitempty"`
}

// An OwnedInstance is an instance that belongs to the Machine.
type OwnedInstance struct {
	ID         string `json:"id,omitempty"`
	ProviderID string `json:"providerID,omitempty"`
	Place      string `json:"place,omitempty"`
	End        End    `json:"end,omitempty"`
}

// End is what is known of an instance's end. It is empty while the instance is taken to be alive.
type End string

// The steps of an instance's end.
const (
	// Accepted means that the cloud has begun to terminate the instance.
	Accepted End = "accepted"
	// Absent means that reads have missed the instance for long enough. A read that shows it undoes this.
	Absent End = "absent"
	// Terminated means that the cloud has reported the instance as terminated. Nothing undoes this.
	Terminated End = "terminated"
)

// Gone reports whether the instance counts as gone.
//
//plant:confirmed-gone
func (i OwnedInstance) Gone() bool { return i.End == Absent || i.End == Terminated }

// OwnedBy returns a Machine's own record: one that was written for a Machine of that namespace and name, which includes
// a record restored from a backup. It returns the zero Record and false if the annotation is missing, cannot be read,
// or was copied from another Machine.
func OwnedBy(m metav1.Object) (Record, bool) {
	r, err := Decode(m.GetAnnotations()[Annotation])
	if err != nil || !r.Machine.Names(m) {
		return Record{}, false
	}
	return r, true
}

// Decode reads the annotation's value. It does not check whose record that is, so most callers want OwnedBy.
func Decode(value string) (Record, error) {
	var r Record
	if err := json.Unmarshal([]byte(value), &r); err != nil {
		return Record{}, fmt.Errorf("not a launch record: %w", err)
	}
	if r.Version != version {
		return Record{}, fmt.Errorf("it has format %d, and this release reads format %d", r.Version, version)
	}
	if !r.Stage.Stored() {
		return Record{}, fmt.Errorf("it has the unknown stage %q", r.Stage)
	}
	if l := r.Launch; l.Position < 0 || l.Position >= max(l.Count, 1) || l.Count > maxCount {
		return Record{}, fmt.Errorf("it has position %d in a launch of %d", l.Position, l.Count)
	}
	return r, nil
}

// Encode returns the annotation's value.
func (r Record) Encode() string {
	r.Version = version
	out, _ := json.Marshal(r) // The raw fields came from JSON, so they encode.
	return string(out)
}
