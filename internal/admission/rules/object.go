package rules

import (
	"cmp"
	"encoding/json"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
)

// usualNamespace is assumed for a file that names no namespace.
const usualNamespace = "openshift-machine-api"

// An object is a Machine, or a MachineSet seen as the Machines that it makes.
type object struct {
	meta metav1.ObjectMeta
	// set is nil for a Machine.
	set *machinev1.MachineSet

	// These fields describe the Machine. root is the path to its metadata and spec within the object.
	root   string
	name   string
	labels map[string]string
	spec   machinev1.MachineSpec
}

// read decodes an object. The findings are its fields, outside the providerSpec, that are unknown
// or of the wrong type.
func read(kind Kind, raw []byte) (*object, cloud.Findings) {
	if kind == Machine {
		m, found := cloud.Read[machinev1.Machine](raw)
		o := &object{meta: m.ObjectMeta, name: nameOf(m.ObjectMeta), labels: m.Labels, spec: m.Spec}
		return o, withObjectPaths(found)
	}
	set, found := cloud.Read[machinev1.MachineSet](raw)
	return &object{
		meta: set.ObjectMeta, set: set, root: "spec.template.",
		name: generatedName(cmp.Or(nameOf(set.ObjectMeta), "set") + "-"), labels: set.Spec.Template.Labels,
		spec: set.Spec.Template.Spec,
	}, withObjectPaths(found)
}

// withObjectPaths undoes cloud.Read's assumption that it read a providerSpec. It also drops
// the warnings about fields that "kubectl get" writes, and the object's author did not.
func withObjectPaths(found cloud.Findings) (kept cloud.Findings) {
	for _, f := range found {
		f.Path = strings.TrimPrefix(strings.TrimPrefix(f.Path, cloud.SpecPath), ".")
		f.Original = nil
		exported := strings.HasPrefix(f.Path, "status.") || strings.HasSuffix(f.Path, ".metadata.creationTimestamp")
		if f.Severity == cloud.SeverityError || !exported {
			kept = append(kept, f)
		}
	}
	return kept
}

func nameOf(meta metav1.ObjectMeta) string {
	if meta.Name == "" && meta.GenerateName != "" {
		return generatedName(meta.GenerateName)
	}
	return meta.Name
}

// generatedName returns a name of the length that the API server would generate from base.
func generatedName(base string) string { return base[:min(len(base), 58)] + "xxxxx" }

func (o *object) providerSpec() json.RawMessage {
	if value := o.spec.ProviderSpec.Value; value != nil {
		return value.Raw
	}
	return nil
}

// specPath is the whole path of a field below providerSpec.value.
func (o *object) specPath(field string) string { return o.wholePath(cloud.SpecPath + "." + field) }

// wholePath turns the path of a provider's finding into a path from the object's root.
func (o *object) wholePath(path string) string {
	switch {
	case strings.HasPrefix(path, cloud.SpecPath):
		return o.root + "spec." + path
	case path == "metadata.name":
		return path // A set's Machines are named after it.
	}
	return o.root + path
}

func (o *object) candidate() cloud.Candidate {
	namespace := cmp.Or(o.meta.Namespace, usualNamespace)
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: o.labels}, Spec: o.spec}
	return cloud.Candidate{
		Machine: cloud.Machine{
			Namespace: namespace, Name: o.name, Owner: cloud.Owner(namespace, o.name),
			ClusterID: o.labels[machinev1.MachineClusterIDLabel], Role: o.labels[mapi.RoleLabel],
			Set:          o.labels[mapi.SetLabel],
			ProviderSpec: o.providerSpec(),
		},
		ControlPlane: mapi.IsControlPlane(m, nil),
	}
}
