package rules

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/mapi/conditions"
)

// A fixture is a namespace with one set. Only its stored ledger lasts from one pass to the next.
type fixture struct {
	*testing.T
	Input
	checks  []*machinev1.MachineHealthCheck
	created int
	writes  int
}

// newFixture's Machines are m0, m1 and so on. They work, and are a day old.
func newFixture(t *testing.T, size int32) *fixture {
	r := &fixture{T: t}
	r.Sets = []*machinev1.MachineSet{
		{ObjectMeta: metav1.ObjectMeta{UID: "set"}, Spec: machinev1.MachineSetSpec{Replicas: &size}},
	}
	r.Brake = BrakeConfig{Enabled: true, Threshold: 40, Burst: 2, Window: 2 * time.Minute}
	r.Now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for range size {
		r.join(r.Now)
	}
	r.wait(24 * time.Hour)
	return r
}

func (r *fixture) wait(d time.Duration) { r.Now = r.Now.Add(d) }

func (r *fixture) join(created time.Time) {
	name := fmt.Sprint("m", r.created)
	r.created++
	r.Machines = append(r.Machines, Machine{
		Machine: &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(created),
			OwnerReferences: []metav1.OwnerReference{{UID: "set", Controller: new(true)}},
		}},
		Node: &corev1.Node{
			Status: corev1.NodeStatus{
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		},
		Healthy: true,
		Checked: true,
	})
}

func (r *fixture) machine(name string) *Machine {
	return &r.Machines[slices.IndexFunc(r.Machines, func(m Machine) bool { return m.Name == name })]
}

func (r *fixture) remove(names ...string) {
	r.Machines = slices.DeleteFunc(r.Machines, func(m Machine) bool { return slices.Contains(names, m.Name) })
}

// pass reviews the ledger, makes the requests, and stores the result. It deletes nothing.
func (r *fixture) pass(like Request, names ...string) (admitted int, last *Wait) {
	g := New(r.Input)
	g.TakeOver(r.checks)
	g.Review()
	for _, name := range names {
		like.Machine = *r.machine(name)
		if last = g.TryClaim(like); last == nil {
			admitted++
		}
	}
	if next := g.Next(); next != nil {
		r.Stored, r.writes = Decode("ns", r.Stored.ConfigMap(*next)), r.writes+1
	}
	return admitted, last
}

func (r *fixture) wantRepairs(want int, names ...string) {
	r.Helper()
	if got, wait := r.pass(Request{Cause: HealthCheck}, names...); got != want {
		r.Fatalf("%d of %v were admitted, want %d; the last wait is %v", got, names, want, wait)
	}
}

func TestRetryReusesItsClaimAndKeepsItAlive(t *testing.T) {
	r := newFixture(t, 10)
	r.wantRepairs(2, "m0", "m1")
	r.wait(30 * time.Second)
	if r.wantRepairs(2, "m2", "m0", "m1"); r.writes != 1 {
		t.Errorf("a retry wrote the ledger")
	}
	r.wait(80 * time.Second)
	r.wantRepairs(1, "m0")
	// The claim that nobody tried again has lapsed, and the other has not.
	r.wait(time.Minute)
	r.wantRepairs(1, "m2", "m3")
}

func TestEachReplacementClosesOneClaim(t *testing.T) {
	r := newFixture(t, 10)
	r.wantRepairs(2, "m0", "m1")
	r.remove("m0", "m1")
	r.join(r.Now.Add(time.Second))
	r.wantRepairs(0, "m2")
	for range 3 {
		// Each write drops what has had its time.
		r.wait(time.Hour)
		r.pass(Request{Cause: Rollout}, "m9")
	}
	r.wantRepairs(1, "m2", "m3")
}

func TestReplacementCountsWhateverTheControllersClockSays(t *testing.T) {
	r := newFixture(t, 10)
	*r.Sets[0].Spec.Replicas = 20
	r.wantRepairs(2, "m0", "m1")
	r.remove("m0", "m1")
	r.join(r.Now.Add(-time.Minute))
	r.wait(2 * time.Minute)
	r.wantRepairs(1, "m2", "m3")
}

func TestClaimsCloseWithTheirOwner(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*fixture)
		open bool
	}{
		"the set is being deleted":      {func(r *fixture) { r.Sets[0].DeletionTimestamp = &metav1.Time{} }, false},
		"the set and its Machines went": {func(r *fixture) { r.Sets, r.Machines = nil, nil }, false},
		"the owner is of another kind":  {func(r *fixture) { r.Sets = nil }, true},
		"the brake is turned off":       {func(r *fixture) { r.Brake.Enabled = false }, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, 3)
			r.wantRepairs(1, "m0")
			r.remove("m0")
			c.then(r)
			if r.wantRepairs(0); r.Stored.Ledger.NeedsReview() != c.open {
				t.Errorf("the ledger is %+v", r.Stored.Ledger)
			}
		})
	}
}

func TestRepairInPlaceIsOutstandingUntilTheMachineRecovers(t *testing.T) {
	r := newFixture(t, 10)
	r.machine("m0").Healthy, r.machine("m1").Healthy = false, false
	r.pass(Request{Cause: HealthCheck, InPlace: true}, "m0", "m1")
	r.wait(time.Hour)
	r.wantRepairs(0, "m2")
	r.machine("m0").Healthy = true
	r.wantRepairs(1, "m2", "m3")
}

func TestEveryCauseAnswersToAuthorityLedgerAndControlPlane(t *testing.T) {
	for reason, arrange := range map[string]func(*fixture){
		conditions.NotAuthoritative:   func(r *fixture) { r.machine("m0").Spec.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI },
		conditions.LedgerUnavailable:  func(r *fixture) { r.Stored.Err = os.ErrPermission },
		conditions.ControlPlaneAtRisk: func(r *fixture) { r.machine("m0").ControlPlane, r.machine("m1").ControlPlane = true, true },
	} {
		for _, cause := range []Cause{HealthCheck, Failure, Rollout, Rebalance, Fallback} {
			r := newFixture(t, 3)
			arrange(r)
			if _, wait := r.pass(Request{Cause: cause}, "m0"); wait == nil || wait.Reason != reason || r.writes > 0 {
				t.Errorf("%s got %v and %d writes, want %s", cause, wait, r.writes, reason)
			}
		}
	}
}

func TestLedgerThatCannotBeUnderstoodSaysHowToRecover(t *testing.T) {
	for text, mention := range map[string]string{
		``:                              "damaged",
		`{"version":1,"claims":[{"at":`: "damaged",
		`{"version":1,"claims":7}`:      "damaged",
		`{"version":2,"claims":7}`:      "has version 2",
	} {
		err := Decode("ns", &corev1.ConfigMap{Data: map[string]string{ledgerKey: text}}).Err
		if err == nil || !strings.Contains(err.Error(), mention) ||
			!strings.Contains(err.Error(), "kubectl delete configmap muster-disruptions -n ns") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestLedgerStaysSmallAndKeepsWhatCounts(t *testing.T) {
	r := newFixture(t, 1000)
	r.wantRepairs(2, "m0", "m1")
	r.remove("m0", "m1")
	var all []string
	for _, m := range r.Machines {
		all = append(all, m.Name)
	}
	r.pass(Request{Cause: Rollout}, all...)
	if got := len(r.Stored.Ledger.Claims); got != 2+maxClosedClaims {
		t.Errorf("the ledger has %d claims", got)
	}
	r.wait(time.Hour)
	if r.wantRepairs(0, "m2"); r.writes != 2 {
		t.Error("time alone caused a write")
	}

	l := r.Stored.Ledger.clone()
	for n := range 2000 {
		l.Backoffs[types.UID(fmt.Sprint(n))] = Backoff{Rounds: 1, Cause: strings.Repeat("x", 1024)}
	}
	if size := len(l.encode()); size > maxLedgerSize {
		t.Errorf("the ledger takes %d bytes", size)
	}
}

// The record has an outage, a back-off, and two repairs that count until 00:02:01.
func TestRecordOfTheHealthChecksIsTakenOverOnce(t *testing.T) {
	record, err := os.ReadFile("testdata/record.json")
	if err != nil {
		t.Fatal(err)
	}
	r := newFixture(t, 10)
	for _, c := range [][2]string{
		{"copy", `{"holder":"elsewhere","outage":{"dark":9}}`}, {"damaged", `{`}, {"workers", string(record)}, {"stale", `{"holder":"stale"}`},
	} {
		r.checks = append(r.checks, &machinev1.MachineHealthCheck{
			ObjectMeta: metav1.ObjectMeta{UID: types.UID(c[0]), Annotations: map[string]string{RecordAnnotation: c[1]}},
		})
	}
	r.remove("m0")
	r.machine("m5").Healthy = false
	if holders := New(r.Input).TakeOver(r.checks); len(holders) != 2 || holders[1].UID != "workers" {
		t.Errorf("the holders are %v", holders)
	}
	_, wait := r.pass(Request{Cause: HealthCheck}, "m5")
	if wait == nil || !strings.Contains(wait.Message, "recovering from an outage") {
		t.Errorf("the outage is lost: %v", wait)
	}
	if l := r.Stored.Ledger; l.Backoffs["set"].Rounds != 1 || len(l.Claims) != 2 {
		t.Errorf("the ledger is %+v", l)
	}

	// The annotation could not be removed, and brings nothing back.
	r.machine("m5").Healthy = true
	r.wantRepairs(1, "m2", "m1")
	r.remove("m1")
	r.machine("m5").Healthy = false
	r.wait(121 * time.Second)
	r.wantRepairs(1, "m5", "m6")
}
