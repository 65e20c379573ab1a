package rules

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi/conditions"
)

// FreezeAnnotation on the ledger's ConfigMap stops every deletion that Muster originates in the namespace. It is on
// that object so that a freeze makes every claim conflict that was decided without it.
const FreezeAnnotation = "muster.dev/freeze"

// A Freeze is the value of FreezeAnnotation.
type Freeze struct {
	Reason string `json:"reason"`
	// By is the user who asked for the freeze, if that is known.
	By    string    `json:"by,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Until is zero for a freeze that lasts until it is lifted.
	Until time.Time `json:"until,omitzero"`
}

// decodeFreeze takes any value that is not a Freeze for the reason of one without an end, so that a freeze
// written by hand works.
func decodeFreeze(object *corev1.ConfigMap) *Freeze {
	value, found := object.Annotations[FreezeAnnotation]
	if !found {
		return nil
	}
	var freeze Freeze
	if json.Unmarshal([]byte(value), &freeze) != nil {
		return &Freeze{Reason: value}
	}
	return &freeze
}

// FreezeAt returns the freeze that is in force at a time, or nil.
func (s Stored) FreezeAt(now time.Time) *Freeze {
	if s.Freeze == nil || hasEnded(s.Freeze.Until, now) {
		return nil
	}
	return s.Freeze
}

func hasEnded(until, now time.Time) bool { return !until.IsZero() && !until.After(now) }

// WithFreeze returns the object that replaces the stored ledger, and differs only in its freeze. A nil
// freeze lifts any that there is.
func (s Stored) WithFreeze(freeze *Freeze) *corev1.ConfigMap {
	object := s.object.DeepCopy()
	if object == nil {
		object = s.ConfigMap(Ledger{})
	}
	delete(object.Annotations, FreezeAnnotation)
	if freeze != nil {
		encoded, _ := json.Marshal(freeze) // Every field has a JSON form.
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, FreezeAnnotation, string(encoded))
	}
	return object
}

// String words the freeze for a message.
func (f Freeze) String() string {
	text := "deletions are frozen"
	if f.By != "" {
		text += " by " + f.By
	}
	if f.Until.IsZero() {
		text += " until muster unfreeze"
	} else {
		text += " until " + conditions.Time(f.Until)
	}
	return text + ": " + cmp.Or(f.Reason, "no reason was given")
}

// Wait returns the wait that the freeze causes.
func (f Freeze) Wait(now time.Time) *Wait {
	return waitUntilLifted(now, f.Until, conditions.Frozen, f.String())
}

// waitUntilLifted returns a wait that ends by itself only if until is not zero.
func waitUntilLifted(now, until time.Time, reason, message string) *Wait {
	if until.IsZero() {
		return &Wait{Reason: reason, Message: message}
	}
	return WaitUntil(now, until, reason, message)
}

func frozen(g *Gate, _ Request) *Wait {
	//plant:frozen
	if freeze := g.in.Stored.FreezeAt(g.in.Now); freeze != nil {
		return freeze.Wait(g.in.Now)
	}
	return nil
}
