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

// A Turn is a set's place in the queue for budgets. There is one queue for all budgets, so two sets
// never wait for each other.
type Turn struct {
	Owner types.UID `json:"owner"`
	Set   string    `json:"set"`
	// Budget is the budget that has no place for the set.
	Budget  string    `json:"budget"`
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
		if t.Budget == b.Name && !g.lapsed(t) {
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
	turn := Turn{Owner: r.owner(), Set: mapi.SetName(r.Machine.Machine), Renewed: g.in.Now.UTC()}
	g.firstBudgetWait(r, func(b *budget) *Wait {
		turn.Budget = b.Name
		return g.placeWait(b, r)
	})
	switch n := g.ledger.turnOf(turn.Owner); {
	case n < 0:
		g.ledger.Turns = append(g.ledger.Turns, turn)
	case g.ledger.Turns[n].Budget != turn.Budget, g.in.Now.Sub(g.ledger.Turns[n].Renewed).Abs() >= turnLifetime/2:
		g.ledger.Turns[n] = turn
	}
}

// TurnsChanged reports whether this pass has changed the queue.
func (g *Gate) TurnsChanged() bool { return !slices.Equal(g.ledger.Turns, g.in.Stored.Ledger.Turns) }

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
