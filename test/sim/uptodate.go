package sim

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

const trueUpToDate = "A Machine says whether it is up to date"

// watchUpToDate judges who writes the UpToDate condition and when, and at rest what it says.
func watchUpToDate(w *world) checks {
	w.api.Machines.Watch(func(c machineChange) {
		if w.actor == nil || c.Old == nil || c.New == nil {
			return
		}
		was, is := conditionOf(c.Old, conditions.UpToDate), conditionOf(c.New, conditions.UpToDate)
		switch {
		case is.Type == "" || was == is:
		case !machineIsOurs(c.Old):
			w.violate(trueUpToDate, c.New.Name+" is given the condition without authority")
		case !reflect.DeepEqual(otherStatus(c.Old), otherStatus(c.New)):
			w.violate(trueUpToDate, "the write of the condition changes more of the status of "+c.New.Name)
		}
	})
	return checks{atRest: func() string {
		for _, m := range w.api.Machines.Items {
			if wrong := w.wrongUpToDate(m); wrong != "" {
				return fmt.Sprintf(
					"%s %s, and its condition is %+v",
					m.Name,
					wrong,
					conditionOf(m, conditions.UpToDate),
				)
			}
		}
		return ""
	}}
}

func otherStatus(m *machinev1.Machine) machinev1.MachineStatus {
	status := *m.Status.DeepCopy()
	conditions.Remove(&status.Conditions, conditions.UpToDate)
	// Adding a condition sorts the list, which the original leaves in another order.
	status.Conditions = slices.SortedFunc(slices.Values(status.Conditions), func(a, b machinev1.Condition) int {
		return cmp.Compare(a.Type, b.Type)
	})
	return status
}

func (w *world) wrongUpToDate(m *machinev1.Machine) string {
	c := conditionOf(m, conditions.UpToDate)
	set, p := w.api.Sets.Find(mapi.SetName(m)), w.policies.Find(mapi.SetName(m))
	rolls := p != nil && meta.FindStatusCondition(p.Status.Conditions, v1alpha1.UpToDate) != nil
	switch {
	case m.DeletionTimestamp != nil:
		return ""
	case set == nil || !rolls || !machineIsOurs(m) || mapi.IsKept(m):
		if c.Type != "" {
			return "is in no rollout of Muster's"
		}
		return ""
	case c.Type == "":
		if conditionOf(m, conditions.Ready).Status == corev1.ConditionTrue {
			return "is ready in a set that rolls"
		}
		return ""
	}
	has, want := decodeSpec(m.Spec.ProviderSpec.Value.Raw), templateOf(set)
	switch {
	case has.Type != want.Type && !machinesetrules.IsFallback(m):
		if c.Status != corev1.ConditionFalse || !strings.Contains(c.Message, "providerSpec.") {
			return "has another type than its template"
		}
	case metav1.HasAnnotation(m.ObjectMeta, mapi.ReplaceAnnotation):
		if c.Status != corev1.ConditionFalse {
			return "is marked for replacement"
		}
	case p.Status.Outdated == 0 && c.Status != corev1.ConditionTrue:
		return "is in a set with no outdated Machine"
	}
	return ""
}
