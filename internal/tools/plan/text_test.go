package plan

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
)

func (f fleet) addBudget(spec string) {
	f.Budgets = append(f.Budgets, stored[v1alpha1.MachineDisruptionBudget](f, musterYAML(budgetKind, "b", spec)))
}

func TestAProtectedMachineDoesNotHideTheWindow(t *testing.T) {
	for protected := range 3 {
		f := newFleet(t)
		f.addSet("web", 3, "{rollout: {}}")
		f.addBudget(`{windows: [{schedule: "0 22 * * *", duration: 4h}]}`)
		metav1.SetMetaDataAnnotation(&f.Machines[protected].ObjectMeta, mapi.DoNotDisruptAnnotation, "job")
		wantText(t, f.plan(setYAML("web", 3, "ami-2")).Text(), "waits (Protected)", "waits (OutsideWindow)")
	}
}

func TestAWaitIsPrintedOnce(t *testing.T) {
	f := newFleet(t)
	f.addSet("web", 3, "{rollout: {}}")
	f.addBudget(`{windows: [{schedule: "0 25 * * *", duration: 4h}]}`)
	if text := f.plan(setYAML("web", 3, "ami-2")).Text(); strings.Count(text, "waits (BudgetInvalid)") != 1 {
		t.Errorf("want the wait once in:\n%s", text)
	}
}

func TestAKeptMachineIsNamed(t *testing.T) {
	f := newFleet(t)
	f.addSet("web", 3, "{keepFailed: {}}")
	f.Sets[0].Spec.Replicas = new(int32(2))
	kept := f.Machines[2]
	kept.Status.NodeRef, kept.Status.Phase, f.Nodes = nil, new("Provisioned"), f.Nodes[:2]
	mapi.Keep(kept, now.Add(time.Hour))
	wantText(t, f.plan(setYAML("web", 2, "ami-1")).Text(), "remove 1 (Failure), with or without these manifests: web-2")
}
