package e2e

import (
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// No webhook serves a tenant's namespace, so every test here runs as if they were down.

func (w world) unsetKeys(spec *machinev1.MachineSpec, keys ...string) {
	for _, key := range keys {
		w.setKey(spec, key, "null")
	}
}

func TestBareMachineGetsTheDefaultSecretsWithoutTheWebhook(t *testing.T) {
	onEachCloud(t, func(w world, on cloudsim.Cloud) {
		w.StartMuster()
		bare := w.Machine(on, "bare")
		w.unsetKeys(&bare.Spec, "credentialsSecret", "userDataSecret")
		w.running(bare)
		// Only the tenant's Secret leads to the tenant's account.
		if live := w.LiveInstances(); len(live) != 1 || len(live[0].UserData) == 0 {
			w.t.Errorf("want one instance with user data in the Secret's account, got %+v", live)
		}
		if stored := string(bare.Spec.ProviderSpec.Value.Raw); !containsAll(stored,
			[]string{string(on) + "-cloud-credentials", "worker-user-data"}) {
			w.t.Errorf("the Machine stores %s", stored)
		}
	})
}

func TestOwnIdentityIsUsedWhereNoDefaultSecretExists(t *testing.T) {
	w := newWorld(t)
	w.Delete(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "aws-cloud-credentials"}})
	w.StartMuster()
	m := w.Machine(cloudsim.AWS, "own")
	w.unsetKeys(&m.Spec, "credentialsSecret")
	w.running(m)
	if stored := string(m.Spec.ProviderSpec.Value.Raw); strings.Contains(stored, "aws-cloud-credentials") ||
		len(w.Instances()) > 0 {
		t.Errorf("the Machine stores %s, and the tenant's account has %+v", stored, w.Instances())
	}
	w.deleteAndAwait(m)
}

func TestWhatTheWebhookRefusesIsNotLaunchedWithoutIt(t *testing.T) {
	onOneCloud(t, cloudsim.Azure, func(w world, on cloudsim.Cloud) {
		w.StartMuster()
		size := catalogueOf[on].typeKey
		for wrote, meant := range map[string]string{size[:len(size)-1]: size, "userDataSecrets": "userDataSecret",
			"credentialSecret": "credentialsSecret"} {
			m := w.Machine(on, strings.ToLower(wrote))
			m.Spec.ProviderSpec.Value.Raw = []byte(strings.Replace(string(m.Spec.ProviderSpec.Value.Raw), `"`+meant+`"`,
				`"`+wrote+`"`, 1))
			w.Create(m)
			w.AwaitPhase(m, machinev1.PhaseFailed)
			w.awaitReason(m, string(cloud.Invalid), wrote+": unknown field; did you mean "+meant+"?")
			w.deleteAndAwait(m)
		}
		w.requireLaunches(0)
	})
}

func TestSetStoredWithoutItsDefaultsFallsBackAndSettles(t *testing.T) {
	w := newWorld(t)
	set := w.MachineSet(cloudsim.AWS, "set", 2)
	w.unsetKeys(&set.Spec.Template.Spec, "instanceType", "credentialsSecret", "userDataSecret")
	for _, usual := range []string{"m5.large", "m6g.large"} {
		w.Inject(cloudsim.Fault{Kind: cloudsim.NoCapacity, Type: usual})
	}
	spec := rolling()
	spec.Fallback = &v1alpha1.Fallback{InstanceTypes: []string{"c5.xlarge"}}
	g := w.startGoverned(cloudsim.AWS, set, spec)
	w.requireLabelled(g.settle(), mapi.InstanceTypeLabel, map[string]int{"c5.xlarge": 2})
	w.Await(set, "to describe its instance type", func() bool {
		return set.Annotations["machine.openshift.io/vCPU"] == "2"
	})
	w.requireLaunches(2)
	if slices.ContainsFunc(w.Instances(), func(i cloudsim.Instance) bool { return len(i.UserData) == 0 }) ||
		g.policy.Status.Outdated != 0 {
		t.Errorf("the instances are %+v, and the status is %+v", w.Instances(), g.policy.Status)
	}
}
