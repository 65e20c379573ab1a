package crash

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/harness"
)

// The periods are short, and still longer than the lag that the test injects.
var musterFlags = []string{
	"--leader-elect", "--poll-interval=1s", "--delete-window=1ms",
	"--send-window=10s", "--settle-period=5s", "--absence-hold=3s", "--blind-hold=20s",
}

// run is one fleet under assault.
type run struct {
	*harness.Tenant
	t        *testing.T
	rand     *rand.Rand
	sets     []*machinev1.MachineSet
	replicas []replica
	// largest is the most replicas that a set is given.
	largest int32
	kills   int
	// unrecorded are the instances that were ended from outside before Muster knew of them.
	unrecorded []string
}

// Options say how large and how long a run is.
type Options struct {
	// Largest is the most replicas that each cloud's set is given.
	Largest int32
	// Period is the time for which the fleet is churned while controllers are killed.
	Period time.Duration
	// Soak adds a second period without kills, in which memory and goroutine counts must stay flat.
	Soak bool
	// Seed decides the order of events.
	Seed uint64
}

// Run churns a fleet in a sandbox of its own, and then requires that nothing was lost or launched twice.
func Run(t *testing.T, o Options) {
	r := &run{Tenant: harness.New(t, "--node-monitor-grace-period=2m").Tenant(t), t: t,
		rand: rand.New(rand.NewPCG(o.Seed, 0)), largest: o.Largest}
	for _, cloud := range harness.Clouds {
		r.sets = append(r.sets, r.MachineSet(cloud, string(cloud), r.largest))
		r.Create(r.sets[len(r.sets)-1])
	}
	r.Inject(cloudsim.Fault{Kind: cloudsim.SearchLag, Delay: 2 * time.Second})
	// A short lease makes for many fail-overs.
	r.replaceReplicas("--leader-elect-lease-duration=4s")

	r.churn(o.Period/2, r.killReplicas)
	r.Restart(t)
	r.churn(o.Period/2, r.killReplicas)
	r.replaceReplicas()
	if o.Soak {
		// Growth shows only in a process that is left alive.
		var samples []usage
		r.churn(o.Period, func() { samples = append(samples, r.leaderUsage()) })
		requireFlat(t, samples)
	}

	r.ClearFaults()
	r.Eventually("instances, Machines and Nodes to match one to one", r.matched)
	t.Logf("%d launches, %d kills, %d Machines at the end", len(r.Instances()), r.kills, len(r.Machines()))
	for _, set := range r.sets {
		r.Update(set, func() { set.Spec.Replicas = new(int32(0)) })
	}
	r.Eventually("everything to go", r.matched)
	if side := r.SideResources(); len(side) > 0 {
		t.Errorf("leaked %v", side)
	}
	r.requireOneInstanceEach()
}

// churn plays the users and the cloud, and calls between after each few moves.
func (r *run) churn(period time.Duration, between func()) {
	// The pace is the load that the test applies, not a wait for anything.
	pace := time.NewTicker(time.Second)
	defer pace.Stop()
	for n := 1; n <= int(period/time.Second); n++ {
		<-pace.C
		r.move()
		if n%5 == 0 {
			between()
		}
	}
}

func (r *run) move() {
	switch r.rand.IntN(6) {
	case 0, 1:
		set := pick(r.rand, r.sets)
		r.Update(set, func() { set.Spec.Replicas = new(r.largest - r.rand.Int32N(min(20, r.largest))) })
	case 2, 3:
		if machines := r.Machines(); len(machines) > 0 {
			r.discard(new(pick(r.rand, machines)))
		}
	case 4:
		if live := r.LiveInstances(); len(live) > 0 {
			r.terminate(pick(r.rand, live))
		}
	case 5:
		kind := pick(r.rand,
			[]cloudsim.FaultKind{cloudsim.LoseReply, cloudsim.Throttle, cloudsim.NoCapacity, cloudsim.LateFailure})
		// To spare the first few fills a batch in part.
		r.Inject(cloudsim.Fault{Kind: kind, Cloud: pick(r.rand, harness.Clouds), Skip: r.rand.IntN(3), Count: 2,
			Until: time.Now().Add(5 * time.Second)})
	}
}

// terminate ends an instance from outside, and notes if no Machine had recorded it by then.
func (r *run) terminate(i cloudsim.Instance) {
	if !slices.ContainsFunc(r.Machines(), func(m machinev1.Machine) bool {
		return strings.Contains(m.Annotations[launchrecord.Annotation], i.ID)
	}) {
		r.unrecorded = append(r.unrecorded, i.ID)
	}
	r.Act(control.Terminate, i)
}

func (r *run) discard(m *machinev1.Machine) {
	if err := client.IgnoreNotFound(r.Client.Delete(r.t.Context(), m)); err != nil {
		r.t.Fatal(err)
	}
}

// killReplicas kills the leader, and at times the other one too.
func (r *run) killReplicas() {
	for _, replica := range r.replicas {
		if replica.usage().leads || r.rand.IntN(4) == 0 {
			r.kill(replica)
		}
	}
	r.revive()
}

// revive plays the kubelet. A replica that loses the API server loses its lease, and exits.
func (r *run) revive() {
	for _, replica := range r.replicas {
		if !replica.Running() {
			r.kill(replica)
			replica.Start()
			replica.MayExit()
		}
	}
}

func (r *run) kill(replica replica) {
	if replica.Running() {
		r.kills++
	} else if _, stacks, crashed := strings.Cut(replica.Log(), "\ngoroutine "); crashed {
		r.t.Fatalf("a replica crashed:\n%s", stacks)
	}
	replica.Kill()
}

func (r *run) replaceReplicas(flags ...string) {
	for _, replica := range r.replicas {
		r.kill(replica)
	}
	r.replicas = []replica{r.startReplica(flags), r.startReplica(flags)}
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }
