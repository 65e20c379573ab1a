package rules

import (
	"cmp"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	// claimLife is how long a claim waits for its deletion. A retry renews a claim that is
	// half as old, and no pass lasts longer than the other half, so none lapses under a deletion.
	claimLife = 2 * time.Minute
	// Memory is how long a closed claim says something about its zone and its owner.
	Memory = 10 * time.Minute
	// maxRemembered bounds the claims that no limit counts any longer.
	maxRemembered = 250
)

// A Claim is the gate's consent to one deletion.
type Claim struct {
	Machine string    `json:"machine,omitempty"`
	UID     types.UID `json:"uid"`
	Owner   types.UID `json:"owner,omitempty"`
	Zone    string    `json:"zone,omitempty"`
	Cause   Cause     `json:"cause"`
	At      time.Time `json:"at"`
	// Newest is when the owner's youngest Machine had been created. Later ones are
	// replacements, whatever the controller's clock says.
	Newest time.Time `json:"newest,omitzero"`

	// Braked says that the claim counts against the brake's burst.
	Braked       bool `json:"braked,omitempty"`
	InPlace      bool `json:"inPlace,omitempty"`
	ControlPlane bool `json:"controlPlane,omitempty"`
	// MayWork says that the Machine had joined and was not lost, and NeverJoined that it
	// had an instance and no Node. Refusal is the reason for which it had no instance.
	MayWork     bool   `json:"mayWork,omitempty"`
	NeverJoined bool   `json:"neverJoined,omitempty"`
	Refusal     string `json:"refusal,omitempty"`

	// Open says that other deletions wait for the outcome. Review closes the claim.
	Open bool `json:"open,omitempty"`
	// Unwanted is since when the owner has wanted no replacement. An autoscaler that gives
	// up on a Machine lowers the replicas, and soon raises them again.
	Unwanted time.Time `json:"unwanted,omitzero"`
	// Replacement is the Machine that closed it, and that can close no other.
	Replacement types.UID `json:"replacement,omitempty"`
}

// precedes reports whether the Machine was created after the claim. Creation times
// are whole seconds.
func (c Claim) precedes(m *machinev1.Machine) bool {
	created := m.CreationTimestamp.Time
	return m.UID != c.UID &&
		(created.After(c.Newest) || created.Equal(c.Newest) && created.Equal(c.At.Truncate(time.Second)))
}

func (g *Gate) claim(r Request) {
	c := Claim{
		Machine: r.Name, UID: r.UID, Owner: r.owner(), Zone: r.zone(), Cause: r.Cause, At: g.in.Now.UTC(),
		Braked: g.braked(r), InPlace: r.InPlace, ControlPlane: r.ControlPlane && r.joined(),
		MayWork: r.mayWork(), NeverJoined: !r.joined() && r.launched() && !r.Lost, Refusal: r.refusal(),
	}
	//plant:claim-stays-open
	c.Open = c.Braked || c.ControlPlane
	for _, m := range g.owned[c.Owner] {
		if m.CreationTimestamp.After(c.Newest) {
			c.Newest = m.CreationTimestamp.UTC()
		}
	}
	if n := slices.IndexFunc(g.ledger.Claims, func(old Claim) bool { return old.UID == c.UID }); n >= 0 {
		old := g.ledger.Claims[n]
		if old.Open == c.Open && old.Braked == c.Braked && old.InPlace == c.InPlace && c.At.Sub(old.At) < claimLife/2 {
			return
		}
		g.ledger.Claims = slices.Delete(g.ledger.Claims, n, n+1)
	}
	g.ledger.Claims = append(g.ledger.Claims, c)
}

// Review brings the ledger up to date with the namespace: it closes the claims that have
// had their outcome, and follows outages. It needs every set and every Machine.
func (g *Gate) Review(sets []*machinev1.MachineSet) {
	g.ledger.Claims = slices.DeleteFunc(g.ledger.Claims, g.lapsed)
	// awaited holds, for each owner, the claims that only a replacement closes.
	awaited := map[types.UID][]*Claim{}
	// The newest comes first, so that each replacement closes the claim that it answers.
	for n := range slices.Backward(g.ledger.Claims) {
		c := &g.ledger.Claims[n]
		switch m, stays := g.staying(*c); {
		case !c.Open:
		case stays:
			c.Open = !c.InPlace || !m.Healthy
		case !c.Braked || !g.in.Brake.Enabled:
			c.Open = false
		case !g.closeByReplacement(c):
			awaited[c.Owner] = append(awaited[c.Owner], c)
		}
	}
	for owner, claims := range awaited {
		vacancies, exists := g.vacancies(owner, sets, claims)
		for n, c := range claims {
			if n < vacancies {
				c.Unwanted = time.Time{}
				continue
			}
			c.Unwanted = cmp.Or(c.Unwanted, g.in.Now.UTC())
			c.Open = exists && !g.due(c.Unwanted.Add(Memory))
		}
	}
	g.followOutages()
}

// staying returns the claim's Machine, unless that is gone or being deleted.
func (g *Gate) staying(c Claim) (Machine, bool) {
	m, found := g.byUID[c.UID]
	return m, found && !m.deleting()
}

// lapsed reports whether the claim's deletion never happened, and nobody has tried it lately.
func (g *Gate) lapsed(c Claim) bool {
	_, stays := g.staying(c)
	return c.Open && !c.InPlace && stays && g.due(c.At.Add(claimLife))
}

func (g *Gate) closeByReplacement(c *Claim) bool {
	for _, m := range g.owned[c.Owner] {
		//plant:replacement-joined
		if c.precedes(m.Machine) && conditions.NodeIsReady(m.Node) && !m.deleting() && !g.hasReplaced(m) {
			c.Open, c.Replacement = false, m.UID
			return true
		}
	}
	return false
}

func (g *Gate) hasReplaced(m Machine) bool {
	return slices.ContainsFunc(g.ledger.Claims, func(c Claim) bool { return c.Replacement == m.UID })
}

// vacancies is how many replacements the owner of these claims still wants, if it exists.
func (g *Gate) vacancies(owner types.UID, sets []*machinev1.MachineSet, claims []*Claim) (_ int, exists bool) {
	staying := slices.DeleteFunc(slices.Clone(g.owned[owner]), Machine.deleting)
	n := slices.IndexFunc(sets, func(set *machinev1.MachineSet) bool { return set.UID == owner })
	switch {
	case n < 0 && len(staying) > 0:
		// The owner is of another kind, so only its Machines show that it exists.
		//plant:all-claims
		return len(claims), true
	case n < 0 || sets[n].DeletionTimestamp != nil:
		return 0, false
	}
	vacant := int(ptr.Deref(sets[n].Spec.Replicas, 1))
	for _, m := range staying {
		if conditions.NodeIsReady(m.Node) || m.joined() && !g.unproven(m) {
			vacant--
		}
	}
	//plant:vacancies
	return max(vacant, 0), true
}

// unproven reports whether the Machine is a replacement that has yet to be seen with a
// ready Node. If it had been, the claim before it would be closed.
func (g *Gate) unproven(m Machine) bool {
	return !conditions.NodeIsReady(m.Node) && !g.hasReplaced(m) &&
		slices.ContainsFunc(g.ledger.Claims, func(c Claim) bool {
			_, stays := g.staying(c)
			return c.Open && c.Braked && !stays && c.Owner == m.owner() && c.precedes(m.Machine)
		})
}

// worthKeeping returns the claims that a limit counts, and the latest of the others.
func (g *Gate) worthKeeping() []Claim {
	var kept []Claim
	room := maxRemembered
	for _, c := range slices.Backward(g.ledger.Claims) {
		switch {
		case c.Open || g.outstanding(c) || g.guardsReplacement(c):
		case room > 0 && g.in.Now.Sub(c.At) < Memory:
			room--
		default:
			continue
		}
		kept = append(kept, c)
	}
	slices.Reverse(kept)
	return kept
}

// guardsReplacement reports whether, without the claim, its replacement would close a second.
func (g *Gate) guardsReplacement(c Claim) bool {
	m, found := g.byUID[c.Replacement]
	return c.Replacement != "" && slices.ContainsFunc(g.ledger.Claims, func(other Claim) bool {
		// A caller that sees only its own set must leave another's alone.
		return other.Open && other.Owner == c.Owner && (!found || other.precedes(m.Machine))
	})
}
