package controller_test

import (
	"context"
	"crypto/ed25519"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/muster/muster/internal/join/controller"
	"github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/index"
	"github.com/muster/muster/internal/run/sched"
)

type request = certificatesv1.CertificateSigningRequest

// cluster has a cache that follows the server only when a test says so. A request,
// its Machine and its Node share one name.
type cluster struct {
	t *testing.T
	*controller.Reconciler
	now time.Time

	requests                map[string]*request
	machines, freshMachines map[string]*machinev1.Machine
	nodes, freshNodes       map[string]*corev1.Node
	serverErr               error
	// approvalErr fails only the approval.
	approvalErr error

	calls            int
	approved, events []string
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{
		t: t, now: time.Now(), requests: map[string]*request{}, nodes: map[string]*corev1.Node{},
		freshNodes: map[string]*corev1.Node{},
		machines:   map[string]*machinev1.Machine{}, freshMachines: map[string]*machinev1.Machine{},
	}
	c.Reconciler = &controller.Reconciler{API: c, Config: rules.DefaultConfig, Now: func() time.Time { return c.now }}
	return c
}

func find[T any](objects map[string]*T, name string, err error) (*T, error) {
	if err == nil && objects[name] == nil {
		err = apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return objects[name], err
}

func oneOrNone[T any](objects map[string]*T, name string) []*T {
	return slices.DeleteFunc([]*T{objects[name]}, func(o *T) bool { return o == nil })
}

func (c *cluster) call() error {
	c.calls++
	return c.serverErr
}

func (c *cluster) CertificateRequest(_ context.Context, name string) (*request, error) {
	return find(c.requests, name, nil)
}

func (c *cluster) CertificateRequests(context.Context) ([]*request, error) {
	return slices.Collect(maps.Values(c.requests)), nil
}

func (c *cluster) CertificateRequestsFor(_ context.Context, node string) ([]*request, error) {
	return slices.DeleteFunc(slices.Collect(maps.Values(c.requests)), func(csr *request) bool {
		return !slices.Contains(index.NodeNames(csr), node)
	}), nil
}

func (c *cluster) UpdateApproval(_ context.Context, csr *request) error {
	if answers := csr.Status.Conditions; len(answers) != 1 || answers[0].Type != certificatesv1.CertificateApproved {
		c.t.Errorf("the answer is %+v", answers)
	}
	if c.approvalErr != nil {
		return c.approvalErr
	}
	c.approved = append(c.approved, csr.Name)
	return c.call()
}

func (c *cluster) MachinesForNodeName(_ context.Context, node string) ([]*machinev1.Machine, error) {
	return oneOrNone(c.machines, node), nil
}

func (c *cluster) FreshMachine(_ context.Context, key types.NamespacedName) (*machinev1.Machine, error) {
	return find(c.freshMachines, key.Name, c.call())
}

func (c *cluster) Node(_ context.Context, name string) (*corev1.Node, error) {
	return find(c.nodes, name, nil)
}

func (c *cluster) FreshNode(_ context.Context, name string) (*corev1.Node, error) {
	return find(c.freshNodes, name, c.call())
}

func (c *cluster) FleetSize(context.Context) (int, error) { return len(c.machines), nil }

func (c *cluster) Event(_ runtime.Object, _, reason, _ string) { c.events = append(c.events, reason) }

func (c *cluster) addMachine(name string) *machinev1.Machine {
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name,
		CreationTimestamp: metav1.NewTime(c.now.Add(-time.Hour))}}
	m.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalDNS, Address: name}}
	conditions.Set(&m.Status.Conditions, conditions.True(machinev1.InstanceExistsCondition, "", ""), c.now)
	c.machines[name], c.freshMachines[name] = m, m.DeepCopy()
	return m
}

func (c *cluster) ask(name string, age time.Duration) *request {
	subject := &pkix.Name{CommonName: "system:node:" + name, Organization: []string{"system:nodes"}}
	pem, err := cert.MakeCSR(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), subject, nil, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	c.requests[name] = &request{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(fmt.Sprint(name, c.now)),
			CreationTimestamp: metav1.NewTime(c.now.Add(-age))},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: pem, SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Username: "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper",
			Groups: []string{"system:serviceaccounts", "system:serviceaccounts:openshift-machine-config-operator",
				"system:authenticated"},
			Usages: []certificatesv1.KeyUsage{"digital signature", "client auth"},
		},
	}
	return c.requests[name]
}

func (c *cluster) pass(name string) time.Duration {
	c.t.Helper()
	after, err := c.Reconcile(c.t.Context(), types.NamespacedName{Name: name})
	if err != nil {
		c.t.Fatal(err)
	}
	return after
}

func TestStaleCacheApprovesNothing(t *testing.T) {
	for name, since := range map[string]func(*cluster){
		"the Machine has gone":   func(c *cluster) { delete(c.freshMachines, "a") },
		"the Machine has failed": func(c *cluster) { c.freshMachines["a"].Status.Phase = new("Failed") },
		"authority has moved":    func(c *cluster) { c.freshMachines["a"].Status.AuthoritativeAPI = "Migrating" },
		"the address has moved":  func(c *cluster) { c.freshMachines["a"].Status.Addresses = nil },
		"the Node has come":      func(c *cluster) { c.freshNodes["a"] = &corev1.Node{} },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.addMachine("a")
			c.ask("a", 0)
			since(c)
			if after := c.pass("a"); after == 0 || len(c.approved) > 0 {
				t.Errorf("approved %v, with another pass after %s", c.approved, after)
			}
		})
	}
}

func TestFailedReadApprovesNothingAndIsRetried(t *testing.T) {
	c := newCluster(t)
	c.addMachine("a")
	c.ask("a", 0)
	c.serverErr = errors.New("connection refused")
	if _, err := c.Reconcile(t.Context(), types.NamespacedName{Name: "a"}); !errors.Is(err, c.serverErr) ||
		len(c.approved) > 0 {
		t.Fatalf("approved %v, with error %v", c.approved, err)
	}
	c.serverErr = nil
	c.pass("a")
	// The Node reaches the cache before the approval does.
	c.nodes["a"] = &corev1.Node{}
	if c.pass("a"); len(c.approved) != 1 || len(c.events) > 0 {
		t.Errorf("approved %v, with events %v", c.approved, c.events)
	}
}

func TestLosingToAnotherApproverIsNoError(t *testing.T) {
	for name, race := range map[string]func(*cluster){
		"it has just approved": func(c *cluster) {
			c.approvalErr = apierrors.NewConflict(certificatesv1.Resource("csr"), "a", errors.New("modified"))
		},
		"its Node has registered": func(c *cluster) { c.freshNodes["a"] = &corev1.Node{} },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.addMachine("a")
			csr := c.ask("a", time.Minute)
			race(c)
			c.pass("a")
			csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{
				{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue},
			}
			if after := c.pass("a"); after != 0 || len(c.approved)+len(c.events) > 0 {
				t.Errorf("approved %v, told of %v, and wants a pass after %s", c.approved, c.events, after)
			}
		})
	}
}

func TestEachRefusalIsToldOnce(t *testing.T) {
	c := newCluster(t)
	c.ask("a", 0)
	quiet := c.pass("a")
	if quiet <= 0 || len(c.events) > 0 {
		t.Fatalf("a request that is just ahead of its Machine has events %v and a pass after %s", c.events, quiet)
	}
	c.now = c.now.Add(quiet)
	c.pass("a")
	c.pass("a")
	c.addMachine("a").Status.Phase = new("Failed")
	c.pass("a")
	c.pass("a")
	c.ask("a", 0) // A namesake.
	c.pass("a")
	if want := []string{rules.NoMachine, rules.MachineUnfit, rules.MachineUnfit}; !slices.Equal(c.events, want) ||
		c.calls > 0 {
		t.Errorf("got events %v and %d calls, want %v and none", c.events, c.calls, want)
	}
}

func TestStaleRequestsCostNoCallAndStopNoApproval(t *testing.T) {
	const stale, recent, machines = 700, 650, 500
	c := newCluster(t)
	for n := range stale {
		age := 2 * time.Hour
		if n < recent {
			age = time.Minute
		}
		c.pass(c.ask(fmt.Sprint("gone-", n), age).Name)
	}
	if c.calls > 0 || len(c.events) != recent {
		t.Errorf("they cost %d calls and %d events", c.calls, len(c.events))
	}
	for n := range machines {
		csr := c.ask(c.addMachine(fmt.Sprint("new-", n)).Name, 0)
		c.pass(csr.Name)
		csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: "Approved", Status: "True"}}
	}
	if len(c.approved) != machines || c.calls != 3*machines {
		t.Errorf("%d approvals took %d calls", len(c.approved), c.calls)
	}

	// The original would have stopped, with more pending than its maximum.
	text, err := testutil.CollectAndFormat(controller.Metrics{Cache: c, Now: c.Now}, expfmt.TypeTextPlain,
		"mapi_current_pending_csr", "mapi_max_pending_csr")
	if err != nil || !strings.Contains(string(text), "\nmapi_current_pending_csr 650\n") ||
		!strings.Contains(string(text), "\nmapi_max_pending_csr 600\n") {
		t.Errorf("got error %v and metrics\n%s", err, text)
	}
}

func TestUntroubledJoinHasOneWording(t *testing.T) {
	c := newCluster(t)
	m := c.addMachine("a")
	for n, advance := range []func(){
		func() {},
		func() { c.ask("a", 0) },
		func() {
			c.requests["a"].Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: "Approved",
				Status: "True"}}
		},
		func() { c.requests["a"].Status.Certificate = []byte("signed") },
		func() { c.nodes["a"] = &corev1.Node{} },
	} {
		advance()
		if step, err := c.Step(t.Context(), m); err != nil || step.Reason != "" || c.calls > 0 {
			t.Errorf("step %d is %+v, with error %v and %d calls", n, step, err, c.calls)
		}
	}
}

func TestNearMissIsNamedAndNeverApproved(t *testing.T) {
	const name = "ip-10-0-0-9.ec2.internal"
	for _, test := range []struct {
		what, asked string
		change      func(*cluster)
		want        string
	}{
		{"a short name", "ip-10-0-0-9", func(*cluster) {}, conditions.NodeNameMismatch},
		{"another domain", "ip-10-0-0-9.example.com", func(*cluster) {}, conditions.NodeNameMismatch},
		{"the Machine's own name", "worker", func(c *cluster) { c.machines[name].Name = "worker" },
			conditions.NodeNameMismatch},
		{"the start of a set's name", "m6i", func(c *cluster) { c.machines[name].Name = "m6i.large-x7k2p" }, ""},
		{"another host", "ip-10-0-0-90", func(*cluster) {}, ""},
		{"another Machine's name", "ip-10-0-0-9.eu", func(c *cluster) { c.addMachine("ip-10-0-0-9.eu") }, ""},
		{"a predecessor's", "ip-10-0-0-9", func(c *cluster) { c.ask("ip-10-0-0-9", 2*time.Hour) }, ""},
		{"left to another approver", "ip-10-0-0-9", func(c *cluster) { c.Config.Mode = rules.ServingOnly }, ""},
	} {
		t.Run(test.what, func(t *testing.T) {
			c := newCluster(t)
			m := c.addMachine(name)
			c.ask(test.asked, 0)
			test.change(c)
			step, err := c.Step(t.Context(), m)
			if err != nil || step.Reason != test.want {
				t.Fatalf("got %+v and error %v, want %q", step, err, test.want)
			}
			if test.want == "" {
				return
			}
			if c.pass(test.asked); len(c.approved) > 0 || !strings.Contains(step.Message, "--node-name "+name) {
				t.Errorf("approved %v, with the message %q", c.approved, step.Message)
			}
		})
	}
}

func TestNearMissHidesNoRequestOfTheMachineItself(t *testing.T) {
	const name = "ip-10-0-0-9.ec2.internal"
	for _, test := range []struct {
		what   string
		ownAge time.Duration
		signed bool
		want   string
	}{
		{"a newer near miss", time.Minute, false, conditions.CertificatePending},
		{"a signed near miss", time.Minute, true, conditions.CertificatePending},
		{"a predecessor's request", 2 * time.Hour, false, conditions.NodeNameMismatch},
	} {
		t.Run(test.what, func(t *testing.T) {
			c := newCluster(t)
			m := c.addMachine(name)
			c.ask(name, test.ownAge).Spec.Username = "a stranger"
			if miss := c.ask("ip-10-0-0-9.example.com", 0); test.signed {
				miss.Status.Certificate = []byte("signed")
			}
			if step, err := c.Step(t.Context(), m); err != nil || step.Reason != test.want {
				t.Errorf("got %+v and error %v, want %q", step, err, test.want)
			}
		})
	}
}

func TestAlarmRingsOnceWhenPatienceEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newCluster(t), time.Now()
		alarms := &controller.Alarms{Config: c.Config, Scheduler: sched.NewReal(t.Context())}
		woken := make(chan string, 10)
		wake := func(key types.NamespacedName) { woken <- key.Name }
		for _, name := range []string{"waits", "waits", "joins", "goes"} {
			alarms.Set(c.addMachine(name), wake)
		}
		c.machines["joins"].Status.NodeRef = &corev1.ObjectReference{Name: "joins"}
		alarms.Set(c.machines["joins"], wake)
		alarms.Clear(types.NamespacedName{Name: "goes"})

		if name, after := <-woken, time.Since(began); name != "waits" || after < c.Config.OverdueAfter ||
			after > c.Config.OverdueAfter+time.Second {
			t.Errorf("%s was woken after %s", name, after)
		}
		if time.Sleep(time.Hour); len(woken) > 0 {
			t.Errorf("%s was woken too", <-woken)
		}
	})
}
