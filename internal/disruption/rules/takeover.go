package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"
)

// RecordAnnotation is where a health check may hold the state of the brake and the
// back-off, as releases without a ledger leave it.
const RecordAnnotation = "muster.dev/remediation"

// A record is the value of RecordAnnotation. Every check of a namespace has a copy, and
// that of the first by name is the newest.
type record struct {
	// Holder is the check that carries it, because users copy manifests.
	Holder types.UID `json:"holder"`
	Outage Outage    `json:"outage"`
	// Spent says until when each remediated Machine counts against the brake's burst.
	Spent   map[types.UID]time.Time `json:"spent"`
	Streaks map[types.UID]Streak    `json:"streaks"`
}

// TakeOver absorbs the record on a namespace's checks, which come in order of name. It
// returns the checks that hold a copy. Once Next is stored they lose it, in that order: the
// newest goes last, so that after a crash the ledger knows the one that is left.
func (g *Gate) TakeOver(checks []*machinev1.MachineHealthCheck) (holders []*machinev1.MachineHealthCheck) {
	if g.in.Stored.Err != nil {
		return nil
	}
	var newest record
	for _, c := range slices.Backward(checks) {
		var r record
		if value, found := c.Annotations[RecordAnnotation]; found && json.Unmarshal([]byte(value), &r) == nil &&
			r.Holder == c.UID {
			newest, holders = r, append(holders, c)
		}
	}
	if len(holders) > 0 {
		g.absorb(newest)
	}
	return holders
}

func (g *Gate) absorb(r record) {
	r.Holder = ""
	encoded, _ := json.Marshal(r) // it came from JSON
	digest := fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	if g.ledger.TakenOver == digest {
		return
	}
	g.ledger.TakenOver, g.ledger.Outage = digest, cmp.Or(r.Outage, g.ledger.Outage)
	maps.Copy(g.ledger.Streaks, r.Streaks)
	for _, uid := range slices.Sorted(maps.Keys(r.Spent)) {
		if slices.ContainsFunc(g.ledger.Claims, func(c Claim) bool { return c.UID == uid }) {
			continue
		}
		c := Claim{UID: uid, Cause: HealthCheck, At: r.Spent[uid].Add(-g.in.Brake.Window).UTC(), Braked: true}
		// The record names no owner. Without the Machine, the claim counts for its window alone.
		if m, found := g.byUID[uid]; found {
			c.Machine, c.Owner, c.Zone, c.Newest, c.Open = m.Name, m.owner(), m.zone(), c.At, true
		}
		g.ledger.Claims = append(g.ledger.Claims, c)
	}
	slices.SortStableFunc(g.ledger.Claims, func(a, b Claim) int { return a.At.Compare(b.At) })
}
