// Package newset writes the manifests of "muster new machineset". It is pure. starter.go has the commented set to
// start from, and copy.go has the copy of an existing set.
package newset

import (
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	admissionrules "github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
)

// Placeholder matches what a user must replace in a starter. No label or name can hold angle brackets, so a
// starter that is applied as it stands launches nothing.
var Placeholder = regexp.MustCompile(`<REPLACE_[A-Z_]+>`)

//go:embed starter.yaml.tmpl
var starterText string

// A Request says what the new set is to be.
type Request struct {
	// Name may be empty for a starter, which then has a placeholder.
	Name string
	// Replicas is nil for one Machine in a starter, and for the source's count in a copy.
	Replicas  *int32
	Providers cloud.Providers
}

// Starter returns a commented MachineSet for the cloud of that name, with placeholders for what only the user knows.
func (r Request) Starter(cloudName, namespace string) (string, error) {
	provider := r.Providers.Named(strings.ToLower(cloudName))
	if provider == nil {
		return "", fmt.Errorf("there is no cloud %q: use %s", cloudName, r.Providers.Names())
	}
	if validation.IsDNS1123Label(namespace) != nil {
		return "", fmt.Errorf("%q is not a namespace: use up to 63 lower-case letters, digits and dashes", namespace)
	}
	name := r.Name
	if name == "" {
		name = "<REPLACE_NAME>"
	}
	traits := provider.Traits()
	var text strings.Builder
	// The names are quoted, because YAML would read some of them, such as "on", as another type.
	err := template.Must(template.New("starter").Parse(starterText)).Execute(&text, struct {
		Cloud, Name, Namespace string
		Replicas               int32
		ProviderSpec           []string
	}{
		traits.Name, strconv.Quote(name), strconv.Quote(namespace), ptr.Deref(r.Replicas, 1),
		strings.Split(strings.TrimSpace(traits.StarterSpec), "\n"),
	})
	if err != nil || r.Name == "" {
		return text.String(), err
	}
	if err := r.checkName(); err != nil {
		return "", err
	}
	manifest, err := yaml.YAMLToJSON([]byte(text.String()))
	if err != nil {
		return "", err
	}
	return text.String(), r.checkNameInCloud(manifest)
}

// checkName refuses a name that cannot be both a set's name and the value of the label that selects its Machines.
func (r Request) checkName() error {
	if validation.IsDNS1123Subdomain(r.Name) != nil || len(r.Name) > validation.LabelValueMaxLength {
		return fmt.Errorf("%q cannot name a set: use up to 63 lower-case letters, digits, dashes and dots, "+
			"with a letter or digit at each end", r.Name)
	}
	return nil
}

// checkNameInCloud refuses a set whose Machines would get names that its cloud does not accept.
func (r Request) checkNameInCloud(manifest []byte) error {
	for _, f := range (admissionrules.Rules{Providers: r.Providers}).Lint(admissionrules.MachineSet, manifest) {
		if f.Path == "metadata.name" && f.Severity == cloud.SeverityError {
			return fmt.Errorf("%q cannot name a set in this cloud: %s", r.Name, f.Message)
		}
	}
	return nil
}
