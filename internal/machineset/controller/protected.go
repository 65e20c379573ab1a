package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/run/sched"
)

// No cache has pods. So a plan from the cache would have work for as long as a pod holds a rollout, and every change to
// one of the set's Nodes would cost full lists from the API server. This file tells that plan which pods protect.
// A plan from the API server reads the pods for itself, so what is remembered here can only delay work.

// protectedNodes are those of a set's Nodes that had a protected pod when they were last read.
type protectedNodes struct {
	pods map[string]disruptionrules.Pods
	// expires is when to read them again. It is zero if there are none.
	expires time.Time
}

func protectedAmong(members []rules.Member, readAt time.Time) protectedNodes {
	found := protectedNodes{pods: map[string]disruptionrules.Pods{}}
	for _, m := range members {
		if m.Node == nil || m.Pods.Protection == nil {
			continue
		}
		found.pods[m.Node.Name] = m.Pods
		expires := readAt.Add(sched.Sooner(rules.WaitPoll, m.Pods.Protection.Until.Sub(readAt)))
		if found.expires.IsZero() || expires.Before(found.expires) {
			found.expires = expires
		}
	}
	return found
}

// protectedBySet is safe for concurrent use, and ready when zero.
type protectedBySet struct {
	mu   sync.Mutex
	sets map[types.NamespacedName]protectedNodes
}

func (p *protectedBySet) get(key types.NamespacedName) protectedNodes {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sets[key]
}

func (p *protectedBySet) put(key types.NamespacedName, nodes protectedNodes) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(nodes.pods) == 0 {
		delete(p.sets, key)
		return
	}
	if p.sets == nil {
		p.sets = map[types.NamespacedName]protectedNodes{}
	}
	p.sets[key] = nodes
}

// recallProtected adds the protected pods to an input from the cache, and reads them again if they have expired.
func (r *Reconciler) recallProtected(ctx context.Context, key types.NamespacedName, in *rules.Input) {
	known := r.protected.get(key)
	if len(known.pods) == 0 {
		return
	}
	if in.Now.Before(known.expires) {
		in.Members = slices.Clone(in.Members)
		for n, m := range in.Members {
			if m.Node != nil {
				in.Members[n].Pods = known.pods[m.Node.Name]
			}
		}
		return
	}
	nodes := slices.Sorted(maps.Keys(known.pods))
	// After a failure the pods stay unread. If they matter, the pass from the API server tries again and reports that.
	if survey, err := r.API.SurveyPods(ctx, nodes, in.Now); err == nil {
		in.Members = rules.WithPods(in.Members, nodes, survey)
	}
	r.protected.put(key, protectedAmong(in.Members, in.Now))
}

// rememberProtected keeps the protected pods for as long as the set has something to ask the gate. It returns how soon
// they expire, or zero.
func (r *Reconciler) rememberProtected(key types.NamespacedName, v view, fresh bool) time.Duration {
	switch {
	case !v.plan.AskedGate:
		r.protected.put(key, protectedNodes{})
	case fresh:
		r.protected.put(key, protectedAmong(v.input.Members, v.input.Now))
	}
	return max(r.protected.get(key).expires.Sub(v.input.Now), 0)
}
