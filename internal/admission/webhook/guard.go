package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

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

// GuardPath is where writes to either side of a mirror are judged.
const GuardPath = "/validate-authority"

// collectors are the names that the garbage collector goes by.
var collectors = []string{"system:serviceaccount:kube-system:generic-garbage-collector",
	"system:kube-controller-manager"}

// Guard serves admission.Guard.
type Guard struct {
	// Reader is uncached: a stale twin would refuse an edit just after a hand-over.
	Reader                   client.Reader
	Namespace, TwinNamespace string
	// Exempt names the users and groups whose writes pass: Muster's and Cluster API's controllers.
	Exempt []string
}

// Self returns the name that a client's requests are made in.
func Self(ctx context.Context, c client.Client) (string, error) {
	who := &authenticationv1.SelfSubjectReview{}
	if err := c.Create(ctx, who); err != nil {
		return "", fmt.Errorf("ask the API server for Muster's own identity: %w", err)
	}
	return who.Status.UserInfo.Username, nil
}

// Handler returns the handler for GuardPath.
func (g Guard) Handler() http.Handler {
	exempt := slices.Concat(g.Exempt, collectors)
	isExempt := func(name string) bool { return slices.Contains(exempt, name) }
	return &review.Webhook{Handler: review.HandlerFunc(func(ctx context.Context,
		request review.Request) review.Response {
		if isExempt(request.UserInfo.Username) || slices.ContainsFunc(request.UserInfo.Groups, isExempt) ||
			request.SubResource != "" && request.SubResource != "scale" {
			return review.Allowed("")
		}
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		found, err := g.judge(ctx, request)
		if err != nil {
			found.Add(cloud.SeverityWarning, "", "Muster did not check whether this is a mirror: %v", err)
		}
		return verdict(request, found)
	})}
}

func (g Guard) judge(ctx context.Context, request review.Request) (cloud.Findings, error) {
	old, oldErr := decode[guard.Stored](request.OldObject.Raw)
	updated, newErr := decode[guard.Stored](request.Object.Raw)
	options, optionsErr := decode[metav1.DeleteOptions](request.Options.Raw)
	if err := errors.Join(oldErr, newErr, optionsErr); err != nil || old == nil && updated == nil {
		return nil, err
	}
	write := guard.Write{
		Resource:  schema.GroupResource{Group: request.Resource.Group, Resource: request.Resource.Resource},
		Namespace: request.Namespace, Name: request.Name, Old: old, New: updated, Scale: request.SubResource != "",
		Foreground: options != nil && ptr.Deref(options.PropagationPolicy, "") == metav1.DeletePropagationForeground,
	}
	if old != nil {
		// A request to delete a collection names no object.
		write.Name = old.Name
	}
	read := func(kind schema.GroupVersionKind, namespace, name string) (*guard.Stored, error) {
		o := &unstructured.Unstructured{}
		o.SetGroupVersionKind(kind)
		if err := g.Reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, o); apierrors.IsNotFound(err) ||
			meta.IsNoMatchError(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		raw, err := o.MarshalJSON()
		if err != nil {
			return nil, err
		}
		return decode[guard.Stored](raw)
	}
	return guard.Guard{Namespace: g.Namespace, TwinNamespace: g.TwinNamespace, Read: read}.Judge(write)
}

// decode returns nil for a part that the request does not have.
func decode[T any](raw []byte) (v *T, err error) {
	if len(raw) > 0 {
		err = json.Unmarshal(raw, &v)
	}
	return v, err
}
