package plan

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// withoutSecrets is an empty cluster whose Secrets may not be read.
type withoutSecrets struct{}

func (withoutSecrets) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return nil
}

func (withoutSecrets) Get(_ context.Context, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
	switch o.GetObjectKind().GroupVersionKind().Kind {
	case "Secret":
		return apierrors.NewForbidden(corev1.Resource("secrets"), key.Name, errors.New("no role allows it"))
	case "Namespace":
		return nil
	}
	return apierrors.NewNotFound(corev1.Resource("others"), key.Name)
}

func TestForbiddenSecretsAreReportedOnce(t *testing.T) {
	snapshot, err := Read(t.Context(), withoutSecrets{}, []string{"ns"}, now)
	if err != nil {
		t.Fatal(err)
	}
	r := fleet{t, snapshot, snapshot.Namespaces["ns"]}.plan(setYAML("a", 1, "ami-1") + setYAML("b", 1, "ami-1"))
	if len(r.Warnings) > 0 || !slices.Equal(r.Unread, []Unread{unreadSecrets}) {
		t.Errorf("got:\n%s", r.Text())
	}
}
