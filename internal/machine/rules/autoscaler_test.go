package rules

import (
	"maps"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// refuse answers the next launch, which is one of count in a batch.
func (r *rig) refuse(class cloud.Class, count int) *rig {
	r.t.Helper()
	r.answer(Resolve, Outcome{Launch: launchrecord.Launch{Token: r.call(Resolve).Launch.Token, Count: count}})
	return r.answer(Launch, Outcome{Err: cloud.Errorf(class, "the cloud says no")})
}

func (r *rig) annotate(key string) *rig {
	metav1.SetMetaDataAnnotation(&r.m.ObjectMeta, key, "true")
	return r.pass()
}

func TestOnlyALackOfQuotaOrCapacityIsGivenUp(t *testing.T) {
	for class, want := range map[cloud.Class]bool{
		cloud.Quota: true, cloud.NoCapacity: true,
		cloud.Throttled: false, cloud.Blocked: false, cloud.Unauthorised: false, cloud.Unknown: false,
	} {
		r := newMachine(t).pass().refuse(class, 1).annotate(mapi.GiveUpAnnotation)
		if got := mapi.GivenUp(r.m); got != want {
			t.Errorf("after %s, given up is %t", class, got)
		}
		if want {
			r.after(time.Hour).reports(conditions.LeftToAutoscaler, "the cloud says no")
			if r.plans(Resolve) || *r.m.Status.ErrorMessage != "the cloud says no" {
				t.Errorf("after %s, it plans %v and says %q", class, r.plan.Calls, *r.m.Status.ErrorMessage)
			}
		}
	}
}

func TestAMachineTriesAloneBeforeItsBatchsQuotaCounts(t *testing.T) {
	r := newMachine(t)
	r.provider.spec.MaxBatch = 10
	r.pass().refuse(cloud.Quota, 5).annotate(mapi.GiveUpAnnotation).after(time.Minute).reports(string(cloud.Quota))
	if batch := r.call(Resolve).MaxBatch; batch > 1 {
		t.Fatalf("it may share its last launch with %d", batch)
	}
	r.refuse(cloud.Quota, 1).reports(conditions.LeftToAutoscaler)
}

func TestScaleDownIsDisabledAndThenAsItWas(t *testing.T) {
	for _, before := range []string{"", "true", "false"} {
		for _, synced := range []bool{false, true} {
			r := running(t)
			r.m.OwnerReferences = []metav1.OwnerReference{
				mapi.ControllerRef(&machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "set"}}),
			}
			settle := func() map[string]string {
				if r.after(time.Minute).plans(PatchNode) {
					r.Nodes[0] = r.call(PatchNode).WantNode
					r.answer(PatchNode, Outcome{})
				}
				if r.after(time.Minute).plans(PatchNode) {
					t.Fatal("the Node is patched again")
				}
				r.reports(conditions.NodeReady)
				return r.Nodes[0].Annotations
			}
			if synced {
				r.annotate(SyncNodeAnnotation)
			}
			if before != "" {
				r.Nodes[0].Annotations[mapi.ScaleDownDisabledAnnotation] = before
			}
			want := maps.Clone(settle())
			r.annotate(mapi.NoScaleDownAnnotation).reports(conditions.NodeReady)
			if got := settle(); got[mapi.ScaleDownDisabledAnnotation] != "true" {
				t.Errorf("from %q, the Node has %v", before, got)
			}
			delete(r.m.Annotations, mapi.NoScaleDownAnnotation)
			if got := settle(); !maps.Equal(got, want) {
				t.Errorf("the Node ends with %v, want %v", got, want)
			}
		}
	}
}
