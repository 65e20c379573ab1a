package rules

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi"
)

// turnLifetime is how long a turn lasts unless its set renews it, so that a set that can no longer act blocks no
// other for long. A set renews a turn that is half that old.
const turnLifetime = 4 * time.Minute

// longDisruption is how long a disruption may last before other sets stop expecting its place to come free.
const longDisruption = 30 * time.Minute

// A Turn is a set's place in the queue for budgets. There is one queue for all budgets, so two sets
// never wait for each other.
type Turn struct {
	Owner types.UID `json:"owner"`
	Set   string    `json:"set"`
	// Budgets are those that keep a place for the set.
	Budgets []string  `json:"budgets"`
	Renewed time.Time `json:"renewed"`
}

// HasTurn reports whether a set is in the queue.
func (l Ledger) HasTurn(owner types.UID) bool { return l.turnOf(owner) >= 0 }

func (l Ledger) turnOf(owner types.UID) int {
	return slices.IndexFunc(l.Turns, func(t Turn) bool { return t.Owner == owner })
}

func (g *Gate) lapsed(t Turn) bool { return g.in.Now.Sub(t.Renewed).Abs() >= turnLifetime }

func (g *Gate) liveTurns() []Turn { return slices.DeleteFunc(slices.Clone(g.ledger.Turns), g.lapsed) }

// turnsAhead returns the turns for a budget that come before an owner's. For an owner without a turn, that is all.
func (g *Gate) turnsAhead(b *budget, owner types.UID) (ahead []Turn) {
	for _, t := range g.ledger.Turns {
		if t.Owner == owner {
			break
		}
		if slices.Contains(t.Budgets, b.Name) && !g.lapsed(t) {
			ahead = append(ahead, t)
		}
	}
	return ahead
}

// queue gives a turn to the set of a request that a budget has no place for, or renews the turn that it has.
func (g *Gate) queue(r Request) {
	if !r.Cause.IsPlanned() || g.queued[r.owner()] || budgetAllowsNone(g, r) != nil {
		return
	}
	g.queued[r.owner()] = true
	turn := Turn{
		Owner:   r.owner(),
		Set:     mapi.SetName(r.Machine.Machine),
		Budgets: g.budgetsToQueueFor(r),
		Renewed: g.in.Now.UTC(),
	}
	switch n := g.ledger.turnOf(turn.Owner); {
	case n < 0:
		g.ledger.Turns = append(g.ledger.Turns, turn)
	case !slices.Equal(g.ledger.Turns[n].Budgets, turn.Budgets),
		g.in.Now.Sub(g.ledger.Turns[n].Renewed).Abs() >= turnLifetime/2:
		g.ledger.Turns[n] = turn
	}
}

// budgetsToQueueFor names every budget that must have a place for the request, or else two busy budgets might
// never have one at the same time. If some are stuck it names only those, so that the others' places do not stand idle.
func (g *Gate) budgetsToQueueFor(r Request) []string {
	var all, stuck []string
	g.firstBudgetWait(r, func(b *budget) *Wait {
		u := g.usageOf(b)
		if limit, limited := b.limit(u.selected); limited {
			all = append(all, b.Name)
			if lasting := slices.DeleteFunc(slices.Clone(u.countedAgainst(r)), g.endsSoon); len(lasting) >= limit {
				stuck = append(stuck, b.Name)
			}
		}
		return nil
	})
	if len(stuck) > 0 {
		return stuck
	}
	return all
}

// endsSoon reports whether a disruption is a deletion that began lately.
func (g *Gate) endsSoon(d Disruption) bool {
	if m, found := g.byUID[d.UID]; found && m.deleting() {
		return !g.reached(m.DeletionTimestamp.Add(longDisruption))
	}
	return d.State != Down && slices.ContainsFunc(g.ledger.Claims, func(c Claim) bool {
		return c.UID == d.UID && !g.reached(c.At.Add(longDisruption))
	})
}

// TurnsChanged reports whether this pass has changed the queue.
func (g *Gate) TurnsChanged() bool {
	return !slices.EqualFunc(g.ledger.Turns, g.in.Stored.Ledger.Turns, func(a, b Turn) bool {
		return a.Owner == b.Owner && a.Renewed.Equal(b.Renewed) && slices.Equal(a.Budgets, b.Budgets)
	})
}

// dropTurnsOfDeletedSets ends the turns that no set is left to use or withdraw.
func (g *Gate) dropTurnsOfDeletedSets() {
	g.ledger.Turns = slices.DeleteFunc(g.ledger.Turns, func(t Turn) bool { return g.set(t.Owner) == nil })
}

// Withdraw ends a set's turn, unless the set has had to wait for a place in this pass.
func (g *Gate) Withdraw(owner types.UID) {
	if !g.queued[owner] {
		g.dropTurn(owner)
	}
}

func (g *Gate) dropTurn(owner types.UID) {
	delete(g.queued, owner)
	g.ledger.Turns = slices.DeleteFunc(g.ledger.Turns, func(t Turn) bool { return t.Owner == owner })
}
