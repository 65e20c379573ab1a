package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

// A handOver is one run of muster migrate. The controller does the work, and the command only asks for each
// step, in a safe order. Each step follows from the stored objects, so an interrupted run can be repeated.
type handOver struct {
	*migrateOptions
	cmd     *cobra.Command
	client  client.WithWatch
	out     *screen
	started time.Time

	// target is the Machine or MachineSet that the user named.
	target   migratable
	sets     feed[*machinev1.MachineSet]
	machines feed[*machinev1.Machine]

	// asked has each object's generation after the last request, so that a stale copy does not cause a second one.
	asked map[types.UID]int64
	// refused has the error with which admission refused a Machine's request. The request is made again.
	refused map[types.UID]error
	// progress and waits are what was last printed.
	progress string
	waits    []string
}

func (h *handOver) load(ctx context.Context) error {
	namespace := h.target.object().GetNamespace()
	h.sets = setResource.newFeed(h.client, namespace)
	h.machines = machineResource.newFeed(h.client, namespace)
	h.asked, h.refused = map[types.UID]int64{}, map[types.UID]error{}
	if err := h.sets.Load(ctx); err != nil {
		return err
	}
	return h.machines.Load(ctx)
}

func (h *handOver) what() string {
	if h.withMachines {
		return h.target.String() + " with its Machines"
	}
	return h.target.String()
}

// members returns the Machines to hand over with the set. A deleted Machine is left to the API that has it.
func (h *handOver) members() (members []migratable) {
	for _, m := range h.machines.Sorted() {
		if h.withMachines && metav1.IsControlledBy(m, h.target.set) && m.DeletionTimestamp == nil {
			members = append(members, migratable{machine: m})
		}
	}
	return members
}

func (h *handOver) remaining() []migratable {
	return slices.DeleteFunc(h.members(), func(m migratable) bool { return m.settledAt(h.to.value) })
}

func (h *handOver) templateHandedOver() bool {
	return !h.withMachines || h.target.set.Spec.Template.Spec.AuthoritativeAPI == h.to.value
}

func (h *handOver) done() bool {
	return h.target.settledAt(h.to.value) && h.templateHandedOver() && len(h.remaining()) == 0
}

// request asks for every step that can be taken now. The template changes first, so that no new Machine is
// created under the API that is being left. A set that Cluster API runs overwrites its Machines' twins, so
// the set goes to Cluster API after its Machines, and comes back before them.
func (h *handOver) request(ctx context.Context) error {
	to := h.to.value
	setGoesFirst := to == authority.MachineAPI
	var fields []string
	if !h.templateHandedOver() {
		fields = append(fields, fmt.Sprintf(`"template":{"spec":{"authoritativeAPI":%q}}`, to))
	}
	wanted := fmt.Sprintf(`"authoritativeAPI":%q`, to)
	targetMayGo := setGoesFirst || len(h.remaining()) == 0
	if h.target.requested() != to && targetMayGo {
		fields = append(fields, wanted)
	}
	if err := h.patch(ctx, h.target, fields...); err != nil {
		return err
	}
	if setGoesFirst && !h.target.settledAt(to) {
		return nil
	}
	for _, m := range h.remaining() {
		stillLaunching := m.authoritativeAPI() == h.to.other().value && awaitsInstance(m.machine)
		if m.requested() == to || stillLaunching {
			continue
		}
		err := client.IgnoreNotFound(h.patch(ctx, m, wanted))
		delete(h.refused, m.machine.UID)
		if apierrors.IsInvalid(err) {
			// Admission refuses a Machine that has no instance yet, or that has just been deleted.
			h.refused[m.machine.UID] = err
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (h *handOver) patch(ctx context.Context, m migratable, fields ...string) error {
	o := m.object()
	if len(fields) == 0 || o.GetGeneration() < h.asked[o.GetUID()] {
		return nil
	}
	patched, _ := o.DeepCopyObject().(client.Object) // a copy has the type of its original
	body := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{%s}}`, o.GetUID(), strings.Join(fields, ","))
	if err := h.client.Patch(ctx, patched, client.RawPatch(types.MergePatchType, body)); err != nil {
		return fmt.Errorf("ask for %s to be handed over: %w", m, withAdvice(err))
	}
	h.asked[o.GetUID()] = patched.GetGeneration()
	return nil
}

func (h *handOver) await(ctx context.Context) error {
	ctx, cancel := h.withTimeout(ctx)
	defer cancel()
	note := func(text string) { h.out.line(levelSpan(report.Warning, text)) }
	err := followAll(ctx, time.Second, note, func() (bool, error) { return h.step(ctx) }, h.sets, h.machines)
	next := fmt.Sprintf("What was asked for stands: repeat the command to go on, or use --to %s to go back",
		h.to.other().word)
	switch {
	case err == nil:
		h.out.line(levelSpan(report.Healthy,
			fmt.Sprintf("%s was handed to %s in %s.", h.what(), h.to.name, ageAt(h.started, time.Now()))))
		return nil
	case ctx.Err() != nil:
		return h.unfinishedError(ctx, "\n"+strings.Join(append(h.waits, next), "\n"))
	case errors.As(err, new(blockedError)):
		return fmt.Errorf("%w\n%s", err, next)
	}
	return err
}

// blockedError reports a hand-over that cannot go on until a person acts.
type blockedError struct{ error }

func (h *handOver) step(ctx context.Context) (done bool, err error) {
	was := h.target
	latest, exists := h.latestTarget()
	if !exists {
		return false, fmt.Errorf("%s was deleted", was)
	}
	h.target = latest
	switch {
	case h.done():
		return true, nil
	case h.target.object().GetDeletionTimestamp() != nil && h.target.authoritativeAPI() != authority.Migrating:
		return false, fmt.Errorf("%s is being deleted", was)
	case was.requested() == h.to.value && h.target.requested() != h.to.value:
		return false, fmt.Errorf("something else cancelled the hand-over of %s", was)
	}
	if err := h.request(ctx); err != nil {
		return false, err
	}
	return false, errors.Join(h.show(), h.out.err)
}

// latestTarget returns the target as the feeds have it now, and whether it still exists.
func (h *handOver) latestTarget() (latest migratable, exists bool) {
	if h.target.set != nil {
		latest.set, exists = h.sets.latest(h.target.set)
	} else {
		latest.machine, exists = h.machines.latest(h.target.machine)
	}
	return latest, exists
}

// show prints the progress when it changes, and each wait as it begins.
func (h *handOver) show() error {
	progress := fmt.Sprintf("%s: %s", h.target, h.target.authoritativeAPI())
	if h.withMachines {
		all := len(h.members())
		progress += fmt.Sprintf("; %d of %d Machines handed over", all-len(h.remaining()), all)
	}
	if progress != h.progress {
		h.progress = progress
		h.out.line(plainSpan("[%s] %s", ageAt(h.started, time.Now()), progress))
	}
	var waits []string
	var blocked []error
	for _, m := range append([]migratable{h.target}, h.remaining()...) {
		switch c := m.condition(conditions.HandedOver); {
		case m.settledAt(h.to.value):
		case h.refused[m.object().GetUID()] != nil:
			waits = append(waits, h.refused[m.object().GetUID()].Error())
		case m.requested() != h.to.value && m.machine != nil && awaitsInstance(m.machine):
			waits = append(waits, fmt.Sprintf("%s: waiting for its instance", m))
		case m.requested() != h.to.value || c.Status != corev1.ConditionFalse || c.Reason == conditions.Migrating:
		case needsAPerson(c.Reason):
			blocked = append(blocked, fmt.Errorf("%s is blocked: %s", m, c.Message))
		default:
			waits = append(waits, fmt.Sprintf("%s: %s", m, c.Message))
		}
	}
	for _, wait := range waits {
		if !slices.Contains(h.waits, wait) {
			h.out.line(plainSpan("  %s", wait))
		}
	}
	h.waits = waits
	if blocked != nil {
		return blockedError{errors.Join(blocked...)}
	}
	return nil
}
