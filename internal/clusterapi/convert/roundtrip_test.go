package convert

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

func unblocked(t rapid.TB, found cloud.Findings) {
	t.Helper()
	if err := found.Err(); err != nil {
		t.Fatal(err)
	}
}

func same[T any](t rapid.TB, what string, want, got T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, append(options, cmpopts.EquateEmpty())...); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

var (
	// exceptRecords leaves out Muster's own bookkeeping.
	exceptRecords = cmp.Transformer("records", func(o metav1.ObjectMeta) []map[string]string {
		return []map[string]string{{o.Namespace: o.Name}, o.Labels,
			overlay(o.Annotations, nil, []string{KeysAnnotation})}
	})
	// equivalent also lets through the spelling that only a twin remembers.
	equivalent = cmp.Options{
		exceptRecords,
		cmpopts.SortSlices(func(a, b machinev1.LifecycleHook) bool { return a.Name < b.Name }),
		cmp.Comparer(func(a, b string) bool {
			return strings.Replace(a, "90s", "1m30s", 1) == strings.Replace(b, "90s", "1m30s", 1)
		}),
		cmp.Transformer("launch", func(p machinev1.ProviderSpec) cloud.InfraSpec {
			s := prod.cloudInput("a", mapiBody{spec: machinev1.MachineSpec{ProviderSpec: p}})
			infra, _ := s.ToInfra(s.machine, s.context)
			return infra
		}),
	}
)

func TestAMachineComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMachine(t)
		original := m.DeepCopy()
		twin, infra, found := prod.MachineToCAPI(m, nil, nil)
		unblocked(t, found)
		if faults := apivalidation.ValidateObjectMeta(&twin.ObjectMeta, true, apivalidation.NameIsDNSSubdomain,
			field.NewPath("metadata")); faults != nil {
			t.Fatal(faults)
		}
		fresh, found := prod.MachineFromCAPI(twin, infra, nil)
		unblocked(t, found)
		same(t, "without the original", m, fresh, equivalent)

		back, _ := prod.MachineFromCAPI(twin, infra, m)
		same(t, "over the original", m, back, exceptRecords)
		again, infraAgain, _ := prod.MachineToCAPI(back, twin, infra)
		same(t, "the Machine, once more", twin, again)
		same(t, "the InfraMachine, once more", infra, infraAgain)
		settled, _ := prod.MachineFromCAPI(again, infraAgain, back)
		same(t, "back once more", back, settled)
		same(t, "the input", original, m)
	})
}

func TestASetComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSet(t)
		twin, template, found := prod.SetToCAPI(s, nil, nil)
		unblocked(t, found)
		if faults := twin.Validate(); len(faults) > 0 {
			t.Fatal(faults)
		}
		fresh, found := prod.SetFromCAPI(twin, template, nil)
		unblocked(t, found)
		same(t, "without the original", s, fresh, equivalent)
		back, _ := prod.SetFromCAPI(twin, template, s)
		same(t, "over the original", s, back, exceptRecords)
		again, templateAgain, _ := prod.SetToCAPI(back, twin, template)
		same(t, "the set, once more", twin, again)
		same(t, "the template, once more", template, templateAgain)

		// Each set must know the mirrors of the Machines that the other makes.
		mirrored, _, _ := prod.MachineToCAPI(mapi.NewMachine(s), nil, nil)
		selector, _ := metav1.LabelSelectorAsSelector(&twin.Spec.Selector)
		if !selector.Matches(labels.Set(mirrored.Labels)) {
			t.Fatalf("%s does not select %v", selector, mirrored.Labels)
		}
		made := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: twin.Spec.Template.Labels,
			Annotations: twin.Spec.Template.Annotations}, Spec: twin.Spec.Template.Spec}
		made.Spec.InfrastructureRef = mirrored.Spec.InfrastructureRef
		m, found := prod.MachineFromCAPI(made, &Infra{Spec: machineSpecOf(template)},
			&machinev1.Machine{Spec: machinev1.MachineSpec{ProviderSpec: s.Spec.Template.Spec.ProviderSpec}})
		unblocked(t, found)
		same(t, "a Machine that Cluster API made", s.Spec.Template.Spec, m.Spec, equivalent)
		same(t, "its labels", s.Spec.Template.Labels, m.Labels)
		same(t, "its providerSpec's spelling", s.Spec.Template.Spec.ProviderSpec, m.Spec.ProviderSpec)
	})
}

func TestANativeMachineComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		native, infra := drawNative(t)
		m, found := prod.MachineFromCAPI(native, infra, nil)
		unblocked(t, found)
		settled, _ := prod.MachineFromCAPI(native, infra, m)
		same(t, "the mirror, once more", m, settled)

		back, infraBack, found := prod.MachineToCAPI(m, native, infra)
		unblocked(t, found)
		same(t, "the spec", native.Spec, back.Spec)
		same(t, "the InfraMachine's spec", infra.Spec, infraBack.Spec)
		same(t, "the labels", native.Labels,
			overlay(back.Labels, nil, []string{machinev1.MachineClusterIDLabel, mapi.RoleLabel, mapi.MachineTypeLabel}))
		same(t, "the annotations", native.Annotations,
			overlay(back.Annotations, nil, []string{KeysAnnotation, OriginsAnnotation}))
		again, _ := prod.MachineFromCAPI(back, infraBack, m)
		same(t, "after both hand-overs", m, again, exceptRecords)
	})
}

// Whatever one Machine is edited into, its twin ends as if it had been made afresh.
func TestAnEditLeavesNothingBehind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := drawMachine(t), drawMachine(t)
		twin, infra, _ := prod.MachineToCAPI(before, nil, nil)
		want, wantInfra, _ := prod.MachineToCAPI(after, nil, nil)
		got, gotInfra, _ := prod.MachineToCAPI(after, twin, infra)
		same(t, "the twin", want, got)
		same(t, "the InfraMachine", wantInfra, gotInfra)

		// The edit may also come just after a hand-over, before anything was copied back.
		want.Annotations[KeysAnnotation] = twin.Annotations[KeysAnnotation]
		back, _ := prod.MachineFromCAPI(want, wantInfra, before)
		same(t, "the former authority", after, back, equivalent)
	})
}

func TestEveryHookHoldsItsTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMachine(t)
		twin, _, _ := prod.MachineToCAPI(m, nil, nil)
		var want, got []string
		for _, hook := range m.Spec.LifecycleHooks.PreDrain {
			want = append(want, hook.Owner)
		}
		for key, owner := range twin.Annotations {
			if strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix) {
				got = append(got, owner)
			}
		}
		same(t, "the owners", slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	})
}
