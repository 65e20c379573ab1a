package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
)

func (w world) ledgerObject() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: disruptionrules.LedgerName}}
}

func (w world) awaitLedger(what string, is func(disruptionrules.Ledger) bool) {
	w.t.Helper()
	object := w.ledgerObject()
	w.Await(object, what, func() bool { return is(disruptionrules.Decode(w.Namespace, object).Ledger) })
}

func TestLedgerHoldsRepairsUntilAReplacementJoins(t *testing.T) {
	w := newWorld(t)
	muster := w.StartMuster("--brake-burst=1", "--brake-threshold=100", "--brake-window=1s")
	set, check := w.MachineSet(cloudsim.AWS, "set", 2), w.healthCheck("all", 0)
	w.Create(set, check)
	machines := w.AwaitRunning(2)
	first, second, good := &machines[0], &machines[1], set.Spec.Template.Spec.DeepCopy()
	w.Update(set, func() { w.NeverJoin(&set.Spec.Template.Spec) })
	w.setSick(first, corev1.ConditionTrue, time.Second)
	w.AwaitGone(first)
	w.awaitLedger("to hold the claim", func(l disruptionrules.Ledger) bool {
		return len(l.Claims) == 1 && l.Claims[0].UID == first.UID
	})

	muster.Restart()
	w.setSick(second, corev1.ConditionTrue, time.Second)
	w.awaitSaying(check, &check.Status.Conditions, conditions.RemediationHeld, conditions.BrakeEngaged, first.Name,
		"no replacement has joined")

	w.Update(set, func() { set.Spec.Template.Spec = *good })
	for _, m := range w.Machines() {
		if m.UID != second.UID {
			w.Delete(&m)
		}
	}
	w.AwaitGone(second)
	w.awaitLedger("to have no open claim", func(l disruptionrules.Ledger) bool { return !l.NeedsReview() })
}

func TestLedgerIsKeptWithoutTheCRDsOfChecksAndPolicies(t *testing.T) {
	w := newPrivateWorld(t)
	w.removePolicyCRD()
	w.Kubectl("delete", "crd", "machinehealthchecks.machine.openshift.io")
	set, object := w.MachineSet(cloudsim.AWS, "set", 1), w.ledgerObject()
	w.Create(set)
	object.Data = map[string]string{
		"ledger.json": fmt.Sprintf(
			`{"version":1,"claims":[{"uid":"gone","owner":%q,"at":%q,"braked":true,"open":true}]}`,
			set.UID,
			time.Now().Format(time.RFC3339),
		),
	}
	w.Create(object)
	w.StartMuster()
	m := w.AwaitRunning(1)[0]
	w.awaitLedger("to name the replacement", func(l disruptionrules.Ledger) bool {
		return len(l.Claims) == 1 && l.Claims[0].Replacement == m.UID
	})
}

func TestLedgerTakesOverTheRecordOfTheHealthChecks(t *testing.T) {
	w := newWorld(t)
	check := w.healthCheck("all", 0)
	w.Create(w.MachineSet(cloudsim.AWS, "set", 1), check)
	until := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	w.annotate(check, disruptionrules.RecordAnnotation,
		fmt.Sprintf(`{"holder":%q,"spent":{"a":%q,"b":%[2]q}}`, check.UID, until))
	w.StartMuster()
	w.Await(check, "to lose the annotation", func() bool {
		return !metav1.HasAnnotation(check.ObjectMeta, disruptionrules.RecordAnnotation)
	})
	m := &w.AwaitRunning(1)[0]
	w.setSick(m, corev1.ConditionTrue, time.Second)
	w.awaitSaying(check, &check.Status.Conditions, conditions.RemediationHeld, conditions.BrakeEngaged,
		"the next may go at "+until)

	object := w.ledgerObject()
	w.Update(object, func() { object.Data["ledger.json"] = `{"version": 2}` })
	w.awaitSaying(check, &check.Status.Conditions, conditions.RemediationHeld, conditions.LedgerUnavailable,
		"version 2", "kubectl delete configmap")
	w.Delete(object)
	w.AwaitGone(m)
}

func TestLedgerThatTheRoleForbidsHoldsDeletionsAndNothingElse(t *testing.T) {
	t.Parallel()
	for name, verb := range map[string]string{"read": "get", "write": "create"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			restoreRole := w.revoke(func(r rbacv1.PolicyRule) bool {
				return slices.Contains(r.Resources, "configmaps") && slices.Contains(r.Verbs, verb)
			})
			g := w.startGoverned(cloudsim.AWS, w.MachineSet(cloudsim.AWS, "set", 1),
				v1alpha1.MachineSetPolicySpec{ReplaceFailed: true})
			m, why := &g.settle()[0], "cannot "+name+" the ledger"
			w.Act(control.Terminate, w.Instance(m.Name))
			g.await(v1alpha1.Healthy, v1alpha1.ReasonHeld, why, "create on configmaps")

			check := w.healthCheck("all", 0)
			w.Create(check)
			w.awaitSaying(check, &check.Status.Conditions, machinev1.RemediationAllowedCondition,
				conditions.LedgerUnavailable, why, disruptionrules.LedgerName)
			if w.Get(m); m.DeletionTimestamp != nil {
				t.Fatal("the Machine was deleted without a claim")
			}
			restoreRole()
			// Nothing watches the Role, so this saves waiting for the next retry.
			w.annotate(check, "example.com/touched", "")
			w.AwaitGone(m)
		})
	}
}
