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

	disruptionrules "github.com/muster/muster/internal/disruption/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// The annotations with which other controllers are asked to remediate a Machine.
const (
	// A check whose StrategyAnnotation is BareMetalStrategy does not delete an unhealthy
	// Machine. The check puts BareMetalAnnotation on the Machine instead.
	StrategyAnnotation  = "machine.openshift.io/remediation-strategy"
	BareMetalStrategy   = "external-baremetal"
	BareMetalAnnotation = disruptionrules.ExternalRemediationAnnotation

	clonedFromName      = "machine.openshift.io/cloned-from-name"
	clonedFromGroupKind = "machine.openshift.io/cloned-from-groupkind"
)

// External is a check's remediation template and the requests of its kind, or why
// they could not be read. Other controllers define those kinds, so they have no Go type here.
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
		err = mapi.InvalidField("spec.remediationTemplate", "needs an apiVersion and a name")
	case request.Kind == "" || request == template:
		err = mapi.InvalidField("spec.remediationTemplate.kind", "%q is not a kind followed by Template", ref.Kind)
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

// alreadyRequested reports whether another controller has been asked for this remedy already.
func (c candidate) alreadyRequested() bool {
	if c.method == ByAnnotation {
		return metav1.HasAnnotation(c.machine.ObjectMeta, BareMetalAnnotation)
	}
	return c.method == ByRequest && c.check.requestFor(c.machine) != nil
}

func (c *check) requestFor(m *machinev1.Machine) *unstructured.Unstructured {
	for _, request := range c.External.Requests {
		if request.GetName() == m.Name {
			return request
		}
	}
	return nil
}

// withdrawRequests deletes the remediation requests of a Machine that has recovered. It leaves
// a request that the Machine does not own, because somebody else made that request.
func (p *pass) withdrawRequests(t *target) {
	if !t.inService() || len(t.findings) > 0 || !authority.OfMachine(t.machine).Ours() {
		return
	}
	isMachine := func(owner metav1.OwnerReference) bool { return owner.UID == t.machine.UID }
	for _, c := range t.checks {
		request := c.requestFor(t.machine)
		if request == nil || request.GetDeletionTimestamp() != nil {
			continue
		}
		if slices.ContainsFunc(request.GetOwnerReferences(), isMachine) {
			p.plan.Withdrawn = append(p.plan.Withdrawn, request)
		}
	}
}

// templateUnusable makes sure that a check whose remediation template cannot be used never deletes instead.
func templateUnusable(_ *pass, c candidate) *Wait {
	if c.method != ByRequest {
		return nil
	}
	for _, condition := range c.check.externalConditions() {
		if condition.Status != corev1.ConditionTrue {
			return &Wait{Reason: condition.Reason, Message: condition.Message}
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
	if err != nil {
		ref := c.Spec.RemediationTemplate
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
