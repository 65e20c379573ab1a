package controller

import (
	"context"
	"errors"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
)

type installed struct{ Policies }

func (installed) Installed() bool { return true }

func TestWhichSetsScaleWhenPoliciesCannotBeRead(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "set", errors.New("no rule"))
	for name, c := range map[string]struct {
		err    error
		marks  map[string]string
		scales bool
	}{
		"no policy has touched it": {forbidden, nil, true},
		"a policy made a Machine":  {forbidden, map[string]string{template.Annotation: "{}"}, false},
		"the server is away":       {apierrors.NewServiceUnavailable("later"), nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			set := &machinev1.MachineSet{Spec: machinev1.MachineSetSpec{Replicas: new(int32(2))}}
			set.Spec.Selector.MatchLabels = map[string]string{"set": "set"}
			set.Spec.Template.Labels = set.Spec.Selector.MatchLabels
			member := mapi.NewMachine(set)
			member.Annotations = c.marks
			v, err := (&Reconciler{Policies: installed{}, Now: time.Now}).look(t.Context(), types.NamespacedName{},
				source{
					set: func(context.Context, types.NamespacedName) (*machinev1.MachineSet, error) { return set, nil },
					policy: func(context.Context, types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
						return nil, c.err
					},
					machines: func(context.Context, *machinev1.MachineSet, labels.Selector) ([]*machinev1.Machine,
						error) {
						return []*machinev1.Machine{member}, nil
					},
				})
			if scales := len(v.plan.Step.Create) == 1; scales != c.scales || errors.Is(err, c.err) == c.scales {
				t.Errorf("the step is %+v, and the error %v", v.plan.Step, err)
			}
		})
	}
}
