package cli

import (
	"cmp"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A movable is a Machine or a MachineSet, on its way from one API to the other.
type movable struct {
	machine *machinev1.Machine
	set     *machinev1.MachineSet
}

func (m movable) object() client.Object {
	if m.set != nil {
		return m.set
	}
	return m.machine
}

func (m movable) kind() string {
	if m.set != nil {
		return setResource.kind
	}
	return machineResource.kind
}

func (m movable) String() string { return m.kind() + " " + m.object().GetName() }

// requested is the API that the spec asks for. It is empty under a schema without the field.
func (m movable) requested() machinev1.MachineAuthority {
	if m.set != nil {
		return m.set.Spec.AuthoritativeAPI
	}
	return m.machine.Spec.AuthoritativeAPI
}

// holder is the API in charge, or Migrating.
func (m movable) holder() machinev1.MachineAuthority {
	if m.set != nil {
		return authority.OfSet(m.set).API
	}
	return authority.OfMachine(m.machine).API
}

func (m movable) at(api machinev1.MachineAuthority) bool {
	return m.holder() == api && m.requested() == api
}

func (m movable) condition(t machinev1.ConditionType) machinev1.Condition {
	if m.set != nil {
		return conditions.Get(m.set.Status.Conditions, t)
	}
	return conditions.Get(m.machine.Status.Conditions, t)
}

// context completes a conversion's context for this object, or says that its cloud has no converter.
func (m movable) context(c convert.Context, providers cloud.Providers) (_ convert.Context, found cloud.Findings) {
	var spec machinev1.MachineSpec
	root, labels := "spec.", m.object().GetLabels()
	if m.set != nil {
		root, labels, spec = "spec.template.spec.", m.set.Spec.Template.Labels, m.set.Spec.Template.Spec
	} else {
		spec = m.machine.Spec
	}
	c.MachineNamespace, c.ClusterName = m.object().GetNamespace(), cmp.Or(c.ClusterName,
		convert.ClusterName(c.Platform, labels))
	if c.Converter = providers.Converter(convert.ProviderSpec(spec)); c.Converter == nil {
		found.Add(cloud.SeverityError, root+cloud.SpecPath+".kind", "Muster has no converter for %q",
			cloud.KindOf(convert.ProviderSpec(spec)))
	}
	return c, found
}

// toCAPI returns new twins, in the order to create them in.
func (m movable) toCAPI(c convert.Context) ([]metav1.Object, cloud.Findings) {
	if m.set != nil {
		set, template, found := c.SetToCAPI(m.set, nil, nil)
		return []metav1.Object{template, set}, found
	}
	machine, infra, found := c.MachineToCAPI(m.machine, nil, nil)
	return []metav1.Object{infra, machine}, found
}
