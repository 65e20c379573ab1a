package lint

import (
	"strings"
	"testing"
)

const budgetHead = "apiVersion: muster.dev/v1alpha1\nkind: MachineDisruptionBudget\nmetadata: {name: a}\n"

func TestBudgets(t *testing.T) {
	spec := func(fields string) string { return budgetHead + "spec: {" + fields + "}" }
	window := func(fields string) string { return spec("windows: [{" + fields + "}]") }
	selecting := func(selector string) string { return spec("maxDisrupted: 1, selector: {" + selector + "}") }
	edited := func(from, to string) string { return strings.Replace(spec("maxDisrupted: 1"), from, to, 1) }
	const sound = "Errors: 0, warnings: 0"
	for _, c := range []struct{ manifest, want string }{
		{spec("maxDisrupted: 0"), sound},
		{spec("oneZoneAtATime: true"), sound},
		{spec("maxDisrupted: 10%, reasons: [Repair]") + "\nstatus: {selected: 1}", sound},
		{window("schedule: 0 2 * * sat, duration: 1d4h, timeZone: Europe/Berlin"), sound},
		{selecting("matchLabels: {pool: gpu}"), sound},

		{budgetHead, "spec: is required"},
		{spec("maxDisrupted: -1"), "not a count"},
		{spec("maxDisrupted: '2'"), "not a count"},
		{spec("maxDisrupted: 101%"), "not a count"},
		{spec("maxDisrupted: 0.5"), "whole number"},
		{spec("maxDisruptd: 1"), "did you mean maxDisrupted"},
		{spec("maxDisrupted: 1, reasons: [Drift]"), "is not one of"},
		{spec("maxDisrupted: 1, reasons: [Repair, Repair]"), "Duplicate"},
		{selecting("matchLabels: {pool: 'a b'}"), `spec.selector.matchLabels: Invalid value: "a b"`},
		{selecting("matchExpressions: [{key: a, operator: Is}]"), "matchExpressions[0].operator"},
		{selecting("matchExpressions: [{key: a, operator: In}]"), "matchExpressions[0].values"},
		{window("schedule: 0 0 30 2 *, duration: 1h"), "never comes"},
		{window("duration: 1h"), "schedule: is required"},
		{window("schedule: '@daily'"), "duration: is required"},
		{window("schedule: '@daily', duration: 0s"), "above zero"},
		{window("schedule: '@daily', duration: 1w"), "such as 30d or 1h30m"},
		{window("schedule: '@daily', duration: 1h, timeZone: CEST"), "not the name of a time zone"},

		{spec(""), "limits nothing"},
		{spec("maxDisrupted: 100%"), "limits nothing"},
		{spec("reasons: [Rebalance], windows: [{schedule: '@daily', duration: 1h}]"), "never hold a Rebalance"},

		{edited("muster.dev", "machine.openshift.io"), "want muster.dev/v1alpha1"},
		{edited("muster.dev", "muster.de"), "want muster.dev/v1alpha1"},
		{edited("MachineDisruption", "Disruption"), "did you mean MachineDisruptionBudget"},
		{edited("Budget", "Buget"), "did you mean MachineDisruptionBudget"},
	} {
		if r := run(t, c.manifest, "-"); r.Checked != 1 || len(r.Findings) > 1 || !strings.Contains(r.Text(), c.want) {
			t.Errorf("%s\ngave %s", c.manifest, r.Text())
		}
	}
}

func TestBudgetThatSelectsNoneOfTheFilesMachines(t *testing.T) {
	elsewhere := strings.Replace(set, "name: a\n", "name: a\n  namespace: other\n", 1)
	for _, c := range []struct {
		selector, others string
		warnings         int
	}{
		{"set: a", set, 0},
		{"set: b", set, 1},
		{"set: b", check, 0},
		{"set: a", elsewhere, 1},
		{"set: a, machine.openshift.io/zone: z", set, 0},
		{"set: b, machine.openshift.io/zone: z", set, 1},
	} {
		budget := strings.Replace(budgetHead, "name: a", "name: a, namespace: home", 1) +
			"spec:\n  maxDisrupted: 1\n  selector: {matchLabels: {" + c.selector + "}}\n"
		r := run(t, budget+"---\n"+c.others, "-")
		if len(r.Findings) != c.warnings || c.warnings > 0 && r.Findings[0].Line != 6 {
			t.Errorf("%s beside %s\ngave %s", c.selector, c.others, r.Text())
		}
	}
}
