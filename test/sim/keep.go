package sim

import (
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
)

const boundedKeeping = "Only a few failed Machines are kept, and not for ever"

// watchKeeping judges each Machine that keepFailed keeps, and wants none left at rest.
func watchKeeping(w *world) checks {
	// limit is the most that any policy has allowed, because a place outlasts its policy by one pass.
	var limit int
	w.policies.Watch(func(c policyChange) {
		if c.New != nil && c.New.Spec.KeepFailed != nil {
			limit = max(limit, int(c.New.Spec.KeepFailed.Max))
		}
	})
	kept := func(m *machinev1.Machine) bool { return m != nil && m.DeletionTimestamp == nil && mapi.IsKept(m) }
	w.api.Machines.Watch(func(c machineChange) {
		if c.Old == nil || kept(c.Old) || !kept(c.New) {
			return
		}
		switch m := c.New; {
		case m.Status.NodeRef != nil || providerIDOf(m) == "":
			w.violate(boundedKeeping, m.Name+" is kept, and has joined or has no instance")
		case len(w.api.Machines.Select(kept)) > limit:
			w.violate(boundedKeeping, fmt.Sprintf("%s is kept beside %d others", m.Name, limit))
		}
	})
	return checks{atRest: func() string {
		for _, m := range w.api.Machines.Items {
			needlessPlace := m.Annotations[mapi.KeepForAnnotation] != "" && m.Status.NodeRef != nil
			g, governed := w.governed()
			standsIn := governed && g.sick() && w.working(m)
			overdue := kept(m) && !standsIn
			if leftOver := overdue || needlessPlace; leftOver && machineIsOurs(m) {
				return m.Name + " is still kept, or has a place"
			}
		}
		return ""
	}}
}

func (d *dice) keepFailed() *v1alpha1.KeepFailed {
	return oneOf(d, nil, &v1alpha1.KeepFailed{Max: 1, For: "20s"}, &v1alpha1.KeepFailed{Max: 2, For: "1m"})
}

// failJoins has new Machines miss a health check's startup timeout.
func failJoins(d *dice) []step {
	outage := startupTimeout + d.upTo(time.Minute)
	steps := []step{at(d.now, addCheck("check", d.timeout())), at(d.now, refuseJoins(outage)),
		at(d.now, oneOf(d, scale(1+d.Int32N(7)), editTemplate(resize)))}
	d.now += oneOf(d, 0, startupTimeout)
	return steps
}
