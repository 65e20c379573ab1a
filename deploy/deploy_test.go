package deploy_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster/muster/deploy"
	"github.com/muster/muster/test/testenv"
)

type crd = apiextensionsv1.CustomResourceDefinition

func TestCRDsAcceptAndKeepWhatOpenShiftsDo(t *testing.T) {
	files := map[string]string{
		"Machine":            "machines-TechPreviewNoUpgrade",
		"MachineSet":         "machinesets-TechPreviewNoUpgrade",
		"MachineHealthCheck": "machinehealthchecks",
	}
	crds := documents[crd](t, bytes.TrimSuffix(deploy.CRDs(), deploy.MusterCRDs()))
	if len(crds) != len(files) {
		t.Fatalf("got %d CRDs, want %d", len(crds), len(files))
	}
	for _, ours := range crds {
		t.Run(ours.Spec.Names.Kind, func(t *testing.T) {
			theirs := openShiftCRD(t, files[ours.Spec.Names.Kind])
			ourProse, theirProse := takeProse(&ours), takeProse(&theirs)
			if ours.Name != theirs.Name {
				t.Errorf("name is %s, want %s", ours.Name, theirs.Name)
			}
			if diff := cmp.Diff(theirs.Spec, ours.Spec); diff != "" {
				t.Errorf("the CRDs differ (-OpenShift +ours):\n%s", diff)
			}
			for path, text := range ourProse {
				switch {
				case path == ".apiVersion" || path == ".kind" || path == ".metadata": // Kubernetes describes these
				case text == "" && !strings.HasSuffix(path, "[]"):
					t.Errorf("%s has no description for kubectl explain", path)
				case text != "" && text == theirProse[path]:
					t.Errorf("%s repeats OpenShift's words", path)
				}
			}
		})
	}
}

func TestMustersKindsDocumentEveryField(t *testing.T) {
	crds := documents[crd](t, deploy.MusterCRDs())
	for _, c := range crds {
		for path, text := range takeProse(&c) {
			if text == "" && path != ".metadata" && !strings.HasSuffix(path, "[]") {
				t.Errorf("%s%s has no description for kubectl explain", c.Spec.Names.Kind, path)
			}
		}
	}
}

func TestEveryGeneratedCRDIsPrinted(t *testing.T) {
	for pattern, printed := range map[string][]byte{"crds/*": deploy.CRDs(), "crds/muster.dev_*": deploy.MusterCRDs()} {
		files, err := filepath.Glob(pattern)
		if got := len(documents[crd](t, printed)); err != nil || got != len(files) {
			t.Errorf("%d CRDs are printed for %v (%v)", got, files, err)
		}
	}
}

func TestMachineColumnsShowStateAndNodeWithoutWide(t *testing.T) {
	columns := map[int32][]string{}
	for _, c := range documents[crd](t, deploy.CRDs())[0].Spec.Versions[0].AdditionalPrinterColumns {
		columns[c.Priority] = append(columns[c.Priority], c.Name)
	}
	want := map[int32][]string{
		0: {"Phase", "State", "Type", "Region", "Zone", "Node", "Age", "Status"},
		1: {"ProviderID", "Message"},
	}
	if diff := cmp.Diff(want, columns); diff != "" {
		t.Errorf("columns by priority (-want +got):\n%s", diff)
	}
}

// takeProse removes what only people read, and returns it by path.
func takeProse(c *crd) map[string]string {
	prose := map[string]string{}
	for n := range c.Spec.Versions {
		c.Spec.Versions[n].AdditionalPrinterColumns = nil
		takeSchemaProse(c.Spec.Versions[n].Schema.OpenAPIV3Schema, "", prose)
	}
	return prose
}

func takeSchemaProse(s *apiextensionsv1.JSONSchemaProps, path string, prose map[string]string) {
	prose[path], s.Description = s.Description, ""
	for n := range s.XValidations {
		rule := &s.XValidations[n]
		prose[path+": "+rule.Rule], rule.Message = rule.Message, ""
	}
	for name, property := range s.Properties {
		takeSchemaProse(&property, path+"."+name, prose)
		s.Properties[name] = property
	}
	if s.Items != nil {
		takeSchemaProse(s.Items.Schema, path+"[]", prose)
	}
}

func openShiftCRD(t *testing.T, name string) crd {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testenv.ModuleDir(t, "github.com/openshift/api"),
		"machine/v1beta1/zz_generated.crd-manifests/0000_10_machine-api_01_"+name+".crd.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return documents[crd](t, data)[0]
}

func documents[T any](t *testing.T, data []byte) []T {
	t.Helper()
	var all []T
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
		var document T
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, document)
	}
}
