package console

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi/redact"
)

// A redactor hides whatever may be a secret in the objects that the page shows.
type redactor struct{ redact.Redactor }

func newRedactor(providers cloud.Providers) redactor {
	return redactor{redact.New(providers.SecretFields())}
}

// manifest returns an object as YAML, without whatever may be a secret. It works on untyped values, because a
// providerSpec can have fields that no Go type has.
func (r redactor) manifest(kind string, object client.Object) (string, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(withoutLaunchedSpec(object))
	if err != nil {
		return "", err
	}
	fields["apiVersion"], fields["kind"] = machinev1.GroupVersion.String(), kind
	out, err := yaml.Marshal(r.Tree(fields))
	return string(out), err
}

// withoutLaunchedSpec drops the launch record's copy of the providerSpec, because the record is a string that
// a redactor cannot look into. A record that cannot be decoded is hidden whole.
func withoutLaunchedSpec(object client.Object) client.Object {
	value, found := object.GetAnnotations()[launchrecord.Annotation]
	if !found {
		return object
	}
	shown := redact.Hidden
	if record, err := launchrecord.Decode(value); err == nil {
		record.Spec = nil
		shown = record.Encode()
	}
	object = object.DeepCopyObject().(client.Object)
	object.GetAnnotations()[launchrecord.Annotation] = shown
	return object
}

// redactLabel returns a label as name=value, with the value hidden if the name suggests a secret.
func redactLabel(name, value string) string {
	if redact.IsSecretName(name) {
		value = redact.Hidden
	}
	return name + "=" + value
}
