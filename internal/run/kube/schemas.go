package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// This file reads a CRD's schema from the API server's OpenAPI, which every client may read. Reading the CRD itself
// would take a permission.

// errUnpublished means that the OpenAPI lacks a kind. It does for a moment after a CRD is installed.
var errUnpublished = errors.New("the API server's OpenAPI v3 does not describe it")

// A fieldSchema has the parts of an OpenAPI schema that say which fields the API server keeps.
type fieldSchema struct {
	Properties   map[string]fieldSchema    `json:"properties"`
	KeepsUnknown bool                      `json:"x-kubernetes-preserve-unknown-fields"`
	Kinds        []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

// keeps reports whether the API server stores the field at a dotted path.
func (s fieldSchema) keeps(path string) bool {
	name, rest, nested := strings.Cut(path, ".")
	field, known := s.Properties[name]
	if !known {
		return s.KeepsUnknown
	}
	return !nested || field.keeps(rest)
}

// prunedFields returns those of the paths that the API server would drop from an object of the kind.
func prunedFields(
	ctx context.Context,
	c rest.Interface,
	kind schema.GroupVersionKind,
	paths []string,
) ([]string, error) {
	raw, err := c.Get().AbsPath("/openapi/v3/apis", kind.Group, kind.Version).
		SetHeader("Accept", "application/json").Do(ctx).Raw()
	if apierrors.IsNotFound(err) {
		return nil, errUnpublished
	}
	if err != nil {
		return nil, err
	}
	var document struct {
		Components struct {
			Schemas map[string]fieldSchema `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(raw, &document); err != nil {
		return nil, fmt.Errorf("decode the API server's OpenAPI: %w", err)
	}
	for _, s := range document.Components.Schemas {
		if slices.Contains(s.Kinds, metav1.GroupVersionKind(kind)) {
			return slices.DeleteFunc(slices.Clone(paths), s.keeps), nil
		}
	}
	return nil, errUnpublished
}
