package console

import (
	"context"
	"sync/atomic"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
)

const (
	probeInterval = 3 * time.Second
	probeTimeout  = 5 * time.Second

	// eventKindField selects events on the server; bySubject indexes them here.
	eventKindField = "involvedObject.apiVersion"
	bySubject      = "subject"
)

// cluster is all that the console reads. Secrets are not among it.
type cluster struct {
	machines *feed[*machinev1.Machine]
	sets     *feed[*machinev1.MachineSet]
	policies *feed[*v1alpha1.MachineSetPolicy]
	checks   *feed[*machinev1.MachineHealthCheck]
	nodes    *feed[*corev1.Node]
	events   *feed[*corev1.Event]

	// unreachable is the last probe's failure, or nil.
	unreachable atomic.Pointer[string]
}

func newCluster(c client.WithWatch, namespace string) *cluster {
	scope := client.ListOptions{Namespace: namespace}
	ourEvents := scope
	ourEvents.FieldSelector = fields.OneTermEqualSelector(eventKindField, machinev1.GroupVersion.String())
	return &cluster{
		machines: newFeed[*machinev1.Machine](c, &machinev1.MachineList{}, scope, nil),
		sets:     newFeed[*machinev1.MachineSet](c, &machinev1.MachineSetList{}, scope, nil),
		policies: newFeed[*v1alpha1.MachineSetPolicy](c, &v1alpha1.MachineSetPolicyList{}, scope, nil),
		checks:   newFeed[*machinev1.MachineHealthCheck](c, &machinev1.MachineHealthCheckList{}, scope, nil),
		nodes:    newFeed[*corev1.Node](c, &corev1.NodeList{}, client.ListOptions{}, nil),
		events: newFeed[*corev1.Event](c, &corev1.EventList{}, ourEvents, cache.Indexers{
			bySubject: func(e any) ([]string, error) {
				return []string{string(e.(*corev1.Event).InvolvedObject.UID)}, nil
			},
		}),
	}
}

// start keeps the feeds until ctx ends. Nobody waits for them to stop, because
// API discovery cannot be cancelled.
func (c *cluster) start(ctx context.Context) {
	go c.machines.run(ctx)
	go c.sets.run(ctx)
	go c.policies.run(ctx)
	go c.checks.run(ctx)
	go c.nodes.run(ctx)
	go c.events.run(ctx)
	go wait.UntilWithContext(ctx, c.probe, probeInterval)
}

// probe notices a network that has gone silent, which to a watch looks like a
// fleet at rest.
func (c *cluster) probe(ctx context.Context) {
	if !c.machines.source().readable() {
		c.unreachable.Store(nil)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := c.machines.client.List(ctx, &machinev1.MachineList{}, &c.machines.scope, client.Limit(1))
	if err == nil || apierrors.IsForbidden(err) {
		c.unreachable.Store(nil)
		return
	}
	c.unreachable.Store(new(brief(err)))
}

// sources says how far each kind can be believed.
type sources struct {
	Machines source `json:"machines"`
	Sets     source `json:"sets"`
	Policies source `json:"policies"`
	Checks   source `json:"checks"`
	Nodes    source `json:"nodes"`
	Events   source `json:"events"`
}

func (c *cluster) sources() sources {
	s := sources{c.machines.source(), c.sets.source(), c.policies.source(), c.checks.source(), c.nodes.source(),
		c.events.source()}
	if message := c.unreachable.Load(); message != nil && s.Machines.readable() {
		s.Machines = source{failing, *message}
	}
	return s
}

func (c *cluster) nodeOf(m *machinev1.Machine) *corev1.Node {
	return c.nodes.get(client.ObjectKey{Name: mapi.NodeName(m)})
}

// summarise calls a Node gone only if nodesKnown says that all Nodes can be seen.
func summarise(m *machinev1.Machine, node *corev1.Node, nodesKnown bool) report.Summary {
	if !nodesKnown {
		return report.Machine(m, node)
	}
	return report.Nodes{mapi.NodeName(m): node}.Machine(m)
}

func (c *cluster) eventsOf(object client.Object) []corev1.Event {
	found, _ := c.events.ByIndex(bySubject, string(object.GetUID())) // the index exists
	events := make([]corev1.Event, len(found))
	for n, e := range typed[*corev1.Event](found) {
		events[n] = *e
	}
	return events
}

// trim drops the bulk that no page shows.
func trim(object client.Object) {
	object.SetManagedFields(nil)
	if node, ok := object.(*corev1.Node); ok {
		node.Status.Images = nil
	}
}
