package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/join/rules"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/run/sched"
)

// Step returns the step of joining that a Machine without a Node is missing. It reads only caches.
func (r *Reconciler) Step(ctx context.Context, m *machinev1.Machine) (machinerules.JoinStep, error) {
	requests, err := r.requestsFor(ctx, rules.NodeNames(m))
	if err != nil {
		return machinerules.JoinStep{}, err
	}
	// Once the kubelet has asked for a right name, a near miss is another host's, or an attempt that it has given up.
	fromKubelet := func(own rules.Request) bool { return own.Kind == rules.Client && own.CanBeFrom(m) }
	if !slices.ContainsFunc(requests, fromKubelet) {
		nearMisses, err := r.nearMisses(ctx, m)
		if err != nil {
			return machinerules.JoinStep{}, err
		}
		requests = append(requests, nearMisses...)
	}
	join := rules.Join{Machine: m}
	if request, ok := rules.FurthestRequest(m, requests); ok {
		join.Request = &request
		if join.Refusal, err = r.refusalOf(ctx, request); err != nil {
			return machinerules.JoinStep{}, err
		}
	}
	return r.Config.Step(join, r.Now()), nil
}

// ServingRefusal returns why the kubelet of a Machine's Node gets no serving certificate. It reads only caches.
func (r *Reconciler) ServingRefusal(ctx context.Context, m *machinev1.Machine) (machinerules.ServingRefusal, error) {
	requests, err := r.requestsFor(ctx, []string{mapi.NodeName(m)})
	request, ok := rules.LatestServingRequest(m, requests, r.Now())
	if !ok {
		return machinerules.ServingRefusal{}, err
	}
	refusal, err := r.refusalOf(ctx, request)
	return rules.ServingRefusal(request, refusal), err
}

// refusalOf returns why a request stays pending, or nil.
func (r *Reconciler) refusalOf(ctx context.Context, request rules.Request) (*rules.Refusal, error) {
	if !rules.Pending(request.CertificateSigningRequest) {
		return nil, nil
	}
	in, err := r.gather(ctx, request)
	if err != nil {
		return nil, err
	}
	_, refusal := rules.Decide(in)
	return refusal, nil
}

// nearMisses returns the client requests whose name resembles the Machine's, and is no Machine's own.
func (r *Reconciler) nearMisses(ctx context.Context, m *machinev1.Machine) ([]rules.Request, error) {
	similar, err := r.requestsFor(ctx, rules.NearMissKeys(m))
	if err != nil {
		return nil, err
	}
	var misses []rules.Request
	for _, request := range similar {
		owners, err := r.API.MachinesForNodeName(ctx, request.Node)
		if err != nil {
			return nil, err
		}
		if len(owners) == 0 && request.CanBeFrom(m) {
			misses = append(misses, request)
		}
	}
	return misses, nil
}

// requestsFor returns the cached requests that have one of the keys of index.NodeNames. With
// approval off none is cached, so that Muster needs no permission to read them.
func (r *Reconciler) requestsFor(ctx context.Context, nodes []string) ([]rules.Request, error) {
	if r.Config.Mode == rules.None {
		return nil, nil
	}
	var requests []rules.Request
	for _, node := range nodes {
		found, err := r.API.CertificateRequestsFor(ctx, node)
		if err != nil {
			return nil, err
		}
		for _, csr := range found {
			requests = append(requests, rules.Read(csr))
		}
	}
	return requests, nil
}

// Alarms wake each Machine when its join becomes overdue. A delayed entry in a work queue would not
// do, because the queue drops that entry at any earlier pass. Alarms are safe for concurrent use.
type Alarms struct {
	Config    rules.Config
	Scheduler sched.Scheduler

	mu      sync.Mutex
	cancels map[types.NamespacedName]func()
}

// Set replaces a Machine's alarm with the alarm that the Machine needs now, if any.
func (a *Alarms) Set(m *machinev1.Machine, wake func(types.NamespacedName)) {
	key := types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
	a.Clear(key)
	overdue, waiting := a.Config.OverdueAt(m)
	left := overdue.Sub(a.Scheduler.Now())
	if !waiting || left <= 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancels == nil {
		a.cancels = map[types.NamespacedName]func(){}
	}
	// The extra second allows for drift between the timer and the wall clock. A pass that came early
	// would find nothing overdue.
	a.cancels[key] = a.Scheduler.After(left+time.Second, func(context.Context) { wake(key) })
}

// Clear cancels a Machine's alarm.
func (a *Alarms) Clear(key types.NamespacedName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if cancel := a.cancels[key]; cancel != nil {
		cancel()
		delete(a.cancels, key)
	}
}
