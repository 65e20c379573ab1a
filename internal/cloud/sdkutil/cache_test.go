package sdkutil

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/cloud"
)

func TestACrashInAFetchIsAnError(t *testing.T) {
	_, err := NewCache[int](time.Hour, time.Now).Load(t.Context(), "key", func() (int, error) { panic("an odd reply") })
	if err == nil || cloud.Classify(err).Class != cloud.Unknown {
		t.Errorf("got %v", err)
	}
}
