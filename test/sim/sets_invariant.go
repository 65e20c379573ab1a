package sim

import (
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const rightRemoval = "A set keeps the right Machines"

// judgeSets adds watchRemovals to a run in which only the set and its user delete Machines.
var judgeSets = act(func(w *world) {
	c := watchRemovals(w)
	c.name = exactCount
	w.checks = append(w.checks, c)
}, "the set's removals are judged")

// removals judges each Machine that a scale-down deletes.
type removals struct {
	*world
	// created is the tick at which each Machine's object came; restored marks those that came with a past.
	created  map[types.UID]int
	restored map[types.UID]bool
}

// watchRemovals judges the set's choices unless a Node changed or a Machine came after the
// pass began. At rest, it counts the set's instances in the cloud's ledger.
func watchRemovals(w *world) checks {
	r := removals{w, map[types.UID]int{}, map[types.UID]bool{}}
	var news recounts
	w.api.Nodes.Watch(func(c nodeChange) {
		if nodeReady(c.Old) != nodeReady(c.New) {
			news.add(w)
		}
	})
	w.api.Machines.Watch(func(c machineChange) {
		switch {
		case c.Old == nil:
			r.created[c.New.UID], r.restored[c.New.UID] = w.tick(), w.actor == nil
			news.add(w)
		case counts(c.Old) && !counts(c.New) && !news.raced(w):
			w.violate(rightRemoval, r.judge(c.Old))
		}
	})
	return checks{atRest: func() string {
		live, want := 0, 0
		for _, i := range w.cloud.ledger() {
			if inCluster(&i) && strings.HasPrefix(i.Name, setName) && w.cloud.state(&i) != cloudsim.Terminated {
				live++
			}
		}
		if set := w.api.Sets.Find(setName); set != nil {
			want = int(*set.Spec.Replicas)
		}
		if live > want {
			return fmt.Sprintf("the set has %d live instances, and may have %d", live, want)
		}
		return ""
	}}
}

func (r removals) judge(gone *machinev1.Machine) string {
	// How long a status may lag behind an instance that was started again is for True status to judge.
	if !r.working(gone) || gone.Annotations[mapi.DeleteAnnotation] != "" ||
		conditionOf(gone, conditions.Ready).Reason == conditions.InstanceStopped {
		return ""
	}
	// Until a launch is answered, nothing ties the Node to its Machine.
	if providerIDOf(gone) == "" && recordOf(gone).Instance.ProviderID == "" {
		return ""
	}
	staying := r.api.Machines.Select(counts)
	// A restored Machine without a Node may be about to get one, and is waited for.
	if n := slices.IndexFunc(staying,
		func(m *machinev1.Machine) bool { return !r.restored[m.UID] && !r.hasReadyNode(m) }); n >= 0 {
		return fmt.Sprintf("%s works and is deleted, while %s does no work and stays", gone.Name, staying[n].Name)
	}
	if n := slices.IndexFunc(staying, func(m *machinev1.Machine) bool {
		return r.restored[gone.UID] && !r.restored[m.UID] && r.created[m.UID] < r.created[gone.UID]
	}); n >= 0 {
		return fmt.Sprintf("%s is restored and deleted, while its stand-in %s stays", gone.Name, staying[n].Name)
	}
	return ""
}

func (r removals) hasReadyNode(m *machinev1.Machine) bool {
	i := r.instanceOf(m)
	return i != nil && nodeReady(r.api.Nodes.Find(i.NodeName))
}
