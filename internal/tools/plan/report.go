package plan

import (
	"time"

	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/tools/lint"
)

// A Report is a plan. Its JSON is documented and stable.
type Report struct {
	// Time is when the cluster was read, and when the manifests are taken to be applied.
	Time time.Time `json:"time"`
	// Changed is true if a manifest creates or changes an object.
	Changed    bool        `json:"changed"`
	Objects    []Object    `json:"objects"`
	NotPlanned []Reference `json:"notPlanned"`
	// Sets leaves out the sets to which nothing happens.
	Sets []Set `json:"sets"`
	// Caused counts what the manifests cause, and Anyway what happens without them too.
	Caused      Counts         `json:"caused"`
	Anyway      Counts         `json:"anyway"`
	Warnings    []lint.Finding `json:"warnings"`
	Unread      []Unread       `json:"unread"`
	Assumptions Assumptions    `json:"assumptions"`
}

// A Field is a path with its old and its new value.
type Field = template.Field

// A Reference names a manifest.
type Reference struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	File      string `json:"file"`
	Line      int    `json:"line"`
}

func (r Reference) String() string { return r.Kind + " " + r.Name }

// An Object is what a manifest does to its object.
type Object struct {
	Reference
	Change Change  `json:"change"`
	Fields []Field `json:"fields,omitempty"`
}

// A Change is what happens to an object.
type Change string

// The changes.
const (
	Created   Change = "Created"
	Updated   Change = "Updated"
	Unchanged Change = "Unchanged"
)

// A Set is what happens to one set's Machines.
type Set struct {
	Namespace string `json:"namespace"`
	// Name is empty for the Machines that belong to no set.
	Name     string    `json:"name"`
	Machines []Machine `json:"machines"`
	// Launches counts the new Machines, both additions and replacements. A surge that exists needs no launch.
	Launches int `json:"launches"`
	// Undecided is nil if it is known which of today's Machines each entry is about.
	Undecided *Undecided `json:"undecided,omitempty"`
	// Waits are those that concern the set as a whole, in the order in which they begin.
	Waits []Wait `json:"waits,omitempty"`
	// Start and End are roughly when the first step is taken and the last one ends.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// EndWithout is the End without the manifests, if they move it.
	EndWithout time.Time `json:"endWithout,omitzero"`
	// Extrapolated is true if the rules were not run to the end, and the pace of the first steps stands in for the rest.
	Extrapolated bool `json:"extrapolated,omitempty"`
}

// Undecided lists the Machines that the entries without a name are about, other than those with the action Create.
type Undecided struct {
	Machines []string `json:"machines"`
	Why      string   `json:"why"`
}

// A Machine is what happens to one Machine.
type Machine struct {
	// Name is empty for a Machine that a set has yet to create, and for one of the Undecided.
	Name   string `json:"name,omitempty"`
	Action Action `json:"action"`
	// Anyway is true if the same happens without the manifests.
	Anyway bool `json:"anyway"`
	// Cause is the gate's name for the cause of a replacement.
	Cause string `json:"cause,omitempty"`
	Why   string `json:"why,omitempty"`
	// Fields are those in which the Machine differs from its template.
	Fields []Field `json:"fields,omitempty"`
	// InPlace are the changes to a Machine that stays.
	InPlace []Field `json:"inPlace,omitempty"`
	// Waits are those that concern this Machine. One with the action Hold has at least one.
	Waits []Wait `json:"waits,omitempty"`
	// At is roughly when the Machine is created, or its deletion begins.
	At time.Time `json:"at,omitzero"`
}

// An Action is what happens to a Machine.
type Action string

// The actions.
const (
	// Create is for a Machine that replaces none.
	Create  Action = "Create"
	Replace Action = "Replace"
	// Remove is for a Machine that gets no replacement.
	Remove Action = "Remove"
	// Hold is for a Machine that is due for replacement, and waits for longer than the plan can see.
	Hold Action = "Hold"
	// LeaveOutdated is for a Machine that is out of date, and that nothing replaces.
	LeaveOutdated Action = "LeaveOutdated"
	// Update is for a Machine that only changes in place.
	Update Action = "Update"
	// Keep is for a Machine that would be replaced or removed but for the manifests.
	Keep Action = "Keep"
)

// A Wait is a rule that holds a step.
type Wait struct {
	// Rule is the reason that a condition would give, or CanaryRule.
	Rule    string `json:"rule"`
	Message string `json:"message"`
	// From is roughly when the wait begins, if that is not now.
	From time.Time `json:"from,omitzero"`
	// Until is zero unless the rule itself has an end.
	Until time.Time `json:"until,omitzero"`
	// Canary is set only for CanaryRule.
	Canary *Canary `json:"canary,omitempty"`
}

// CanaryRule is the Rule of a rollout that pauses for rollout.pauseAfter.
const CanaryRule = "Canary"

// A Canary counts the Machines that a rollout replaces before its pause, and those that are left for afterwards.
type Canary struct {
	Before int `json:"before"`
	After  int `json:"after"`
}

// Counts are numbers of Machines by action. Update counts every Machine that changes in place.
type Counts struct {
	Create        int `json:"create"`
	Replace       int `json:"replace"`
	Remove        int `json:"remove"`
	Update        int `json:"update"`
	Hold          int `json:"hold"`
	LeaveOutdated int `json:"leaveOutdated"`
	Keep          int `json:"keep"`
}

// Unread is something that the user may not read, and what that makes uncertain.
type Unread struct {
	What   string `json:"what"`
	Effect string `json:"effect"`
}

// Assumptions are what the times rest on.
type Assumptions struct {
	JoinSeconds int `json:"joinSeconds"`
	// JoinSamples is how many Machines JoinSeconds was measured on. With none it is a guess, as DrainSeconds always is.
	JoinSamples  int       `json:"joinSamples"`
	DrainSeconds int       `json:"drainSeconds"`
	Horizon      time.Time `json:"horizon"`
}

func (r *Report) sumUp() {
	for _, set := range r.Sets {
		for _, m := range set.Machines {
			if m.Anyway {
				r.Anyway.add(m)
			} else {
				r.Caused.add(m)
			}
		}
	}
}

func (c *Counts) of(action Action) *int {
	return map[Action]*int{
		Create: &c.Create, Replace: &c.Replace, Remove: &c.Remove, Update: &c.Update, Hold: &c.Hold,
		LeaveOutdated: &c.LeaveOutdated, Keep: &c.Keep,
	}[action]
}

func (c *Counts) add(m Machine) {
	*c.of(m.Action)++
	if m.Action != Update && len(m.InPlace) > 0 {
		c.Update++
	}
}
