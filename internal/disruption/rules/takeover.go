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

// RecordAnnotation on a health check is where releases without a ledger keep the state of the
// brake and the back-offs.
const RecordAnnotation = "muster.dev/remediation"

// A record is the value of RecordAnnotation. Every check of a namespace has a copy, and
// the first check by name has the newest.
type record struct {
	// Holder is the check that the record was written to. A record on another check came with a copied manifest.
	Holder types.UID `json:"holder"`
	Outage Outage    `json:"outage"`
	// Spent says until when each remediated Machine counts against the brake's burst.
	Spent    map[types.UID]time.Time `json:"spent"`
	Backoffs map[types.UID]Backoff   `json:"streaks"`
}

// TakeOver imports the RecordAnnotation of a namespace's checks into the ledger, and returns the
// checks that have a copy. Once Next is stored, the caller removes their annotations in that order.
// The newest copy goes last, so that the copy left after a crash is one that the ledger has imported.
func (g *Gate) TakeOver(checks []*machinev1.MachineHealthCheck) (holders []*machinev1.MachineHealthCheck) {
	if g.in.Stored.Err != nil {
		return nil
	}
	byName := func(a, b *machinev1.MachineHealthCheck) int { return cmp.Compare(a.Name, b.Name) }
	var newest record
	for _, c := range slices.Backward(slices.SortedStableFunc(slices.Values(checks), byName)) {
		var r record
		value, found := c.Annotations[RecordAnnotation]
		if found && json.Unmarshal([]byte(value), &r) == nil && r.Holder == c.UID {
			newest = r
			holders = append(holders, c)
		}
	}
	if len(holders) > 0 {
		g.importRecord(newest)
	}
	return holders
}

func (g *Gate) importRecord(r record) {
	r.Holder = ""
	encoded, _ := json.Marshal(r) // The record was decoded from JSON, so it can be encoded.
	digest := fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	if g.ledger.TakenOver == digest {
		return
	}
	g.ledger.TakenOver = digest
	g.ledger.Outage = cmp.Or(r.Outage, g.ledger.Outage)
	maps.Copy(g.ledger.Backoffs, r.Backoffs)
	for _, uid := range slices.Sorted(maps.Keys(r.Spent)) {
		if slices.ContainsFunc(g.ledger.Claims, func(c Claim) bool { return c.UID == uid }) {
			continue
		}
		c := Claim{UID: uid, Cause: HealthCheck, At: r.Spent[uid].Add(-g.in.Brake.Window).UTC(), Braked: true}
		// The record names no owner. Without the Machine, the claim counts for its window alone.
		if m, found := g.byUID[uid]; found {
			c.Machine, c.Owner, c.Zone = m.Name, m.owner(), m.zone()
			c.Newest = c.At
			c.Open = true
		}
		g.ledger.Claims = append(g.ledger.Claims, c)
	}
	slices.SortStableFunc(g.ledger.Claims, func(a, b Claim) int { return a.At.Compare(b.At) })
}
