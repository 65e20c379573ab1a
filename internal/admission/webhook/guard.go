package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	review "sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/guard"
)

// GuardPath is where writes to either side of a mirrored pair are judged.
const GuardPath = "/validate-authority"

// Guard serves package clusterapi/guard to the API server.
type Guard struct {
	// Reader must be uncached, because a stale twin would refuse an edit just after a hand-over.
	Reader client.Reader
	// These are as in guard.Guard.
	Namespace, TwinNamespace string
	Exempt                   []string
}

// Self returns the user name under which a client makes its requests.
func Self(ctx context.Context, c client.Client) (string, error) {
	who := &authenticationv1.SelfSubjectReview{}
	if err := c.Create(ctx, who); err != nil {
		return "", fmt.Errorf("ask the API server for Muster's own identity: %w", err)
	}
	return who.Status.UserInfo.Username, nil
}

// Handler returns the handler for GuardPath.
func (g Guard) Handler() http.Handler { return &review.Webhook{Handler: review.HandlerFunc(g.answer)} }

func (g Guard) answer(ctx context.Context, request review.Request) review.Response {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	judge := guard.Guard{
		Namespace: g.Namespace, TwinNamespace: g.TwinNamespace, Exempt: g.Exempt,
		Read: func(kind schema.GroupVersionKind, namespace, name string) (*guard.Stored, error) {
			return g.read(ctx, kind, client.ObjectKey{Namespace: namespace, Name: name})
		},
	}
	if !judge.Applies(request.UserInfo.Username, request.UserInfo.Groups, request.SubResource) {
		return review.Allowed("")
	}
	var found cloud.Findings
	write, err := decodeWrite(request)
	if write != nil {
		found, err = judge.Judge(*write)
	}
	if err != nil {
		found.Add(cloud.SeverityWarning, "", "Muster did not check whether this is a mirror: %v", err)
	}
	return verdict(request, found)
}

// read returns nil for an object that does not exist, or whose CRD is not installed.
func (g Guard) read(ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey) (*guard.Stored, error) {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(kind)
	switch err := g.Reader.Get(ctx, key, o); {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	raw, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return decode[guard.Stored](raw)
}

// decodeWrite returns nil for a request that carries no object.
func decodeWrite(request review.Request) (*guard.Write, error) {
	old, oldErr := decode[guard.Stored](request.OldObject.Raw)
	updated, newErr := decode[guard.Stored](request.Object.Raw)
	options, optionsErr := decode[metav1.DeleteOptions](request.Options.Raw)
	if err := errors.Join(oldErr, newErr, optionsErr); err != nil {
		return nil, err
	}
	if old == nil && updated == nil {
		return nil, nil
	}
	write := &guard.Write{
		Resource:  schema.GroupResource{Group: request.Resource.Group, Resource: request.Resource.Resource},
		Namespace: request.Namespace, Name: request.Name, Old: old, New: updated, Scale: request.SubResource != "",
		Foreground: options != nil && ptr.Deref(options.PropagationPolicy, "") == metav1.DeletePropagationForeground,
	}
	if old != nil {
		// A request to delete a collection names no object.
		write.Name = old.Name
	}
	return write, nil
}

// decode returns nil for a part that the request does not have.
func decode[T any](raw []byte) (v *T, err error) {
	if len(raw) > 0 {
		err = json.Unmarshal(raw, &v)
	}
	return v, err
}
