package cli

import (
	"cmp"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A migratable is a Machine or a MachineSet that is being converted or handed over. Exactly one field is set.
type migratable struct {
	machine *machinev1.Machine
	set     *machinev1.MachineSet
}

func (m migratable) object() client.Object {
	if m.set != nil {
		return m.set
	}
	return m.machine
}

func (m migratable) kind() string {
	if m.set != nil {
		return setResource.kind
	}
	return machineResource.kind
}

func (m migratable) String() string { return m.kind() + " " + m.object().GetName() }

// requested returns the API that the spec asks for. It is empty if the CRD has no such field.
func (m migratable) requested() machinev1.MachineAuthority {
	if m.set != nil {
		return m.set.Spec.AuthoritativeAPI
	}
	return m.machine.Spec.AuthoritativeAPI
}

// authoritativeAPI returns the API that has authority, or Migrating.
func (m migratable) authoritativeAPI() machinev1.MachineAuthority {
	if m.set != nil {
		return authority.OfSet(m.set).API
	}
	return authority.OfMachine(m.machine).API
}

// settledAt reports whether an API has authority and is to keep it.
func (m migratable) settledAt(api machinev1.MachineAuthority) bool {
	return m.authoritativeAPI() == api && m.requested() == api
}

func (m migratable) condition(t machinev1.ConditionType) machinev1.Condition {
	if m.set != nil {
		return conditions.Get(m.set.Status.Conditions, t)
	}
	return conditions.Get(m.machine.Status.Conditions, t)
}

// context completes a conversion's context for this object. The findings report a cloud that has no converter.
func (m migratable) context(c convert.Context, providers cloud.Providers) (_ convert.Context, found cloud.Findings) {
	root, machine := "spec.", m.machine
	if m.set != nil {
		root, machine = "spec.template.spec.", mapi.NewMachine(m.set)
	}
	providerSpec := convert.ProviderSpec(machine.Spec)
	c.MachineNamespace = m.object().GetNamespace()
	c.ClusterName = cmp.Or(c.ClusterName, convert.ClusterName(c.Platform, machine.Labels))
	c.Converter = providers.Converter(providerSpec)
	if c.Converter == nil {
		found.Add(cloud.SeverityError, root+cloud.SpecPath+".kind", "Muster has no converter for %q",
			providers.KindOf(providerSpec))
	}
	return c, found
}

// toCAPI returns new twins, in the order in which they must be created.
func (m migratable) toCAPI(c convert.Context) ([]metav1.Object, cloud.Findings) {
	if m.set != nil {
		set, template, found := c.SetToCAPI(m.set, nil, nil)
		return []metav1.Object{template, set}, found
	}
	machine, infra, found := c.MachineToCAPI(m.machine, nil, nil)
	return []metav1.Object{infra, machine}, found
}
