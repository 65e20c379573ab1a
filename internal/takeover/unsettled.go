package takeover

import (
	"context"
	"fmt"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	clusterapirules "github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// The resources' full names. With Cluster API's CRDs installed, a bare "machines" means those.
const (
	machineResource = "machines.machine.openshift.io"
	setResource     = "machinesets.machine.openshift.io"
	checkResource   = "machinehealthchecks.machine.openshift.io"
)

func fullName(resource string, object metav1.Object) string { return resource + "/" + object.GetName() }

// Unsettled returns a line for each object that a hand-back waits for. tagged reports whether a Machine's instance has
// all its tags.
func Unsettled(
	ctx context.Context, from client.Reader, namespace string, tagged func(*machinev1.Machine) bool,
) ([]string, error) {
	var sets machinev1.MachineSetList
	if err := from.List(ctx, &sets, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list %s: %w", setResource, err)
	}
	var machines machinev1.MachineList
	if err := from.List(ctx, &machines, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list %s: %w", machineResource, err)
	}
	var lines []string
	add := func(resource string, object metav1.Object, why string) {
		if mirroredByMuster(object) {
			why = "it is mirrored to Cluster API; turn mirroring off first"
		}
		if why != "" {
			lines = append(lines, conditions.Clip(fullName(resource, object)+": "+why))
		}
	}
	members := map[types.UID]int{}
	for n := range machines.Items {
		m := &machines.Items[n]
		add(machineResource, m, whyMachineUnsettled(m, tagged))
		if owner := metav1.GetControllerOf(m); owner != nil && m.DeletionTimestamp == nil {
			members[owner.UID]++
		}
	}
	for n := range sets.Items {
		set := &sets.Items[n]
		add(setResource, set, whySetUnsettled(set, members[set.UID]))
	}
	slices.Sort(lines)
	return lines, nil
}

func whyMachineUnsettled(m *machinev1.Machine, tagged func(*machinev1.Machine) bool) string {
	if why := machinerules.Unsettled(m); why != "" {
		return why
	}
	if record, _ := launchrecord.OwnedBy(m); tagged(m) || record.Stage != launchrecord.Born {
		return ""
	}
	why := "its instance's tags are not known to be complete"
	if ready := conditions.ReadyOf(m); ready.Reason == conditions.InstanceSyncFailed ||
		ready.Reason == conditions.CloudUnreadable {
		why += ": " + ready.Message
	}
	return why
}

func whySetUnsettled(set *machinev1.MachineSet, members int) string {
	if want := mapi.Replicas(set); members > want {
		return fmt.Sprintf("it has %d Machines for %d replicas, as in a rollout, and the original could delete the "+
			"new ones", members, want)
	}
	return ""
}

// mirroredByMuster reports whether an object has a finalizer that only Muster's mirroring would remove.
func mirroredByMuster(object metav1.Object) bool {
	_, paired := object.GetAnnotations()[clusterapirules.PairAnnotation]
	return paired && slices.Contains(object.GetFinalizers(), clusterapirules.Finalizer)
}
