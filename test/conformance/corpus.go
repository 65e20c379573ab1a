package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/test/testenv"
)

// A Manifest is a Machine or a MachineSet that a user saved.
type Manifest struct {
	// File is the base name of the file that holds it.
	File string
	// Machine is the Machine, or one that the MachineSet would create under its own name.
	Machine cloud.Machine
}

// Corpus returns users' manifests whose providerSpec the provider reads, in a stable
// order. It skips the test when the corpus is absent, and fails it when none match.
func Corpus(t *testing.T, p cloud.Provider) []Manifest {
	t.Helper()
	manifests := readManifests(t, testenv.Shared(t, "corpus"), p)
	if len(manifests) == 0 {
		t.Fatalf("the corpus has no %s", p.Traits().SpecKind)
	}
	return manifests
}

func readManifests(t *testing.T, dir string, p cloud.Provider) []Manifest {
	t.Helper()
	files, err := os.ReadDir(dir)
	must(t, err)
	var manifests []Manifest
	for _, file := range files {
		if !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(file.Name())) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		must(t, err)
		for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
			var o object
			if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("%s: %v", file.Name(), err)
			}
			for _, m := range o.machines() {
				if (cloud.Providers{p}).ForSpec(m.ProviderSpec) != nil {
					manifests = append(manifests, Manifest{File: file.Name(), Machine: m})
				}
			}
		}
	}
	return manifests
}

// object is a Machine, a MachineSet or a list. It goes by shape, because the items
// of a typed list need not state their kind.
type object struct {
	Metadata metav1.ObjectMeta
	Items    []object
	Spec     struct {
		ProviderSpec struct{ Value json.RawMessage }
		Template     *object
	}
}

func (o object) machines() []cloud.Machine {
	var machines []cloud.Machine
	for _, item := range o.Items {
		machines = append(machines, item.machines()...)
	}
	source := cmp.Or(o.Spec.Template, &o)
	if source.Spec.ProviderSpec.Value == nil {
		return machines
	}
	const prefix = "machine.openshift.io/cluster-api-"
	namespace, labels := cmp.Or(o.Metadata.Namespace, Namespace), source.Metadata.Labels
	return append(machines, cloud.Machine{
		Namespace: namespace, Name: o.Metadata.Name, Owner: cloud.Owner(namespace, o.Metadata.Name),
		ClusterID: labels[prefix+"cluster"], Role: labels[prefix+"machine-role"], Set: labels[prefix+"machineset"],
		ProviderSpec: source.Spec.ProviderSpec.Value,
	})
}
