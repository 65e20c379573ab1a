package rules

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// Op is a kind of work that runs off the reconcile workers. A Machine has at most
// one call of each kind in flight.
type Op int

// The operations. The first six are the cloud.Account methods of those names.
const (
	Resolve Op = iota
	Launch
	Sync
	Leave
	Terminate
	Release
	// Drain cordons Node and makes one round of evictions.
	Drain
	// PatchNode turns Node into WantNode.
	PatchNode
	// DeleteNode deletes Node, and never a namesake.
	DeleteNode
	// ReadLease reads the Lease of NodeName's kubelet.
	ReadLease
	// FindNodes asks the API server for the Nodes of Instances.
	FindNodes

	opCount
)

func (o Op) String() string {
	if o < 0 || o >= opCount {
		return fmt.Sprintf("Op(%d)", int(o))
	}
	return [...]string{
		"Resolve", "Launch", "Sync", "Leave", "Terminate", "Release", "Drain", "PatchNode", "DeleteNode", "ReadLease",
		"FindNodes",
	}[o]
}

// A Call is one operation, with the arguments that its kind needs.
type Call struct {
	Op Op
	// key tells a repeat of the same work from new work.
	key string

	Account cloud.AccountKey
	Machine cloud.Machine
	// SeenWith, unless empty, are the only credentials that may make the call. The Secret
	// can change after the read that the call rests on.
	SeenWith []string

	// UserDataSecret and Launch describe the request to resolve or send. SendBy
	// is when the stored intent stops vouching for a send.
	UserDataSecret string
	Launch         launchrecord.Launch
	SendBy         time.Time
	// MaxBatch is how many Machines may share the launch that is being resolved.
	MaxBatch int

	Instances   []cloud.Instance
	Memberships []string

	NodeName string
	Node     *corev1.Node
	WantNode *corev1.Node
	// OwnNode names the Machine's own Node in the drain of a duplicate's, which must not wait for it.
	OwnNode string
	// NodeDead says that no kubelet will confirm the end of a pod.
	NodeDead bool
	// Residents is the last round's DrainReport.Residents, or nil for the first.
	Residents []types.UID
}

// An Outcome is what came of a Call.
type Outcome struct {
	Err *cloud.Error

	// Launch comes from Resolve: the request to store, alone or in a batch.
	Launch launchrecord.Launch
	// Instance comes from Launch.
	Instance cloud.Instance
	// Accepted lists the IDs whose termination the cloud accepted, even beside Err.
	Accepted []string
	// NotFound lists the missed instances that it had nothing left of, by ID or else providerID.
	NotFound []string
	Drain    DrainReport
	Lease    LeaseReport
	// Nodes are the names that FindNodes found.
	Nodes []string
}

// call starts to describe a cloud operation for this Machine.
func (p *pass) call(op Op, key string) Call {
	view := p.Subject.view
	view.ClusterID, view.Place, view.Adopted = p.intent.Cluster, p.intent.Place, p.intent.Adopted
	return Call{Op: op, key: key, Account: p.intent.Account, Machine: view, SeenWith: p.intent.SeenWith}
}

// run sees to it that a call is made until it succeeds, and then again at that
// interval, if it is not zero. It returns the latest attempt at the same work.
func (p *pass) run(c Call, again time.Duration) attempt {
	a := p.last(c)
	switch {
	case a.busy:
	case a.done() && (again == 0 || !p.due(a.finished.Add(again))):
	case a.Err != nil && !p.due(a.finished.Add(p.backoff(a.failures, a.Err))):
	case slices.ContainsFunc(p.plan.Calls, func(planned Call) bool { return planned.Op == c.Op }):
	default:
		p.plan.Calls = append(p.plan.Calls, c)
	}
	return a
}

// last returns the latest attempt at the same work as c.
func (p *pass) last(c Call) attempt {
	a := p.Memory.latest(c.Op)
	if a.key != c.key {
		return attempt{busy: a.busy}
	}
	return a
}

const (
	firstBackoff = time.Second
	maxBackoff   = 2 * time.Minute
	// maxLocalBackoff applies where a retry costs the cloud nothing and a person is
	// probably waiting for it.
	maxLocalBackoff = 5 * time.Second
	// queueBackoff is about how long a provider's full queue takes to empty. To come
	// back sooner is useless, and to come later leaves the quota idle.
	queueBackoff = 15 * time.Second
)

// backoff doubles with each failure. Each Machine is early by its own fraction,
// so that a fleet that failed together does not retry together.
func (p *pass) backoff(failures int, err *cloud.Error) time.Duration {
	d := min(firstBackoff<<min(max(failures-1, 0), 10), maxBackoff)
	if err != nil && err.Class == SecretUnavailable {
		d = min(d, maxLocalBackoff)
	} else if err != nil && err.Queued {
		d = queueBackoff
	}
	var spread time.Duration
	for _, b := range []byte(p.m.UID) {
		spread = (spread*31 + time.Duration(b)) % 64
	}
	d -= d * spread / 256
	if err != nil {
		d = max(d, min(err.RetryAfter, maxBackoff))
	}
	return d
}

// SecretUnavailable is the class of a user-data Secret that cannot be read.
const SecretUnavailable cloud.Class = "SecretUnavailable"
