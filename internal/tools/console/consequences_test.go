package console

import (
	"fmt"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

func TestDeletionSaysWhatWillHappen(t *testing.T) {
	for name, c := range map[string]struct {
		edit        func(*machinev1.Machine)
		says, never string
	}{
		"a worker":      {func(*machinev1.Machine) {}, "Instance i-a is terminated", "control plane"},
		"a master":      {func(m *machinev1.Machine) { m.Labels[mapi.RoleLabel] = "master" }, "quorum", "nothing replaces"},
		"in no set":     {func(m *machinev1.Machine) { m.OwnerReferences = nil }, "nothing replaces it", "replacement"},
		"no drain":      {func(m *machinev1.Machine) { m.Annotations[mapi.SkipDrainAnnotation] = "" }, "is not drained", "evicted"},
		"never joined":  {func(m *machinev1.Machine) { m.Status.NodeRef = nil }, "nothing to drain", "Node is removed"},
		"Cluster API's": {func(m *machinev1.Machine) { m.Status.AuthoritativeAPI = "ClusterAPI" }, "Muster does nothing", "replacement"},
		"a mirror": {func(m *machinev1.Machine) {
			m.Status.AuthoritativeAPI, m.Finalizers = "ClusterAPI", []string{"sync.machine.openshift.io/finalizer"}
		}, "Cluster API terminates its instance", "does nothing"},
		"a hook": {func(m *machinev1.Machine) {
			m.Spec.LifecycleHooks.PreDrain = []machinev1.LifecycleHook{{Name: "Backup", Owner: "db"}}
		}, "preDrain hook Backup (owner db)", "preTerminate"},
		"a copy": {func(m *machinev1.Machine) {
			becomes(m, "", conditions.False(conditions.Ready, conditions.InstanceContested, ""))
		}, "neither that instance nor its Node", "terminated"},
		"already gone": {func(m *machinev1.Machine) {
			m.Annotations[launchrecord.Annotation] = launchrecord.Record{
				Version: 1, Machine: launchrecord.Identity{Namespace: namespace, Name: m.Name, UID: m.UID},
				Stage: launchrecord.Lost, Instance: launchrecord.OwnedInstance{ID: "i-a", End: launchrecord.Terminated},
			}.Encode()
		}, "already gone", "evicted"},
	} {
		set := newSet("web", 2)
		m := newMachine(set, "a")
		c.edit(m)
		text := fmt.Sprint(deletionConsequences(m, nil, set))
		if !strings.Contains(text, c.says) || strings.Contains(text, c.never) {
			t.Errorf("%s: want %q and not %q in %s", name, c.says, c.never, text)
		}
	}
}

func TestDeletionWarnsOfAControlPlaneNode(t *testing.T) {
	m := newMachine(newSet("web", 1), "a")
	node := nodeFor(m)
	node.Labels = map[string]string{mapi.ControlPlaneLabels[0]: ""}
	requireText(t, serve(t, newFakeCluster(m, node)).request("GET", "/api/machines/fleet/a", "").body, "quorum")
}

func TestScalingSaysWhatWillHappen(t *testing.T) {
	s := serve(t, newFakeCluster(newFleet("web", 10, func(n int, m *machinev1.Machine) {
		switch n {
		case 7:
			m.Annotations[mapi.DeleteAnnotation] = "yes"
		case 3:
			stopped(m)
		}
	})...))
	for replicas, want := range map[string][]string{
		"12": {"creates 2 Machines of type m6i.xlarge in us-east-1a"},
		"10": {"already asks for 10"},
		"9":  {"deletes 1 Machine:", "it picks web-007.", "web-003 needs attention, and stays"},
		"0":  {"and 2 more", "No Machine of the set is left"},
		"-1": {badReplicas}, "1.5": {badReplicas}, "4294967297": {badReplicas},
	} {
		requireText(t, s.request("GET", "/api/sets/fleet/web/scale?replicas="+replicas, "").body, want...)
	}
}

func TestScalingWarnsOfTheAutoscalerOnlyIfItManagesTheSet(t *testing.T) {
	for _, c := range []struct{ least, most, want string }{
		{"1", "9", "manages this set, from 1 to 9"},
		{"", "9", "manages this set, from 0 to 9"},
		{"5", "2", ""},
		{"1", "many", ""},
	} {
		set := newSet("web", 3)
		set.Annotations = map[string]string{mapi.AutoscalerMaxAnnotation: c.most}
		if c.least != "" {
			set.Annotations[mapi.AutoscalerMinAnnotation] = c.least
		}
		body := serve(t, newFakeCluster(set)).request("GET", "/api/sets/fleet/web/scale?replicas=4", "").body
		requireText(t, body, "creates", c.want)
		if c.want == "" && strings.Contains(body, "autoscaler") {
			t.Errorf("the autoscaler ignores the range %s to %s, but the console says %s", c.least, c.most, body)
		}
	}
}

func TestOnlyWhatWasConfirmedIsScaled(t *testing.T) {
	api := newFakeCluster(newSet("web", 3))
	s := serve(t, api)
	for body, want := range map[string]int{
		`{"uid":"uid-earlier","from":3,"replicas":1}`: 409,
		`{"uid":"uid-web","from":2,"replicas":1}`:     409,
		`{"uid":"uid-web","from":3,"replicas":-1}`:    400,
		`{"uid":"uid-web","from":3}`:                  400,
	} {
		if r := s.request("POST", "/api/sets/fleet/web/scale", body); r.status != want {
			t.Errorf("%s: got %d %s, want %d", body, r.status, r.body, want)
		}
	}
	if got := replicasOf(t, api); got != 3 {
		t.Errorf("the set has %d replicas, want 3", got)
	}
}
