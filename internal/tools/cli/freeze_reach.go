package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
)

// This file says what a freeze does not stop.

// checkFreezeReach prints the deletions that go on, and the Machines outside the namespace. It fails if the namespace
// seems to be the wrong one. ledger is the one that the freeze was written on.
func checkFreezeReach(
	cmd *cobra.Command, c client.WithWatch, namespace string, ledger disruptionrules.Ledger, out *screen,
) error {
	ctx := cmd.Context()
	machines, sets := machineResource.newFeed(c, namespace), setResource.newFeed(c, namespace)
	err := machines.Load(ctx)
	if err == nil && len(machines.Sorted()) == 0 {
		err = sets.Load(ctx)
	}
	if err != nil {
		warn(cmd, "Could not check that this is the right namespace, or which deletions have begun: %v.", err)
	}
	printBegunDeletions(out, machines.Sorted(), ledger)

	others, othersErr := otherNamespaces(ctx, c, namespace)
	if othersErr != nil {
		warn(
			cmd,
			"A freeze covers one namespace, and whether others have Machines could not be checked: %v.",
			othersErr,
		)
	}
	for _, other := range others {
		if !other.frozen {
			warn(cmd, "Namespace %s has Machines too, which this freeze does not cover: repeat it with -n %[1]s.",
				other.name)
		}
	}
	if err == nil && len(machines.Sorted())+len(sets.Sorted()) == 0 {
		return errors.New(asInvoked(cmd, fmt.Sprintf("namespace %s has no Machine or MachineSet, so it is probably "+
			"the wrong one. If so, undo this with `muster unfreeze -n %[1]s`", namespace)))
	}
	return nil
}

func printBegunDeletions(out *screen, machines []*machinev1.Machine, ledger disruptionrules.Ledger) {
	var lines []span
	for _, m := range machines {
		switch {
		case m.DeletionTimestamp != nil:
			lines = append(
				lines,
				plainSpan("  %s, deleted %s ago", m.Name, ageAt(m.DeletionTimestamp.Time, time.Now())),
			)
		case ledger.ClaimLapses(m.UID).After(time.Now()):
			lines = append(lines, plainSpan("  %s, allowed just before the freeze, so it may still go", m.Name))
		}
	}
	if len(lines) > 0 {
		out.line(plainSpan("These deletions have begun, and go on:"))
	}
	for _, line := range lines {
		out.line(line)
	}
}

// An otherNamespace has Machines, and is not the namespace that a command is about.
type otherNamespace struct {
	name string
	// frozen is false if the ledger could not be read.
	frozen bool
}

func otherNamespaces(ctx context.Context, c client.WithWatch, own string) (others []otherNamespace, _ error) {
	machines := machineResource.newFeed(c, "")
	if err := machines.Load(ctx); err != nil {
		return nil, err
	}
	for _, m := range machines.Sorted() {
		if m.Namespace != own &&
			!slices.ContainsFunc(others, func(o otherNamespace) bool { return o.name == m.Namespace }) {
			stored, _ := fetchLedger(ctx, c, m.Namespace)
			others = append(others, otherNamespace{m.Namespace, stored.FreezeAt(time.Now()) != nil})
		}
	}
	return others, nil
}
