package sim

import (
	"encoding/json"
	"slices"
	"sync"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/sim/apimodel"
)

const (
	setName     = "set"
	copyName    = "copy"
	defaultZone = "east"
)

func (w *world) newMachine(name string) *machinev1.Machine {
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, Labels: map[string]string{machinev1.MachineClusterIDLabel: clusterID},
	}}
	setSpec(&m.Spec, providerSpec{Kind: w.flavour.SpecKind, Type: "small", Zone: defaultZone, Credentials: "main"})
	return m
}

func (w *world) newSet(replicas int32) *machinev1.MachineSet {
	m := w.newMachine(setName)
	set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: setName}}
	m.Labels[mapi.SetLabel] = setName
	set.Spec.Replicas, set.Spec.Selector.MatchLabels = &replicas, m.Labels
	set.Spec.Template.Labels, set.Spec.Template.Spec = m.Labels, m.Spec
	return set
}

func setSpec(spec *machinev1.MachineSpec, s providerSpec) {
	raw, _ := json.Marshal(s) // it holds only strings
	spec.ProviderSpec.Value = &runtime.RawExtension{Raw: raw}
}

// decodedSpecs spares every pass the decoding of one of a few specs.
var decodedSpecs sync.Map

func decodeSpec(raw []byte) providerSpec {
	if s, ok := decodedSpecs.Load(string(raw)); ok {
		return s.(providerSpec)
	}
	var s providerSpec
	must(json.Unmarshal(raw, &s))
	decodedSpecs.Store(string(raw), s)
	return s
}

// edit changes an object's metadata or spec, if the object exists.
func edit[P apimodel.Object](kind *apimodel.Kind[P], name string, change func(P)) {
	rewrite(kind, kind.Patch, name, change)
}

// editStatus is edit for its status.
func editStatus[P apimodel.Object](kind *apimodel.Kind[P], name string, change func(P)) {
	rewrite(kind, kind.PatchStatus, name, change)
}

func rewrite[P apimodel.Object](
	kind *apimodel.Kind[P], patch func(from, to P) (P, error), name string, change func(P),
) {
	if old, err := kind.Get(name); err == nil {
		next := apimodel.Copy(old)
		change(next)
		must(errorOf(patch(old, next)))
	}
}

func remove[P apimodel.Object](kind *apimodel.Kind[P], name string) {
	if o, err := kind.Get(name); err == nil {
		must(kind.Delete(o))
	}
}

func hasFinalizer(m *machinev1.Machine) bool {
	return m != nil && slices.Contains(m.Finalizers, machinev1.MachineFinalizer)
}

// recordOf returns a Machine's launch record, which is zero if it has none.
func recordOf(m *machinev1.Machine) launchrecord.Record {
	record, _ := launchrecord.Decode(m.Annotations[launchrecord.Annotation])
	return record
}

func phaseOf(m *machinev1.Machine) string { return ptr.Deref(m.Status.Phase, "") }

func conditionOf(m *machinev1.Machine, t machinev1.ConditionType) machinev1.Condition {
	return conditions.Get(m.Status.Conditions, t)
}

// ours says who has authority without asking the code under test.
func ours(spec, status machinev1.MachineAuthority) bool {
	return status == machinev1.MachineAuthorityMachineAPI ||
		status == "" && spec != machinev1.MachineAuthorityClusterAPI
}

func machineIsOurs(m *machinev1.Machine) bool {
	if _, mirrors := m.Annotations[authority.NewMirrorAnnotation]; mirrors && m.Status.AuthoritativeAPI == "" {
		return false
	}
	return ours(m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI)
}

func setIsOurs(s *machinev1.MachineSet) bool {
	return ours(s.Spec.AuthoritativeAPI, s.Status.AuthoritativeAPI)
}

// instanceOf returns the instance that the ledger says is a Machine's, or nil.
func (w *world) instanceOf(m *machinev1.Machine) *cloudsim.Instance {
	id := providerIDOf(m)
	return w.cloud.newest(func(i *cloudsim.Instance) bool {
		return inCluster(i) && i.Name == m.Name && (id == "" || id == i.ProviderID)
	})
}

// trespasses reports whether a Machine names an instance that was never its own.
func (w *world) trespasses(m *machinev1.Machine) bool {
	return providerIDOf(m) != "" && w.instanceOf(m) == nil
}
