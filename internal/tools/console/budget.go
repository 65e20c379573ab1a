package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/disruption/window"
	"github.com/muster/muster/internal/tools/report"
)

// maxNamedDisruptions is how many of its disrupted Machines a budget names. In an outage it can count thousands.
const maxNamedDisruptions = 50

// A budgetRow is all that the page shows of a MachineDisruptionBudget.
type budgetRow struct {
	identity
	pageSummary
	// Usage is nil if the console cannot count, and no controller has.
	Usage *budgetUsage `json:"usage,omitempty"`
	// Unread names the kinds that the console would need to count for itself, and cannot read.
	Unread []string `json:"unread,omitempty"`
	// Window is nil if the budget has no windows or is invalid.
	Window  *windowState `json:"window,omitempty"`
	Windows []windowRow  `json:"windows,omitempty"`
	Facts   []fact       `json:"facts"`
}

type budgetUsage struct {
	Selected  int          `json:"selected"`
	Limit     *int         `json:"limit,omitempty"`
	Disrupted int          `json:"disrupted"`
	Machines  []disruption `json:"machines,omitempty"`
	// Waiting names the sets that wait for a place, the next first.
	Waiting []string `json:"waiting,omitempty"`
}

type disruption struct {
	Name  string                          `json:"name"`
	Zone  string                          `json:"zone,omitempty"`
	State disruptionrules.DisruptionState `json:"state"`
	// Gone is true for a Machine that has no page any more.
	Gone bool `json:"gone,omitempty"`
}

type windowState struct {
	Open   bool  `json:"open"`
	Closes int64 `json:"closes,omitempty"`
	Next   int64 `json:"next,omitempty"`
}

type windowRow struct {
	v1alpha1.Window
	// Next is when the window next opens, on the clocks of its own time zone. The page cannot word that, because a
	// browser may not know the zone.
	Next string `json:"next,omitempty"`
}

// budgetRows asks the gate about each budget, so that the rows are right although no controller runs.
func (c *cluster) budgetRows(now time.Time) (rows []budgetRow) {
	inputs := map[string]*disruptionrules.Input{}
	for _, b := range c.budgets.Items() {
		if inputs[b.Namespace] == nil {
			// The ledger is read before the Machines, as the gate requires.
			inputs[b.Namespace] = &disruptionrules.Input{Now: now, Stored: c.ledgerOf(b.Namespace)}
		}
		inputs[b.Namespace].Budgets.Items = append(inputs[b.Namespace].Budgets.Items, b)
	}
	unread := c.unreadForBudgets()
	if len(inputs) > 0 && len(unread) == 0 {
		c.addFleet(inputs)
	}
	for _, in := range inputs {
		for _, r := range disruptionrules.New(*in).BudgetReports() {
			rows = append(rows, newBudgetRow(r, unread, now))
		}
	}
	slices.SortFunc(rows, func(a, b budgetRow) int { return cmp.Compare(a.key(), b.key()) })
	return rows
}

// unreadForBudgets names the kinds without which a count would be wrong. Without Nodes, for one, every Machine
// would look down.
func (c *cluster) unreadForBudgets() (kinds []string) {
	for kind, s := range map[string]source{
		"Machines": c.machines.source(), "MachineSets": c.sets.source(), "Nodes": c.nodes.source(),
		"the ledger": c.ledgers.source(),
	} {
		if !s.readable() {
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}

// addFleet gives each namespace's input its Machines and sets.
func (c *cluster) addFleet(inputs map[string]*disruptionrules.Input) {
	for _, m := range c.machines.Items() {
		if in := inputs[m.Namespace]; in != nil {
			in.Machines = append(in.Machines, disruptionrules.Describe(m, c.nodeOf(m)))
		}
	}
	for _, s := range c.sets.Items() {
		if in := inputs[s.Namespace]; in != nil {
			in.Sets = append(in.Sets, s)
		}
	}
}

// newBudgetRow takes the counts from the budget's status if some kinds are unread. The report is then about no
// Machines, so only its windows and its validity hold, and any wait that it has.
func newBudgetRow(r disruptionrules.BudgetReport, unread []string, now time.Time) budgetRow {
	b := r.Budget
	row := budgetRow{identity: identify(b), Unread: unread, Facts: budgetFacts(b.Spec)}
	wait := r.Wait
	reported := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.DisruptionAllowed)
	switch {
	case len(unread) == 0:
		row.Usage = countedUsage(r)
	case reported != nil && b.Status.ObservedGeneration == b.Generation:
		row.Usage = reportedUsage(b.Status)
		if wait == nil && reported.Status == metav1.ConditionFalse {
			wait = &disruptionrules.Wait{Reason: reported.Reason, Message: reported.Message}
		}
	}
	row.pageSummary = pageSummaryOf(budgetSummary(r, wait, row.Usage))
	if r.Invalid == nil && len(b.Spec.Windows) > 0 {
		row.Window = &windowState{r.Windows.Open, seconds(r.Windows.Closes), seconds(r.Windows.Next)}
	}
	for _, w := range b.Spec.Windows {
		row.Windows = append(row.Windows, newWindowRow(w, now))
	}
	return row
}

func countedUsage(r disruptionrules.BudgetReport) *budgetUsage {
	u := &budgetUsage{Selected: r.Selected, Limit: r.Limit, Disrupted: len(r.Disrupted), Waiting: r.Waiting}
	for _, d := range r.Disrupted[:min(len(r.Disrupted), maxNamedDisruptions)] {
		u.Machines = append(u.Machines, disruption{d.Machine, d.Zone, d.State, d.State == disruptionrules.Unreplaced})
	}
	return u
}

func reportedUsage(s v1alpha1.MachineDisruptionBudgetStatus) *budgetUsage {
	u := &budgetUsage{Selected: int(s.Selected), Disrupted: int(s.Disrupted), Waiting: s.Waiting}
	if s.Limit != nil {
		u.Limit = new(int(*s.Limit))
	}
	return u
}

func budgetSummary(r disruptionrules.BudgetReport, wait *disruptionrules.Wait, usage *budgetUsage) report.Summary {
	switch {
	case r.Invalid != nil:
		// This comes before the wait, which a freeze would take over.
		return report.Summary{Level: report.Warning, Headline: "Budget invalid", Detail: r.Invalid.Error(),
			Advice: "It holds planned work until you correct it. `muster lint` checks a budget before you apply it."}
	case wait != nil && report.BudgetHeadline(wait.Reason) != "":
		return report.Summary{Level: report.Paused, Headline: report.BudgetHeadline(wait.Reason), Detail: wait.Message}
	case wait != nil:
		return report.Summary{Level: report.Warning, Headline: "Deletions held", Detail: wait.Message}
	case usage == nil:
		return report.Summary{Level: report.Progressing, Headline: "Not counted"}
	case usage.Selected+usage.Disrupted == 0:
		return report.Summary{Level: report.Healthy, Headline: "Covers no Machine"}
	}
	return report.Summary{Level: report.Healthy, Headline: "Allows disruption"}
}

func newWindowRow(w v1alpha1.Window, now time.Time) windowRow {
	w.TimeZone = cmp.Or(w.TimeZone, "UTC")
	row := windowRow{Window: w}
	parsed, err := window.Parse([]v1alpha1.Window{w})
	if err != nil {
		return row
	}
	zone, err := time.LoadLocation(w.TimeZone)
	if next := parsed.At(now).Next; err == nil && !next.IsZero() {
		row.Next = next.In(zone).Format("Mon 2 Jan 15:04")
	}
	return row
}

func budgetFacts(spec v1alpha1.MachineDisruptionBudgetSpec) []fact {
	limit, zones := "No limit", ""
	if spec.MaxDisrupted != nil {
		limit = spec.MaxDisrupted.String()
	}
	if spec.OneZoneAtATime {
		zones = "One at a time"
	}
	var reasons []string
	for _, r := range spec.Reasons {
		reasons = append(reasons, string(r))
	}
	return []fact{
		{"Max disrupted", limit}, {"Zones", zones}, {"Holds", cmp.Or(strings.Join(reasons, ", "), "All planned work")},
		{"Selector", cmp.Or(selectorLines(spec.Selector), "Every Machine of the namespace")},
	}
}

// budgetsSelecting returns the budgets in an object's namespace that select any of the labels. As in the gate, an
// invalid selector selects everything.
func (c *cluster) budgetsSelecting(object client.Object, candidates ...labels.Set) (found []identity) {
	for _, b := range c.budgets.Sorted() {
		selector, err := metav1.LabelSelectorAsSelector(&b.Spec.Selector)
		selects := func(l labels.Set) bool { return err != nil || selector.Matches(l) }
		if b.Namespace == object.GetNamespace() && slices.ContainsFunc(candidates, selects) {
			found = append(found, identify(b))
		}
	}
	return found
}

// budgetsCovering returns the budgets that select one of a set's Machines, or would select its next.
func (c *cluster) budgetsCovering(s *machinev1.MachineSet) []identity {
	candidates := []labels.Set{s.Spec.Template.Labels}
	for _, m := range c.membersOf(s) {
		candidates = append(candidates, m.Labels)
	}
	return c.budgetsSelecting(s, candidates...)
}
