package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	// usualJoin stands in where no Machine shows how long it took to join.
	usualJoin = 5 * time.Minute
	// usualDrain is from a Machine's deletion until it is gone. A Machine that is gone leaves nothing to measure.
	usualDrain = 3 * time.Minute
	// longestJoin tells a Node's first readiness from a later recovery.
	longestJoin = 30 * time.Minute
)

// A pace is how long the steps take that are not the set controller's.
type pace struct {
	join, drain time.Duration
	// samples is how many Machines join was measured on.
	samples int
}

// measurePace takes the median time from a Machine's creation until its Node was ready.
func measurePace(s *Snapshot) pace {
	nodes := mapi.IndexNodes(s.Nodes...)
	var joins []time.Duration
	for _, ns := range s.Namespaces {
		for _, m := range ns.Machines {
			node := nodes.NodeOf(m)
			if !conditions.NodeIsReady(node) || node.CreationTimestamp.Before(&m.CreationTimestamp) {
				continue
			}
			took := conditions.Node(node, corev1.NodeReady).LastTransitionTime.Sub(m.CreationTimestamp.Time)
			if took < 0 || took > longestJoin {
				took = node.CreationTimestamp.Sub(m.CreationTimestamp.Time)
			}
			if took <= longestJoin {
				joins = append(joins, took)
			}
		}
	}
	if len(joins) == 0 {
		return pace{join: usualJoin, drain: usualDrain}
	}
	slices.Sort(joins)
	// Times are stored in whole seconds, so a faster join measures as none.
	return pace{join: max(joins[len(joins)/2], time.Second), drain: usualDrain, samples: len(joins)}
}

func (p pace) assumptions(horizon time.Time) Assumptions {
	return Assumptions{
		JoinSeconds: int(p.join.Seconds()), JoinSamples: p.samples, DrainSeconds: int(p.drain.Seconds()),
		Horizon: horizon.UTC().Truncate(time.Second),
	}
}
