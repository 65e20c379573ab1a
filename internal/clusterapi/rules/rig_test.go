package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	home, away = "machines", "twins"
	providerID = "aws:///us-east-1a/i-1"
	awsSpec    = `{"kind":"AWSMachineProviderConfig","ami":{"id":"ami-1"},"instanceType":"m6i.large","subnet":{"id":"subnet-1"},` +
		`"securityGroups":[{"id":"sg-1"}],` +
		`"placement":{"region":"us-east-1","availabilityZone":"us-east-1a"},"credentialsSecret":{"name":"aws-cloud-credentials"},"userDataSecret":{"name":"join"}}`
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A rig stores one pair of each kind, and applies plans to them as an API server would.
// The Machine API's controller and Cluster API's do nothing but report their pauses.
type rig struct {
	t *testing.T
	MachinePair
	set SetPair
	// silent stops Cluster API from reporting.
	silent   bool
	versions int
	log      []string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.Environment = Environment{
		Config:       Config{Enabled: true, MachineNamespace: home, Namespace: away},
		Now:          now,
		Providers:    providers.All(func(string) string { return "" }),
		Cluster:      &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "prod", UID: "cluster"}},
		InfraCluster: &convert.Infra{Spec: []byte(`{"region":"us-east-1"}`)},
		UserData: UserData{
			Source: &corev1.Secret{Data: map[string][]byte{"userData": []byte(`{"ignition":{}}`)}},
		},
	}
	r.Machine = &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{
		Namespace: home, Name: "a", UID: "a", Generation: 1,
		Labels: map[string]string{machinev1.MachineClusterIDLabel: "prod"},
	}}
	r.Machine.Spec.AuthoritativeAPI = authority.MachineAPI
	r.respec("", "")
	return r
}

func (r *rig) respec(old, replacement string) {
	r.Machine.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(strings.Replace(awsSpec, old, replacement,
		1))}
}

func (r *rig) record(stage launchrecord.Stage, change func(*launchrecord.Record)) {
	i := launchrecord.Record{Machine: launchrecord.Identity{Namespace: home, Name: "a", UID: "a"}, Stage: stage,
		Cluster: "prod"}
	i.Account = cloud.AccountKey{Provider: "aws", Scope: "us-east-1",
		Credentials: cloud.SecretRef{Namespace: home, Name: "aws-cloud-credentials"}}
	if change != nil {
		change(&i)
	}
	metav1.SetMetaDataAnnotation(&r.Machine.ObjectMeta, launchrecord.Annotation, i.Encode())
	addFinalizer(r.Machine, machinev1.MachineFinalizer)
}

// running gives the Machine an instance of Muster's, and lets it be mirrored.
func (r *rig) running() {
	r.record(launchrecord.Born, func(i *launchrecord.Record) {
		i.Instance = launchrecord.OwnedInstance{ID: "i-1", ProviderID: providerID}
	})
	r.Machine.Spec.ProviderID, r.Machine.Status.Phase = new(providerID), new(machinev1.PhaseRunning)
	r.settle()
}

func (r *rig) ask(api machinev1.MachineAuthority) { r.Machine.Spec.AuthoritativeAPI = api }

// theirs hands a running Machine to Cluster API.
func (r *rig) theirs() {
	r.running()
	r.ask(authority.ClusterAPI)
	r.settle()
}

// withSet adds an empty set, and lets it be mirrored.
func (r *rig) withSet() {
	set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "set", UID: "set", Generation: 1}}
	set.Spec.AuthoritativeAPI, set.Spec.Selector.MatchLabels = authority.MachineAPI, map[string]string{
		machinev1.MachineClusterIDLabel: "prod",
	}
	set.Spec.Template.Labels, set.Spec.Template.Spec = set.Spec.Selector.MatchLabels, *r.Machine.Spec.DeepCopy()
	r.set.Set, r.Machine.OwnerReferences = set, []metav1.OwnerReference{mapi.ControllerRef(set)}
	r.settle()
}

func remove(o Object) { o.SetDeletionTimestamp(&metav1.Time{Time: now}) }

func (r *rig) plans() []Plan {
	r.Sets = map[string]Sets{"set": r.set.Sets}
	r.set.Environment, r.set.Machines, r.set.Twins, r.set.Template = r.Environment, nil, nil, nil
	if r.Machine != nil {
		r.set.Machines = append(r.set.Machines, r.Machine)
	}
	if r.Twin != nil {
		r.set.Twins = append(r.set.Twins, r.Twin)
	}
	for _, t := range r.set.Templates {
		if r.set.Twin != nil && t.Name == r.set.Twin.Spec.Template.Spec.InfrastructureRef.Name {
			r.set.Template = t
		}
	}
	if !r.Enabled && r.Machine == nil {
		return nil
	}
	return []Plan{DecideSet(r.set), DecideMachine(r.MachinePair)}
}

// step applies one plan, and reports whether there was any.
func (r *rig) step() bool {
	r.report()
	for _, plan := range r.plans() {
		for _, w := range plan.Writes {
			r.apply(w)
		}
		if len(plan.Writes) > 0 {
			return true
		}
	}
	return false
}

func (r *rig) settle() {
	r.t.Helper()
	for n := 0; r.step(); n++ {
		if n > 60 {
			r.t.Fatalf("the writes never end: %q", r.log[len(r.log)-6:])
		}
	}
}

func (r *rig) until(done func() bool) {
	r.t.Helper()
	for !done() {
		if !r.step() {
			r.t.Fatalf("at rest too soon, after %q", r.log)
		}
	}
}

func (r *rig) report() {
	if m := r.Machine; m != nil {
		authority.OfMachine(m).Record(&m.Status.AuthoritativeAPI, &m.Status.Conditions, now)
	}
	if s := r.set.Set; s != nil {
		authority.OfSet(s).Record(&s.Status.AuthoritativeAPI, &s.Status.Conditions, now)
	}
	if r.silent {
		return
	}
	status := map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionFalse}
	if t := r.Twin; t != nil {
		t.Status.Conditions = []metav1.Condition{{Type: "Paused", Status: status[paused(t)],
			ObservedGeneration: t.Generation}, {Type: "Ready", Status: "True"}}
	}
	if t := r.set.Twin; t != nil {
		t.Status.Conditions = []metav1.Condition{{Type: "Paused", Status: status[paused(t)],
			ObservedGeneration: t.Generation}}
	}
	if i := r.Infra; i != nil {
		i.Status.Conditions = []convert.InfraCondition{{Type: "Paused", Status: status[paused(i)]}}
	}
}

func (r *rig) apply(w Write) {
	o := w.To
	r.versions++
	switch w.Verb {
	case Create:
		o.SetUID(types.UID(strconv.Itoa(r.versions)))
		o.SetGeneration(1)
	case Delete:
		o = copyOf(w.From)
		remove(o)
	}
	o.SetResourceVersion(strconv.Itoa(r.versions))
	r.log = append(r.log, fmt.Sprintf("%s %T", []string{"create", "patch", "status", "delete"}[w.Verb], o))
	gone := deleted(o) && len(o.GetFinalizers()) == 0
	switch o := o.(type) {
	case *machinev1.Machine:
		store(&r.Machine, o, gone)
	case *machinev1.MachineSet:
		store(&r.set.Set, o, gone)
	case *clusterv1.Machine:
		store(&r.Twin, o, gone)
	case *clusterv1.MachineSet:
		store(&r.set.Twin, o, gone)
	case *corev1.Secret:
		store(&r.UserData.Copy, o, gone)
	case *convert.Infra:
		if o.Kind == "AWSMachine" {
			store(&r.Infra, o, gone)
		} else if r.set.Templates = slices.DeleteFunc(r.set.Templates,
			func(t *convert.Infra) bool { return t.Name == o.Name }); !gone {
			r.set.Templates = append(r.set.Templates, o)
		}
	}
}

func store[T any](slot **T, o *T, gone bool) {
	if *slot = o; gone {
		*slot = nil
	}
}

// summary sums an object up as "authority Synchronized HandedOver", with "-" for an absent condition.
func summary(o Object) string {
	l := authorityFieldsOf(o)
	return fmt.Sprint(*l.current, " ", cmp.Or(l.condition(conditions.Synchronized).Reason, "-"), " ",
		cmp.Or(l.condition(conditions.HandedOver).Reason, "-"))
}
