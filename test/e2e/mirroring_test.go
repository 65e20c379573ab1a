package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// The hand-over itself needs Cluster API, and is in test/clusterapi.
func TestRequestForAnAbsentClusterAPISaysSoAndCanBeTakenBack(t *testing.T) {
	t.Parallel()
	for reason, flag := range map[string]string{conditions.MirroringOff: "--cluster-api=false",
		conditions.ClusterAPINotInstalled: "--cluster-api"} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t)
			w.StartMuster(flag)
			ours, theirs := w.Machine(cloudsim.AWS, "ours"), w.Machine(cloudsim.AWS, "theirs")
			theirs.Spec.AuthoritativeAPI = authority.ClusterAPI
			w.Create(theirs)
			w.running(ours)
			w.awaitReason(theirs, reason)
			if c := conditions.Get(ours.Status.Conditions, conditions.Synchronized); c.Type != "" ||
				len(ours.Finalizers) != 1 {
				t.Errorf("an ordinary Machine has %+v and finalizers %v", c, ours.Finalizers)
			}

			w.Update(ours, func() { ours.Spec.AuthoritativeAPI = authority.ClusterAPI })
			w.Await(ours, "to say why it stays", func() bool {
				return conditions.Get(ours.Status.Conditions, conditions.HandedOver).Reason == reason
			})
			if reason == conditions.MirroringOff {
				check := w.healthCheck("all", 0)
				w.Create(check)
				w.setSick(ours, corev1.ConditionTrue, time.Second)
				w.awaitSaying(ours, &ours.Status.Conditions, conditions.HandedOver, reason,
					"no health check or policy replaces it")
				w.awaitSaying(check, &check.Status.Conditions, conditions.RemediationHeld, conditions.NotAuthoritative,
					"asks for ClusterAPI")
			}
			w.Update(theirs, func() { theirs.Spec.AuthoritativeAPI = authority.MachineAPI })
			w.awaitReason(theirs, conditions.NodeReady)
			w.requireLaunches(2)
		})
	}
}
