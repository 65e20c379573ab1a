package audit

import (
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/census"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
)

// instanceKeys gives each instance one key, however a Machine, a Node or a cloud spells its ID.
type instanceKeys struct {
	providers cloud.Providers
	reporter  *report.Reporter
}

// ofProviderID returns the key of a providerID's instance, or "".
func (k instanceKeys) ofProviderID(providerID string) string {
	return census.InstanceKey(k.providers, providerID)
}

// ofMachine returns the key of the instance that a Machine names, or "".
func (k instanceKeys) ofMachine(m *machinev1.Machine) string {
	if key := k.ofProviderID(mapi.ProviderID(m)); key != "" {
		return key
	}
	// Only a global ID identifies an instance. Any other ID in providerStatus is made from the Machine's name.
	id := k.reporter.InstanceOf(m).ID
	for _, p := range k.providers {
		if prefix := p.Traits().GlobalIDPrefix; prefix != "" && strings.HasPrefix(id, prefix) {
			return id
		}
	}
	return ""
}
