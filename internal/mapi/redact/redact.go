// Package redact hides whatever may be a secret in the objects that Muster shows, such as a password in a tag.
package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Hidden stands for a value that may be a secret.
const Hidden = "(hidden)"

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

// IsSecretName reports whether a field, annotation, label or tag of that name may contain a secret. It runs
// on every label of a fleet, where a regular expression would be too slow.
func IsSecretName(name string) bool {
	name = nameNormaliser.Replace(strings.ToLower(name))
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) })
}

// A Redactor hides whatever may be a secret in a value.
type Redactor struct {
	// secretFields are hidden wherever they occur, so a providerSpec with a wrong kind is safe too.
	secretFields []string
	// secretText matches a private key, or a copy of a manifest such as deployment tools keep in annotations.
	secretText *regexp.Regexp
}

// New returns a Redactor. secretPaths are the clouds' fields that are secret although their names do not say so.
func New(secretPaths []string) Redactor {
	var fields []string
	patterns := []string{`PRIVATE KEY-----`, `providerSpec"?:`}
	for _, path := range secretPaths {
		field := path[strings.LastIndex(path, ".")+1:]
		fields = append(fields, field)
		patterns = append(patterns, regexp.QuoteMeta(field)+`"?:`)
	}
	return Redactor{secretFields: fields, secretText: regexp.MustCompile(strings.Join(patterns, "|"))}
}

func (r Redactor) isSecretField(name string) bool {
	return IsSecretName(name) ||
		slices.ContainsFunc(r.secretFields, func(field string) bool { return strings.EqualFold(field, name) })
}

// Tree hides the secrets in decoded JSON, in place. Every object keeps its keys, and every list its length.
func (r Redactor) Tree(value any) any { return r.redact(value, false) }

// Value returns the value of a label, an annotation or a taint, as it may be shown.
func (r Redactor) Value(name, value string) string {
	if r.isSecretField(name) {
		return Hidden
	}
	return r.redactText(value)
}

// redact hides the whole value if secret is true, and otherwise only the parts that may be secrets.
func (r Redactor) redact(value any, secret bool) any {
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
		return Hidden
	}
	return value
}

func (r Redactor) redactFields(fields map[string]any, secret bool) {
	// Tags and metadata are lists of {name, value} or {key, value}.
	name, _ := fields["name"].(string)
	key, _ := fields["key"].(string)
	secretPair := IsSecretName(name + " " + key)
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

func (r Redactor) redactText(text string) string {
	if r.secretText.MatchString(text) {
		return Hidden
	}
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(text, "${1}"+Hidden+"@"), "${1}"+Hidden)
}
