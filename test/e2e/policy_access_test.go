package e2e

import (
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/deploy"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/manifest"
	"github.com/muster/muster/test/harness"
)

func TestAPolicyThatCannotBeReadIsNotTakenForNoneUntilItsCRDGoes(t *testing.T) {
	w := newPrivateWorld(t)
	coversPolicies := func(r rbacv1.PolicyRule) bool { return r.APIGroups[0] == v1alpha1.GroupVersion.Group }
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	awaitPolicy := func() {
		policy := &v1alpha1.MachineSetPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: set.Name}}
		policy.Spec.Rollout = &v1alpha1.Rollout{}
		w.Eventually("the policy to be stored", func() error { return w.Client.Create(t.Context(), policy) })
		w.Await(policy, "to be in force", func() bool {
			return meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.Accepted)
		})
	}

	// A replacement that never joins keeps the set one over its replicas.
	muster := w.StartMuster()
	w.Create(set)
	awaitPolicy()
	w.awaitReplicas(set, 1, 1)
	w.Update(set, func() { w.NeverJoin(&set.Spec.Template.Spec) })
	w.awaitReplicas(set, 2, 1)

	restoreRole := w.revoke(coversPolicies)
	muster.Restart()
	w.Await(set, "to say that its policy cannot be read", func() bool {
		return strings.Contains(conditions.Get(set.Status.Conditions, conditions.Ready).Message, "is forbidden")
	})
	restoreRole()
	w.Await(set, "to go on", func() bool {
		return conditions.Get(set.Status.Conditions, conditions.Ready).Reason == conditions.MachinesNotReady
	})
	w.Eventually("the watch to start", func() error { return logged(muster, "Watching MachineSetPolicies", 2) })
	w.requireLaunches(2)
	w.awaitReplicas(set, 2, 1)

	crds, err := manifest.Decode(deploy.MusterCRDs())
	if err != nil {
		t.Fatal(err)
	}
	w.Delete(crds[0])
	w.AwaitGone(crds[0].DeepCopy())
	w.awaitReplicas(set, 1, 1)
	w.Eventually("the watch to end", func() error { return logged(muster, "Policies are off", 1) })

	// Roles from before policies are enough where there is no CRD.
	restoreRole = w.revoke(coversPolicies)
	w.scale(set, 0)
	w.awaitReplicas(set, 0, 0)

	restoreRole()
	w.Create(crds[0])
	awaitPolicy()
}

func logged(m *harness.Muster, text string, times int) error {
	if got := strings.Count(m.Log(), text); got < times {
		return fmt.Errorf("the log has %q %d times", text, got)
	}
	return nil
}
