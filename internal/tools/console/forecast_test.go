package console

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi"
)

func TestScalingWarnsOfTheControlPlaneAndOfLeaps(t *testing.T) {
	s := serve(t, newFakeCluster(newFleet("web", 3,
		func(_ int, m *machinev1.Machine) { m.Labels[mapi.RoleLabel] = "master" })...))
	for replicas, want := range map[string][]string{
		"2":     {"part of the control plane"},
		"0":     {"part of the control plane", "The set keeps Machine web-", "deletes 2 Machines"},
		"500":   {"leap from 3 to 500"},
		"10001": {"from 0 to 10000"},
	} {
		requireText(t, s.request("GET", "/api/sets/fleet/web/scale?replicas="+replicas, "").body, want...)
	}
	if r := s.request("POST", "/api/sets/fleet/web/scale",
		`{"uid":"uid-web","from":3,"replicas":10001}`); r.status != 400 {
		t.Errorf("above the limit: got %d %s", r.status, r.body)
	}
}

func TestScalingPicksAStoppedMachineWhateverItsLabels(t *testing.T) {
	s := serve(t, newFakeCluster(newFleet("web", 3, func(n int, m *machinev1.Machine) {
		if n == 1 {
			stopped(m)
			m.Labels = nil
		}
	})...))
	requireText(t, s.request("GET", "/api/sets/fleet/web/scale?replicas=2", "").body, "it picks web-001.")
}
