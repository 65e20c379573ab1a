package sim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/test/sim/apimodel"
)

const (
	machineAPI = machinev1.MachineAuthorityMachineAPI
	theirAPI   = machinev1.MachineAuthorityClusterAPI
	migrating  = machinev1.MachineAuthorityMigrating

	colourLabel = "colour"
	anyColour   = "any"
)

// sourceOf returns the side that admission lets users edit.
func sourceOf(spec, status machinev1.MachineAuthority, copied machinev1.SynchronizedAPI) machinev1.MachineAuthority {
	if status == migrating {
		return machinev1.MachineAuthority(copied)
	}
	return cmp.Or(status, spec)
}

func machineSource(m *machinev1.Machine) machinev1.MachineAuthority {
	if m.Status.AuthoritativeAPI == "" && !machineIsOurs(m) {
		return theirAPI
	}
	return sourceOf(m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI, m.Status.SynchronizedAPI)
}

func setSource(s *machinev1.MachineSet) machinev1.MachineAuthority {
	return sourceOf(s.Spec.AuthoritativeAPI, s.Status.AuthoritativeAPI, s.Status.SynchronizedAPI)
}

func askAll(to machinev1.MachineAuthority) action {
	return act(func(w *world) {
		handOverSet(to).do(w)
		for _, m := range w.api.Machines.Items {
			handOver(m.Name, to).do(w)
		}
	}, "everything is handed to %s", to)
}

// paint sets a label, or removes it for "", on the side that is copied from.
func paint(name, colour string) action {
	change := func(o metav1.Object) {
		labels := o.GetLabels()
		if delete(labels, colourLabel); colour != "" {
			labels[colourLabel] = colour
		}
	}
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		c := w.capi
		switch {
		case m.DeletionTimestamp != nil:
		case machineSource(m) == machineAPI:
			edit(w.api.Machines, m.Name, func(m *machinev1.Machine) { change(m) })
			c.colours[m.Name] = colour
		case c.twins.Find(m.Name) != nil:
			edit(c.twins, m.Name, func(t *twin) { change(t) })
			// No write can be conditional on two objects, so one between the seal and the last step may be lost.
			if c.colours[m.Name] = colour; m.Status.AuthoritativeAPI == migrating {
				c.colours[m.Name] = anyColour
			}
		}
	}, "a user gives %s the colour %q", colour)
}

// whileOurs takes an action that admission would refuse on a mirror.
func whileOurs(name string, a func(name string) action) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		if machineSource(m) == machineAPI {
			a(m.Name).do(w)
		}
	}, "if Machine API is the source of %s, %s", a(name).name)
}

func respec(e specEdit) func(string) action {
	return func(name string) action { return editSpec(name, e) }
}

func condemn(name string, side machinev1.MachineAuthority) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		if w.capi.condemned[m.Name] = true; side == machineAPI {
			remove(w.api.Machines, m.Name)
		} else {
			remove(w.capi.twins, m.Name)
		}
	}, "a user deletes %s in %s", side)
}

// replace deletes a Machine, and makes another of its name the moment that it has gone.
func replace(name string, side, api machinev1.MachineAuthority) action {
	return onMachine(name, func(w *world, old *machinev1.Machine) {
		c := w.capi
		w.api.Machines.Watch(func(change machineChange) {
			if change.New != nil || change.Old.UID != old.UID {
				return
			}
			w.after(0, func() {
				m := w.newMachine(name)
				if m.Spec.AuthoritativeAPI = api; !c.doomed && w.create(m) {
					c.reborn[name] = len(w.cloud.ledger())
					delete(c.condemned, name)
					delete(c.colours, name)
				}
			})
		})
		condemn(name, side).do(w)
	}, "a user deletes %s in %s, and makes it again for %s", side, api)
}

func deleteInfraMirror(name string) action {
	return onMachine(name, func(w *world, m *machinev1.Machine) {
		if m.Status.AuthoritativeAPI == machineAPI {
			remove(w.capi.infras, m.Name)
		}
	}, "a user deletes the InfraMachine of %s, if it is a mirror")
}

func (c *clusterAPI) wishFor(replicas int32) {
	c.fewest, c.most = min(c.fewest, int(replicas)), max(c.most, int(replicas))
}

func createSet(replicas int32, sets, machines machinev1.MachineAuthority) action {
	return act(func(w *world) {
		set := w.newSet(replicas)
		set.Spec.AuthoritativeAPI, set.Spec.Template.Spec.AuthoritativeAPI = sets, machines
		w.capi.wishFor(replicas)
		must(errorOf(w.api.Sets.Create(set)))
	}, "a user creates a set of %d for %s, with Machines for %s", replicas, sets, machines)
}

func rescale(replicas int32) action {
	return act(func(w *world) {
		w.capi.wishFor(replicas)
		if set := w.api.Sets.Find(setName); set != nil && setSource(set) == machineAPI {
			scale(replicas).do(w)
		} else {
			edit(w.capi.sets, setName, func(s *twinSet) { s.Spec.Replicas = &replicas })
		}
	}, "a user scales the set to %d", replicas)
}

var retemplate = act(func(w *world) {
	edit(w.api.Sets, setName, func(set *machinev1.MachineSet) {
		if s := decodeSpec(set.Spec.Template.Spec.ProviderSpec.Value.Raw); setSource(set) == machineAPI {
			resize.change(&s)
			setSpec(&set.Spec.Template.Spec, s)
		}
	})
}, "a user gives the set's template another type, if Machine API is its source")

// deleteSetIn deletes one side's set. In the foreground its Machines are collected at once.
func deleteSetIn(side machinev1.MachineAuthority, foreground bool) action {
	return act(func(w *world) {
		c := w.capi
		set, ts := w.api.Sets.Find(setName), c.sets.Find(setName)
		if set == nil || ts == nil || set.DeletionTimestamp != nil || ts.DeletionTimestamp != nil {
			return
		}
		isMirror := setSource(set) != side && set.Status.AuthoritativeAPI != migrating
		if side == machineAPI && foreground && isMirror && slices.ContainsFunc(w.members(set),
			func(m *machinev1.Machine) bool { return m.Status.AuthoritativeAPI != theirAPI }) {
			// Admission refuses it: no controller could save these.
			return
		}
		c.doomed, c.abandoned = c.doomed || !isMirror, side == machineAPI
		if side == machineAPI {
			deleteWithDependents(w.api.Sets, set, w.api.Machines, foreground)
		} else {
			deleteWithDependents(c.sets, ts, c.twins, foreground)
		}
	}, "a user deletes the set in %s (in the foreground: %t)", side, foreground)
}

func deleteWithDependents[S, M apimodel.Object](
	sets *apimodel.Kind[S], set S, machines *apimodel.Kind[M], foreground bool,
) {
	if must(sets.Delete(set)); foreground {
		collect(machines, func(owner types.UID) bool { return owner == set.GetUID() })
	}
}

// relent lifts the hooks on the side that they are copied from.
func (c *clusterAPI) relent() {
	for _, m := range c.w.api.Machines.Items {
		removeHooks(m.Name).do(c.w)
	}
	for _, t := range c.twins.Items {
		edit(c.twins, t.Name, func(t *twin) {
			maps.DeleteFunc(t.Annotations, func(key, _ string) bool { return isHook(key) })
		})
	}
}

func (c *clusterAPI) deleteEverything() {
	c.doomed = true
	remove(c.sets, setName)
	for _, t := range c.twins.Items {
		c.condemned[t.Name] = true
		remove(c.twins, t.Name)
	}
	for _, m := range c.w.api.Machines.Items {
		c.condemned[m.Name] = true
	}
}

func pauseClusterAPI(d time.Duration) action {
	return act(func(w *world) {
		w.capi.process.thaw = max(w.capi.process.thaw, w.now+d)
		w.disturb(d)
	}, "Cluster API's controllers freeze for %s", d)
}
