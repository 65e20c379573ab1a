//go:build linux

package realnodes

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// webOf selects the pods that startWeb runs on a set's Nodes.
func webOf(set *machinev1.MachineSet) client.MatchingLabels {
	return client.MatchingLabels{"app": set.Name}
}

// startWeb runs web servers on a set's Nodes, under a budget that keeps one of them ready. It returns their pods.
func (c *cluster) startWeb(t *testing.T, set *machinev1.MachineSet, replicas int) []corev1.Pod {
	t.Helper()
	c.apply(t, strings.NewReplacer("POOL", set.Name, "REPLICAS", strconv.Itoa(replicas)).
		Replace(readFile(t, "testdata/web.yaml")))
	return c.awaitPods(t, webOf(set), replicas, c.awaitReady(t, set)...)
}

func (c *cluster) pods(t *testing.T, labels client.MatchingLabels) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	must(t, c.List(t.Context(), &pods, labels))
	return pods.Items
}

// awaitPods waits until exactly count pods have some labels, all ready and on the Nodes of some Machines.
func (c *cluster) awaitPods(
	t *testing.T, labels client.MatchingLabels, count int, on ...machinev1.Machine,
) (pods []corev1.Pod) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d ready pods with %v", count, labels), func() error {
		pods = c.pods(t, labels)
		for _, pod := range pods {
			placed := slices.ContainsFunc(on, func(m machinev1.Machine) bool { return nodeOf(&m) == pod.Spec.NodeName })
			if !placed || !isReady(pod) {
				return fmt.Errorf("%s is on %q, with %+v", pod.Name, pod.Spec.NodeName, pod.Status.ContainerStatuses)
			}
		}
		return expect(len(pods) == count, "there are %d", len(pods))
	})
	return pods
}

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// webClient takes no proxy from the environment, and gives up soon on a host without power.
var webClient = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}

// answers asks a web server itself, and not Kubernetes, whether it runs.
func answers(pod corev1.Pod) error {
	reply, err := webClient.Get("http://" + pod.Status.PodIP)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	return expect(string(body) == pod.Name+"\n", "%s answers %q, %v", pod.Name, body, err)
}
