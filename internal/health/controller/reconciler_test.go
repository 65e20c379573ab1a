package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// cluster has one check, and Machines that are dark because their Node is missing.
// A call that no test expects reaches the nil API.
type cluster struct {
	API
	check    *machinev1.MachineHealthCheck
	machines []*machinev1.Machine
	nodes    []*corev1.Node
	ledger   *corev1.ConfigMap
	// log lists writes and events. refuse makes writes of those names fail.
	log    []string
	refuse map[string]error
}

// newCluster has ten Machines, of which dark have lost their Nodes.
func newCluster(dark int) *cluster {
	c := &cluster{check: &machinev1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "check",
		UID: "check"}}}
	for n := range 10 {
		m := mapi.NewMachine(&machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{UID: "set"}})
		m.Name = fmt.Sprint("m", n)
		m.UID, m.Status.NodeRef = types.UID(m.Name), &corev1.ObjectReference{Name: m.Name}
		if c.machines = append(c.machines, m); n >= dark {
			c.nodes = append(c.nodes,
				&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.Name}, Status: corev1.NodeStatus{
					Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				}})
		}
	}
	return c
}

func (c *cluster) write(what string, do func()) error {
	if c.log = append(c.log, what); c.refuse[what] == nil {
		do()
	}
	return c.refuse[what]
}

func (c *cluster) HealthChecks(context.Context, string) ([]rules.Check, error) {
	if c.check == nil {
		return nil, nil
	}
	return []rules.Check{{MachineHealthCheck: c.check.DeepCopy()}}, nil
}

func (*cluster) MachineSets(context.Context, string) ([]*machinev1.MachineSet, error) {
	return nil, nil
}
func (c *cluster) Nodes(context.Context) ([]*corev1.Node, error) { return c.nodes, nil }

func (c *cluster) Machines(context.Context, string, labels.Selector) ([]*machinev1.Machine, error) {
	return slices.Clone(c.machines), nil
}

func (c *cluster) Ledger(context.Context, string) (*corev1.ConfigMap, error) {
	return c.ledger, c.refuse["read"]
}

func (c *cluster) FreshLedger(ctx context.Context, namespace string) (*corev1.ConfigMap, error) {
	return c.Ledger(ctx, namespace)
}

func (c *cluster) WriteLedger(_ context.Context, object *corev1.ConfigMap) error {
	return c.write("record", func() { c.ledger = object })
}

func (c *cluster) RemoveHealthCheckAnnotation(
	_ context.Context, _ *machinev1.MachineHealthCheck, key string,
) (string, error) {
	return "", c.write("annotation", func() { delete(c.check.Annotations, key) })
}

func (c *cluster) PatchHealthCheckStatus(
	_ context.Context, _ *machinev1.MachineHealthCheck, status machinev1.MachineHealthCheckStatus,
) error {
	return c.write("status", func() { c.check.Status = status })
}

func (c *cluster) DeleteUnchangedMachine(_ context.Context, m *machinev1.Machine) error {
	return c.write("delete "+m.Name, func() {
		c.machines = slices.DeleteFunc(c.machines, func(other *machinev1.Machine) bool { return other == m })
	})
}

func (*cluster) RemediationTemplate(
	context.Context, schema.GroupVersionKind, types.NamespacedName,
) (*unstructured.Unstructured, error) {
	return &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"template": map[string]any{}}}}, nil
}

func (*cluster) RemediationRequests(
	context.Context, schema.GroupVersionKind, string,
) ([]*unstructured.Unstructured, error) {
	return nil, nil
}

func (c *cluster) CreateRemediationRequest(context.Context, *unstructured.Unstructured) error {
	return c.write("request", func() {})
}

func (c *cluster) Event(_ runtime.Object, _, reason, _ string) { c.log = append(c.log, reason) }

func (c *cluster) reconciler() *Reconciler {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	return &Reconciler{
		Cache:   c,
		Fresh:   c,
		API:     c,
		Ledgers: c,
		Budgets: noBudgets{},
		Config:  rules.DefaultConfig,
		Metrics: NewMetrics(),
		Now: func() time.Time {
			now = now.Add(time.Second)
			return now
		},
	}
}

// expect makes a pass, and requires its error and exactly those writes and events.
func (c *cluster) expect(t *testing.T, r *Reconciler, wantErr error, want ...string) {
	t.Helper()
	c.log = nil
	if _, err := r.Reconcile(t.Context(), types.NamespacedName{Namespace: "ns"}); !errors.Is(err, wantErr) ||
		!slices.Equal(c.log, want) {
		t.Errorf("got %q and error %v\nwant %q and error %v", c.log, err, want, wantErr)
	}
}

func TestStaleCacheDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		dark int
		want []string
	}{
		"the Node is back":      {0, []string{"status"}},
		"the rest went as well": {10, []string{"record", "status", "BrakeEngaged"}},
	} {
		t.Run(name, func(t *testing.T) {
			truth := newCluster(c.dark)
			r := truth.reconciler()
			r.Cache = newCluster(1)
			truth.expect(t, r, nil, c.want...)
		})
	}
}

func TestNothingIsDeletedUnlessTheRecordIsStored(t *testing.T) {
	c := newCluster(1)
	c.refuse = map[string]error{"record": apierrors.NewConflict(schema.GroupResource{}, "check", nil)}
	c.expect(t, c.reconciler(), nil, "record")
}

func TestLedgerThatIsForbiddenHoldsEveryDeletionAndNamesThePermission(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "configmaps"}, disruptionrules.LedgerName,
		errors.New("no rule"))
	for refused, want := range map[string]struct {
		err error
		log []string
	}{
		"read":   {nil, []string{"status", "LedgerUnavailable"}},
		"record": {forbidden, []string{"record", "status", "LedgerUnavailable"}},
	} {
		t.Run(refused, func(t *testing.T) {
			c := newCluster(1)
			c.refuse = map[string]error{refused: forbidden}
			r := c.reconciler()
			c.expect(t, r, want.err, want.log...)
			if held := conditions.Get(c.check.Status.Conditions,
				conditions.RemediationHeld); !strings.Contains(held.Message, "needs create on configmaps") {
				t.Errorf("the check says %+v", held)
			}
			c.refuse = nil
			c.expect(t, r, nil, "record", "delete m0", "MachineDeleted", "status")
		})
	}
}

func TestAnnotationGoesOnlyOnceTheLedgerHasItsRecord(t *testing.T) {
	c, refusal := newCluster(0), errors.New("denied")
	c.check.Annotations = map[string]string{
		disruptionrules.RecordAnnotation: `{"holder":"check","spent":{"gone":"2030-01-01T00:02:00Z"}}`,
	}
	r := c.reconciler()
	c.refuse = map[string]error{"record": refusal}
	c.expect(t, r, refusal, "record", "status", "LedgerUnavailable")
	c.refuse = map[string]error{"annotation": refusal}
	c.expect(t, r, refusal, "record", "annotation", "status")
	c.refuse = nil
	c.expect(t, r, nil, "annotation")
	c.expect(t, r, nil)
}

func TestRefusedDeletionIsRetriedWithinItsAllowanceAfterARestart(t *testing.T) {
	c, refusal := newCluster(3), errors.New("denied")
	c.refuse = map[string]error{"delete m0": refusal}
	c.expect(t, c.reconciler(), refusal, "record", "delete m0", "MachineDeletionFailed", "delete m1", "MachineDeleted",
		"status", "BrakeEngaged")
	c.refuse = nil
	c.expect(t, c.reconciler(), nil, "delete m0", "MachineDeleted", "status", "BrakeEngaged")
}

func TestRefusedRequestIsStoredOnce(t *testing.T) {
	c, refusal := newCluster(1), errors.New("denied")
	c.check.Spec.RemediationTemplate = &corev1.ObjectReference{APIVersion: "example.com/v1", Kind: "RebootTemplate",
		Name: "a"}
	c.refuse = map[string]error{"request": refusal}
	r := c.reconciler()
	c.expect(t, r, refusal, "record", "request", "ExternalRemediationRequestFailed", "status")
	c.expect(t, r, refusal, "request", "ExternalRemediationRequestFailed")
}

func TestMetricsAndEventsFollowTheCheck(t *testing.T) {
	c, registry := newCluster(3), prometheus.NewRegistry()
	r := c.reconciler()
	if err := r.Metrics.Register(registry); err != nil {
		t.Fatal(err)
	}
	// In order of name: covered, remediated, short circuit, brake.
	expectMetrics := func(want ...float64) {
		t.Helper()
		families, err := registry.Gather()
		var got []float64
		for _, f := range families {
			got = append(got, f.Metric[0].GetGauge().GetValue()+f.Metric[0].GetCounter().GetValue())
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got metrics %v and error %v, want %v", got, err, want)
		}
	}
	c.check.Spec.MaxUnhealthy = new(intstr.FromInt32(2))
	c.expect(t, r, nil, "status", "RemediationRestricted")
	c.expect(t, r, nil)
	expectMetrics(10, 0, 1, 0)

	c.check.Spec.MaxUnhealthy = nil
	c.expect(t, r, nil, "record", "delete m0", "MachineDeleted", "delete m1", "MachineDeleted", "status",
		"BrakeEngaged")
	expectMetrics(10, 2, 0, 1)

	c.check = nil
	c.expect(t, r, nil)
	expectMetrics()
}

type noBudgets struct{}

func (noBudgets) Budgets(context.Context, string) (none disruptionrules.Budgets)      { return none }
func (noBudgets) FreshBudgets(context.Context, string) (none disruptionrules.Budgets) { return none }
