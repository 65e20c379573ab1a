package preflight

import (
	"context"
	"errors"
	"fmt"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file looks for a webhook that would refuse Muster's writes. The original's webhook validates the whole Machine
// at every update, so a spec that was valid under an older release can keep Muster from storing a launch record.

// maxDryRuns bounds the requests for a fleet in which every Machine has a spec of its own.
const maxDryRuns = 200

// annotate is a write like that of a launch record. It is only ever sent as a dry run.
var annotate = client.RawPatch(types.MergePatchType,
	[]byte(`{"metadata":{"annotations":{"muster.dev/preflight":"dry-run"}}}`))

func (r *run) checkWrites(ctx context.Context, f *fleet) error {
	var groups [][]Object
	positions := map[specKey]int{}
	for _, m := range f.machines {
		if !inService(m.Machine) {
			continue
		}
		view, _ := m.Launchable()
		key := keyOf(view)
		if _, known := positions[key]; !known {
			positions[key], groups = len(groups), append(groups, nil)
		}
		groups[positions[key]] = append(groups[positions[key]], machineObject(m.Machine))
	}
	if len(groups) > 0 && !r.holds("patch", machinev1.GroupName, "machines") {
		r.noteNotChecked("whether a webhook would refuse Muster's writes: that takes the right to patch Machines")
		return nil
	}
	if len(groups) > maxDryRuns {
		r.noteNotChecked("whether a webhook would refuse writes to the Machines of %d of the %d distinct specs",
			len(groups)-maxDryRuns, len(groups))
	}
	return inParallel(ctx, min(len(groups), maxDryRuns), parallelRequests, func(ctx context.Context, n int) error {
		return r.checkWrite(ctx, groups[n])
	})
}

// checkWrite tries a write to the first of some Machines with the same spec that still exists.
func (r *run) checkWrite(ctx context.Context, machines []Object) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	for _, m := range machines {
		target := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name}}
		if err = r.Cluster.Patch(ctx, target, annotate, client.DryRunAll); !apierrors.IsNotFound(err) {
			break
		}
	}
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case client.IgnoreNotFound(err) == nil:
	case !answered || apierrors.IsTooManyRequests(err):
		return fmt.Errorf("patch %s as a dry run: %w", machines[0], err)
	case strings.Contains(err.Error(), "does not support dry run"):
		r.noteNotChecked("whether a webhook would refuse Muster's writes: %v", err)
	default:
		r.addFinding(Finding{
			Check: WriteRefused, Subject: "machines." + machinev1.GroupName, Objects: machines,
			Message: "a dry run of a patch was refused: " + err.Error(),
			Advice:  "Muster could not record these Machines' instances. Correct their spec, or whatever refuses it.",
		})
	}
	return nil
}
