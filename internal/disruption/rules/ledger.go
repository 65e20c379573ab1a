package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LedgerName is the name of the ConfigMap that holds a namespace's ledger.
const LedgerName = "muster-disruptions"

const (
	ledgerKey = "ledger.json"
	// ledgerVersion rises when older releases would misread the ledger, and so must not act on it.
	ledgerVersion = 1
	// maxLedgerSize is half of what a ConfigMap may hold.
	maxLedgerSize = 512 << 10
)

// A Ledger is what must outlast both the controller and the Machines that it deletes.
type Ledger struct {
	Version int `json:"version"`
	// Claims are in the order in which they were made.
	Claims []Claim `json:"claims,omitempty"`
	// Outage concerns all the Nodes that health checks cover, and ZoneOutages those in each zone.
	Outage      Outage            `json:"outage,omitzero"`
	ZoneOutages map[string]Outage `json:"zoneOutages,omitempty"`
	// Backoffs has the back-off of each owner whose new Machines keep failing.
	Backoffs map[types.UID]Backoff `json:"streaks,omitempty"`
	// Turns are the sets that wait for a place in a budget, the longest wait first.
	Turns []Turn `json:"turns,omitempty"`
	// TakenOver is a digest of the RecordAnnotation that was last imported.
	TakenOver string `json:"takenOver,omitempty"`
}

// A Backoff follows one owner's new Machines while they keep failing. It counts rounds of
// failures, not Machines, so a large set backs off as a small one does and a retry counts once.
type Backoff struct {
	Rounds int `json:"rounds"`
	// Newest is when the last Machine of the latest round was created. Later
	// Machines are that round's replacements.
	Newest metav1.Time `json:"newest"`
	// Template is a digest of the set's template.
	Template string `json:"template,omitempty"`
	Cause    string `json:"cause"`
	// Surge is when a round last deleted a Machine that a policy had made beyond the set's
	// replicas. Such a set looks healthy between one attempt and the next.
	Surge time.Time `json:"surge,omitzero"`
}

// NeedsReview reports whether a change in the namespace could end anything in the ledger.
func (l Ledger) NeedsReview() bool {
	return l.Outage != Outage{} || len(l.ZoneOutages)+len(l.Backoffs) > 0 ||
		slices.ContainsFunc(l.Claims, func(c Claim) bool { return c.Open })
}

func (l Ledger) clone() Ledger {
	clone := l
	clone.Claims = slices.Clone(l.Claims)
	clone.Turns = slices.Clone(l.Turns)
	clone.ZoneOutages = map[string]Outage{}
	maps.Copy(clone.ZoneOutages, l.ZoneOutages)
	clone.Backoffs = map[types.UID]Backoff{}
	maps.Copy(clone.Backoffs, l.Backoffs)
	return clone
}

func (l Ledger) encode() string {
	l.Version = ledgerVersion
	encoded, _ := json.Marshal(l) // Every field has a JSON form.
	if len(encoded) > maxLedgerSize {
		// Claims are limited in number, so the bulk is the messages of hundreds of back-offs.
		l = l.clone()
		for owner, b := range l.Backoffs {
			b.Cause = "not recorded"
			l.Backoffs[owner] = b
		}
		encoded, _ = json.Marshal(l)
	}
	return string(encoded)
}

// Stored is a namespace's ledger as it was read.
type Stored struct {
	Ledger Ledger
	// Err says why the ledger cannot be used, and what to do. While it is set, every request waits.
	Err error
	// Freeze is nil if there is none. It may have ended: see [Stored.FreezeAt].
	Freeze *Freeze

	namespace string
	// object is nil while the namespace has no ledger.
	object *corev1.ConfigMap
}

// Exists reports whether the ledger's ConfigMap was found, even if it is damaged.
func (s Stored) Exists() bool { return s.object != nil }

// Decode reads a namespace's ledger from its ConfigMap, which is nil if there is none.
func Decode(namespace string, object *corev1.ConfigMap) Stored {
	s := Stored{namespace: namespace, object: object}
	if object == nil {
		return s
	}
	s.Freeze = decodeFreeze(object)
	text := []byte(object.Data[ledgerKey])
	var head struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(text, &head)
	if err == nil && head.Version == ledgerVersion {
		err = json.Unmarshal(text, &s.Ledger)
	}
	reset := fmt.Sprintf("start afresh with: kubectl delete configmap %s -n %s", LedgerName, namespace)
	if s.Freeze != nil {
		reset += " (that also lifts the freeze)"
	}
	switch {
	case err != nil:
		s.Ledger = Ledger{}
		s.Err = fmt.Errorf("the ledger of deletions is damaged (%w); %s", err, reset)
	case head.Version != ledgerVersion:
		s.Err = fmt.Errorf("the ledger of deletions has version %d, and this release of Muster reads version %d; "+
			"run the release that wrote it, or %s", head.Version, ledgerVersion, reset)
	}
	return s
}

// ConfigMap returns the object that replaces the stored ledger with next. It has the
// resourceVersion that was read, or none if it is to be created.
func (s Stored) ConfigMap(next Ledger) *corev1.ConfigMap {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: LedgerName}}
	if s.object != nil {
		object = s.object.DeepCopy()
	}
	object.Data = map[string]string{ledgerKey: next.encode()}
	return object
}
