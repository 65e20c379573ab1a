package cli

import (
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/muster/muster/api/v1alpha1"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/machine/credentials"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/takeover"
)

const (
	musterHolder = "muster/" + defaultNamespace + "/muster-0_abc"
	// takenHolder is musterHolder while it waits for the original to stop.
	takenHolder = musterHolder + " taken"
)

// leasesTo gives the original's Leases a holder.
func (s *stage) leasesTo(holder string) {
	holder, taken := strings.CutSuffix(holder, " taken")
	for _, controller := range []string{"aws", "machineset", "healthcheck", "nodelink"} {
		lease := &coordinationv1.Lease{ObjectMeta: s.meta("cluster-api-provider-" + controller + "-leader")}
		_, err := controllerutil.CreateOrUpdate(s.t.Context(), s, lease, func() error {
			lease.Spec.HolderIdentity, lease.Annotations = &holder, nil
			if taken {
				lease.Annotations = map[string]string{"muster.dev/taken": "2m0s"}
			}
			return nil
		})
		s.must(err)
	}
}

func (s *stage) editRecord(edit func(*takeover.Record)) takeover.Record {
	record, err := takeover.Store{Client: s, Namespace: defaultNamespace}.Edit(s.t.Context(), edit)
	s.must(err)
	return record
}

// answer plays a replica that moves the request on.
func (s *stage) answer(stage takeover.Stage, waits ...string) {
	time.Sleep(100 * time.Millisecond) // The command reads on whole seconds.
	s.then("the replica says "+string(stage), 1900*time.Millisecond, func() {
		s.editRecord(func(r *takeover.Record) {
			r.Request.Stage, r.Request.Replica, r.Request.Waits = stage, "muster-0", waits
			r.Preflight = takeover.Preflight{
				Replica: "muster-0",
				AsOf:    time.Now(),
				Passed:  stage != takeover.Refused,
				Report:  []string{"The report."},
			}
		})
	})
}

func (s *stage) printRequest() {
	s.print("# the request's stage is %q\n", s.editRecord(func(*takeover.Record) {}).Request.Stage)
}

func TestTakeover(t *testing.T) {
	onStage(t, func(s *stage) {
		s.run("takeover")
		s.leasesTo("original")
		s.run("takeover --dry-run", "takeover")
		s.printRequest()

		_, done := s.start("takeover")
		s.answer(takeover.Checking)
		s.answer(takeover.Refused)
		<-done
		s.run("takeover --dry-run")

		interrupt, _ := s.start("takeover")
		s.answer(takeover.Passed)
		s.printRequest()
		interrupt()
		s.printRequest()

		interrupt, _ = s.start("takeover")
		s.answer(takeover.Passed)
		s.leasesTo(takenHolder)
		s.answer(takeover.Taking, "the original may act for a while")
		interrupt()
		s.run("takeover --dry-run")
		_, done = s.start("takeover")
		s.leasesTo(musterHolder)
		s.answer(takeover.TakenOver)
		<-done
		s.run("takeover")
	})
}

func TestHandback(t *testing.T) {
	onStage(t, func(s *stage) {
		s.leasesTo(musterHolder)
		s.run("handback")
		original := &appsv1.Deployment{ObjectMeta: s.meta(originalDeployment)}
		s.must(s.Create(t.Context(), original))
		s.run("handback")
		original.Status.ReadyReplicas = 1
		s.must(s.Status().Update(t.Context(), original))

		secret, node, set := s.leaveLeftovers()
		s.run("handback --dry-run")
		interrupt, _ := s.start("handback")
		s.answer(takeover.Settling, "machines.machine.openshift.io/web-a: its launch is under way")
		interrupt()
		s.printRequest()

		interrupt, _ = s.start("handback")
		time.Sleep(100 * time.Millisecond)
		s.then("no replica runs", 40*time.Second, func() {})
		s.then("the Leases are freed", 2*time.Second, func() { s.leasesTo("") })
		interrupt()
		s.leasesTo("original")
		s.run("handback")

		for _, object := range []client.Object{secret, node, set} {
			object.SetAnnotations(nil)
			object.SetFinalizers(nil)
			s.must(s.Get(t.Context(), client.ObjectKeyFromObject(object), object))
			s.print("# %s has %v %v\n", object.GetName(), object.GetAnnotations(), object.GetFinalizers())
		}
	})
}

// leaveLeftovers creates objects that have both Muster's marks and a user's.
func (s *stage) leaveLeftovers() (*corev1.Secret, *corev1.Node, *machinev1.MachineSet) {
	secret := &corev1.Secret{ObjectMeta: s.meta("credentials")}
	secret.Labels[credentials.Label], secret.Finalizers = "", []string{credentials.Finalizer, "example.com/keep"}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Annotations: map[string]string{
		mapi.NoScaleDownAnnotation: "false", mapi.ScaleDownDisabledAnnotation: "true",
		mapi.MachineAnnotation: defaultNamespace + "/web-a",
	}}}
	set := s.set("web", 0, func(set *machinev1.MachineSet) {
		set.Annotations = map[string]string{
			mapi.SizeRecordAnnotation:  `{"cpu": "4", "memory": "16384Mi"}`,
			mapi.UpstreamCPUAnnotation: "4", mapi.UpstreamMemoryAnnotation: "15Gi",
		}
	})
	for _, object := range []client.Object{secret, node, &v1alpha1.MachineSetPolicy{ObjectMeta: s.meta("web")}} {
		s.must(s.Create(s.t.Context(), object))
	}
	return secret, node, set
}

// lease gives one Lease a holder, who has just taken it for two minutes.
func (s *stage) lease(name, holder string) {
	lease := &coordinationv1.Lease{ObjectMeta: s.meta(name)}
	lease.Annotations = map[string]string{"muster.dev/taken": "2m0s"}
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(120))}
	s.must(s.Create(s.t.Context(), lease))
}

func (s *stage) deleteLeases() {
	s.must(s.DeleteAllOf(s.t.Context(), &coordinationv1.Lease{}, client.InNamespace(defaultNamespace)))
}

func TestTakeoverThatGoesWrong(t *testing.T) {
	onStage(t, func(s *stage) {
		s.print("# the last leader has died, and another cloud's Lease is left from a take-over\n")
		s.leasesTo("original")
		s.lease("muster", musterHolder)
		s.lease("cluster-api-provider-gcp-leader", musterHolder)
		_, done := s.start("takeover")
		time.Sleep(100 * time.Millisecond)
		s.then("the new replica waits for the dead one's Lease", 110*time.Second, func() {})
		s.answer(takeover.Passed)
		s.leasesTo(takenHolder)
		s.answer(takeover.Taking)
		s.then("the original resumes", 0, func() { s.leasesTo("original") })
		<-done

		s.print("# nobody renews the Leases\n")
		s.leasesTo(takenHolder)
		s.run("takeover")

		s.print("# a leader has died between recording a hand-back and freeing the Leases\n")
		s.deleteLeases()
		s.leasesTo(musterHolder)
		s.editRecord((*takeover.Record).NoteHandedBack)
		s.run("takeover")

		s.print("# the Leases have been deleted under a waiting replica\n")
		s.deleteLeases()
		s.run("takeover --dry-run")
	})
}

func TestHandbackWarnsOfAFreezeAndBudgets(t *testing.T) {
	onStage(t, func(s *stage) {
		s.leasesTo("original")
		freeze := &disruptionrules.Freeze{Reason: "an incident", Until: time.Now().Add(time.Hour)}
		s.must(s.Create(t.Context(), disruptionrules.Decode(defaultNamespace, nil).WithFreeze(freeze)))
		s.must(s.Create(t.Context(), &v1alpha1.MachineDisruptionBudget{ObjectMeta: s.meta("all")}))
		s.run("handback --dry-run")
		s.then("the freeze ends", time.Hour, func() {})
		s.run("handback")
	})
}

func TestHandbackThatGoesWrong(t *testing.T) {
	onStage(t, func(s *stage) {
		s.leasesTo(musterHolder)
		s.editRecord(func(r *takeover.Record) { r.Leader = takeover.Muster })
		_, done := s.start("handback")
		s.answer(takeover.Settling)
		time.Sleep(100 * time.Millisecond)
		s.then("the Leases are deleted", 2*time.Second, s.deleteLeases)
		s.then("the leader creates them again", 2*time.Second, func() { s.leasesTo(musterHolder) })
		s.printRequest()
		s.then("the Leases are freed, and no original comes", 5*time.Minute, func() { s.leasesTo("") })
		s.then("another administrator takes over", 0, func() {
			s.leasesTo(musterHolder)
			s.editRecord(func(r *takeover.Record) {
				r.Leader, r.Request = takeover.Muster, takeover.Request{ID: "other", Stage: takeover.TakenOver}
			})
		})
		<-done

		s.print("# a feature gate has turned the original's health checks off\n")
		s.leasesTo("original")
		s.must(s.Delete(t.Context(), &coordinationv1.Lease{ObjectMeta: s.meta(healthCheckLease)}))
		s.run("handback")
	})
}
