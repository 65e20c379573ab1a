package audit

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/yamlfile"
	"github.com/muster/muster/test/testenv"
)

func TestFaultsAreFound(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(f *fleet)
		want []string
	}{
		"states disagree":  {func(f *fleet) { setState(f.machines[0], "running", "stopped") }, []string{"InstanceStopped m0", "StatesDisagree m0"}},
		"dead but Running": {func(f *fleet) { setState(f.machines[0], "terminated", "terminated") }, []string{"DeadMachine m0"}},
		"missing but Running": {func(f *fleet) {
			f.machines[0].Status.Conditions = []machinev1.Condition{{Type: "InstanceExists", Status: "False", Reason: "InstanceMissing"}}
		}, []string{"DeadMachine m0"}},
		"GCE's word for stopped": {func(f *fleet) { setState(f.machines[0], "TERMINATED", "TERMINATED") }, []string{"InstanceStopped m0"}},
		"failed":                 {func(f *fleet) { f.arriving("Failed", time.Minute) }, []string{"MachineFailed new"}},
		"stuck joining":          {func(f *fleet) { f.arriving("Provisioned", time.Hour) }, []string{"MachineStuck new"}},
		"never picked up":        {func(f *fleet) { f.arriving("", time.Hour) }, []string{"MachineStuck new"}},
		"stuck deleting":         {func(f *fleet) { f.machines[0].DeletionTimestamp = new(ago(time.Hour)) }, []string{"MachineStuck m0"}},
		"Node not ready":         {func(f *fleet) { setReady(f.nodes[0], corev1.ConditionUnknown, time.Hour) }, []string{"MachineUnhealthy m0"}},
		"Node gone":              {func(f *fleet) { f.nodes = f.nodes[1:] }, []string{"NodeGone m0"}},
		"Machine gone":           {func(f *fleet) { f.machines = f.machines[1:] }, []string{"NodeWithoutMachine n0"}},
		"Node never had one":     {func(f *fleet) { f.stray() }, []string{"NodeWithoutMachine stray"}},
		"Node at a lost Machine's address": {func(f *fleet) {
			f.stray()
			node, lost := f.nodes[len(f.nodes)-1], f.arriving("Failed", time.Minute)
			node.Spec.ProviderID = ""
			node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.9.9.9"}}
			lost.Status.Addresses = node.Status.Addresses
		}, []string{"MachineFailed new", "NodeWithoutMachine stray"}},
		"one instance twice": {func(f *fleet) { f.machines[1].Spec.ProviderID = new("aws:////i-0") },
			[]string{"InstanceShared m0", "InstanceShared m1"}},
		"acted without authority": {func(f *fleet) { f.arriving("Provisioning", time.Minute).Spec.AuthoritativeAPI = "ClusterAPI" },
			[]string{"NoAuthority new"}},
		"authority never filled in": {func(f *fleet) {
			f.arriving("", 10*time.Minute).Spec.AuthoritativeAPI = "MachineAPI"
			f.sets[0].Spec.AuthoritativeAPI = "MachineAPI"
		}, []string{"NoAuthority new", "NoAuthority s"}},
		"endless migration": {func(f *fleet) {
			f.machines[0].Status.AuthoritativeAPI = "Migrating"
			f.machines[0].Status.Conditions = []machinev1.Condition{{Type: "Paused", Status: "True", LastTransitionTime: ago(time.Hour)}}
		}, []string{"NoAuthority m0"}},
		"a wide selector": {func(f *fleet) {
			f.sets = append(f.sets, newSet("wide"))
			f.sets[1].Spec.Selector.MatchLabels = map[string]string{machinev1.MachineClusterIDLabel: "c"}
		}, []string{"OverlappingSelectors wide"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet()
			c.edit(f)
			requireFindings(t, f.auditDump(t, defaults), c.want, "--cloud")
		})
	}
}

func TestNoFalseAlarms(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(f *fleet)
		note string
	}{
		"healthy":          {func(f *fleet) { f.sets = append(f.sets, newSet("t")) }, ""},
		"no Nodes":         {func(f *fleet) { f.nodes = nil }, "Nodes: the input has none"},
		"no Machines":      {func(f *fleet) { f.machines = nil }, "Machines: none"},
		"one Node":         {func(f *fleet) { f.nodes = f.nodes[:1] }, "lacks 3 of their 4 Nodes"},
		"one Machine":      {func(f *fleet) { f.machines = f.machines[:1] }, "none for 3 of 4"},
		"saved twice":      {func(f *fleet) { f.machines, f.sets = append(f.machines, f.machines...), append(f.sets, f.sets...) }, ""},
		"new at the time":  {func(f *fleet) { f.arriving("Provisioning", 12*time.Minute) }, "1 Machine still joining"},
		"rebooting Node":   {func(f *fleet) { setReady(f.nodes[0], corev1.ConditionUnknown, time.Minute) }, ""},
		"Cluster API Node": {func(f *fleet) { f.stray().Annotations = map[string]string{clusterAPIAnnotation: "x"} }, ""},
		"Cluster API Machine": {func(f *fleet) {
			m := f.arriving("", time.Hour)
			m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI = "ClusterAPI", "ClusterAPI"
		}, ""},
		"being deleted": {func(f *fleet) {
			f.machines[0].DeletionTimestamp = new(ago(time.Minute))
			setState(f.machines[0], "shutting-down", "shutting-down")
		}, "going"},
		"Node about to be linked": {func(f *fleet) {
			f.arriving("Provisioned", 3*time.Minute)
			f.stray().CreationTimestamp = ago(time.Second)
		}, ""},
		"only workers' Nodes": {func(f *fleet) { f.machines[0].Labels[mapi.RoleLabel], f.nodes = "master", f.nodes[1:] }, "control-plane"},
		"control plane without Machines": {func(f *fleet) { f.stray().Labels = map[string]string{mapi.ControlPlaneLabels[0]: ""} },
			"control-plane"},
		"masked providerIDs": {func(f *fleet) {
			f.machines[0].Spec.ProviderID, f.machines[1].Spec.ProviderID = new("xxxx"), new("xxxx")
		}, ""},
		"a namesake set elsewhere": {func(f *fleet) {
			f.sets = append(f.sets, newSet("s"))
			f.sets[1].Namespace = "other"
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet()
			c.edit(f)
			requireFindings(t, f.auditDump(t, defaults), nil, c.note)
		})
	}
}

func TestANamespaceLimitsTheFindings(t *testing.T) {
	f := newFleet()
	f.arriving("Failed", time.Hour).Namespace = "other"
	f.stray().Annotations = map[string]string{mapi.MachineAnnotation: "other/gone"}
	requireFindings(t, f.auditDump(t, Options{Namespace: "ns", StuckAfter: time.Hour}), nil, "")
	requireFindings(
		t,
		f.auditDump(t, Options{Namespace: "typo", StuckAfter: time.Hour}),
		nil,
		"none in namespace typo, and 5 in others",
	)
}

func TestTheJSONKeepsItsShape(t *testing.T) {
	f := newFleet()
	f.arriving("Provisioned", time.Hour)
	r := f.auditDump(t, defaults)
	r.Findings[0].Message, r.Findings[0].Advice, r.NotChecked = "m", "a", []string{"n"}
	got, _ := json.Marshal(r)
	const want = `{"version":1,"asOf":"2021-03-04T12:00:00Z","checked":{"machines":5,"machineSets":1,"nodes":4,"instances":0},` +
		`"findings":[{"check":"MachineStuck","severity":"warning","kind":"Machine","namespace":"ns","name":"new","message":"m","advice":"a",` +
		`"since":"2021-03-04T11:00:00Z","file":"\u003cstdin\u003e","line":1}],"notChecked":["n"]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestControlCharactersAreEscaped(t *testing.T) {
	f := newFleet()
	m := f.arriving("Failed", time.Hour)
	m.Name, m.Status.ErrorMessage = "a\x1b[2J", new("b\r\nNo findings\u009b")
	if text := f.auditDump(t, defaults).
		Text(); strings.ContainsAny(text, "\x1b\r\u009b") ||
		!strings.Contains(text, `b\r\nNo findings`) {
		t.Errorf("%q", text)
	}
}

func TestUsersFilesRaiseNoAlarm(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "corpus"), "*-*.*"))
	if len(files) == 0 {
		t.Fatal("the corpus is empty")
	}
	for _, name := range files {
		s, err := FromFiles(yamlfile.Read([]string{name}, nil))
		if err != nil {
			t.Fatal(err)
		}
		requireFindings(t, Run(s, defaults), nil, "Nodes: the input has none")
	}
}
