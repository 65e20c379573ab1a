// Package converters_test runs the Cluster API controller with the converters of two clouds. It is not beside
// the controller, because it links the AWS SDK, which the race detector would have to build again.
package converters_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/aws"
	clusterapicontroller "github.com/muster/muster/internal/clusterapi/controller"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

const (
	awsSpec = `{"kind": "AWSMachineProviderConfig", "ami": {"id": "ami-1"}, "instanceType": "m6i.large",
		"subnet": {"id": "subnet-1"}, "securityGroups": [{"id": "sg-1"}],
		"placement": {"region": "us-east-1"}, "userDataSecret": {"name": "join"}}`

	// The keys of a twoClouds' objects.
	machineKey, twinKey, infraKey = "Machine/a", "twin/a", "AWSMachine/a"
	setKey, twinSetKey            = "MachineSet/set", "twinSet/set"
	// allMirrored is what kinds returns once the Machine and its set are mirrored.
	allMirrored = "AWSCluster AWSMachine AWSMachineTemplate Cluster Machine MachineSet twin twinSet"
)

var (
	errNoCRD     = &meta.NoKindMatchError{}
	errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role"))
	errPassing   = apierrors.NewServiceUnavailable("try again")
)

// otherCloud is a second converter, with kinds of its own.
type otherCloud struct{ cloud.Converter }

func (otherCloud) Traits() cloud.Traits { return cloud.Traits{Name: "other", SpecKind: "OtherSpec"} }

func (otherCloud) InfraKinds() cloud.InfraKinds {
	group := schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1"}
	return cloud.InfraKinds{
		Machine:  group.WithKind("OtherMachine"),
		Template: group.WithKind("OtherMachineTemplate"),
		Cluster:  group.WithKind("OtherCluster"),
	}
}

// twoClouds is an API server in memory, for a Muster with two converters. It starts with a Cluster,
// and with an AWS MachineSet and its one Machine, which are not mirrored yet.
type twoClouds struct {
	t       *testing.T
	objects map[string]rules.Object
	// failing has the error for every read of a kind.
	failing map[string]error
	writes  []rules.Write
}

func newTwoClouds(t *testing.T) *twoClouds {
	c := &twoClouds{t: t, objects: map[string]rules.Object{}, failing: map[string]error{}}
	set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: "machines", Name: "set", UID: "set"}}
	set.Spec.Selector.MatchLabels = map[string]string{machinev1.MachineClusterIDLabel: "prod"}
	set.Spec.Template.Labels = set.Spec.Selector.MatchLabels
	set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(awsSpec)}
	set.Spec.AuthoritativeAPI, set.Status.AuthoritativeAPI = authority.MachineAPI, authority.MachineAPI
	m := mapi.NewMachine(set)
	m.Name, m.UID = "a", "a"
	m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI = authority.MachineAPI, authority.MachineAPI
	c.put(set, m, &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "prod", UID: "prod"}},
		infraObject("AWSCluster", "prod"))
	return c
}

func infraObject(kind, name string) *convert.Infra {
	return &convert.Infra{
		TypeMeta: metav1.TypeMeta{Kind: kind}, ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: []byte(`{}`),
	}
}

func storeKey(o rules.Object) string {
	var kind string
	switch o := o.(type) {
	case *machinev1.Machine:
		kind = "Machine"
	case *machinev1.MachineSet:
		kind = "MachineSet"
	case *clusterv1.Machine:
		kind = "twin"
	case *clusterv1.MachineSet:
		kind = "twinSet"
	case *clusterv1.Cluster:
		kind = "Cluster"
	case *convert.Infra:
		kind = o.Kind
	}
	return kind + "/" + o.GetName()
}

func (c *twoClouds) put(objects ...rules.Object) {
	for _, o := range objects {
		c.objects[storeKey(o)] = o
	}
}

func (c *twoClouds) drop(keys ...string) {
	for _, key := range keys {
		delete(c.objects, key)
	}
}

// kinds lists the kind of each stored object.
func (c *twoClouds) kinds() string {
	var kinds []string
	for key := range c.objects {
		kind, _, _ := strings.Cut(key, "/")
		kinds = append(kinds, kind)
	}
	slices.Sort(kinds)
	return strings.Join(kinds, " ")
}

func (c *twoClouds) wantKinds(want string) {
	c.t.Helper()
	if got := c.kinds(); got != want {
		c.t.Errorf("stored: %s\n  want: %s", got, want)
	}
}

func (c *twoClouds) failOtherCloud(err error) {
	for _, kind := range []string{"OtherMachine", "OtherMachineTemplate", "OtherCluster"} {
		c.failing[kind] = err
	}
}

// settle runs passes over both pairs until none writes, and returns the last passes' errors.
func (c *twoClouds) settle() error {
	first := cloud.Providers{aws.New(func(string) string { return "" })}.Converters()[0]
	r := &clusterapicontroller.Reconciler{
		Cache: c, Fresh: c, API: c, Now: func() time.Time { return time.Unix(1e9, 0) },
		Config: rules.Config{Enabled: true, MachineNamespace: "machines", Namespace: "twins"},
		// The other cloud comes first, so that its kinds are read before AWS's.
		Providers: cloud.Providers{otherCloud{first}, first},
	}
	for range 30 {
		before := len(c.writes)
		_, setErr := r.ReconcileSet(c.t.Context(), types.NamespacedName{Namespace: "machines", Name: "set"})
		_, machineErr := r.ReconcileMachine(c.t.Context(), types.NamespacedName{Namespace: "machines", Name: "a"})
		if len(c.writes) == before {
			return errors.Join(setErr, machineErr)
		}
	}
	c.t.Fatal("the writes never end")
	return nil
}

func (c *twoClouds) mustSettle() {
	c.t.Helper()
	if err := c.settle(); err != nil {
		c.t.Fatal(err)
	}
}

func (c *twoClouds) wantSynchronized(key, reason string) {
	c.t.Helper()
	var list []machinev1.Condition
	switch o := c.objects[key].(type) {
	case *machinev1.Machine:
		list = o.Status.Conditions
	case *machinev1.MachineSet:
		list = o.Status.Conditions
	}
	if got := conditions.Get(list, conditions.Synchronized); got.Reason != reason {
		c.t.Errorf("%s has the reason %q (%s), want %q", key, got.Reason, got.Message, reason)
	}
}

func TestAnotherCloudsUnreadableKindsStopNoMirroring(t *testing.T) {
	// Each story starts with the Machine and the set mirrored.
	stories := map[string]func(*twoClouds){
		"new objects get twins": func(c *twoClouds) {
			c.objects = newTwoClouds(c.t).objects
			c.mustSettle()
			c.wantKinds(allMirrored)
			c.wantSynchronized(machineKey, conditions.ResourceSynchronized)
			c.wantSynchronized(setKey, conditions.ResourceSynchronized)
		},
		"an edit reaches the twin": func(c *twoClouds) {
			c.objects[machineKey].GetLabels()["team"] = "a"
			c.mustSettle()
			if got := c.objects[twinKey].GetLabels(); got["team"] != "a" {
				c.t.Errorf("the twin has the labels %v", got)
			}
		},
		"an edit replaces the template": func(c *twoClouds) {
			spec := c.objects[setKey].(*machinev1.MachineSet).Spec.Template.Spec.ProviderSpec.Value
			spec.Raw = []byte(strings.Replace(awsSpec, "m6i.large", "m7i.large", 1))
			c.mustSettle()
			c.wantKinds(allMirrored)
			if spec := listStored[*convert.Infra](c, "AWSMachineTemplate")[0].Spec; !strings.Contains(string(spec),
				"m7i") {
				c.t.Errorf("the template is still %s", spec)
			}
		},
		"a Machine that Cluster API made gets a mirror": func(c *twoClouds) {
			c.drop(machineKey)
			for _, key := range []string{twinKey, infraKey} {
				c.objects[key].SetAnnotations(nil)
			}
			c.mustSettle()
			c.wantKinds(allMirrored)
		},
		"an edit to a set that Cluster API runs reaches its mirror": func(c *twoClouds) {
			set := c.objects[setKey].(*machinev1.MachineSet)
			set.Spec.AuthoritativeAPI = authority.ClusterAPI
			verdict := authority.Verdict{API: authority.ClusterAPI}
			verdict.Record(&set.Status.AuthoritativeAPI, &set.Status.Conditions, time.Time{})
			c.objects[twinSetKey].(*clusterv1.MachineSet).Spec.Replicas = new(int32(7))
			c.mustSettle()
			if got := mapi.Replicas(c.objects[setKey].(*machinev1.MachineSet)); got != 7 {
				c.t.Errorf("the mirror has %d replicas", got)
			}
		},
		"what outlived its pair is removed": func(c *twoClouds) {
			c.drop(machineKey, twinKey, setKey, twinSetKey)
			// The other cloud may have leftovers too, so only a passing fault is retried.
			err := c.settle()
			if retried := err != nil; retried != errors.Is(c.failing["OtherMachine"], errPassing) {
				c.t.Errorf("the last passes returned %v", err)
			}
			c.wantKinds("AWSCluster Cluster")
		},
	}
	for fault, err := range map[string]error{"no CRD": errNoCRD, "forbidden": errForbidden, "down": errPassing} {
		for name, story := range stories {
			t.Run(fault+"/"+name, func(t *testing.T) {
				c := newTwoClouds(t)
				c.mustSettle()
				c.failOtherCloud(err)
				story(c)
			})
		}
	}
}

func TestAnotherCloudsInfraMachineOfTheSameNameIsNotInTheWay(t *testing.T) {
	c := newTwoClouds(t)
	c.put(infraObject("OtherMachine", "a"))
	c.mustSettle()
	c.wantSynchronized(machineKey, conditions.ResourceSynchronized)

	// Nor does it hide the InfraMachine that a pair has left behind.
	c.drop(machineKey, twinKey, setKey, twinSetKey)
	c.mustSettle()
	c.wantKinds("AWSCluster Cluster OtherMachine")
}

func TestAPairsOwnUnreadableKindIsNotTakenForAbsent(t *testing.T) {
	for reason, err := range map[string]error{
		conditions.ClusterAPINotInstalled: errNoCRD, conditions.ClusterAPIUnreadable: errForbidden, "": errPassing,
	} {
		for name, missing := range map[string][]string{
			"both sides": nil, "no twins": {twinKey, twinSetKey}, "only twins": {machineKey, setKey},
		} {
			t.Run(fmt.Sprint(name, ", ", reason), func(t *testing.T) {
				c := newTwoClouds(t)
				c.mustSettle()
				c.drop(missing...)
				c.failing["AWSMachine"], c.failing["AWSMachineTemplate"] = err, err
				c.writes = nil
				if got := c.settle(); errors.Is(got, errPassing) != errors.Is(err, errPassing) {
					t.Errorf("the last passes returned %v", got)
				}
				for _, w := range c.writes {
					key := storeKey(w.Target())
					if w.Verb != rules.PatchStatus || !slices.Contains([]string{machineKey, setKey}, key) {
						t.Errorf("%s was written, with verb %d", key, w.Verb)
					}
				}
				if reason != "" && c.objects[machineKey] != nil {
					c.wantSynchronized(machineKey, reason)
					c.wantSynchronized(setKey, reason)
				}
			})
		}
	}
}

func getStored[T rules.Object](c *twoClouds, kind, name string) (none T, _ error) {
	if err := c.failing[kind]; err != nil {
		return none, err
	}
	if o, ok := c.objects[kind+"/"+name]; ok {
		return o.(T), nil
	}
	return none, apierrors.NewNotFound(schema.GroupResource{Resource: kind}, name)
}

func listStored[T rules.Object](c *twoClouds, kind string) (all []T) {
	for _, key := range slices.Sorted(maps.Keys(c.objects)) {
		if strings.HasPrefix(key, kind+"/") {
			all = append(all, c.objects[key].(T))
		}
	}
	return all
}

func (c *twoClouds) Machine(_ context.Context, key types.NamespacedName) (*machinev1.Machine, error) {
	return getStored[*machinev1.Machine](c, "Machine", key.Name)
}

func (c *twoClouds) MachineSet(_ context.Context, key types.NamespacedName) (*machinev1.MachineSet, error) {
	return getStored[*machinev1.MachineSet](c, "MachineSet", key.Name)
}

func (c *twoClouds) AllMachines(context.Context, string) ([]*machinev1.Machine, error) {
	return listStored[*machinev1.Machine](c, "Machine"), nil
}

func (c *twoClouds) Twin(_ context.Context, name string) (*clusterv1.Machine, error) {
	return getStored[*clusterv1.Machine](c, "twin", name)
}

func (c *twoClouds) TwinSet(_ context.Context, name string) (*clusterv1.MachineSet, error) {
	return getStored[*clusterv1.MachineSet](c, "twinSet", name)
}

func (c *twoClouds) AllTwins(context.Context) ([]*clusterv1.Machine, error) {
	return listStored[*clusterv1.Machine](c, "twin"), nil
}

func (c *twoClouds) Cluster(_ context.Context, name string) (*clusterv1.Cluster, error) {
	return getStored[*clusterv1.Cluster](c, "Cluster", name)
}

func (c *twoClouds) Infra(_ context.Context, kind schema.GroupVersionKind, name string) (*convert.Infra, error) {
	return getStored[*convert.Infra](c, kind.Kind, name)
}

func (c *twoClouds) Infras(
	_ context.Context, kind schema.GroupVersionKind, with map[string]string,
) ([]*convert.Infra, error) {
	if err := c.failing[kind.Kind]; err != nil {
		return nil, err
	}
	return slices.DeleteFunc(listStored[*convert.Infra](c, kind.Kind), func(i *convert.Infra) bool {
		return !labels.SelectorFromSet(with).Matches(labels.Set(i.Labels))
	}), nil
}

func (c *twoClouds) Write(_ context.Context, w rules.Write) error {
	c.writes = append(c.writes, w)
	o := w.To
	switch w.Verb {
	case rules.Create:
		o.SetUID(types.UID(storeKey(o)))
	case rules.Delete:
		o = w.From.DeepCopyObject().(rules.Object)
		o.SetDeletionTimestamp(new(metav1.Unix(1e9, 0)))
	}
	c.put(o)
	if o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 {
		c.drop(storeKey(o))
	}
	return nil
}

func (*twoClouds) UserData(context.Context, types.NamespacedName) (*corev1.Secret, error) {
	return &corev1.Secret{Data: map[string][]byte{"value": []byte("#cloud-config")}}, nil
}

func (*twoClouds) MachinesWithProviderID(context.Context, string) ([]*machinev1.Machine, error) {
	return nil, nil
}

func (*twoClouds) Platform(context.Context) (cloud.Platform, error)      { return cloud.Platform{}, nil }
func (*twoClouds) HasControlPlane(context.Context, string) (bool, error) { return true, nil }
func (*twoClouds) NamespaceOrCRDDeleted(context.Context, rules.Object) (bool, error) {
	return false, nil
}
func (*twoClouds) Event(runtime.Object, string, string, string) {}
