// Package webhook serves admission webhooks to the API server: the defaults and validation of
// package admission/rules (start with webhook.go), and the guard of package clusterapi/guard. It
// also issues and renews the certificates that the webhooks are served with.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	review "sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/muster/muster/internal/admission/rules"
	"github.com/muster/muster/internal/cloud"
)

// API is all that the handlers ask of Kubernetes. Errors are the API server's.
type API interface {
	Platform(ctx context.Context) (cloud.Platform, error)
	Secret(ctx context.Context, ref cloud.SecretRef) (map[string][]byte, error)
}

// Webhooks default and validate Machines and MachineSets.
type Webhooks struct {
	API       API
	Providers cloud.Providers
	// Namespace is the namespace to judge, or "" for all. Objects in other namespaces are allowed unchanged.
	Namespace string
}

// MutatePath is where a kind is defaulted. The paths are the original's.
func MutatePath(kind rules.Kind) string { return path("mutate", kind) }

// ValidatePath is where a kind is validated.
func ValidatePath(kind rules.Kind) string { return path("validate", kind) }

func path(verb string, kind rules.Kind) string {
	return "/" + verb + "-machine-openshift-io-v1beta1-" + strings.ToLower(string(kind))
}

// Handlers returns the four handlers by path.
func (w Webhooks) Handlers() map[string]http.Handler {
	handlers := map[string]http.Handler{}
	for _, kind := range []rules.Kind{rules.Machine, rules.MachineSet} {
		handlers[MutatePath(kind)] = w.handler(kind, mutate)
		handlers[ValidatePath(kind)] = w.handler(kind, validate)
	}
	return handlers
}

// readTimeout leaves time to answer before the API server gives up.
const readTimeout = 3 * time.Second

func (w Webhooks) handler(
	kind rules.Kind, answer func(rules.Rules, rules.Kind, review.Request) review.Response,
) http.Handler {
	handle := func(ctx context.Context, request review.Request) review.Response {
		writes := request.Operation == admissionv1.Create || request.Operation == admissionv1.Update
		otherNamespace := w.Namespace != "" && request.Namespace != w.Namespace
		switch {
		case !writes || otherNamespace:
			return review.Allowed("")
		case request.SubResource == "scale":
			return verdict(request, rules.ValidateScale(request.Object.Raw, request.OldObject.Raw))
		case request.SubResource != "":
			return review.Allowed("")
		}
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		clusterRules, err := w.Rules(ctx)
		if err != nil {
			// The API server takes an error in the reply for a refusal, whatever the failure
			// policy. That would stop the controller's own writes too.
			return review.Allowed("").WithWarnings(fmt.Sprintf("Muster did not check this %s: %v", kind, err))
		}
		return answer(clusterRules, kind, request)
	}
	return &review.Webhook{Handler: review.HandlerFunc(handle)}
}

// Rules returns the rules as they apply in this cluster. They read Secrets until ctx ends.
func (w Webhooks) Rules(ctx context.Context) (rules.Rules, error) {
	platform, err := w.API.Platform(ctx)
	hasSecret := func(ref cloud.SecretRef) (bool, error) {
		_, err := w.API.Secret(ctx, ref)
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil, err
	}
	return rules.Rules{
		Providers: w.Providers, ARM: cloud.OnARM,
		Cluster: &rules.Cluster{Platform: platform, HasSecret: hasSecret},
	}, err
}

func mutate(r rules.Rules, kind rules.Kind, request review.Request) review.Response {
	if request.Operation != admissionv1.Create {
		return review.Allowed("")
	}
	if found := r.CheckDefaultable(kind, request.Object.Raw); found.Err() != nil {
		return verdict(request, found)
	}
	defaulted := r.Default(kind, request.Object.Raw)
	if kind == rules.Machine {
		defaulted = prepareNewMachine(defaulted, r.Providers)
	}
	return review.PatchResponseFromRaw(request.Object.Raw, defaulted)
}

func validate(r rules.Rules, kind rules.Kind, request review.Request) review.Response {
	return verdict(request, r.Validate(kind, request.Object.Raw, request.OldObject.Raw))
}

// verdict refuses a request if any finding is an error.
func verdict(request review.Request, found cloud.Findings) review.Response {
	response := review.Allowed("").WithWarnings(found.Texts(cloud.SeverityWarning)...)
	// For the reason Invalid, kubectl prints the causes, one to a line; other clients show the message.
	details := &metav1.StatusDetails{Group: request.Kind.Group, Kind: request.Kind.Kind, Name: request.Name}
	var refusals []error
	var originalRefuses bool
	for _, f := range found {
		if f.Severity == cloud.SeverityError {
			originalRefuses = originalRefuses || f.Original != nil
			cause := causeOf(f)
			details.Causes = append(details.Causes, cause)
			refusals = append(refusals, errors.New(strings.TrimPrefix(cause.Field+": ", ": ")+cause.Message))
		}
	}
	if refusals == nil {
		return response
	}
	response.Allowed = false
	response.Result = &metav1.Status{Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
		Message: utilerrors.NewAggregate(refusals).Error(), Details: details}
	if originalRefuses {
		// The original's clients match on this status, and on the text that kubectl prints for it.
		response.Result.Code, response.Result.Reason = http.StatusForbidden, metav1.StatusReasonForbidden
	}
	return response
}

// causeOf gives an error the original's field path and kind, if the original reports it too.
func causeOf(f cloud.Finding) metav1.StatusCause {
	if e := f.Original; e != nil {
		return metav1.StatusCause{Type: metav1.CauseType(e.Type), Field: e.Field, Message: e.ErrorBody()}
	}
	return metav1.StatusCause{Type: metav1.CauseTypeFieldValueInvalid, Field: f.Path, Message: f.Message}
}
