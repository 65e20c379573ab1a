package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// The names of remediation by others.
const (
	// StrategyAnnotation on a check asks, with BareMetalStrategy, for
	// BareMetalAnnotation on a Machine in place of its deletion.
	StrategyAnnotation  = "machine.openshift.io/remediation-strategy"
	BareMetalStrategy   = "external-baremetal"
	BareMetalAnnotation = "host.metal3.io/external-remediation"

	clonedFromName      = "machine.openshift.io/cloned-from-name"
	clonedFromGroupKind = "machine.openshift.io/cloned-from-groupkind"
)

// External is a check's remediation template and the requests of its kind, or why
// they could not be read. Their kinds are other controllers', so they have no Go type.
type External struct {
	Template    *unstructured.Unstructured
	TemplateErr error
	Requests    []*unstructured.Unstructured
	RequestsErr error
}

// RemediationKinds returns the kinds of the check's template and requests, and
// whether they are to be read.
func (c Check) RemediationKinds() (template, request schema.GroupVersionKind, wanted bool) {
	if c.Spec.RemediationTemplate == nil || c.Paused() {
		return template, request, false
	}
	template, request, err := remediationKinds(c.Spec.RemediationTemplate)
	return template, request, err == nil
}

func remediationKinds(ref *corev1.ObjectReference) (template, request schema.GroupVersionKind, err error) {
	template = ref.GroupVersionKind()
	request = requestKind(template)
	switch {
	case template.Version == "" || ref.Name == "":
		err = errors.New("spec.remediationTemplate: needs an apiVersion and a name")
	case request.Kind == "" || request == template:
		err = fmt.Errorf("spec.remediationTemplate.kind: %q is not a kind followed by Template", ref.Kind)
	}
	return template, request, err
}

func requestKind(template schema.GroupVersionKind) schema.GroupVersionKind {
	return template.GroupVersion().WithKind(strings.TrimSuffix(template.Kind, "Template"))
}

func (c *check) methodFor(m *machinev1.Machine) Method {
	switch {
	case c.Spec.RemediationTemplate != nil:
		return ByRequest
	case c.Annotations[StrategyAnnotation] == BareMetalStrategy && !mapi.IsFailed(m):
		return ByAnnotation
	}
	return ByDeletion
}

// handedOver reports whether the other controller has been asked already.
func (c candidate) handedOver() bool {
	return c.method == ByAnnotation && metav1.HasAnnotation(c.machine.ObjectMeta, BareMetalAnnotation) ||
		c.method == ByRequest && c.check.requestFor(c.machine) != nil
}

func (c *check) requestFor(m *machinev1.Machine) *unstructured.Unstructured {
	for _, request := range c.External.Requests {
		if request.GetName() == m.Name {
			return request
		}
	}
	return nil
}

// withdrawRequests leaves a request that the Machine does not own: somebody else made it.
func (t *triage) withdrawRequests(p *patient) {
	if !p.inService() || len(p.findings) > 0 || !authority.OfMachine(p.machine).Ours() {
		return
	}
	for _, c := range p.checks {
		if request := c.requestFor(p.machine); request != nil && request.GetDeletionTimestamp() == nil &&
			slices.ContainsFunc(request.GetOwnerReferences(), func(o metav1.OwnerReference) bool {
				return o.UID == p.machine.UID
			}) {
			t.plan.Withdrawn = append(t.plan.Withdrawn, request)
		}
	}
}

// A template that cannot be used never falls back to deletion.
func templateUnusable(_ *triage, c candidate) *hold {
	if c.method != ByRequest {
		return nil
	}
	for _, condition := range c.check.externalConditions() {
		if condition.Status != corev1.ConditionTrue {
			return &hold{condition.Reason, condition.Message}
		}
	}
	return nil
}

func (c *check) externalConditions() []machinev1.Condition {
	template := conditions.True(machinev1.ExternalRemediationTemplateAvailable, "", "")
	err := c.External.TemplateErr
	if err == nil && bodyOf(c.External.Template) == nil {
		err = errors.New("it has no spec.template")
	}
	if ref := c.Spec.RemediationTemplate; err != nil {
		template = externalFailure(template.Type, machinev1.ExternalRemediationTemplateNotFound,
			fmt.Errorf("cannot use %s %s/%s: %w", ref.Kind, c.Namespace, ref.Name, err))
	}
	requests := conditions.True(machinev1.ExternalRemediationRequestAvailable, "", "")
	if err := c.External.RequestsErr; err != nil {
		requests = requestFailure(fmt.Errorf("cannot list remediation requests: %w", err))
	}
	return []machinev1.Condition{template, requests}
}

func requestFailure(err error) machinev1.Condition {
	return externalFailure(machinev1.ExternalRemediationRequestAvailable,
		machinev1.ExternalRemediationRequestCreationFailed, err)
}

func externalFailure(t machinev1.ConditionType, reason string, err error) machinev1.Condition {
	c := conditions.False(t, reason, err.Error())
	c.Severity = machinev1.ConditionSeverityError
	return c
}

// bodyOf returns a copy of a template's spec.template, or nil.
func bodyOf(template *unstructured.Unstructured) map[string]any {
	body, _, _ := unstructured.NestedMap(template.Object, "spec", "template")
	return body
}

func newRequest(template *unstructured.Unstructured, m *machinev1.Machine) *unstructured.Unstructured {
	request := &unstructured.Unstructured{Object: bodyOf(template)}
	meta := metav1.ObjectMeta{Labels: request.GetLabels(), Annotations: request.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&meta, clonedFromName, template.GetName())
	metav1.SetMetaDataAnnotation(&meta, clonedFromGroupKind, template.GroupVersionKind().GroupKind().String())

	delete(request.Object, "metadata")
	request.SetGroupVersionKind(requestKind(template.GroupVersionKind()))
	request.SetNamespace(m.Namespace)
	request.SetName(m.Name)
	request.SetLabels(meta.Labels)
	request.SetAnnotations(meta.Annotations)
	request.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: machinev1.GroupVersion.String(), Kind: "Machine", Name: m.Name, UID: m.UID,
	}})
	return request
}
