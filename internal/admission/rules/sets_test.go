package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
)

func TestReplicasHaveALimitAndALeapDrawsAWarning(t *testing.T) {
	for _, c := range []struct {
		from, to int
		want     []string
	}{
		{4, 100000, []string{"error spec.replicas"}},
		{20000, 30000, []string{"error spec.replicas"}},
		{4, 400, []string{"warning spec.replicas"}},
		{9000, machinesetrules.MaxReplicas, nil},
		{1, 20, nil},
		{100000, 4, nil},
	} {
		count := func(n int) string { return fmt.Sprintf(`spec: {replicas: %d}`, n) }
		wantPaths(t, plain().Validate(rules.MachineSet, example(t, "aws", count(c.to)),
			example(t, "aws", count(c.from))), c.want...)
		wantPaths(t, rules.ValidateScale(merged(t, count(c.to)), merged(t, count(c.from))), c.want...)
	}
	over := example(t, "aws", `spec: {replicas: 100000}`)
	for _, next := range [][]byte{over, example(t, "aws", `spec: {replicas: 50000}`)} {
		if err := plain().Validate(rules.MachineSet, next, over).Err(); err != nil {
			t.Errorf("a count that does not rise is refused: %v", err)
		}
	}
	wantPaths(t, offline.Lint(rules.MachineSet, over), "error spec.replicas")
	wantPaths(t, offline.Lint(rules.MachineSet, example(t, "aws", `spec: {replicas: 400}`)))
}

func TestASelectorOnALabelThatMusterWritesIsNamed(t *testing.T) {
	for _, name := range []string{"instance-type", "region", "zone", "interruptible-instance"} {
		label := `{machine.openshift.io/` + name + `: a}`
		given := example(t, "aws",
			`spec: {selector: {matchLabels: `+label+`}, template: {metadata: {labels: `+label+`}}}`)
		edited := merged(t, string(given), template(`instanceType: m7i.large`))
		for _, found := range []cloud.Findings{offline.Lint(rules.MachineSet, given),
			plain().Validate(rules.MachineSet, edited, given)} {
			if wantPaths(t, found, "warning spec.selector"); !strings.Contains(fmt.Sprint(found), name) {
				t.Errorf("%q does not name %s", found, name)
			}
		}
	}
}

func TestMalformedNodeMetadataIsRefusedUnlessItWasThere(t *testing.T) {
	for fields, path := range map[string]string{
		`metadata: {labels: {team: data/science, pool: gpu}}`:     "metadata.labels.team",
		`metadata: {labels: {a/b/c: d}}`:                          "metadata.labels[a/b/c]",
		`metadata: {annotations: {two words: a, Fine.io/A: b c}}`: "metadata.annotations[two words]",
		`taints: [{key: a b, effect: NoSchedule}]`:                "taints[0].key",
		`taints: [{key: a, value: b/c, effect: NoSchedule}]`:      "taints[0].value",
		`taints: [{key: a, effect: Never}]`:                       "taints[0].effect",
	} {
		set := example(t, "aws", `spec: {template: {spec: {`+fields+`}}}`)
		wantPaths(t, plain().Lint(rules.MachineSet, set), "error spec.template.spec."+path)
		wantPaths(t, plain().Validate(rules.MachineSet, merged(t, string(set), `spec: {replicas: 0}`), set))

		sound, held := machine(t, ``), machine(t, ``, `spec: {`+fields+`}`, `metadata: {finalizers: [a]}`)
		wantPaths(t, plain().Validate(rules.Machine, held, sound), "error spec."+path)
		wantPaths(t, plain().Validate(rules.Machine, merged(t, string(held), `metadata: {finalizers: null}`), held))
	}
	const malformed = `{key: a, effect: Never}`
	moved, was := machine(t, ``, `spec: {taints: [`+malformed+`]}`), machine(t, ``,
		`spec: {taints: [{key: b, effect: NoExecute}, `+malformed+`]}`)
	wantPaths(t, plain().Validate(rules.Machine, moved, was))
}
