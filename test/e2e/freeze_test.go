package e2e

import (
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

func TestCLIReplacesAMachineOnceTheFreezeIsLifted(t *testing.T) {
	w := newWorld(t)
	set := w.MachineSet(cloudsim.AWS, "set", 2)
	w.Create(set)
	w.StartMuster("--leader-elect")
	old := w.AwaitRunning(2)
	muster := func(args ...string) string {
		said, err := w.cliCommand(args...).CombinedOutput()
		if err != nil || strings.Contains(string(said), "Only Muster obeys") ||
			strings.Contains(string(said), "differs") {
			t.Fatalf("%q gave %v:\n%s", args, err, said)
		}
		return string(said)
	}

	w.cliSaid(muster("freeze", "--reason", "incident 7", "--for", "1d"), "is frozen until")
	w.cliSaid(muster("replace", old[0].Name), "empty MachineSetPolicy", "frozen by ", "incident 7")
	g := governed{w, cloudsim.AWS, set, &v1alpha1.MachineSetPolicy{}}
	g.policy.Namespace, g.policy.Name = set.Namespace, set.Name
	g.await(v1alpha1.UpToDate, v1alpha1.ReasonRolloutHeld, "incident 7")
	status := harness.Output(t, w.cliCommand("rollout", "status", "--all", "--watch=false", "-o", "json"))
	w.cliSaid(status, `"Held"`, `"heldBy": "Frozen"`)
	w.requireKept(old)
	w.requireLaunches(2)

	w.cliSaid(muster("protect", old[0].Name), "is protected")
	w.cliSaid(muster("unfreeze"), "no longer frozen")
	g.await(v1alpha1.UpToDate, v1alpha1.ReasonRolloutHeld, "do-not-disrupt")
	w.cliSaid(muster("unprotect", old[0].Name), "no longer has")
	w.cliSaid(muster("rollout", "status", set.Name, "--timeout", "2m"), "is up to date: 2 of 2")
	if slices.ContainsFunc(w.Machines(), func(m machinev1.Machine) bool { return m.UID == old[0].UID }) {
		t.Error("the wait ended before the marked Machine had gone")
	}
	w.requireKept(old[1:])
	w.requireLaunches(3)
}
