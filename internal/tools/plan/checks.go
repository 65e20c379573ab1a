package plan

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machineset/template"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/lint"
)

// This file has the refusals and warnings that depend on the cluster, and that admission does not give.

func (a *applier) note(f lint.Finding) { a.found = append(a.found, f) }

// checkPlace checks that the cluster has a place for the object, once all manifests are applied.
func (a *applier) checkPlace(m manifest, others []Reference) {
	createsNamespace := slices.ContainsFunc(others, func(r Reference) bool {
		return r.Kind == "Namespace" && r.Name == m.namespace
	})
	createsCRD := slices.ContainsFunc(others, func(r Reference) bool {
		return r.Kind == "CustomResourceDefinition" && strings.HasSuffix(r.Name, ".muster.dev")
	})
	switch {
	case a.snapshot.Namespaces[m.namespace].absent && !createsNamespace:
		a.note(m.refusal("metadata.namespace", "the cluster has no namespace %s", m.namespace))
	case slices.Contains(a.snapshot.unserved, m.Kind) && !createsCRD:
		a.note(m.refusal("kind", "the cluster lacks this kind; install its CRD with: "+
			"muster crds --muster-only | kubectl apply -f -"))
	case m.Kind == budgetKind && a.snapshot.lacks(unreadBudgets):
		a.note(m.refusal("kind", "you may not list this kind, so it is not known what the manifest changes"))
	case m.Kind == policyKind && indexByName(a.namespaces[m.namespace].Sets, m.Name()) < 0:
		a.note(m.warning("metadata.name", "no MachineSet in %s has this name, so the policy does nothing", m.namespace))
	}
}

// checkPreconditions refuses an exported object that is no longer the stored one.
func (a *applier) checkPreconditions(m manifest, stored, merged client.Object) {
	const path = "metadata.resourceVersion"
	switch version := merged.GetResourceVersion(); {
	case merged.GetUID() != "" && merged.GetUID() != stored.GetUID():
		a.note(m.refusal("metadata.uid", "is not that of the cluster's object; remove it, and resourceVersion too"))
	case version == stored.GetResourceVersion():
	case version == "":
		a.note(m.refusal(path, "was in the manifest that was last applied, so kubectl would remove it and be refused; "+
			"first run kubectl apply set-last-applied with this manifest"))
	default:
		a.note(m.refusal(path, "is out of date, because the object has changed since it was exported; remove it"))
	}
}

// checkSurprises warns of the changes that do something else than their author is likely to expect.
func (a *applier) checkSurprises(m manifest, stored, merged client.Object) {
	switch stored := stored.(type) {
	case *machinev1.MachineSet:
		a.checkReplicas(m, stored, merged.(*machinev1.MachineSet))
	case *machinev1.Machine:
		spec := template.ProviderSpec(merged.(*machinev1.Machine).Spec)
		if mapi.ProviderID(stored) != "" && !cloud.SameJSON(template.ProviderSpec(stored.Spec), spec) {
			a.note(
				m.warning("spec.providerSpec", "the Machine has its instance already, and this edit launches no other"),
			)
		}
	}
}

func (a *applier) checkReplicas(m manifest, stored, merged *machinev1.MachineSet) {
	const path = "spec.replicas"
	was, next := mapi.Replicas(stored), mapi.Replicas(merged)
	_, autoscaled := mapi.AutoscalerMin(merged)
	switch omitted := m.Field("spec").Field("replicas").Text == ""; {
	case was == next:
	case omitted:
		a.note(m.warning(path, "goes from %d to the default of %d, because the manifest that was last applied had it; "+
			"to keep the count, first run kubectl apply set-last-applied with this manifest", was, next))
	case autoscaled:
		a.note(m.warning(path, "overrides the cluster autoscaler's count of %d", was))
	}
}

// checkOmittedFields warns of the fields that kubectl keeps because it never applied the object, and that the tool
// which did may remove. alone is the object that the manifest would create.
func (a *applier) checkOmittedFields(m manifest, merged, alone client.Object) error {
	fields, err := a.changedFields(m.Kind, merged, alone)
	// Controllers write a Machine's spec, a set's replicas and the metadata, so manifests usually omit those.
	fields = slices.DeleteFunc(fields, func(f Field) bool {
		usual := m.Kind == machineKind || f.Path == "spec.replicas" || !strings.HasPrefix(f.Path, "spec.")
		return usual || f.Old == ""
	})
	if len(fields) > 0 {
		a.note(m.warning("spec", "omits %s; the plan keeps that, as kubectl apply would, but the object was "+
			"made in another way, and Helm or a server-side apply may remove it", template.ListPaths(fields)))
	}
	return err
}
