package aws

import (
	"path"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func TestTraitsDescribeEveryInstance(t *testing.T) {
	traits := provider{}.Traits()
	for _, state := range types.InstanceStateName("").Values() {
		described := types.Instance{InstanceId: new("i-1"), State: &types.InstanceState{Name: state}}
		i := new(account).observe(described, nil)
		if got := traits.States[i.RawState]; got != i.State {
			t.Errorf("States has %q for %s, want %s", got, i.RawState, i.State)
		}
		if !strings.HasPrefix(i.ProviderID, traits.Scheme+"://") {
			t.Errorf("providerID %s lacks the scheme %s", i.ProviderID, traits.Scheme)
		}
		if !strings.HasPrefix(i.StatusID, traits.GlobalIDPrefix) || path.Base(i.ProviderID) != i.StatusID {
			t.Errorf("ID %s does not fit GlobalIDPrefix and providerID %s", i.StatusID, i.ProviderID)
		}
	}
}
