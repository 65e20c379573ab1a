package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/tools/report"
)

// maxRemovals is how many removed Machines are remembered for pages that are
// behind. A page that is further behind gets the whole fleet again.
const maxRemovals = 10_000

// fleetView numbers the changes to the fleet, so that a page fetches each once.
// It does its work when asked, so a console that nobody looks at does none.
type fleetView struct {
	cluster *cluster

	mu sync.Mutex
	// revision counts the refreshes.
	revision uint64
	machines map[string]*viewed
	// removals holds all that came after the revision horizon.
	removals []removal
	horizon  uint64
}

type inputs struct {
	machine    *machinev1.Machine
	node       *corev1.Node
	nodesKnown bool
}

// viewed is a row, with what it was made from and the revision that last changed it.
type viewed struct {
	inputs
	summary  report.Summary
	row      machineRow
	revision uint64
}

type removal struct {
	key      string
	revision uint64
}

// An overview is small, and so is sent whole.
type overview struct {
	Concerns []concern  `json:"concerns,omitempty"`
	Sets     []setRow   `json:"sets,omitempty"`
	Checks   []checkRow `json:"checks,omitempty"`
}

// An update takes a page from its revision to this one.
type update struct {
	Revision uint64 `json:"revision"`
	// Whole tells the page to forget the Machines that it has.
	Whole    bool         `json:"whole,omitempty"`
	Machines []machineRow `json:"machines,omitempty"`
	Removed  []string     `json:"removed,omitempty"`
	Overview overview     `json:"overview"`
}

type fleetReply struct {
	update
	Status status `json:"status"`
}

type status struct {
	Cluster   string         `json:"cluster"`
	Namespace string         `json:"namespace"`
	Sources   sources        `json:"sources"`
	Sandbox   *sandboxStatus `json:"sandbox,omitempty"`
}

func (c *Console) getFleet(r *http.Request) (fleetReply, error) {
	revision, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("since"), "0"), 10, 64)
	if err != nil {
		return fleetReply{}, refuse(http.StatusBadRequest, "since is not a revision")
	}
	// The sources are read first, so that a fleet called live is complete.
	s := status{c.Cluster, c.Namespace, c.cluster.sources(), c.sandboxStatus()}
	return fleetReply{c.fleet.since(revision, time.Now()), s}, nil
}

func (v *fleetView) since(revision uint64, now time.Time) update {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.refresh(now)
	u := update{Revision: v.revision, Whole: revision == 0 || revision < v.horizon ||
		revision >= v.revision, Overview: v.overview()}
	for _, m := range v.machines {
		if u.Whole || m.revision > revision {
			u.Machines = append(u.Machines, m.row)
		}
	}
	for _, r := range v.removals {
		if !u.Whole && r.revision > revision && v.machines[r.key] == nil {
			u.Removed = append(u.Removed, r.key)
		}
	}
	return u
}

func (v *fleetView) refresh(now time.Time) {
	v.revision++
	nodesKnown := v.cluster.nodes.source().Access == live
	next := make(map[string]*viewed, len(v.machines))
	for _, m := range v.cluster.machines.all() {
		key := identify(m).key()
		next[key] = v.view(inputs{m, v.cluster.nodeOf(m), nodesKnown}, v.machines[key], now)
	}
	for key := range v.machines {
		if next[key] == nil {
			v.removals = append(v.removals, removal{key, v.revision})
		}
	}
	if len(v.removals) > maxRemovals {
		v.removals, v.horizon = nil, v.revision
	}
	v.machines = next
}

// view words a Machine anew when it has changed, or its wait has become overdue.
func (v *fleetView) view(in inputs, old *viewed, now time.Time) *viewed {
	if old != nil && old.inputs == in && old.summary.At(now).Level == old.row.Level {
		return old
	}
	summary := summarise(in.machine, in.node, in.nodesKnown)
	next := &viewed{in, summary, newMachineRow(in.machine, summary.At(now)), v.revision}
	if old != nil && old.row == next.row {
		next.revision = old.revision
	}
	return next
}

func (v *fleetView) overview() overview {
	sets, checks := byName(v.cluster.sets.all()), byName(v.cluster.checks.all())
	o := overview{Concerns: v.cluster.concerns(v.machines, sets, checks)}
	for _, s := range sets {
		o.Sets = append(o.Sets, newSetRow(s, v.cluster.policyOf(s)))
	}
	for _, c := range checks {
		o.Checks = append(o.Checks, newCheckRow(c))
	}
	return o
}

func byName[T client.Object](objects []T) []T {
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}
