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

// A handOver is one run of muster migrate. The controller does the work: this only
// asks for it, in a safe order, and each step follows from what is stored.
type handOver struct {
	*migrateOptions
	cmd     *cobra.Command
	client  client.WithWatch
	out     *screen
	started time.Time

	subject  movable
	sets     *feed[*machinev1.MachineSet]
	machines *feed[*machinev1.Machine]

	// asked has the generation that each request made, so that an older copy is not asked again.
	asked map[types.UID]int64
	// refused has why admission turned a Machine's request away, which is then made again.
	refused map[types.UID]error
	// progress and waits are what was last printed.
	progress string
	waits    []string
}

func (h *handOver) load(ctx context.Context) error {
	options := client.ListOptions{Namespace: h.subject.object().GetNamespace()}
	h.sets = &feed[*machinev1.MachineSet]{client: h.client, resource: setResource, options: options}
	h.machines = &feed[*machinev1.Machine]{client: h.client, resource: machineResource, options: options}
	h.asked, h.refused = map[types.UID]int64{}, map[types.UID]error{}
	if err := h.sets.load(ctx); err != nil {
		return err
	}
	return h.machines.load(ctx)
}

func (h *handOver) what() string {
	if h.withMachines {
		return h.subject.String() + " with its Machines"
	}
	return h.subject.String()
}

// members are the Machines to take along. A deleted one ends where it is.
func (h *handOver) members() (members []movable) {
	for _, m := range h.machines.items() {
		if h.withMachines && metav1.IsControlledBy(m, h.subject.set) && m.DeletionTimestamp == nil {
			members = append(members, movable{machine: m})
		}
	}
	return members
}

func (h *handOver) remaining() []movable {
	return slices.DeleteFunc(h.members(), func(m movable) bool { return m.at(h.to.value) })
}

func (h *handOver) templateFollows() bool {
	return !h.withMachines || h.subject.set.Spec.Template.Spec.AuthoritativeAPI == h.to.value
}

func (h *handOver) done() bool {
	return h.subject.at(h.to.value) && h.templateFollows() && len(h.remaining()) == 0
}

// request asks for whatever can go next. The template goes first, so that no new
// Machine is born on the side that is being left. And a set that Cluster API runs
// overwrites its Machines' twins, so the set goes there last and comes back first.
func (h *handOver) request(ctx context.Context) error {
	to := h.to.value
	var fields []string
	if !h.templateFollows() {
		fields = append(fields, fmt.Sprintf(`"template":{"spec":{"authoritativeAPI":%q}}`, to))
	}
	wanted := fmt.Sprintf(`"authoritativeAPI":%q`, to)
	if h.subject.requested() != to && (to == authority.MachineAPI || len(h.remaining()) == 0) {
		fields = append(fields, wanted)
	}
	if err := h.patch(ctx, h.subject, fields...); err != nil || to == authority.MachineAPI && !h.subject.at(to) {
		return err
	}
	for _, m := range h.remaining() {
		if m.requested() != to && (m.holder() != h.to.other().value || !unborn(m.machine)) {
			// One that has no instance yet, or has just been deleted, is not admitted.
			err := client.IgnoreNotFound(h.patch(ctx, m, wanted))
			if delete(h.refused, m.machine.UID); apierrors.IsInvalid(err) {
				h.refused[m.machine.UID] = err
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *handOver) patch(ctx context.Context, m movable, fields ...string) error {
	o := m.object()
	if len(fields) == 0 || o.GetGeneration() < h.asked[o.GetUID()] {
		return nil
	}
	patched, _ := o.DeepCopyObject().(client.Object) // a copy has the type of its original
	body := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{%s}}`, o.GetUID(), strings.Join(fields, ","))
	if err := h.client.Patch(ctx, patched, client.RawPatch(types.MergePatchType, body)); err != nil {
		return fmt.Errorf("ask for %s to be handed over: %w", m, adviseOn(err))
	}
	h.asked[o.GetUID()] = patched.GetGeneration()
	return nil
}

func (h *handOver) await(ctx context.Context) error {
	ctx, cancel := h.bound(ctx)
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
		return h.cutShort(ctx, "\n"+strings.Join(append(h.waits, next), "\n"))
	case errors.As(err, new(blockedError)):
		return fmt.Errorf("%w\n%s", err, next)
	}
	return err
}

// blockedError is a hand-over that waits for a person.
type blockedError struct{ error }

func (h *handOver) step(ctx context.Context) (done bool, err error) {
	uid, was := h.subject.object().GetUID(), h.subject
	sets, machines := h.sets.items(), h.machines.items()
	if n := slices.IndexFunc(sets, func(s *machinev1.MachineSet) bool { return s.UID == uid }); n >= 0 &&
		was.set != nil {
		h.subject.set = sets[n]
	} else if n := slices.IndexFunc(machines, func(m *machinev1.Machine) bool { return m.UID == uid }); n >= 0 &&
		was.set == nil {
		h.subject.machine = machines[n]
	} else {
		return false, fmt.Errorf("%s was deleted", was)
	}
	switch {
	case h.done():
		return true, nil
	case h.subject.object().GetDeletionTimestamp() != nil && h.subject.holder() != authority.Migrating:
		return false, fmt.Errorf("%s is being deleted", was)
	case was.requested() == h.to.value && h.subject.requested() != h.to.value:
		return false, fmt.Errorf("something else cancelled the hand-over of %s", was)
	}
	if err := h.request(ctx); err != nil {
		return false, err
	}
	return false, errors.Join(h.show(), h.out.err)
}

// show prints the progress when it changes, and each wait as it begins.
func (h *handOver) show() error {
	progress := fmt.Sprintf("%s: %s", h.subject, h.subject.holder())
	if all := len(h.members()); h.withMachines {
		progress += fmt.Sprintf("; %d of %d Machines handed over", all-len(h.remaining()), all)
	}
	if progress != h.progress {
		h.progress = progress
		h.out.line(plainSpan("[%s] %s", ageAt(h.started, time.Now()), progress))
	}
	var waits []string
	var blocked []error
	for _, m := range append([]movable{h.subject}, h.remaining()...) {
		switch c := m.condition(conditions.HandedOver); {
		case m.at(h.to.value):
		case h.refused[m.object().GetUID()] != nil:
			waits = append(waits, h.refused[m.object().GetUID()].Error())
		case m.requested() != h.to.value && m.machine != nil && unborn(m.machine):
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
	if h.waits = waits; blocked != nil {
		return blockedError{errors.Join(blocked...)}
	}
	return nil
}
