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

const (
	usualNamespace = "openshift-machine-api"
)

// An object is a Machine, or a MachineSet seen as the Machines that it makes.
type object struct {
	meta metav1.ObjectMeta
	// set is nil for a Machine.
	set *machinev1.MachineSet

	// These describe the Machine; root is the path to its metadata and spec.
	root   string
	name   string
	labels map[string]string
	spec   machinev1.MachineSpec
}

// read finds fields that are unknown or of the wrong type, outside the providerSpec.
func read(kind Kind, raw []byte) (*object, cloud.Findings) {
	if kind == Machine {
		m, found := cloud.Read[machinev1.Machine](raw)
		return &object{meta: m.ObjectMeta, name: nameOf(m.ObjectMeta), labels: m.Labels, spec: m.Spec}, fromRoot(found)
	}
	set, found := cloud.Read[machinev1.MachineSet](raw)
	return &object{
		meta: set.ObjectMeta, set: set, root: "spec.template.",
		name: generated(cmp.Or(nameOf(set.ObjectMeta), "set") + "-"), labels: set.Spec.Template.Labels,
		spec: set.Spec.Template.Spec,
	}, fromRoot(found)
}

// fromRoot takes cloud.Read's prefix off its paths, and drops the warnings about
// what an export wrote rather than the author.
func fromRoot(found cloud.Findings) (kept cloud.Findings) {
	for _, f := range found {
		f.Path = strings.TrimPrefix(strings.TrimPrefix(f.Path, cloud.SpecPath), ".")
		exported := strings.HasPrefix(f.Path, "status.") || strings.HasSuffix(f.Path, ".metadata.creationTimestamp")
		if f.Severity == cloud.SeverityError || !exported {
			kept = append(kept, f)
		}
	}
	return kept
}

func nameOf(meta metav1.ObjectMeta) string {
	if meta.Name == "" && meta.GenerateName != "" {
		return generated(meta.GenerateName)
	}
	return meta.Name
}

// generated is as long as a name that the API server would generate.
func generated(base string) string { return base[:min(len(base), 58)] + "xxxxx" }

func (o *object) providerSpec() json.RawMessage {
	if value := o.spec.ProviderSpec.Value; value != nil {
		return value.Raw
	}
	return nil
}

// specPath is the whole path of a field below providerSpec.value.
func (o *object) specPath(field string) string { return o.wholePath(cloud.SpecPath + "." + field) }

// wholePath is where a provider's finding lies in the object.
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
	return cloud.Candidate{
		Machine: cloud.Machine{
			Namespace: namespace, Name: o.name, Owner: cloud.Owner(namespace, o.name),
			ClusterID: o.labels[machinev1.MachineClusterIDLabel], Role: o.labels[mapi.RoleLabel],
			Set:          o.labels[mapi.SetLabel],
			ProviderSpec: o.providerSpec(),
		},
		ControlPlane: mapi.IsControlPlane(&machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: o.labels},
			Spec: o.spec}, nil),
	}
}
