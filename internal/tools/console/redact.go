package console

import (
	"regexp"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

const hidden = "(hidden)"

var (
	secretWords = []string{
		"secret", "passw", "passphrase", "token", "credential", "connectionstring", "lastapplied",
		"userdata", "customdata", "ignition", "cloudinit", "script",
		"privatekey", "apikey", "accesskey", "accountkey", "rawkey", "sharedkey", "encryptedkey",
	}
	// nameNormaliser removes separators from a name, and words that merely contain a secret word, as
	// "description" contains "script".
	nameNormaliser = strings.NewReplacer("-", "", "_", "", ".", "", "description", " ", "subscription", " ")
	// A URL's user and query can contain a password or a signature.
	urlUser  = regexp.MustCompile(`(://)[^/@\s"]+@`)
	urlQuery = regexp.MustCompile(`(://[^?\s"]+\?)[^\s"]+`)
)

// isSecretName reports whether a field, annotation, label or tag of that name may contain a secret. It runs
// on every label of a fleet, where a regular expression would be too slow.
func isSecretName(name string) bool {
	name = nameNormaliser.Replace(strings.ToLower(name))
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) })
}

// A redactor hides whatever may be a secret in the objects that the page shows.
type redactor struct {
	// secretFields are the names of the clouds' fields that are secret although their names do not say so.
	// They are hidden wherever they occur, so a providerSpec with a wrong kind is safe too.
	secretFields []string
	// secretText matches a private key, or a copy of a manifest such as deployment tools keep in annotations.
	secretText *regexp.Regexp
}

func newRedactor(providers cloud.Providers) redactor {
	var fields []string
	patterns := []string{`PRIVATE KEY-----`, `providerSpec"?:`}
	for _, p := range providers {
		for _, path := range p.Traits().Fields.Secret {
			field := path[strings.LastIndex(path, ".")+1:]
			fields = append(fields, field)
			patterns = append(patterns, regexp.QuoteMeta(field)+`"?:`)
		}
	}
	return redactor{secretFields: fields, secretText: regexp.MustCompile(strings.Join(patterns, "|"))}
}

func (r redactor) isSecretField(name string) bool {
	return isSecretName(name) ||
		slices.ContainsFunc(r.secretFields, func(field string) bool { return strings.EqualFold(field, name) })
}

// manifest returns an object as YAML, without whatever may be a secret. It works on untyped values, because a
// providerSpec can have fields that no Go type has.
func (r redactor) manifest(kind string, object client.Object) (string, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(withoutLaunchedSpec(object))
	if err != nil {
		return "", err
	}
	fields["apiVersion"], fields["kind"] = machinev1.GroupVersion.String(), kind
	out, err := yaml.Marshal(r.redact(fields, false))
	return string(out), err
}

// withoutLaunchedSpec drops the launch record's copy of the providerSpec, because the record is a string that
// redact cannot look into. A record that cannot be decoded is hidden whole.
func withoutLaunchedSpec(object client.Object) client.Object {
	value, found := object.GetAnnotations()[launchrecord.Annotation]
	if !found {
		return object
	}
	shown := hidden
	if record, err := launchrecord.Decode(value); err == nil {
		record.Spec = nil
		shown = record.Encode()
	}
	object = object.DeepCopyObject().(client.Object)
	object.GetAnnotations()[launchrecord.Annotation] = shown
	return object
}

// redact hides the whole value if secret is true, and otherwise only the parts that may be secrets.
func (r redactor) redact(value any, secret bool) any {
	switch v := value.(type) {
	case nil, bool:
		return v
	case []any:
		for n := range v {
			v[n] = r.redact(v[n], secret)
		}
		return v
	case map[string]any:
		r.redactFields(v, secret)
		return v
	case string:
		if !secret {
			return r.redactText(v)
		}
	}
	if secret {
		return hidden
	}
	return value
}

func (r redactor) redactFields(fields map[string]any, secret bool) {
	// Tags and metadata are lists of {name, value} or {key, value}.
	name, _ := fields["name"].(string)
	key, _ := fields["key"].(string)
	secretPair := isSecretName(name + " " + key)
	for field, value := range fields {
		_, isText := value.(string)
		identifies := field == "name" || field == "namespace" || field == "key"
		if secret && isText && identifies {
			// The name of a secret is not itself secret.
			continue
		}
		valueOfSecretPair := secretPair && field == "value"
		fields[field] = r.redact(value, secret || valueOfSecretPair || r.isSecretField(field))
	}
}

func (r redactor) redactText(text string) string {
	if r.secretText.MatchString(text) {
		return hidden
	}
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(text, "${1}"+hidden+"@"), "${1}"+hidden)
}

// redactLabel returns a label as name=value, with the value hidden if the name suggests a secret.
func redactLabel(name, value string) string {
	if isSecretName(name) {
		value = hidden
	}
	return name + "=" + value
}
