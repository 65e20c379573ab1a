//go:build linux

package realnodes

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/manual"
)

func TestRealNodes(t *testing.T) {
	requireHosts(t)
	if currentRole() != islandRole {
		fetchImageModules(t)
	}
	onIsland(t, func(t *testing.T) {
		c := followGuide(t)
		// The other stories break things, which preflight would find.
		t.Run("Preflight", c.testTheInstallation)
		// Each story has a MachineSet of its own.
		t.Run("Workers", func(t *testing.T) {
			for name, story := range map[string]func(*testing.T){
				"Drain":     c.drainUnderABudget,
				"Repair":    c.repairAfterAPowerCut,
				"Rollout":   c.rollOut,
				"Witnesses": c.hearBothWitnesses,
				"WrongName": c.joinUnderTheWrongName,
			} {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					story(t)
				})
			}
		})
		// These stories interrupt Muster, so they run alone.
		t.Run("Muster", c.runMusterOnItsOwnNodes)
	})
}

func (c *cluster) testTheInstallation(t *testing.T) {
	const helmTest = "helm test muster --logs --namespace " + namespace
	if log := c.sh(t, helmTest); !strings.Contains(log, "Preflight passed") {
		t.Fatalf("helm test printed:\n%s", log)
	}
	broken := c.newSet(t, "broken", 0, func(spec *machinev1.AWSMachineProviderConfig) {
		spec.UserDataSecret.Name = "absent"
	})
	_, err := c.controlPlane.run(t.Context(), helmTest)
	if err == nil || !strings.Contains(err.Error(), "absent does not exist") {
		t.Errorf("with a set that could not launch, helm test gave %v", err)
	}
	must(t, c.Delete(t.Context(), broken))
}

func (c *cluster) drainUnderABudget(t *testing.T) {
	set := c.newSet(t, "drain", 1)
	pod := c.startWeb(t, set, 1)[0]
	old := &c.awaitReady(t, set)[0]
	_, h := c.cloud.instanceOf(t, old.Name)
	// The kubelet serves logs only once Muster has approved its serving certificate.
	eventually(t, "kubectl logs", func() error {
		log, err := c.controlPlane.run(t.Context(), "kubectl logs "+pod.Name)
		return expect(log == pod.Name+" is serving\n", "it prints %q, %v", log, err)
	})

	must(t, c.Delete(t.Context(), old))
	c.awaitReason(t, old, conditions.DrainBlocked, "drain-budget")
	consistently(t, "the budget to keep the pod", 5*time.Second, func() error { return answers(pod) })

	// A second pod, on the replacement's Node, satisfies the budget.
	c.sh(t, "kubectl scale deployment drain --replicas 2")
	c.awaitRemoved(t, old)
	if _, err := os.Stat(h.disk.path("tmp/" + pod.Name + ".stopped")); err != nil {
		t.Errorf("the host lost power before its pod had stopped: %v", err)
	}
	for _, moved := range c.awaitPods(t, webOf(set), 2, c.awaitReady(t, set)...) {
		must(t, answers(moved))
	}
}

func (c *cluster) repairAfterAPowerCut(t *testing.T) {
	set := c.newSet(t, "repair", 1)
	pod := c.startWeb(t, set, 1)[0]
	old := &c.awaitReady(t, set)[0]
	c.addHealthCheck(t, set)
	list := manual.Read(t, "guides/repair.md").Code(t, "get machinehealthchecks")
	if out := c.sh(t, list); !strings.Contains(out, "EXPECTEDMACHINES") {
		t.Errorf("%s prints %q", list, out)
	}

	c.cutPower(t, old)
	c.awaitReason(t, old, conditions.InstanceStopped, "")
	if answers(pod) == nil {
		t.Error("a pod answers from a host without power")
	}
	c.awaitRemoved(t, old)
	replacement := c.awaitReady(t, set)[0]
	// Kubernetes removes the pod of the deleted Node a minute later, so it may still be listed.
	eventually(t, "a pod on the replacement", func() error {
		pods := c.pods(t, webOf(set))
		n := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Spec.NodeName == nodeOf(&replacement) })
		if n < 0 {
			return expect(false, "there is none")
		}
		return answers(pods[n])
	})
}

func (c *cluster) rollOut(t *testing.T) {
	set := c.newSet(t, "rollout", 2)
	c.startWeb(t, set, 2)
	old := c.awaitReady(t, set)
	guide := manual.Read(t, "guides/rollouts.md")
	code := func(words string) string { return replace(t, guide.Code(t, words), "worker-aws", set.Name) }
	c.apply(t, code("kind: MachineSetPolicy"))
	c.sh(t, code("muster explain machineset"))
	c.sh(t, code("muster rollout resume"))

	const newType = "m6a.2xlarge"
	c.patch(t, set, `{"spec": {"template": {"spec": {"providerSpec": {"value": {"instanceType": "`+newType+`"}}}}}}`)
	status, finished := code("muster rollout status"), make(chan error, 1)
	go func() {
		_, err := c.controlPlane.run(t.Context(), status)
		finished <- err
	}()
	eventually(t, "the rollout to end", func() error {
		machines := c.machinesOf(t, set)
		ready := slices.DeleteFunc(slices.Clone(machines), func(m machinev1.Machine) bool {
			return m.DeletionTimestamp != nil || conditions.ReadyOf(&m).Reason != conditions.NodeReady
		})
		if len(ready) < 2 {
			t.Fatalf("with maxUnavailable 0, only %d of %d Machines are ready", len(ready), len(machines))
		}
		if !slices.ContainsFunc(c.pods(t, webOf(set)), func(p corev1.Pod) bool {
			return isReady(p) && answers(p) == nil
		}) {
			t.Fatal("no web server answers")
		}
		return expect(len(finished) > 0, "%s is still running", status)
	})
	must(t, <-finished)

	for _, m := range old {
		c.awaitRemoved(t, &m)
	}
	machines := c.awaitReady(t, set)
	for _, m := range machines {
		if instance, _ := c.cloud.instanceOf(t, m.Name); instance.Type != newType {
			t.Errorf("after the rollout, %s is of type %s", m.Name, instance.Type)
		}
	}
	c.awaitPods(t, webOf(set), 2, machines...)
}

func (c *cluster) hearBothWitnesses(t *testing.T) {
	// The fault hides a whole account, so this story has its own.
	const account = "witnesses"
	c.storeCredentials(t, replace(t, c.guide.Code(t, "create secret"), "aws-cloud-credentials", account), account)
	set := c.newSet(t, "witnesses", 1, func(spec *machinev1.AWSMachineProviderConfig) {
		spec.CredentialsSecret.Name = account
	})
	m := &c.awaitReady(t, set)[0]
	_, h := c.cloud.instanceOf(t, m.Name)

	must(t, c.cloud.Inject(cloudsim.Fault{Kind: cloudsim.EmptyReads, Account: account}))
	// While its kubelet renews, an instance may be read only every two minutes.
	c.awaitReason(t, m, conditions.InstanceMissing, nodeOf(m))
	// With a silent kubelet, Muster's defaults give up on an instance after 22 s.
	consistently(t, "the kubelet's Lease to keep the Machine", 35*time.Second, func() error {
		return c.hasReason(t, m, conditions.InstanceMissing, nodeOf(m))
	})

	h.mustRun(t, "kill -STOP $(busybox pidof kubelet)")
	c.awaitReason(t, m, conditions.InstanceGone, "")
	if *m.Status.Phase != machinev1.PhaseFailed {
		t.Errorf("both witnesses are silent, and the Machine is %s", *m.Status.Phase)
	}
	// The instance did run all along, and the deletion still ends it.
	c.cloud.Clear(func(f cloudsim.Fault) bool { return f.Account == account })
	c.patch(t, set, `{"spec": {"replicas": 0}}`)
	c.awaitRemoved(t, m)
}

// joinUnderTheWrongName leaves the Node's name to kubeadm, which takes the host's short name.
func (c *cluster) joinUnderTheWrongName(t *testing.T) {
	const secret = "nameless-user-data"
	store := replace(t, c.guide.Code(t, "kubeadm token create"), "worker-user-data", secret)
	c.sh(t, replace(t, store, `name: "{{ ds.meta_data.local_hostname }}"`, ""))
	set := c.newSet(t, "nameless", 1, func(spec *machinev1.AWSMachineProviderConfig) {
		spec.UserDataSecret.Name = secret
	})
	var m *machinev1.Machine
	eventually(t, "the set's Machine", func() error {
		for _, created := range c.machinesOf(t, set) {
			m = &created
		}
		return expect(m != nil, "there is none")
	})
	_, h := c.cloud.instanceOf(t, m.Name)
	c.awaitReason(t, m, conditions.NodeNameMismatch, h.name)

	// The message names the request. Approving it by hand gives a Node, whose serving request is then refused.
	request := regexp.MustCompile(`csr-\w+`).FindString(conditions.ReadyOf(m).Message)
	c.sh(t, "kubectl certificate approve "+request)
	eventually(t, "the refusal to show on the Machine", func() error {
		if err := c.hasReason(t, m, conditions.NodeReady, ""); err != nil {
			return err
		}
		serving := conditions.Get(m.Status.Conditions, conditions.ServingCertificateApproved)
		return expect(serving.Reason == conditions.ServingCertificatePending, "the condition is %+v", serving)
	})
	if out := c.sh(t, "muster explain "+m.Name); !strings.Contains(out, "Serving certificate not approved") {
		t.Errorf("muster explain says:\n%s", out)
	}
}
