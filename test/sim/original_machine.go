package sim

import (
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// This file is the original's Machine controller, with its actuators.

func (o *original) reconcileMachine(m *machinev1.Machine) originalRequest {
	switch {
	case m.DeletionTimestamp != nil:
		o.setPhase(m, machinev1.PhaseDeleting)
		if hasFinalizer(m) && isDrained(m) && len(m.Spec.LifecycleHooks.PreTerminate) == 0 {
			return o.terminate
		}
		return nil
	case !hasFinalizer(m):
		edit(o.api.Machines, m.Name, func(m *machinev1.Machine) {
			m.Finalizers = append(m.Finalizers, machinev1.MachineFinalizer)
		})
		return nil
	case phaseOf(m) == machinev1.PhaseFailed:
		return nil
	}
	found, ok := o.find(m)
	switch {
	case !ok:
	case exists(found):
		return o.update(m, found)
	case providerIDOf(m) != "" || len(m.Status.Addresses) > 0:
		o.judgeLoss(m, found)
		o.fail(m, nil, "can't find created instance")
	case phaseOf(m) == "":
		o.setPhase(m, machinev1.PhaseProvisioning)
	case len(found) > 0:
		// It fails its own launches in the same way, once they have failed late.
		o.fail(m, new(machinev1.InvalidConfigurationMachineError), "the instance is in a terminated state")
	case !o.flavour.byName && o.statusOf(m).ID != "":
		o.judgeWait(m)
	default:
		return o.create
	}
	return nil
}

func (o *original) connect() *account {
	return &account{flavour: o.flavour, c: o.cloud, id: o.account(mainAccount)}
}

func (o *original) admitted(request op) bool {
	return o.cloud.Admit(cloudsim.Call{Account: o.connect().id, Action: request.name, Mutating: request.changes}) == ""
}

func (o *original) statusOf(m *machinev1.Machine) cloud.Status {
	return o.flavour.Status.Read(ptr.Deref(m.Status.ProviderStatus, runtime.RawExtension{}).Raw)
}

func specOf(m *machinev1.Machine) providerSpec { return decodeSpec(m.Spec.ProviderSpec.Value.Raw) }

// find goes by name on Azure and GCP. On AWS it goes by the ID in providerStatus, or else by the Name and cluster
// tags. EC2 promises no order, and oldest first is the worst.
func (o *original) find(m *machinev1.Machine) (found []cloud.Instance, ok bool) {
	a, id := o.connect(), o.statusOf(m).ID
	if !o.admitted(opLookup) {
		return nil, false
	}
	if o.flavour.byName {
		found = a.holder(specOf(m).Zone, m.Name)
	} else if found = a.read(cloudsim.ByID, false, func(i *cloudsim.Instance) bool { return i.ID == id }); found == nil {
		found = a.read(cloudsim.BySearch, true, func(i *cloudsim.Instance) bool {
			return inCluster(i) && i.Name == m.Name && !nameless(i)
		})
	}
	o.noteMisleadingRead(m, found)
	return found, true
}

func nameless(i *cloudsim.Instance) bool { return i.Tags[positionTag] != "" }

// exists judges by the first instance alone.
func exists(found []cloud.Instance) bool { return len(found) > 0 && found[0].State != cloud.Terminated }

func (o *original) create(m *machinev1.Machine) originalRequest {
	a, spec := o.connect(), specOf(m)
	if spec.Type == "" {
		o.fail(m, new(machinev1.InvalidConfigurationMachineError), "the spec is invalid")
		return nil
	}
	if _, exists := o.cloud.Get(a.id, nicKind, spec.Zone+"/"+m.Name); o.flavour.nics && !exists {
		if !o.admitted(opCreateNIC) {
			return nil
		}
		a.putSide(nicKind, spec.Zone, m.Name, "")
		o.sent(opCreateNIC)
	}
	return o.launch
}

func (o *original) launch(m *machinev1.Machine) originalRequest {
	a, spec := o.connect(), specOf(m)
	if !o.admitted(opLaunch) || o.flavour.byName && a.occupant(spec.Zone, m.Name) != nil {
		return nil
	}
	i, err := a.start(cloudsim.Instance{Account: a.id, Zone: spec.Zone, Name: m.Name, Type: spec.Type, Spot: spec.Spot,
		Tags: map[string]string{clusterTag: clusterID}})
	o.sent(opLaunch)
	return func(m *machinev1.Machine) originalRequest {
		switch {
		case o.repliesLost > 0:
			o.repliesLost--
		case cloud.Classify(err) != nil && cloud.Classify(err).Class == cloud.Quota:
			o.fail(m, new(machinev1.InvalidConfigurationMachineError), "error launching instance")
		case err == nil && !o.flavour.byName:
			o.writeStatus(m, cloud.Status{ID: i.StatusID, State: i.RawState}, nil)
		}
		return nil
	}
}

// update takes the newest running instance, or else the newest. It joins load balancers before it writes anything.
func (o *original) update(m *machinev1.Machine, found []cloud.Instance) originalRequest {
	i := found[len(found)-1]
	for _, other := range found {
		if other.State == cloud.Running {
			i = other
		}
	}
	a := o.connect()
	if _, joined := o.cloud.Get(a.id, memberKind, i.Zone+"/"+m.Name); o.flavour.pools && !joined &&
		i.State == cloud.Running {
		a.putSide(memberKind, i.Zone, m.Name, "")
		o.sent(opJoin)
	}
	return func(m *machinev1.Machine) originalRequest {
		edit(o.api.Machines, m.Name, func(next *machinev1.Machine) {
			next.Spec.ProviderID = &i.ProviderID
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, mapi.StateAnnotation, i.RawState)
		})
		if providerIDOf(m) != i.ProviderID {
			o.sent(opPatch)
		}
		return func(m *machinev1.Machine) originalRequest {
			o.writeStatus(m, cloud.Status{ID: i.StatusID, State: i.RawState}, i.Addresses)
			o.setCondition(m, machinev1.InstanceExistsCondition, corev1.ConditionTrue)
			if m.Status.NodeRef == nil {
				o.setPhase(m, machinev1.PhaseProvisioned)
			} else {
				o.setPhase(m, machinev1.PhaseRunning)
			}
			return nil
		}
	}
}

func (o *original) writeStatus(m *machinev1.Machine, status cloud.Status, addresses []corev1.NodeAddress) {
	old := o.statusOf(m)
	editStatus(o.api.Machines, m.Name, func(m *machinev1.Machine) {
		if m.Status.Addresses = addresses; old.ID != status.ID || old.State != status.State {
			status.Conditions = old.Conditions
			m.Status.ProviderStatus = &runtime.RawExtension{Raw: o.flavour.Status.Write(nil, status)}
		}
	})
	if old.ID != status.ID {
		o.sent(opPatchStatus)
	}
}

func (o *original) setPhase(m *machinev1.Machine, phase string) {
	editStatus(o.api.Machines, m.Name, func(m *machinev1.Machine) {
		m.Status.Phase, m.Status.ErrorReason, m.Status.ErrorMessage = &phase, nil, nil
	})
}

func (o *original) fail(m *machinev1.Machine, reason *machinev1.MachineStatusError, message string) {
	o.failed[m.UID] = true
	editStatus(o.api.Machines, m.Name, func(m *machinev1.Machine) {
		m.Status.Phase, m.Status.ErrorReason, m.Status.ErrorMessage = new(machinev1.PhaseFailed), reason, &message
	})
}

// terminate is repeated until a read shows no instance. Side resources go by name.
func (o *original) terminate(m *machinev1.Machine) originalRequest {
	found, ok := o.find(m)
	if !ok || !o.admitted(opTerminate) {
		return nil
	}
	a, place := o.connect(), specOf(m).Zone+"/"+m.Name
	o.cloud.Delete(a.id, memberKind, place)
	if !exists(found) {
		if a.occupant(specOf(m).Zone, m.Name) == nil {
			o.cloud.Delete(a.id, nicKind, place)
		}
		o.judgeRelease(m, found)
		return o.release
	}
	for _, seen := range found {
		if i := o.cloud.newest(func(i *cloudsim.Instance) bool { return i.ID == seen.ID }); o.cloud.live(i) {
			o.judgeTermination(m, i)
			o.cloud.changed("terminates", i)
			must(o.cloud.Terminate(i.ID, cloudsim.ByAPI))
			o.sent(opTerminate)
		}
	}
	return nil
}

func (o *original) release(m *machinev1.Machine) originalRequest {
	remove(o.api.Nodes, nodeNameOf(m))
	o.sent(opDeleteNode)
	return func(m *machinev1.Machine) originalRequest {
		edit(o.api.Machines, m.Name, func(m *machinev1.Machine) {
			m.Finalizers = slices.DeleteFunc(
				m.Finalizers,
				func(f string) bool { return f == machinev1.MachineFinalizer },
			)
		})
		return nil
	}
}
