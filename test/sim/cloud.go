package sim

import (
	"cmp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A flavour is what sets one cloud apart, as far as the core can tell.
type flavour struct {
	cloud.Traits
	words map[cloudsim.State]string
	// byName says that an instance is addressed by its place and name, which the
	// next one reuses, and that nothing lists it once it has ended.
	byName bool
	// operations says that an instance's launch and end can be read without it.
	operations bool
	// nics are created before an instance, and pools joined after. Both outlive it.
	nics, pools bool
	// batches says that one call can launch for several Machines.
	batches bool
	// clusterAPI says that Cluster API is installed, and that Muster mirrors to it.
	clusterAPI bool
	// retryAfter is the pause that a throttled caller is asked for.
	retryAfter time.Duration
}

var (
	aws = &flavour{
		Traits: cloud.Traits{
			Name:       "aws",
			SpecKind:   "AWSMachineProviderConfig",
			Replayable: true,
			LiveFields: []string{"credentials"},
			Status: cloud.StatusLayout{
				IDKey:     "instanceId",
				StateKey:  "instanceState",
				Condition: "MachineCreation",
			},
		},
		words:   wordsFor("pending", "running", "stopping", "stopped", "shutting-down", "terminated"),
		batches: true,
	}
	azure = &flavour{
		Traits: cloud.Traits{Name: "azure", SpecKind: "AzureMachineProviderSpec",
			LiveFields: []string{"credentials"},
			Status:     cloud.StatusLayout{IDKey: "vmId", StateKey: "vmState", Condition: "MachineCreated"}},
		words:  wordsFor("Creating", "Running", "Stopping", "Stopped", "Deleting", "Deleted"),
		byName: true, nics: true, retryAfter: 15 * time.Second,
	}
	gcp = &flavour{
		Traits: cloud.Traits{
			Name:       "gcp",
			SpecKind:   "GCPMachineProviderSpec",
			Replayable: true,
			LiveFields: []string{"credentials"},
			Status: cloud.StatusLayout{
				IDKey:     "instanceId",
				StateKey:  "instanceState",
				Condition: "MachineCreated",
			},
		},
		words:  wordsFor("PROVISIONING", "RUNNING", "STOPPING", "TERMINATED", "STOPPING", "DELETED"),
		byName: true, operations: true, pools: true,
	}

	flavours = []*flavour{aws, azure, gcp}
)

func wordsFor(pending, running, stopping, stopped, terminating, terminated string) map[cloudsim.State]string {
	return map[cloudsim.State]string{
		cloudsim.Pending: pending, cloudsim.Running: running, cloudsim.Stopping: stopping, cloudsim.Stopped: stopped,
		cloudsim.Terminating: terminating, cloudsim.Terminated: terminated, cloudsim.Failed: "Failed",
	}
}

var states = map[cloudsim.State]cloud.State{
	cloudsim.Pending: cloud.Starting, cloudsim.Running: cloud.Running,
	cloudsim.Stopping: cloud.Stopped, cloudsim.Stopped: cloud.Stopped,
	cloudsim.Terminating: cloud.Terminating, cloudsim.Terminated: cloud.Terminated, cloudsim.Failed: cloud.Broken,
}

const (
	mainAccount = cloudsim.DefaultAccount
	// cloudMemory is how long tombstones and finished operations stay readable.
	cloudMemory = 30 * time.Second

	clusterTag = "cluster"
	// machineTag, on a side resource, and duplicateTag are for the invariants alone.
	machineTag   = "machine"
	duplicateTag = "duplicate"

	nicKind    = "NIC"
	memberKind = "pool membership"
)

// simCloud is the sandbox's model, with the ways to mislead that it lacks.
type simCloud struct {
	// ranShort is true once a launch has met a lack of quota or capacity.
	ranShort bool

	*cloudsim.Model
	w        *world
	userData []byte
	// revoked names a Secret whose credentials no longer work.
	revoked string
	// rotated gives the main Secret other keys for the same account.
	rotated  bool
	upheaval upheaval
	mixUp    mixUp
	// leasesForbidden leaves Muster only the Nodes to tell a living kubelet by.
	leasesForbidden bool
	// names lets the ledger say whom an instance of a batch is for, by its owner.
	names map[string]string
	// room, unless zero, is how many positions of the next batch are filled. A stingy
	// cloud fills one of every batch.
	room   int
	stingy bool

	// misleading is the run's one spell of reads that miss what is there.
	misleading misleading
	// outage is the latest unbroken spell in which no read succeeds.
	outage struct{ from, until time.Duration }
	// zoneBack is when each zone's last outage ends.
	zoneBack map[string]time.Duration

	revision  uint64
	instances []cloudsim.Instance
	side      []cloudsim.Resource
}

// misleading hides instances: all of them, those of one name, or those with some IDs.
type misleading struct {
	from, until time.Duration
	name        string
	ids         map[string]bool
	listsOnly   bool
}

func (m misleading) hides(i *cloudsim.Instance, list bool) bool {
	// Nothing but a list leads to a duplicate, so lists do not omit it alone.
	return (list && i.Tags[duplicateTag] == "" || !m.listsOnly) && cmp.Or(m.name, i.Name) == i.Name &&
		(m.ids == nil || m.ids[i.ID])
}

func newCloud(w *world) *simCloud {
	config := cloudsim.Config{Now: w.time, Boot: bootTime, Shutdown: shutdownTime, Unlimited: true}
	return &simCloud{Model: cloudsim.New(config, ""), w: w, userData: []byte("join"), names: map[string]string{},
		zoneBack: map[string]time.Duration{}}
}

// ledger returns every instance that was ever launched, oldest first.
func (c *simCloud) ledger() []cloudsim.Instance {
	if revision := c.Revision(); revision != c.revision {
		c.revision, c.instances, c.side = revision, c.Instances(nil), c.SideResources()
	}
	return c.instances
}

// sideResources returns those that exist now.
func (c *simCloud) sideResources(yield func(*cloudsim.Resource) bool) {
	c.ledger()
	for n := range c.side {
		if r := &c.side[n]; (r.Gone.IsZero() || r.Gone.After(c.Now())) && !yield(r) {
			return
		}
	}
}

// newest returns the latest instance that keep accepts, or nil.
func (c *simCloud) newest(keep func(*cloudsim.Instance) bool) *cloudsim.Instance {
	ledger := c.ledger()
	for n := len(ledger) - 1; n >= 0; n-- {
		if keep(&ledger[n]) {
			return &ledger[n]
		}
	}
	return nil
}

func (c *simCloud) state(i *cloudsim.Instance) cloudsim.State { return i.State(c.Now()) }

// live reports whether an instance exists, and nobody has asked for its end.
func (c *simCloud) live(i *cloudsim.Instance) bool {
	state := c.state(i)
	return state != cloudsim.Terminating && state != cloudsim.Terminated
}

// inCluster tells the cluster's instances from bystanders.
func inCluster(i *cloudsim.Instance) bool { return i.Tags[clusterTag] == clusterID }

// launch names an instance as its cloud would, and starts it.
func (c *simCloud) launch(i cloudsim.Instance) (cloudsim.Instance, error) {
	serial := c.Serial()
	i.ID, i.PrivateIP = "i-"+strconv.FormatUint(serial, 10), cloudsim.PrivateIP(serial)
	i.ProviderID, i.NodeName = c.w.flavour.providerID(i.ID, i.Zone, i.Name), "node-"+i.ID
	if c.w.flavour.byName {
		i.NodeName = i.Name + "." + i.Zone
	}
	launched, err := c.Launch(i)
	if err == nil {
		c.changed("launches", &i)
	}
	return launched, err
}

func (f *flavour) providerID(id, zone, name string) string {
	if f.byName {
		return f.Name + "://" + zone + "/" + name
	}
	return f.Name + "://" + zone + "/" + id
}

// changed follows every change to an instance.
func (c *simCloud) changed(verb string, i *cloudsim.Instance) {
	c.w.did(verb, "instance "+i.ID+" of "+i.Name)
	c.w.after(max(bootTime, shutdownTime)+time.Second, c.w.syncKubelets)
}

// describe words an instance as its provider would.
func (c *simCloud) describe(i *cloudsim.Instance, seen cloudsim.Change) cloud.Instance {
	f := c.w.flavour
	out := cloud.Instance{
		ID: i.ID, ProviderID: i.ProviderID, StatusID: i.ID, Name: i.Name,
		State: states[seen.State], RawState: f.words[seen.State],
		Owner: i.Tags[cloud.OwnerTag], Token: i.Token,
		Zone: i.Zone, Type: i.Type, Spot: i.Spot, Created: i.Timeline[0].At,
	}
	if _, batched := i.Tags[positionTag]; batched {
		// At worst, the name that follows never comes.
		out.Name, out.Position = "", positionOf(i)
	}
	if f.byName {
		out.StatusID, out.Place = i.Name, i.Zone
	}
	if cluster, ok := i.Tags[clusterTag]; ok {
		out.Clusters = []string{cluster}
	}
	if seen.State != cloudsim.Terminated {
		out.Addresses = []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: i.PrivateIP},
			{Type: corev1.NodeInternalDNS, Address: i.NodeName},
		}
	}
	if seen.Cause == cloudsim.ByLateFault && seen.State != cloudsim.Pending {
		out.LaunchFailure = cloud.Errorf(cloud.NoCapacity, "the launch failed late")
	}
	return out
}
