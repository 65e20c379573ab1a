package report

import (
	"slices"
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/mapi/conditions"
)

func allProviders() cloud.Providers { return providers.All(func(string) string { return "" }) }

var reporter = New(allProviders())

func TestAStateIsLookedUpInEveryCloud(t *testing.T) {
	reversed := allProviders()
	slices.Reverse(reversed)
	for want, words := range map[string][]string{
		"":                             {"running", "RUNNING", "ACTIVE", "poweredOn", ""},
		conditions.InstanceStarting:    {"pending", "provisioning", "STAGING", "Creating", "starting", "BUILD"},
		conditions.InstanceStateUnsure: {"Unknown", "unknown"},
		conditions.InstanceStopped: {
			"TERMINATED", "stopping", "stopped", "pending_stop", "deallocating", "deallocated", "suspending",
			"suspended", "repairing", "deprovisioning", "poweredOff", "OFF", "SHUTOFF", "PAUSED", "SHELVED",
			"SHELVED_OFFLOADED",
		},
		conditions.InstanceBroken:      {"failed", "ERROR"},
		conditions.InstanceTerminating: {"shutting-down", "deleting"},
		conditions.InstanceGone:        {"terminated", "Terminated", "DELETED"},
	} {
		for _, word := range words {
			for _, r := range []*Reporter{reporter, New(reversed)} {
				if got := r.InstanceOf(machine(state(word))).reason(); got != want {
					t.Errorf("%q means %q, want %q", word, got, want)
				}
			}
		}
	}
}

func TestProviderStatusIsReadByAnyCloudsKeys(t *testing.T) {
	for _, raw := range []string{
		`{"instanceId":"a","instanceState":"b"}`,
		`{"vmId":"a","vmState":"b"}`,
		`{"instanceID":"a","InstanceState":"b","conditions":7}`,
	} {
		if got := reporter.InstanceOf(machine(withProviderStatus(raw))); got.ID != "a" || got.Reported != "b" {
			t.Errorf("%s reads as %+v", raw, got)
		}
	}
}

func BenchmarkMachine(b *testing.B) {
	m := machine(saysReady)
	for b.Loop() {
		reporter.Machine(m, nil)
	}
}
