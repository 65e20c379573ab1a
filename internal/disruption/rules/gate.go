// Package rules is the one gate for the deletions that Muster originates.
//
// Health checks and policies decide what they want to delete. The gate says what may go
// now, and why the rest must wait. It notes each admission as a claim in the namespace's
// ledger, which the caller stores under a precondition before it deletes anything: of
// two claimants only one gets past, and a crash wastes an allowance rather than
// exceeding one. Everything here is pure.
package rules

import (
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A Cause is why Muster wants a Machine deleted.
type Cause string

// The causes.
const (
	HealthCheck Cause = "HealthCheck"
	// Failure is a policy's replaceFailed.
	Failure   Cause = "Failure"
	Rollout   Cause = "Rollout"
	Rebalance Cause = "Rebalance"
	// Fallback is a Machine that failed on a type or zone that its policy chose.
	Fallback Cause = "Fallback"
	// Zones is a Machine that was launched before its policy could place it.
	Zones Cause = "Zones"
)

// repairs reports whether the cause is a fault that was found in the Machine. Such a
// finding can be wrong, and the Machine goes before its replacement exists.
func (c Cause) repairs() bool { return c == HealthCheck || c == Failure }

// A Machine is one of the namespace's, with what the caller has found out about it.
type Machine struct {
	*machinev1.Machine
	// Node is nil if it has none.
	Node *corev1.Node
	// Lost says that its instance is gone or going by the cloud's own word, so that
	// waiting saves nothing.
	Lost bool
	// Healthy says that its Node is ready, and that nothing finds fault with it.
	Healthy bool
	// Checked says that an active health check covers it.
	Checked      bool
	ControlPlane bool
}

// joined reports whether the Machine has had a Node that may have been ready.
func (m Machine) joined() bool {
	return m.Node == nil && m.Status.NodeRef != nil || m.Node != nil && !neverReady(m.Node)
}

// registrationSlack allows for a kubelet's clock, and for its first report.
const registrationSlack = 30 * time.Second

// neverReady reports whether a Node has said that it is not ready ever since it registered.
func neverReady(node *corev1.Node) bool {
	ready := conditions.Node(node, corev1.NodeReady)
	return ready.Status == corev1.ConditionFalse &&
		ready.LastTransitionTime.Sub(node.CreationTimestamp.Time).Abs() <= registrationSlack
}

// mayWork reports whether to delete the Machine could end an instance that holds pods.
func (m Machine) mayWork() bool { return m.joined() && !m.Lost }

func (m Machine) deleting() bool { return m.DeletionTimestamp != nil }

func (m Machine) zone() string { return m.Labels[mapi.ZoneLabel] }

func (m Machine) ready() machinev1.Condition {
	return conditions.Get(m.Status.Conditions, conditions.Ready)
}

func (m Machine) owner() types.UID {
	if ref := metav1.GetControllerOfNoCopy(m.Machine); ref != nil {
		return ref.UID
	}
	return ""
}

// A Request is the wish to delete one Machine.
type Request struct {
	Machine
	Cause Cause
	// InPlace says that another controller repairs the Machine instead, as by a reboot.
	InPlace bool
}

// A Wait is why a request is not admitted yet. It is fit for a condition.
type Wait struct{ Reason, Message string }

// Input is one namespace.
type Input struct {
	Brake BrakeConfig
	Now   time.Time
	// Stored must be read before Machines, or a deletion could be missing from both.
	Stored Stored
	// Machines hold at least those that share an owner with a request. Repairs, requests
	// for the control plane and Review need all of the namespace's.
	Machines []Machine
	// Nodes matter only to requests for the control plane.
	Nodes []*corev1.Node
}

// A Gate is one decision in the making.
type Gate struct {
	in     Input
	ledger Ledger
	byUID  map[types.UID]Machine
	// owned holds each owner's Machines, with those that are being deleted.
	owned map[types.UID][]Machine
	// These are worked out once, for a whole fleet may ask at once.
	darkness map[scope]darkness
	launches map[types.UID]*Wait
	recheck  time.Duration
}

// New returns the gate for one pass. It changes nothing in its input.
func New(in Input) *Gate {
	g := &Gate{
		in: in, ledger: in.Stored.Ledger.clone(),
		byUID: make(map[types.UID]Machine, len(in.Machines)), owned: map[types.UID][]Machine{},
		launches: map[types.UID]*Wait{},
	}
	for _, m := range in.Machines {
		g.byUID[m.UID] = m
		if owner := m.owner(); owner != "" {
			g.owned[owner] = append(g.owned[owner], m)
		}
	}
	return g
}

// rules stand between a request and its claim. The first that objects is the one reported.
var rules = []func(*Gate, Request) *Wait{
	// Without these two no other rule can be applied.
	otherAuthority,
	ledgerUnavailable,

	tooManyNodesDark,
	tooManyNodesDarkInZone,
	tooManyRepairsOutstanding,
	zoneUnproven,

	//plant:cannot-launch
	replacementCannotLaunch,
	cloudJustReturned,

	controlPlaneMachineLeaving,
	controlPlaneMajorityAtRisk,
}

// Ask returns why the request must wait. If it returns nil the request has its claim,
// which later requests are judged against, and may be carried out once Next is stored.
func (g *Gate) Ask(r Request) *Wait {
	for _, rule := range rules {
		if w := rule(g, r); w != nil {
			return w
		}
	}
	g.claim(r)
	return nil
}

// Next returns the ledger to store, or nil if the stored one will do. Claims that have
// had their time are dropped only along with news, so that a settled fleet causes no write.
func (g *Gate) Next() *Ledger {
	if g.in.Stored.Err != nil || g.ledger.encode() == g.in.Stored.Ledger.encode() {
		return nil
	}
	next := g.ledger
	next.Claims = g.worthKeeping()
	return &next
}

// Recheck is how soon an answer changes with time alone, or zero.
func (g *Gate) Recheck() time.Duration { return g.recheck }

// Streaks are the ledger's, for the caller to keep up to date.
func (g *Gate) Streaks() map[types.UID]Streak { return g.ledger.Streaks }

// OtherAuthority says why Muster must not delete the Machine of its own accord, or returns
// "". A request for a hand-over is enough, whether or not anything will carry it out.
func OtherAuthority(m *machinev1.Machine) string {
	if verdict := authority.OfMachine(m); !verdict.Ours() {
		return fmt.Sprintf("its authoritativeAPI is %s", verdict.API)
	}
	if requested := (authority.Verdict{API: m.Spec.AuthoritativeAPI}); !requested.Ours() {
		return fmt.Sprintf("its spec.authoritativeAPI asks for %s", requested.API)
	}
	return ""
}

func otherAuthority(_ *Gate, r Request) *Wait {
	if why := OtherAuthority(r.Machine.Machine); why != "" {
		return &Wait{conditions.NotAuthoritative, why}
	}
	return nil
}

func ledgerUnavailable(g *Gate, _ Request) *Wait {
	if err := g.in.Stored.Err; err != nil {
		return &Wait{conditions.LedgerUnavailable, err.Error()}
	}
	return nil
}

// due reports whether a time has come, and otherwise asks for a pass when it does.
func (g *Gate) due(at time.Time) bool {
	left := at.Sub(g.in.Now)
	if left > 0 && (g.recheck == 0 || left < g.recheck) {
		g.recheck = left
	}
	return left <= 0
}

// stamp words a time. Messages name times and never count down, or every pass would write.
func stamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }
