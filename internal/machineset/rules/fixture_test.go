package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/aws"
	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	healthrules "github.com/muster/muster/internal/health/rules"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

type policySpec = v1alpha1.MachineSetPolicySpec

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A fixture is one set with a policy, on a fake clock. Plans are applied to it, and
// nothing but its objects lasts from one pass to the next.
type fixture struct {
	tester
	Input
	created int
	// deleted lists the Machines that the passes deleted.
	deleted []string
}

const awsSpec = `{"kind":"AWSMachineProviderConfig","instanceType":"a.large","ami":{"id":"ami-1"},` +
	`"placement":{"region":"us-east-1","availabilityZone":"us-east-1a"},"subnet":{"id":"subnet-0000000a"},` +
	`"credentialsSecret":{"name":"aws"},"userDataSecret":{"name":"join"}}`

var awsZones = []v1alpha1.Zone{
	{Name: "us-east-1a", Subnet: "subnet-0000000a"}, {Name: "us-east-1b", Subnet: "subnet-0000000b"},
	{Name: "us-east-1c", Subnet: "subnet-0000000c"},
}

func rollout(surge, unavailable string) *v1alpha1.Rollout {
	return &v1alpha1.Rollout{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}
}

// newFixture's Machines are m0, m1 and so on. They work, and are a day older than the policy.
func newFixture(t tester, size int32, spec policySpec, prepare ...func(*fixture)) *fixture {
	f := &fixture{tester: t}
	f.Config, f.Now = healthrules.DefaultConfig, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Providers = cloud.Providers{aws.New(func(string) string { return "" })}
	f.Policy = &v1alpha1.MachineSetPolicy{ObjectMeta: metav1.ObjectMeta{Name: "set"}, Spec: spec}
	f.Set = setOf(size, "Oldest")
	f.template().Labels = map[string]string{"set": "set", machinev1.MachineClusterIDLabel: "cluster"}
	f.template().Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(awsSpec)}
	for _, do := range prepare {
		do(f)
	}
	for range size {
		f.join(f.add(mapi.NewMachine(f.Set)))
		f.wait(time.Second)
	}
	f.wait(24 * time.Hour)
	return f
}

func (f *fixture) template() *machinev1.MachineTemplateSpec { return &f.Set.Spec.Template }
func (f *fixture) wait(d time.Duration)                     { f.Now = f.Now.Add(d) }
func (f *fixture) scale(replicas int32)                     { f.Set.Spec.Replicas = &replicas }

// edit replaces text in the template's providerSpec.
func (f *fixture) edit(from, to string) {
	value := f.template().Spec.ProviderSpec.Value
	if !strings.Contains(string(value.Raw), from) {
		f.Fatalf("the template has no %s", from)
	}
	value.Raw = []byte(strings.Replace(string(value.Raw), from, to, 1))
}

func spot(f *fixture)     { f.edit(`"ami"`, `"spotMarketOptions":{},"ami"`) }
func newImage(f *fixture) { f.edit(`"ami-`, `"ami-1`) }

func (f *fixture) add(m *machinev1.Machine) string {
	m.Name, m.CreationTimestamp = fmt.Sprint("m", f.created), metav1.NewTime(f.Now)
	m.UID = types.UID(m.Name)
	f.created++
	f.Members = append(f.Members, Member{Machine: m})
	return m.Name
}

func (f *fixture) member(name string) *Member {
	f.Helper()
	n := slices.IndexFunc(f.Members, func(m Member) bool { return m.Machine.Name == name })
	if n < 0 {
		f.Fatalf("there is no %s", name)
	}
	return &f.Members[n]
}

func (f *fixture) machine(name string) *machinev1.Machine { return f.member(name).Machine }

func (f *fixture) annotate(name, key, value string) {
	metav1.SetMetaDataAnnotation(&f.machine(name).ObjectMeta, key, value)
}

func (f *fixture) setCondition(name string, c machinev1.Condition) {
	conditions.Set(&f.machine(name).Status.Conditions, c, f.Now)
}

func (f *fixture) join(name string) {
	m := f.member(name)
	m.Machine.Spec.ProviderID = new("id:" + name)
	m.Machine.Status.NodeRef = &corev1.ObjectReference{Name: name}
	m.Node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	m.Node.CreationTimestamp = metav1.NewTime(f.Now)
	f.setCondition(name, conditions.True(conditions.Ready, conditions.NodeReady, ""))
	f.setNode(name, corev1.NodeReady, corev1.ConditionTrue)
}

func (f *fixture) setNode(name string, kind corev1.NodeConditionType, status corev1.ConditionStatus) {
	list := &f.member(name).Node.Status.Conditions
	*list = append(slices.DeleteFunc(*list, func(c corev1.NodeCondition) bool { return c.Type == kind }),
		corev1.NodeCondition{Type: kind, Status: status, LastTransitionTime: metav1.NewTime(f.Now)})
}

func (f *fixture) record(name string, change func(*launchrecord.Record)) {
	record, _ := launchrecord.Decode(f.machine(name).Annotations[launchrecord.Annotation])
	record.Machine.UID = f.machine(name).UID
	change(&record)
	f.annotate(name, launchrecord.Annotation, record.Encode())
}

// refuse ends one more attempt to launch.
func (f *fixture) refuse(name string, class cloud.Class) {
	f.record(name, func(i *launchrecord.Record) {
		i.Stage, i.Number, i.Refusal = launchrecord.Closed, i.Number+1, cloud.Errorf(class, "the cloud says no")
	})
	f.setCondition(name, conditions.False(conditions.Ready, string(class), "the cloud says no"))
}

// fail makes a launch fail for good, or loses the instance of a Machine that has one.
func (f *fixture) fail(name string) {
	status := &f.machine(name).Status
	status.Phase, status.ErrorMessage = new(machinev1.PhaseFailed), new("it broke")
	if status.NodeRef == nil {
		status.ErrorReason = new(machinev1.InvalidConfigurationMachineError)
		return
	}
	f.record(name, func(i *launchrecord.Record) {
		i.Stage, i.Instance.End = launchrecord.Lost, launchrecord.Terminated
	})
	f.setCondition(name, conditions.False(conditions.Ready, conditions.InstanceGone, "it broke"))
}

func (f *fixture) remove(name string) {
	m := f.machine(name)
	m.DeletionTimestamp = new(metav1.NewTime(f.Now))
	f.Members = slices.DeleteFunc(f.Members, func(other Member) bool { return other.Machine == m })
	f.Leaving = append(f.Leaving, m)
}

func (f *fixture) pass() Plan {
	f.Helper()
	before, _ := json.Marshal(f.Input)
	plan := Decide(f.Input)
	if after, _ := json.Marshal(f.Input); string(before) != string(after) {
		f.Fatalf("the decision changed its input")
	}
	f.Policy.Status, f.Ledger = plan.Status, storedAfter(f.Ledger, plan.Ledger)
	for _, e := range slices.Concat(plan.Step.Patch, plan.Step.Replace) {
		f.member(e.From.Name).Machine = e.To
	}
	gone := slices.Clone(plan.Step.Delete)
	for _, e := range plan.Step.Replace {
		gone = append(gone, e.To)
	}
	for _, m := range gone {
		f.remove(m.Name)
		f.deleted = append(f.deleted, m.Name)
	}
	for _, m := range plan.Step.Create {
		f.add(m)
	}
	return plan
}

// stepWithoutPolicy returns what the set would do if it had no policy, and applies nothing.
func (f *fixture) stepWithoutPolicy() Step {
	return Decide(Input{Now: f.Now, Set: f.Set, Members: f.Members, OtherControlPlane: f.OtherControlPlane}).Step
}

// rest makes passes until there is nothing to do or to say.
func (f *fixture) rest() {
	f.Helper()
	for range 20 {
		if f.pass().Idle() {
			return
		}
	}
	f.Fatalf("the passes do not end")
}

// starting names the Machines that have neither joined nor failed.
func (f *fixture) starting() (names []string) {
	for _, m := range f.Members {
		if m.Node == nil && !mapi.IsFailed(m.Machine) {
			names = append(names, m.Machine.Name)
		}
	}
	return names
}

// run lets drains end and hands each new Machine to launch, until nothing changes.
func (f *fixture) run(launch func(name string)) {
	f.Helper()
	for range 200 {
		f.rest()
		if len(f.starting())+len(f.Leaving) == 0 {
			return
		}
		for _, name := range f.starting() {
			launch(name)
		}
		f.Leaving = nil
		f.wait(time.Second + time.Duration(f.Set.Spec.MinReadySeconds)*time.Second)
	}
	f.Fatalf("the set does not settle")
}

func (f *fixture) offeringOf(name string) offering {
	p := policyPass{template: template.New(template.Input{Providers: f.Providers, Spec: f.Set.Spec.Template})}
	return p.offeringOf(template.ProviderSpec(f.machine(name).Spec))
}

func (f *fixture) wantOfferings(want map[string]int) {
	f.Helper()
	got := map[string]int{}
	for _, m := range f.Members {
		got[f.offeringOf(m.Machine.Name).String()]++
	}
	if !maps.Equal(got, want) {
		f.Fatalf("the set has %v, want %v", got, want)
	}
}

func (f *fixture) wantDeleted(want ...string) {
	f.Helper()
	if !slices.Equal(f.deleted, want) {
		f.Fatalf("deleted %v, want %v", f.deleted, want)
	}
}

func (f *fixture) wantCreated(want int) {
	f.Helper()
	if f.created != want {
		f.Fatalf("there have been %d Machines, want %d", f.created, want)
	}
}

func (f *fixture) wantCondition(kind, reason, mention string) {
	f.Helper()
	if c := meta.FindStatusCondition(f.Policy.Status.Conditions, kind); c == nil || c.Reason != reason ||
		!strings.Contains(c.Message, mention) {
		f.Fatalf("%s is %+v, want %s and a mention of %q", kind, c, reason, mention)
	}
}

// storedAfter returns what the next read finds, once a plan's ledger has been written.
func storedAfter(read disruptionrules.Stored, next *disruptionrules.Ledger) disruptionrules.Stored {
	if next == nil {
		return read
	}
	return disruptionrules.Decode("ns", read.ConfigMap(*next))
}

// readPods has every member's pods read, and adds a workload to those of the named members.
func (f *fixture) readPods(busy ...string) {
	for n := range f.Members {
		pods := &f.Members[n].Pods
		pods.Read = true
		pods.Workload = pods.Workload || slices.Contains(busy, f.Members[n].Machine.Name)
	}
}
