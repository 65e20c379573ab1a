package rules

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api/v1alpha1"
)

func cordon(n *corev1.Node) { n.Spec.Unschedulable = true }

// maintenances are keyed by what the wait says of them.
var maintenances = map[string]func(*corev1.Node){
	"cordoned": cordon,
	"machine-config operator": func(n *corev1.Node) {
		const prefix = "machineconfiguration.openshift.io/"
		n.Annotations = map[string]string{prefix + "currentConfig": "a", prefix + "desiredConfig": "b"}
	},
}

func TestARolloutWaitsForANewNodeUnderMaintenance(t *testing.T) {
	for says, begin := range maintenances {
		t.Run(says, func(t *testing.T) {
			f := newFixture(t, 3, policySpec{Rollout: rollout("1", "0")})
			newImage(f)
			f.rest()
			f.join("m3")
			node := f.member("m3").Node
			before := node.DeepCopy()
			begin(node)
			f.run(f.join)
			f.wantDeleted()
			f.wantCondition(v1alpha1.UpToDate, v1alpha1.ReasonWaitingForNodes, "m3")
			f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonWaitingForNodes, says)

			*node = *before
			f.run(f.join)
			f.wantDeleted("m0", "m1", "m2")
		})
	}
}

func TestAnOldNodeUnderMaintenanceGoesFirst(t *testing.T) {
	for says, begin := range maintenances {
		for _, bounds := range []*v1alpha1.Rollout{rollout("1", "0"), rollout("0", "1")} {
			t.Run(says, func(t *testing.T) {
				f := newFixture(t, 3, policySpec{Rollout: bounds})
				begin(f.member("m2").Node)
				newImage(f)
				f.run(f.join)
				f.wantDeleted("m2", "m0", "m1")
			})
		}
	}
}

func TestASetThatIsAllCordonedRollsAtTheUsualPace(t *testing.T) {
	f := newFixture(t, 3, policySpec{Rollout: rollout("1", "0")})
	for _, m := range f.Members {
		cordon(m.Node)
	}
	newImage(f)
	f.rest()
	f.wantDeleted()
	f.join("m3")
	f.rest()
	f.wantDeleted("m0")
	f.run(f.join)
	f.wantDeleted("m0", "m1", "m2")
}

func TestTheCordonOfADrainIsNotCountedTwice(t *testing.T) {
	f := newFixture(t, 4, policySpec{Rollout: rollout("1", "2")})
	newImage(f)
	f.rest()
	f.join("m4")
	cordon(f.member("m0").Node)
	f.remove("m0")
	f.rest()
	f.wantDeleted("m1", "m2")
}

func TestACordonOutsideARolloutChangesNothing(t *testing.T) {
	f := newFixture(t, 2, policySpec{Rollout: rollout("1", "0")})
	cordon(f.member("m0").Node)
	f.run(f.join)
	f.wantCreated(2)
	f.wantCondition(v1alpha1.Ready, v1alpha1.ReasonSettled, "")
}
