package rules

import (
	"testing"

	"github.com/muster/muster/api/v1alpha1"
)

func TestFallbacksGoBeforeTheZonesAreEvenedOut(t *testing.T) {
	f := newFixture(t, 3, policySpec{Fallback: &v1alpha1.Fallback{OnDemand: true}, Zones: awsZones}, spot)
	f.scale(6)
	f.run(f.joinUnlessSpot)
	f.scale(3)
	f.rest()
	for _, m := range f.Members {
		if o := f.offeringOf(m.Machine.Name); o.market != v1alpha1.Spot {
			t.Errorf("Machine %s stays, with %s", m.Machine.Name, o)
		}
	}
}
