package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/machineset/validity"
	"github.com/muster/muster/internal/shadow"
)

// A world is a healthy fleet, its cluster and its cloud account. Any call that could change something panics.
type world struct {
	cloud.Account
	machines  []*machinev1.Machine
	sets      []*machinev1.MachineSet
	instances []cloud.Instance
	kinds     []string
	// deniedVerb is the verb that the API server denies.
	deniedVerb string
	// confined is true if the API server lists Machines only in one namespace.
	confined bool
	actions  []shadow.Action

	onList             func(context.Context) error
	onCheckPermissions func(context.Context, cloud.Machine) []cloud.Check
	onPatch            func(name string) error

	permissionChecks, patches atomic.Int32
}

func newWorld(machines int) *world {
	w := &world{
		kinds:   []string{"Machine", "MachineSet"},
		onList:  func(context.Context) error { return nil },
		onPatch: func(string) error { return nil },
	}
	w.answer(cloud.Check{Subject: "launch", Verdict: cloud.Verdict{Outcome: cloud.Held}})
	labels := map[string]string{machinev1.MachineClusterIDLabel: "c"}
	set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "set"}}
	set.Spec.Template.Labels, set.Spec.Template.Spec = labels, specOf("m5.large", "keys")
	w.sets = append(w.sets, set)
	for n := range machines {
		id := fmt.Sprint("i-", n)
		m := &machinev1.Machine{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint("m", n), Labels: labels},
			Spec:       specOf("m5.large", "keys"),
			Status:     machinev1.MachineStatus{Phase: new(machinev1.PhaseRunning)},
		}
		m.Spec.ProviderID = new("aws:///us-east-1a/" + id)
		w.machines = append(w.machines, m)
		w.instances = append(w.instances,
			cloud.Instance{ID: id, ProviderID: *m.Spec.ProviderID, State: cloud.Running, Clusters: []string{"c"}})
	}
	return w
}

func specOf(instanceType, secret string) machinev1.MachineSpec {
	return rawSpec(fmt.Sprintf(`{"kind":"AWSMachineProviderConfig","instanceType":%q,"ami":{"id":"ami-1"},"keyName":"k",
		"subnet":{"id":"subnet-1"},"placement":{"region":"us-east-1"},"credentialsSecret":{"name":%q}}`,
		instanceType, secret))
}

func rawSpec(providerSpec string) (spec machinev1.MachineSpec) {
	spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(providerSpec)}
	return spec
}

// answer makes the cloud answer every check of permissions alike.
func (w *world) answer(checks ...cloud.Check) {
	w.onCheckPermissions = func(context.Context, cloud.Machine) []cloud.Check { return slices.Clone(checks) }
}

func (w *world) options() Options {
	return Options{
		Cluster: apiServer{w: w}, Namespace: "ns", InPod: true,
		Checker: validity.Checker{API: w, Accounts: w, Providers: providers.All(func(string) string { return "" })},
		Permissions: []Permission{
			{Verb: "patch", Group: machinev1.GroupName, Resource: "machines", Namespace: "ns"},
			{Verb: "watch", Resource: "nodes"},
		},
		Forecast: func(context.Context) (shadow.Forecast, error) { return shadow.Forecast{Actions: w.actions}, nil },
	}
}

func (w *world) preflight(t *testing.T) Report {
	t.Helper()
	report, err := Run(t.Context(), w.options())
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func (*world) Platform(context.Context) (cloud.Platform, error) { return cloud.Platform{}, nil }

func (*world) Secret(context.Context, cloud.SecretRef) (map[string][]byte, error) {
	return map[string][]byte{}, nil
}

func (w *world) Connect(_ context.Context, key cloud.AccountKey) (inventory.Connection, error) {
	if key.Credentials.Name != "keys" {
		return inventory.Connection{}, cloud.Errorf(cloud.Unauthorised, "no such Secret")
	}
	return inventory.Connection{Account: w}, nil
}

func (w *world) List(ctx context.Context, s cloud.Search) ([]cloud.Instance, error) {
	err := w.onList(ctx)
	return slices.DeleteFunc(slices.Clone(w.instances), func(i cloud.Instance) bool {
		return !slices.Contains(i.Clusters, s.ClusterID)
	}), err
}

func (w *world) Lookup(_ context.Context, refs []cloud.Ref) ([]cloud.Instance, error) {
	return slices.DeleteFunc(slices.Clone(w.instances), func(i cloud.Instance) bool {
		return !slices.ContainsFunc(refs, func(ref cloud.Ref) bool { return ref.Matches(i) })
	}), nil
}

func (*world) CheckTemplate(context.Context, cloud.Machine) []cloud.Check { return nil }

func (w *world) CheckPermissions(ctx context.Context, m cloud.Machine, _ *cloud.Instance) []cloud.Check {
	w.permissionChecks.Add(1)
	return w.onCheckPermissions(ctx, m)
}

type apiServer struct {
	client.Client
	w *world
}

func (s apiServer) RESTMapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{machinev1.GroupVersion})
	for _, kind := range s.w.kinds {
		mapper.Add(machinev1.GroupVersion.WithKind(kind), meta.RESTScopeNamespace)
	}
	return mapper
}

func (s apiServer) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	namespace := new(client.ListOptions).ApplyOptions(options).Namespace
	if namespace == "" && s.w.confined {
		return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("not in every namespace"))
	}
	switch list := list.(type) {
	case *machinev1.MachineList:
		for _, m := range s.w.machines {
			if namespace == "" || namespace == m.Namespace {
				list.Items = append(list.Items, *m.DeepCopy())
			}
		}
	case *machinev1.MachineSetList:
		for _, set := range s.w.sets {
			list.Items = append(list.Items, *set.DeepCopy())
		}
	}
	return nil
}

func (s apiServer) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	if key.Name != "ns" {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, key.Name)
	}
	return nil
}

func (s apiServer) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	switch review := object.(type) {
	case *authenticationv1.SelfSubjectReview:
		review.Status.UserInfo.Username = "muster"
	case *authorizationv1.SelfSubjectAccessReview:
		review.Status.Allowed = review.Spec.ResourceAttributes.Verb != s.w.deniedVerb
	default:
		panic("an object was created")
	}
	return nil
}

func (s apiServer) Patch(_ context.Context, m client.Object, _ client.Patch, options ...client.PatchOption) error {
	if len(new(client.PatchOptions).ApplyOptions(options).DryRun) == 0 {
		panic("a Machine was patched")
	}
	s.w.patches.Add(1)
	return s.w.onPatch(m.GetName())
}
