package convert

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/test/testenv"
)

// edit lays YAML over an object, and merges maps.
func edit[T any](t *testing.T, object *T, text string) *T {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func exampleSet(t *testing.T) *machinev1.MachineSet {
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", "aws.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return edit(t, &machinev1.MachineSet{}, strings.ReplaceAll(string(text), "sandbox", "prod"))
}

func runningMachine(t *testing.T) *machinev1.Machine {
	return edit(t, mapi.NewMachine(exampleSet(t)), `
metadata:
  name: a
  labels: {`+mapi.ZoneLabel+`: us-east-1a, `+mapi.RegionLabel+`: us-east-1, `+mapi.InstanceTypeLabel+`: m6i.xlarge}
  annotations: {`+mapi.StateAnnotation+`: running, `+launchrecord.Annotation+`: "{}"}
spec: {providerID: "aws:///us-east-1a/i-1"}
status:
  phase: Running
  nodeRef: {kind: Node, name: node-a}
  lastUpdated: "2026-01-02T03:04:05Z"
  addresses: [{type: InternalIP, address: 10.0.0.1}]
  providerStatus: {instanceId: i-1, instanceState: running, dedicatedHost: {id: h-1}}`)
}

func blockedAt(found cloud.Findings) string {
	var paths []string
	for _, f := range found {
		if f.Severity == cloud.SeverityError {
			paths = append(paths, f.Path)
		}
	}
	return strings.Join(paths, ", ")
}

func TestTheExampleConvertsWithoutAWord(t *testing.T) {
	s := exampleSet(t)
	twin, template, found := prod.SetToCAPI(s, nil, nil)
	same(t, "findings", nil, found)
	if !regexp.MustCompile(`^worker-aws-[0-9a-f]{8}$`).MatchString(template.Name) ||
		twin.Spec.Template.Spec.InfrastructureRef.Name != template.Name {
		t.Errorf("the template is %s, and the set refers to %v", template.Name,
			twin.Spec.Template.Spec.InfrastructureRef)
	}
	raw := &s.Spec.Template.Spec.ProviderSpec.Value.Raw
	*raw = []byte(strings.Replace(string(*raw), "m6i.xlarge", "m7i.large", 1))
	if twin, next, _ := prod.SetToCAPI(s, twin, template); next.Name == template.Name ||
		twin.Spec.Template.Spec.InfrastructureRef.Name != next.Name {
		t.Errorf("another instance type is still served by %s", next.Name)
	}
}

func TestOnlyAUsersUpstreamSizeReachesTheTwin(t *testing.T) {
	s := exampleSet(t)
	s.Annotations = map[string]string{
		mapi.SizeRecordAnnotation:  `{"cpu":"4","memory":"16384Mi","gpu-count":"0"}`,
		mapi.UpstreamCPUAnnotation: "4", mapi.UpstreamMemoryAnnotation: "15Gi",
	}
	twin, template, _ := prod.SetToCAPI(s, nil, nil)
	same(t, "the twin's CPUs", "", twin.Annotations[mapi.UpstreamCPUAnnotation])
	same(t, "the twin's memory", "15Gi", twin.Annotations[mapi.UpstreamMemoryAnnotation])
	back, _ := prod.SetFromCAPI(twin, template, s)
	delete(back.Annotations, KeysAnnotation)
	same(t, "the annotations after a round trip", s.Annotations, back.Annotations)
}

func TestMachineAPIBlockers(t *testing.T) {
	const network = "subnet: {id: subnet-1}, securityGroups: [{id: sg-1}]"
	for text, want := range map[string]string{
		`spec: {metadata: {name: x, namespace: z}}`:                                                        "spec.metadata.name, spec.metadata.namespace",
		`{metadata: {labels: {a: "1"}}, spec: {metadata: {labels: {a: "2"}}}}`:                             "spec.metadata.labels[a]",
		`spec: {metadata: {annotations: {cluster.x-k8s.io/paused: ""}}}`:                                   "spec.metadata.annotations[cluster.x-k8s.io/paused]",
		`spec: {taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}`:                    "spec.taints[0].key",
		`spec: {taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]}`:                     "spec.taints[1]",
		`metadata: {annotations: {muster.dev/drain-timeout: soon}}`:                                        "metadata.annotations[muster.dev/drain-timeout]",
		`metadata: {labels: {machine.openshift.io/cluster-api-cluster: other}}`:                            "metadata.labels[machine.openshift.io/cluster-api-cluster]",
		`metadata: {ownerReferences: [{kind: ControlPlaneMachineSet, name: cluster}]}`:                     "metadata.ownerReferences",
		`spec: {providerSpec: {value: {` + network + `, ami: {id: ami-1}, instanceType: m6i.large}}}`:      "spec.providerSpec.value.userDataSecret",
		`spec: {providerSpec: {value: {` + network + `, ami: {arn: a}, instanceType: t, deviceIndex: 1}}}`: "spec.providerSpec.value.ami.arn, spec.providerSpec.value.deviceIndex",
	} {
		if _, _, found := prod.MachineToCAPI(edit(t, runningMachine(t), text), nil, nil); blockedAt(found) != want {
			t.Errorf("%s: want %s, got %v", text, want, found)
		}
	}
	s := exampleSet(t)
	s.Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "retired",
		Operator: metav1.LabelSelectorOpDoesNotExist}}
	if _, _, found := prod.SetToCAPI(s, nil, nil); blockedAt(found) != "spec.selector.matchExpressions" {
		t.Errorf("a selector that Cluster API's controller cannot use: got %v", found)
	}
	s = exampleSet(t)
	s.Spec.Selector.MatchLabels[mapi.ZoneLabel], s.Spec.Template.Labels[mapi.ZoneLabel] = "a", "a"
	if _, _, found := prod.SetToCAPI(s, nil, nil); blockedAt(found) != "spec.selector" {
		t.Errorf("a set that selects by a label that is not copied: got %v", found)
	}
}

func TestClusterAPIBlockers(t *testing.T) {
	for text, want := range map[string]string{
		`spec: {version: v1.33.0, readinessGates: [{conditionType: A}]}`:                       "spec.readinessGates, spec.version",
		`spec: {deletion: {nodeDeletionTimeoutSeconds: 0, nodeVolumeDetachTimeoutSeconds: 5}}`: "spec.deletion.nodeDeletionTimeoutSeconds, spec.deletion.nodeVolumeDetachTimeoutSeconds",
		`spec: {bootstrap: {configRef: {kind: KubeadmConfig}}}`:                                "spec.bootstrap.configRef",
		`spec: {taints: [{key: a, effect: NoSchedule, propagation: OnInitialization}]}`:        "spec.taints[0].propagation",
		`spec: {clusterName: other, infrastructureRef: {kind: AzureMachine}}`:                  "spec.clusterName, spec.infrastructureRef",
		`metadata: {annotations: {` + preDrain.prefix +
			`: x}}`: "metadata.annotations[" + preDrain.prefix + "]",
		`metadata: {annotations: {muster.dev/origins: "{"}}`: "metadata.annotations[muster.dev/origins]",
	} {
		twin, infra, _ := prod.MachineToCAPI(runningMachine(t), nil, nil)
		if _, found := prod.MachineFromCAPI(edit(t, twin, text), infra, nil); blockedAt(found) != want {
			t.Errorf("%s: want %s, got %v", text, want, found)
		}
	}
	twin, template, _ := prod.SetToCAPI(exampleSet(t), nil, nil)
	twin.Spec.MachineNaming.Template, twin.Spec.Template.Labels[mapi.SetLabel] = "{{ .random }}", "other"
	template.Spec = []byte(strings.Replace(string(template.Spec), `"ami"`, `"imageLookupOrg":"1","ami"`, 1))
	_, found := prod.SetFromCAPI(twin, template, exampleSet(t))
	same(t, "a set's blockers",
		"AWSMachineTemplate spec.template.spec.imageLookupOrg, spec.machineNaming, spec.selector", blockedAt(found))
}

func TestWhatStaysOnItsOwnSide(t *testing.T) {
	m := edit(t, runningMachine(t), `metadata: {annotations: {cluster.x-k8s.io/paused: ""}}`)
	twin, infra, found := prod.MachineToCAPI(m,
		&clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"theirs": "1"}}}, nil)
	for _, key := range []string{launchrecord.Annotation, mapi.StateAnnotation, mapi.ZoneLabel, PausedAnnotation} {
		if text := string(encode(twin)) + string(encode(infra)); strings.Contains(text, key) {
			t.Errorf("%s crossed: %s", key, text)
		}
	}
	if twin, _, _ = prod.MachineToCAPI(m, twin, infra); twin.Labels["theirs"] != "1" || len(found) != 1 {
		t.Errorf("want the other party's label and one warning, got %v and %v", twin.Labels, found)
	}
	if back, _ := prod.MachineFromCAPI(twin, infra, m); back.Annotations[launchrecord.Annotation] == "" {
		t.Errorf("the launch record was removed: %v", back.Annotations)
	}
}

func TestWhatOnlyClusterAPIAllowsIsMadeValid(t *testing.T) {
	twin, infra, _ := prod.MachineToCAPI(runningMachine(t), nil, nil)
	edit(
		t,
		twin,
		`metadata: {annotations: {`+preDrain.prefix+`/zeta: "", `+preDrain.prefix+`/a: b, cluster.x-k8s.io/delete-machine: ""}}`,
	)
	m, found := prod.MachineFromCAPI(twin, infra, nil)
	unblocked(t, found)
	same(t, "the hooks", []machinev1.LifecycleHook{{Name: "cluster.x-k8s.io/a", Owner: `"b"`},
		{Name: "zeta", Owner: "unknown"}}, m.Spec.LifecycleHooks.PreDrain)
	same(t, "the mark for deletion", "true", m.Annotations[mapi.DeleteAnnotation])
}

func TestAProviderIDIsNeverTakenAway(t *testing.T) {
	m := runningMachine(t)
	twin, infra, _ := prod.MachineToCAPI(m, nil, nil)
	m.Spec.ProviderID = nil
	twin, infra, _ = prod.MachineToCAPI(m, twin, infra)
	if twin.Spec.ProviderID == "" || !strings.Contains(string(infra.Spec), `"instanceID":"i-1"`) {
		t.Errorf("got %q and %s", twin.Spec.ProviderID, infra.Spec)
	}
	twin.Spec.ProviderID = ""
	back, _ := prod.MachineFromCAPI(twin, infra, m)
	same(t, "the providerID, from the InfraMachine", new("aws:///us-east-1a/i-1"), back.Spec.ProviderID)
}

func TestAMachinesStatusComesBack(t *testing.T) {
	m, now := runningMachine(t), time.Now()
	twin, infra, _ := prod.MachineToCAPI(m, nil, nil)
	twin.Status, infra.Status = prod.MachineStatusToCAPI(m, twin, infra)
	if !infra.Status.Provisioned() || !*twin.Status.Initialization.InfrastructureProvisioned {
		t.Errorf("it is not provisioned: %s", encode(twin.Status))
	}
	back, _ := prod.MachineFromCAPI(twin, infra, nil)
	back.Status = prod.MachineStatusFromCAPI(twin, infra, back, now)
	same(t, "the labels", m.Labels, back.Labels)
	same(t, "the state", "running", back.Annotations[mapi.StateAnnotation])
	same(t, "a later pass", back.Status, prod.MachineStatusFromCAPI(twin, infra, back, now.Add(time.Hour)))
	got := prod.Converter.Traits().Status.Read(providerStatus(back.Status))
	same(t, "providerStatus", "i-1 running h-1 True",
		strings.Join([]string{got.ID, got.State, got.Host, string(got.Conditions[0].Status)}, " "))
	back.Status.ProviderStatus = m.Status.ProviderStatus
	same(t, "the rest", m.Status, back.Status)

	for phase, want := range map[string]*string{"Pending": nil, "Unknown": nil, "Deleted": new("Deleting"),
		"Failed": new("Failed")} {
		twin.Status.Phase = phase
		same(t, phase, want, prod.MachineStatusFromCAPI(twin, nil, back, now).Phase)
	}
	back.DeletionTimestamp = &metav1.Time{Time: now}
	same(t, "a deleted mirror", new("Deleting"), prod.MachineStatusFromCAPI(twin, infra, back, now).Phase)
}

func TestFailuresAndCountsComeBack(t *testing.T) {
	m := runningMachine(t)
	m.Status = machinev1.MachineStatus{Phase: new("Failed"),
		ErrorReason: new(machinev1.InvalidConfigurationMachineError), ErrorMessage: new("no")}
	twin := &clusterv1.Machine{}
	twin.Status, _ = prod.MachineStatusToCAPI(m, twin, nil)
	back := prod.MachineStatusFromCAPI(twin, nil,
		&machinev1.Machine{Status: machinev1.MachineStatus{NodeRef: &corev1.ObjectReference{}}}, time.Now())
	back.ProviderStatus = nil
	same(t, "a failure", m.Status, back)

	s := &machinev1.MachineSet{Status: machinev1.MachineSetStatus{Replicas: 4, FullyLabeledReplicas: 3,
		ReadyReplicas: 2, AvailableReplicas: 1, ErrorMessage: new("no")}}
	set := &clusterv1.MachineSet{}
	set.Status = SetStatusToCAPI(s, set)
	same(t, "the counts", s.Status, SetStatusFromCAPI(set, &machinev1.MachineSet{}))
}

func TestAnInfraLosesNoField(t *testing.T) {
	const text = `{"apiVersion": "v", "kind": "K", "metadata": {"name": "a"}, "spec": {"x": [1]}, "status": {"ready": false, "vmState": {"a": 1},
		"conditions": [{"type": "Paused", "status": "True", "message": "", "observedGeneration": 2}, {"type": "Ready", "status": "False", "severity": "Info"}]}}`
	var infra Infra
	if err := json.Unmarshal([]byte(text), &infra); err != nil {
		t.Fatal(err)
	}
	copied := infra.DeepCopy()
	*infra.Status.Ready, *infra.Status.Conditions[0].Message, infra.Spec[2], infra.Status.Own[2] = true, "changed", 'y', 'y'
	if got := encode(copied); !cloud.SameJSON(got, []byte(text)) ||
		copied.Status.Condition("Paused").Status != metav1.ConditionTrue {
		t.Errorf("got %s", got)
	}
}

func TestEverySignOfTheControlPlaneKeepsTheAPILoadBalancers(t *testing.T) {
	c := prod
	c.InfraCluster = &Infra{Spec: []byte(`{"region": "us-east-1",
		"controlPlaneLoadBalancer": {"name": "api", "loadBalancerType": "nlb"}}`)}
	for text, controlPlane := range map[string]bool{
		`metadata: {labels: {` + mapi.RoleLabel + `: worker}}`:                    false,
		`metadata: {labels: {` + mapi.RoleLabel + `: master}}`:                    true,
		`metadata: {labels: {` + mapi.RoleLabel + `: control-plane}}`:             true,
		`metadata: {labels: {` + mapi.MachineTypeLabel + `: control-plane}}`:      true,
		`spec: {metadata: {labels: {node-role.kubernetes.io/master: ""}}}`:        true,
		`spec: {metadata: {labels: {node-role.kubernetes.io/control-plane: ""}}}`: true,
	} {
		t.Run(text, func(t *testing.T) {
			m := edit(t, runningMachine(t), text)
			raw := &m.Spec.ProviderSpec.Value.Raw
			*raw = append([]byte(`{"loadBalancers": [{"name": "api", "type": "network"}],`), (*raw)[1:]...)
			twin, infra, found := c.MachineToCAPI(m, nil, nil)
			if !controlPlane {
				same(t, "a worker's blockers", "spec.providerSpec.value.loadBalancers", blockedAt(found))
				return
			}
			unblocked(t, found)

			fresh, found := c.MachineFromCAPI(twin, infra, nil)
			unblocked(t, found)
			if spec := string(ProviderSpec(fresh.Spec)); !strings.Contains(spec, `"name":"api"`) {
				t.Errorf("a new mirror lacks the load balancer: %s", spec)
			}
			back, found := c.MachineFromCAPI(twin, infra, m)
			unblocked(t, found)
			same(t, "the spec, over the Machine itself", m.Spec, back.Spec)
		})
	}
}

// Cluster API never launches again for a Machine that has an instance.
func TestWhatOnlyALaunchNeedsBlocksNoRunningMachine(t *testing.T) {
	const spec = `spec: {providerSpec: {value: {ami: {id: ami-1}, instanceType: m6i.large,
  userDataSecret: {name: join}}}}`
	m := edit(t, runningMachine(t), spec)
	twin, infra, found := prod.MachineToCAPI(m, nil, nil)
	same(t, "what blocks a running Machine", "", blockedAt(found))

	m.Spec.ProviderID = nil
	_, _, found = prod.MachineToCAPI(m, nil, nil)
	const path = "spec.providerSpec.value."
	same(t, "what blocks a launch", path+"securityGroups, "+path+"subnet", blockedAt(found))
	back, _ := prod.MachineFromCAPI(twin, infra, m)
	same(
		t,
		"the mirror's providerSpec",
		string(m.Spec.ProviderSpec.Value.Raw),
		string(back.Spec.ProviderSpec.Value.Raw),
	)
}
