package console

import (
	"regexp"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/machine/launchrecord"
)

const hidden = "(hidden)"

var (
	secretWords = []string{
		"secret", "passw", "passphrase", "token", "credential", "connectionstring", "lastapplied",
		"userdata", "customdata", "ignition", "cloudinit", "script",
		"privatekey", "apikey", "accesskey", "accountkey", "rawkey", "sharedkey", "encryptedkey",
	}
	// noise is what a name's spelling adds, and words that merely contain a secret one.
	noise = strings.NewReplacer("-", "", "_", "", ".", "", "description", " ", "subscription", " ")
	// secretValue matches a key, or a copy of a manifest as deployment tools keep
	// in annotations of their own.
	secretValue = regexp.MustCompile(`PRIVATE KEY-----|providerSpec"?:|gcpMetadata"?:`)
	// A URL's user and query can hold a password or a signature.
	urlUser  = regexp.MustCompile(`(://)[^/@\s"]+@`)
	urlQuery = regexp.MustCompile(`(://[^?\s"]+\?)[^\s"]+`)
)

// secretName reports whether a field, annotation, label or tag of that name may
// hold a secret. It runs on every label of a fleet, where a pattern is too slow.
func secretName(name string) bool {
	name = noise.Replace(strings.ToLower(name))
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) })
}

// manifest returns an object as YAML, without whatever may be a secret. It works
// on untyped values, for a providerSpec can hold fields that no type has.
func manifest(kind string, object client.Object) (string, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(withoutLaunchedSpec(object))
	if err != nil {
		return "", err
	}
	fields["apiVersion"], fields["kind"] = machinev1.GroupVersion.String(), kind
	out, err := yaml.Marshal(redact(fields, false))
	return string(out), err
}

// withoutLaunchedSpec drops the launch record's copy of the providerSpec, which is text
// that redact cannot look into. A record that cannot be read is hidden whole.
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

// redact hides all of a value that is under a secret's name, and otherwise the
// parts of it that are.
func redact(value any, secret bool) any {
	switch v := value.(type) {
	case nil, bool:
		return v
	case []any:
		for n := range v {
			v[n] = redact(v[n], secret)
		}
		return v
	case map[string]any:
		redactFields(v, secret)
		return v
	case string:
		if !secret {
			return redactText(v)
		}
	}
	if secret {
		return hidden
	}
	return value
}

func redactFields(fields map[string]any, secret bool) {
	// Tags and metadata are lists of {name, value} or {key, value}.
	name, _ := fields["name"].(string)
	key, _ := fields["key"].(string)
	secretPair := secretName(name + " " + key)
	for field, value := range fields {
		_, text := value.(string)
		if secret && text && (field == "name" || field == "namespace" || field == "key") {
			// What a secret is called is no secret.
			continue
		}
		// The guest reads GCP's metadata, so any entry may be for its eyes only.
		fields[field] = redact(value, secret || secretName(field) ||
			strings.EqualFold(field, "gcpMetadata") || secretPair && field == "value")
	}
}

func redactText(text string) string {
	if secretValue.MatchString(text) {
		return hidden
	}
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(text, "${1}"+hidden+"@"), "${1}"+hidden)
}

// redactLabel returns a label as name=value.
func redactLabel(name, value string) string {
	if secretName(name) {
		value = hidden
	}
	return name + "=" + value
}
