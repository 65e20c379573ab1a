// Package takeover passes the Machines between Muster and the original, which keeps running as a standby.
//
// The commands and the replicas talk through one Record. Start with record.go. agent.go is the side of a waiting
// replica, leader.go that of the leader, and cleanup.go removes what would mislead the original. Package run/election
// moves the Leases.
package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ConfigMap holds the Record, in the namespace of the Leases.
const ConfigMap = "muster-takeover"

const (
	recordKey = "record"
	version   = 1
)

// A Record says who should lead, and what an administrator has asked for. It exists only where there is an original.
type Record struct {
	Version int     `json:"v"`
	Leader  Leader  `json:"leader,omitempty"`
	Request Request `json:"request,omitzero"`
	// Preflight is the last preflight that a waiting replica ran.
	Preflight Preflight `json:"preflight,omitzero"`
}

// Leader is who should lead. It is empty until Muster has led.
type Leader string

// The leaders.
const (
	// Muster means that Muster has taken over. If the original then holds the Leases, it has resumed by itself.
	Muster Leader = "Muster"
	// Original means that Muster has handed back.
	Original Leader = "Original"
)

// A Request is the last run of muster takeover or muster handback.
type Request struct {
	ID    string `json:"id"`
	Stage Stage  `json:"stage"`
	// Force makes a hand-back go ahead although Machines are unsettled.
	Force bool `json:"force,omitempty"`
	// Replica is the replica that last answered.
	Replica string `json:"replica,omitempty"`
	// Waits says what the replica is waiting for.
	Waits []string `json:"waits,omitempty"`
}

// Stage is how far a Request has come.
type Stage string

// The stages of a take-over. A replica acts only on the confirmation of a preflight that it has just run, so a request
// that an interrupted command left behind can never start a take-over.
const (
	TakeoverAsked Stage = "TakeoverAsked"
	Checking      Stage = "Checking"
	Passed        Stage = "Passed"
	Confirmed     Stage = "Confirmed"
	Taking        Stage = "Taking"
	TakenOver     Stage = "TakenOver"
	// Refused means that preflight failed, and that the Leases are the original's.
	Refused Stage = "Refused"
)

// The stages of a hand-back.
const (
	HandbackAsked Stage = "HandbackAsked"
	Settling      Stage = "Settling"
	HandedBack    Stage = "HandedBack"
)

// WantsHandback reports whether the request is for a hand-back that has yet to happen.
func (r Request) WantsHandback() bool { return r.Stage == HandbackAsked || r.Stage == Settling }

// NoteHandedBack records that Muster is not to lead until the next take-over.
func (r *Record) NoteHandedBack() {
	r.Leader, r.Request.Stage, r.Request.Waits = Original, HandedBack, nil
}

// Preflight is the result of a preflight in a replica's pod.
type Preflight struct {
	Replica string    `json:"replica"`
	AsOf    time.Time `json:"asOf"`
	Passed  bool      `json:"passed"`
	// Report is the text that muster preflight would print.
	Report []string `json:"report"`
}

// maxLines bounds each list of lines in a Record, so that it fits a ConfigMap.
const maxLines = 100

func bounded(lines []string) []string {
	if len(lines) <= maxLines {
		return lines
	}
	return append(lines[:maxLines:maxLines], fmt.Sprintf("and %d more lines", len(lines)-maxLines))
}

// ErrUnreadable is the error for a Record that is damaged, or that a later release wrote.
var ErrUnreadable = errors.New("this release cannot read the record of a take-over")

// A Store reads and writes the Record of one namespace, without a cache.
type Store struct {
	Client    client.Client
	Namespace string
}

// Load returns the Record, which is zero if there is none.
func (s Store) Load(ctx context.Context) (Record, error) {
	_, record, err := s.read(ctx)
	return record, err
}

func (s Store) read(ctx context.Context) (stored *corev1.ConfigMap, record Record, err error) {
	stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: ConfigMap}}
	key := client.ObjectKeyFromObject(stored)
	if err := s.Client.Get(ctx, key, stored); apierrors.IsNotFound(err) {
		return stored, Record{}, nil
	} else if err != nil {
		return nil, Record{}, fmt.Errorf("read ConfigMap %s: %w", key, err)
	}
	if json.Unmarshal([]byte(stored.Data[recordKey]), &record) != nil || record.Version != version {
		return nil, Record{}, fmt.Errorf("%w in ConfigMap %s; delete that ConfigMap", ErrUnreadable, key)
	}
	return stored, record, nil
}

// Edit applies edit to the latest Record, writes it if it has changed, and returns it. edit may run several times.
func (s Store) Edit(ctx context.Context, edit func(*Record)) (record Record, _ error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, lostRace, func() error {
		stored, before, err := s.read(ctx)
		if err != nil {
			return err
		}
		record = before
		if edit(&record); reflect.DeepEqual(record, before) {
			return nil
		}
		record.Version = version
		encoded, _ := json.Marshal(record) // A Record always encodes.
		stored.Data = map[string]string{recordKey: string(encoded)}
		if stored.ResourceVersion == "" {
			err = s.Client.Create(ctx, stored)
		} else {
			err = s.Client.Update(ctx, stored)
		}
		if err != nil {
			return fmt.Errorf("write ConfigMap %s/%s: %w", s.Namespace, ConfigMap, err)
		}
		return nil
	})
	return record, err
}
