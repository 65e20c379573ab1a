package template

import (
	"encoding/json"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/redact"
)

// This file describes edits in the same Fields as the differences from a template.

// ObjectChanges returns the fields in which two JSON objects are spelt differently. Paths start at the objects' root.
func ObjectChanges(from, to json.RawMessage, redactor redact.Redactor) []Field {
	root := func(raw json.RawMessage) node { return node{decodeTree(raw), redactor.Tree(decodeTree(raw))} }
	fields := diffNodes("", root(from), root(to))
	for n := range fields {
		fields[n].Path = strings.TrimPrefix(fields[n].Path, ".")
	}
	return fields
}

// MetadataChanges returns the labels, annotations and taints in which two versions of a Machine differ.
func (t *Template) MetadataChanges(from, to *machinev1.Machine) []Field {
	return t.metadataFields(metadataOf(from), metadataOf(to))
}
