package gcp

import (
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster/muster/internal/cloud"
)

func TestTraitsDescribeEveryInstance(t *testing.T) {
	traits := provider{}.Traits()
	for status, number := range computepb.Instance_Status_value {
		if computepb.Instance_Status(number) == computepb.Instance_UNDEFINED_STATUS {
			continue
		}
		i := new(account).observe(&computepb.Instance{Status: &status})
		if got := traits.States[i.RawState]; got != i.State {
			t.Errorf("States has %q for %s, want %s", got, i.RawState, i.State)
		}
		if !strings.HasPrefix(i.ProviderID, traits.Scheme+"://") {
			t.Errorf("providerID %s lacks the scheme %s", i.ProviderID, traits.Scheme)
		}
	}
	if got := traits.States[statusDeleted]; got != cloud.Terminated {
		t.Errorf("States has %q for %s", got, statusDeleted)
	}
}
