package gcp

import (
	"testing"

	"github.com/muster/muster/internal/cloud"
)

func TestShieldingIsDefaultedOnlyForAnImageKnownToLackUEFI(t *testing.T) {
	for _, c := range []struct {
		spec, choices string
		want          int
	}{
		{`{}`, `{}`, 3},
		{`{"shieldedInstanceConfig": {}}`, `{}`, 3},
		{`{"shieldedInstanceConfig": {"secureBoot": "Disabled"}}`, `{}`, 0},
		{`{}`, `{"uefi": true}`, 0},
		{`{}`, `{"bootImageUnread": true}`, 0},
	} {
		got := provider{}.LaunchDefaults(cloud.Machine{ProviderSpec: []byte(c.spec)}, []byte(c.choices))
		if len(got) != c.want {
			t.Errorf("%s with the choices %s gets %v; want %d defaults", c.spec, c.choices, got, c.want)
		}
	}
}
