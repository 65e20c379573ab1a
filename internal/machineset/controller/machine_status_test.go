package controller

import (
	"context"
	"errors"
	"fmt"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/machineset/rules"
)

// statusServer has a policy or none, and answers each status write with the next of its errors.
type statusServer struct {
	API
	Policies
	policy *v1alpha1.MachineSetPolicy
	errors []error
	writes int
}

func (s *statusServer) FreshPolicy(context.Context, types.NamespacedName) (*v1alpha1.MachineSetPolicy, error) {
	return s.policy, nil
}

func (s *statusServer) PatchMachineStatus(_ context.Context, _, to *machinev1.Machine) (*machinev1.Machine, error) {
	if s.writes++; s.writes <= len(s.errors) {
		return nil, s.errors[s.writes-1]
	}
	return to, nil
}

func TestWhichConditionsAPassWrites(t *testing.T) {
	conflict, refused := apierrors.NewConflict(schema.GroupResource{}, "m", nil), errors.New("refused")
	var v view
	for n := range 8 {
		m := &machinev1.Machine{}
		m.Name = fmt.Sprint("m", n)
		v.plan.MachineStatus = append(v.plan.MachineStatus, rules.Edit{From: m, To: m})
	}
	for name, c := range map[string]struct {
		server  statusServer
		writes  int
		retries bool
	}{
		"the policy is gone":           {statusServer{}, 8, false},
		"the cache has yet to show it": {statusServer{policy: &v1alpha1.MachineSetPolicy{}}, 0, true},
		"another write came first":     {statusServer{errors: []error{conflict}}, 8, false},
		"one Machine is refused":       {statusServer{errors: []error{refused}}, 8, true},
		"all are refused": {
			statusServer{errors: []error{refused, refused, refused, refused, refused, refused}}, maxStatusFailures, true,
		},
	} {
		r := &Reconciler{API: &c.server, Policies: &c.server}
		retry := r.writeMachineStatus(t.Context(), types.NamespacedName{}, v)
		if c.server.writes != c.writes || (retry > 0) != c.retries {
			t.Errorf("%s: %d writes, and a retry after %s", name, c.server.writes, retry)
		}
	}
}
