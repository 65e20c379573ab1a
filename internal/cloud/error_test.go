package cloud

import (
	"errors"
	"fmt"
	"testing"
)

func TestCrashInAProviderIsAnUnknownOutcome(t *testing.T) {
	var replies []Instance
	if err := Classify(Guard(func() error { return replies[0].LaunchFailure })); err.Class != Unknown {
		t.Errorf("got %+v", err)
	}
}

func TestOnlyAClassifiedErrorIsDefinite(t *testing.T) {
	if err := Classify(fmt.Errorf("launch: %w", Errorf(Quota, "full"))); err.Class != Quota ||
		err.Message != "launch: full" {
		t.Errorf("a wrapped error became %+v", err)
	}
	if err := Classify(errors.New("who knows")); err.Class != Unknown {
		t.Errorf("a plain error became %+v", err)
	}
}
