package report

import (
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	machinerules "github.com/muster/muster/internal/machine/rules"
	machinesetrules "github.com/muster/muster/internal/machineset/rules"
	"github.com/muster/muster/internal/mapi"
)

const spot, onDemand = "spot", "on-demand"

// Markets tells which market each Machine is in. A fleet has few distinct providerSpecs, so it caches the answer for
// each. Use it from one goroutine.
type Markets struct {
	providers cloud.Providers
	bySpec    map[string]string
}

// NewMarkets returns Markets for those providers.
func NewMarkets(providers cloud.Providers) Markets { return Markets{providers, map[string]string{}} }

// Of returns "spot" or "on-demand", or "" for a cloud that Muster does not know.
func (ms Markets) Of(m *machinev1.Machine) string {
	if metav1.HasLabel(m.ObjectMeta, mapi.InterruptibleLabel) {
		return spot
	}
	// Only a running instance gets that label, so its absence proves nothing.
	launched := machinerules.LaunchedSpec(m)
	market, cached := ms.bySpec[string(launched)]
	if cached {
		return market
	}
	if varier, ok := ms.providers.ForSpec(launched).(cloud.Varier); ok {
		market = spot
		if varier.VariantOf(cloud.Machine{ProviderSpec: launched}).OnDemand {
			market = onDemand
		}
	}
	ms.bySpec[string(launched)] = market
	return market
}

// Describe returns the market, and says if a policy gave the Machine another market or type than its template's.
func (ms Markets) Describe(m *machinev1.Machine) string {
	if market := ms.Of(m); market != "" && machinesetrules.IsFallback(m) {
		return market + " (fallback)"
	}
	return ms.Of(m)
}
