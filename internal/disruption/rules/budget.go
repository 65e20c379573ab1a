package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/disruption/window"
	"github.com/muster/muster/internal/mapi/conditions"
)

// Budgets are a namespace's MachineDisruptionBudgets as they were read. Without their CRD there are none.
type Budgets struct {
	Items []*v1alpha1.MachineDisruptionBudget
	// Err says why they could not be read. While it is set, planned work waits.
	Err error
}

// A budget is a MachineDisruptionBudget, ready for one pass.
type budget struct {
	*v1alpha1.MachineDisruptionBudget
	// selector selects everything if the budget's own is invalid, because any Machine may have been meant.
	selector labels.Selector
	windows  window.State
	invalid  error
	// usage is nil until a rule needs it.
	usage *usage
}

// compileBudgets sorts the budgets by name, so that every pass reports the same one.
func compileBudgets(items []*v1alpha1.MachineDisruptionBudget, now time.Time) []*budget {
	var budgets []*budget
	for _, item := range items {
		budgets = append(budgets, compileBudget(item, now))
	}
	slices.SortFunc(budgets, func(a, b *budget) int { return cmp.Compare(a.Name, b.Name) })
	return budgets
}

func compileBudget(item *v1alpha1.MachineDisruptionBudget, now time.Time) *budget {
	b := &budget{MachineDisruptionBudget: item, selector: labels.Everything()}
	if selector, err := metav1.LabelSelectorAsSelector(&item.Spec.Selector); err == nil {
		b.selector = selector
	}
	if windows, err := window.Parse(item.Spec.Windows); err == nil {
		b.windows = windows.At(now)
	}
	var problems []string
	for _, problem := range ValidateBudget(item.Spec) {
		problems = append(problems, problem.Path+": "+problem.Problem)
	}
	if len(problems) > 0 {
		b.invalid = errors.New(strings.Join(problems, "; "))
	}
	return b
}

func (b *budget) selects(m Machine) bool { return b.selector.Matches(labels.Set(m.Labels)) }

func (b *budget) holds(c Cause) bool {
	if len(b.Spec.Reasons) == 0 {
		return c.IsPlanned()
	}
	return slices.Contains(b.Spec.Reasons, c.reason())
}

// limit returns maxDisrupted as a count, and whether there is one. A percentage never rounds down to none,
// or a small fleet could not be rolled at all.
func (b *budget) limit(selected int) (_ int, limited bool) {
	if b.Spec.MaxDisrupted == nil {
		return 0, false
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(b.Spec.MaxDisrupted, selected, false)
	if b.allowsNone() {
		return 0, true
	}
	return max(limit, 1), true
}

func (b *budget) allowsNone() bool {
	if b.Spec.MaxDisrupted == nil {
		return false
	}
	ofHundred, _ := intstr.GetScaledValueFromIntOrPercent(b.Spec.MaxDisrupted, 100, false)
	return ofHundred == 0
}

func (b *budget) String() string { return "MachineDisruptionBudget " + b.Name }

// firstBudgetWait asks each valid budget that applies to a request. None applies to a Machine that
// cannot be working, because its deletion disrupts nothing.
func (g *Gate) firstBudgetWait(r Request, ask func(*budget) *Wait) *Wait {
	if !r.mayWork() {
		return nil
	}
	for _, b := range g.budgets {
		if b.invalid == nil && b.holds(r.Cause) && b.selects(r.Machine) {
			if wait := ask(b); wait != nil {
				return wait
			}
		}
	}
	return nil
}

// budgetInvalid holds planned work whatever the budget's reasons say, and never a repair.
func budgetInvalid(g *Gate, r Request) *Wait {
	if !r.Cause.IsPlanned() || !r.mayWork() {
		return nil
	}
	if err := g.in.Budgets.Err; err != nil {
		message := "the MachineDisruptionBudgets cannot be read: " + err.Error()
		return &Wait{Reason: conditions.BudgetInvalid, Message: message}
	}
	for _, b := range g.budgets {
		if b.invalid != nil && b.selects(r.Machine) {
			return b.invalidWait()
		}
	}
	return nil
}

func (b *budget) invalidWait() *Wait {
	return &Wait{Reason: conditions.BudgetInvalid, Message: fmt.Sprintf("%s is invalid: %v", b, b.invalid)}
}

// outsideWindow never holds the answer to a rebalance warning, because the cloud keeps no windows.
func outsideWindow(g *Gate, r Request) *Wait {
	if r.Cause == Rebalance {
		return nil
	}
	return g.firstBudgetWait(r, g.windowWait)
}

func (g *Gate) windowWait(b *budget) *Wait {
	//plant:window-open
	if b.windows.Open {
		return nil
	}
	message := fmt.Sprintf("%s has no window open until %s", b, conditions.Time(b.windows.Next))
	return WaitUntil(g.in.Now, b.windows.Next, conditions.OutsideWindow, message)
}

func otherZoneDisrupted(g *Gate, r Request) *Wait {
	return g.firstBudgetWait(r, func(b *budget) *Wait {
		if !b.Spec.OneZoneAtATime {
			return nil
		}
		for _, d := range g.usageOf(b).countedAgainst(r) {
			if d.Zone != r.zone() {
				message := fmt.Sprintf("%s disrupts one zone at a time, and in zone %s %s",
					b, cmp.Or(d.Zone, "(none)"), d)
				return &Wait{Reason: conditions.OtherZoneDisrupted, Message: message}
			}
		}
		return nil
	})
}

func budgetAllowsNone(g *Gate, r Request) *Wait { return g.firstBudgetWait(r, (*budget).noneWait) }

func (b *budget) noneWait() *Wait {
	if !b.allowsNone() {
		return nil
	}
	return &Wait{Reason: conditions.BudgetSpent, Message: fmt.Sprintf("%s allows no disruption", b)}
}

func budgetSpent(g *Gate, r Request) *Wait {
	return g.firstBudgetWait(r, func(b *budget) *Wait { return g.placeWait(b, r) })
}

// placeWait returns a wait unless the budget has a place that no other set has waited longer for.
func (g *Gate) placeWait(b *budget, r Request) *Wait {
	u := g.usageOf(b)
	limit, limited := b.limit(u.selected)
	if !limited {
		return nil
	}
	disrupted := u.countedAgainst(r)
	if len(disrupted) >= limit {
		return b.spentWait(limit, disrupted)
	}
	if !r.Cause.IsPlanned() || u.counts(r.UID) {
		// A repair does not queue, and a Machine that is counted already takes no place from anybody.
		return nil
	}
	//plant:turns-ahead
	if ahead := g.turnsAhead(b, r.owner()); len(disrupted)+len(ahead) >= limit {
		message := fmt.Sprintf("%s allows %d at once, and it is the turn of MachineSet %s", b, limit, ahead[0].Set)
		return &Wait{Reason: conditions.BudgetSpent, Message: message}
	}
	return nil
}

func (b *budget) spentWait(limit int, disrupted []Disruption) *Wait {
	if wait := b.noneWait(); wait != nil {
		return wait
	}
	message := fmt.Sprintf("%s allows %d at once, until one of these ends: %s",
		b, limit, describeFirst(disrupted, Disruption.String))
	return &Wait{Reason: conditions.BudgetSpent, Message: message}
}

// A BudgetReport is the state of one budget, as the gate's rules see it.
type BudgetReport struct {
	Budget *v1alpha1.MachineDisruptionBudget
	// Invalid says what is wrong with the budget, or is nil.
	Invalid error
	// Selected is the number that a percentage is taken of.
	Selected int
	// MatchesNone is true if the selector matches no Machine.
	MatchesNone bool
	// Limit is nil without maxDisrupted.
	Limit     *int
	Disrupted []Disruption
	Windows   window.State
	// Waiting names the sets that wait for a place, the next first.
	Waiting []string
	// Wait says why no further healthy Machine may go for planned work, in any zone. It is nil if one may.
	Wait *Wait
}

// BudgetReports describes the namespace's budgets, in the order of their names.
func (g *Gate) BudgetReports() []BudgetReport {
	var reports []BudgetReport
	for _, b := range g.budgets {
		u := g.usageOf(b)
		report := BudgetReport{
			Budget: b.MachineDisruptionBudget, Invalid: b.invalid, Selected: u.selected, Disrupted: u.disrupted,
			Windows: b.windows, MatchesNone: !slices.ContainsFunc(g.in.Machines, b.selects),
		}
		for _, turn := range g.turnsAhead(b, "") {
			report.Waiting = append(report.Waiting, turn.Set)
		}
		limit, limited := b.limit(u.selected)
		if limited {
			report.Limit = &limit
		}
		switch {
		case b.invalid != nil:
			report.Wait = b.invalidWait()
		case !b.windows.Open:
			report.Wait = g.windowWait(b)
		case limited && len(u.disrupted) >= limit:
			report.Wait = b.spentWait(limit, u.disrupted)
		}
		report.Wait = cmp.Or(ledgerUnavailable(g, Request{}), frozen(g, Request{}), report.Wait)
		reports = append(reports, report)
	}
	return reports
}
