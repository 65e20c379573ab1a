package fleet

import (
	"testing"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/cloud"
)

func TestFallbacksGoBeforeTheZonesAreEvenedOut(t *testing.T) {
	f := newFarm(t, 3, policySpec{Fallback: &v1alpha1.Fallback{OnDemand: true}, Zones: awsZones}, spot)
	f.scale(6)
	f.run(func(name string) {
		if f.offerOf(name).market == v1alpha1.Spot {
			f.refuse(name, cloud.NoCapacity)
		} else {
			f.join(name)
		}
	})
	f.scale(3)
	f.rest()
	for _, m := range f.Members {
		if o := f.offerOf(m.Machine.Name); o.market != v1alpha1.Spot {
			t.Errorf("Machine %s stays, with %s", m.Machine.Name, o)
		}
	}
}
