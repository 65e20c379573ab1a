package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// An Instance is what a Machine records of its instance, on any cloud.
type Instance struct {
	ID string
	// Annotated and Reported are the state in the annotation and in providerStatus.
	// The original writes them separately, so they can disagree.
	Annotated string
	Reported  string

	// refusal is the failed launch that providerStatus tells of, if any.
	refusal *metav1.Condition
}

// InstanceOf reads a Machine's record of its instance.
func InstanceOf(m *machinev1.Machine) Instance {
	var status struct {
		InstanceID, VMID       string
		InstanceState, VMState string
		Conditions             []metav1.Condition
	}
	if raw := m.Status.ProviderStatus; raw != nil {
		// Anyone may edit providerStatus. The parts that decode are all there is to know.
		_ = json.Unmarshal(raw.Raw, &status)
	}
	i := Instance{
		ID:        cmp.Or(status.InstanceID, status.VMID),
		Annotated: m.Annotations[mapi.StateAnnotation],
		Reported:  cmp.Or(status.InstanceState, status.VMState),
	}
	for _, c := range status.Conditions {
		if c.Reason == machinev1.MachineCreationFailedConditionReason {
			i.refusal = &c
		}
	}
	return i
}

// Disagrees reports whether the two records of the state differ.
func (i Instance) Disagrees() bool {
	return i.Annotated != "" && i.Reported != "" && !strings.EqualFold(i.Annotated, i.Reported)
}

// State is the worse of the two records, for either may be the stale one.
func (i Instance) State() string {
	if gravity(i.Annotated) > gravity(i.Reported) {
		return i.Annotated
	}
	return cmp.Or(i.Reported, i.Annotated)
}

func (i Instance) describe() string {
	if i.Disagrees() {
		return fmt.Sprintf("its records disagree: the instance-state annotation says %s, and providerStatus says %s",
			i.Annotated, i.Reported)
	}
	return "its instance was last reported as " + i.State()
}

type stateGroup struct {
	reason string
	words  []string
}

// stateGroups hold the clouds' words for an instance that is not simply running,
// from the mildest to the gravest. They include clouds that only the original serves.
var stateGroups = []stateGroup{
	{conditions.InstanceStarting, []string{"pending", "provisioning", "staging", "creating", "starting", "build"}},
	{conditions.InstanceStateUnsure, []string{"unknown"}},
	{conditions.InstanceStopped, []string{
		"stopping", "stopped", "pending_stop", "deallocating", "deallocated", "suspending", "suspended", "repairing",
		"deprovisioning", "poweredoff", "off", "shutoff", "paused", "shelved", "shelved_offloaded",
	}},
	{conditions.InstanceBroken, []string{"failed", "error"}},
	{conditions.InstanceTerminating, []string{"shutting-down", "deleting"}},
	{conditions.InstanceGone, []string{"terminated", "deleted"}},
}

// gravity is a state's index in stateGroups, or -1.
func gravity(state string) int {
	if state == "TERMINATED" {
		// GCE's word for an instance that is stopped, and can start again.
		state = "stopped"
	}
	state = strings.ToLower(state)
	return slices.IndexFunc(stateGroups, func(g stateGroup) bool { return slices.Contains(g.words, state) })
}

// reason is what the state amounts to, or empty when it is no cause for concern.
func (i Instance) reason() string {
	if n := gravity(i.State()); n >= 0 {
		return stateGroups[n].reason
	}
	return ""
}
