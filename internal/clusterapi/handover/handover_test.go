package handover

import (
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi/authority"
)

const (
	MachineAPI, ClusterAPI, Migrating = authority.MachineAPI, authority.ClusterAPI, authority.Migrating

	fromMachineAPI = machinev1.MachineAPISynchronized
	fromClusterAPI = machinev1.ClusterAPISynchronized
)

func TestNext(t *testing.T) {
	for name, c := range map[string]struct {
		State
		want Step
	}{
		"at home":            {State{Requested: MachineAPI, Current: MachineAPI, Twin: TwinPaused, Ready: true}, Idle},
		"asked, not ready":   {State{Requested: ClusterAPI, Current: MachineAPI, Twin: TwinPauseRequested}, AwaitReady},
		"asked, blocked":     {State{Requested: ClusterAPI, Current: MachineAPI, Twin: TwinPaused, Blocked: true}, Idle},
		"asked, deleted":     {State{Requested: ClusterAPI, Current: MachineAPI, Twin: TwinPaused, Ready: true, Deleted: true}, Idle},
		"asked, ready":       {State{Requested: ClusterAPI, Current: MachineAPI, Twin: TwinPaused, Ready: true}, Begin},
		"calls in flight":    {State{Requested: ClusterAPI, Current: Migrating, Synchronized: fromMachineAPI, Twin: TwinPaused, Ready: true}, AwaitMachineAPI},
		"edited on the way":  {State{Requested: ClusterAPI, Current: Migrating, Synchronized: fromMachineAPI, Twin: TwinPauseRequested, MachineAPIPaused: true}, AwaitReady},
		"let go":             {State{Requested: ClusterAPI, Current: Migrating, Synchronized: fromMachineAPI, Twin: TwinPaused, MachineAPIPaused: true, Ready: true}, Commit},
		"committed":          {State{Requested: ClusterAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinPaused, MachineAPIPaused: true}, UnpauseTwin},
		"half unpaused":      {State{Requested: ClusterAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinPausePartlyRequested, MachineAPIPaused: true}, UnpauseTwin},
		"unpaused":           {State{Requested: ClusterAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinRunning, MachineAPIPaused: true}, FinishAtClusterAPI},
		"cancelled early":    {State{Requested: MachineAPI, Current: Migrating, Synchronized: fromMachineAPI, Twin: TwinPauseRequested}, FinishAtMachineAPI},
		"cancelled, no flag": {State{Requested: ClusterAPI, Current: Migrating, Synchronized: fromMachineAPI, Twin: TwinUnknown, Blocked: true}, FinishAtMachineAPI},
		"deleted early":      {State{Requested: ClusterAPI, Current: Migrating, Synchronized: fromMachineAPI, Twin: TwinPaused, TwinDeleted: true}, FinishAtMachineAPI},

		"born there":            {State{Requested: ClusterAPI, Current: ClusterAPI, Twin: TwinPauseRequested, MachineAPIPaused: true}, UnpauseTwin},
		"asked back":            {State{Requested: MachineAPI, Current: ClusterAPI, Twin: TwinRunning, MachineAPIPaused: true, Ready: true}, Begin},
		"coming back":           {State{Requested: MachineAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinRunning, MachineAPIPaused: true}, PauseTwin},
		"will not pause":        {State{Requested: MachineAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinPauseRequested, MachineAPIPaused: true, Ready: true}, AwaitTwin},
		"paused":                {State{Requested: MachineAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinPaused, MachineAPIPaused: true, Ready: true}, FinishAtMachineAPI},
		"blocked coming back":   {State{Requested: MachineAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinPaused, MachineAPIPaused: true, Blocked: true}, FinishAtClusterAPI},
		"deleted coming back":   {State{Requested: MachineAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinPaused, MachineAPIPaused: true, Deleted: true}, FinishAtClusterAPI},
		"coming back, no flag":  {State{Requested: MachineAPI, Current: Migrating, Synchronized: fromClusterAPI, Twin: TwinUnknown, MachineAPIPaused: true, Blocked: true}, AwaitReady},
		"nobody to end it":      {State{Requested: ClusterAPI, Current: ClusterAPI, Twin: TwinAbsent, MachineAPIPaused: true, Ready: true, Deleted: true, NeedsMachineAPIToDelete: true}, Begin},
		"the original's, early": {State{Requested: ClusterAPI, Current: Migrating, Twin: TwinPaused, MachineAPIPaused: true, Ready: true}, Commit},
		"the original's, late":  {State{Requested: ClusterAPI, Current: Migrating, Twin: TwinRunning, MachineAPIPaused: true}, FinishAtClusterAPI},
	} {
		if got := c.Next(); got != c.want {
			t.Errorf("%s: got step %d, want %d", name, got, c.want)
		}
	}
}

// Two leaders can see one version of the Machine API object, and anything at all besides.
func TestNoStoredVersionAllowsBothAnUnpauseAndAReturn(t *testing.T) {
	for _, api := range []machinev1.MachineAuthority{MachineAPI, ClusterAPI, Migrating} {
		for _, copied := range []machinev1.SynchronizedAPI{fromMachineAPI, fromClusterAPI} {
			for stored := range 8 {
				s := State{
					Current:          api,
					Synchronized:     copied,
					Requested:        []machinev1.MachineAuthority{MachineAPI, ClusterAPI}[stored&1],
					MachineAPIPaused: stored&2 > 0,
					Deleted:          stored&4 > 0,
				}
				allowed := map[Step]bool{}
				for s.Twin = TwinUnknown; s.Twin <= TwinPaused; s.Twin++ {
					for seen := range 16 {
						s.TwinDeleted, s.Blocked, s.Ready = seen&1 > 0, seen&2 > 0, seen&4 > 0
						s.NeedsMachineAPIToDelete = seen&8 > 0 && s.Deleted && s.Twin == TwinAbsent
						step := s.Next()
						allowed[step] = true
						if step == FinishAtMachineAPI && copied == fromClusterAPI && s.Twin != TwinPaused &&
							s.Twin != TwinAbsent {
							t.Errorf("%+v returns while the twin may act", s)
						}
					}
				}
				if allowed[UnpauseTwin] && (allowed[FinishAtMachineAPI] || !s.MachineAPIPaused || api == MachineAPI) {
					t.Errorf("%+v allows an unpause, and Machine API to act", s)
				}
			}
		}
	}
}
