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
		Standing
		want Step
	}{
		"at home":            {Standing{Requested: MachineAPI, API: MachineAPI, Twin: TwinPaused, Ready: true}, Rest},
		"asked, not ready":   {Standing{Requested: ClusterAPI, API: MachineAPI, Twin: TwinHeld}, AwaitReady},
		"asked, blocked":     {Standing{Requested: ClusterAPI, API: MachineAPI, Twin: TwinPaused, Blocked: true}, Rest},
		"asked, deleted":     {Standing{Requested: ClusterAPI, API: MachineAPI, Twin: TwinPaused, Ready: true, Deleted: true}, Rest},
		"asked, ready":       {Standing{Requested: ClusterAPI, API: MachineAPI, Twin: TwinPaused, Ready: true}, Begin},
		"calls in flight":    {Standing{Requested: ClusterAPI, API: Migrating, Copied: fromMachineAPI, Twin: TwinPaused, Ready: true}, AwaitMachineAPI},
		"edited on the way":  {Standing{Requested: ClusterAPI, API: Migrating, Copied: fromMachineAPI, Twin: TwinHeld, LetGo: true}, AwaitReady},
		"let go":             {Standing{Requested: ClusterAPI, API: Migrating, Copied: fromMachineAPI, Twin: TwinPaused, LetGo: true, Ready: true}, Commit},
		"committed":          {Standing{Requested: ClusterAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinPaused, LetGo: true}, UnpauseTwin},
		"half unpaused":      {Standing{Requested: ClusterAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinPartlyHeld, LetGo: true}, UnpauseTwin},
		"unpaused":           {Standing{Requested: ClusterAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinFree, LetGo: true}, FinishAtClusterAPI},
		"cancelled early":    {Standing{Requested: MachineAPI, API: Migrating, Copied: fromMachineAPI, Twin: TwinHeld}, FinishAtMachineAPI},
		"cancelled, no flag": {Standing{Requested: ClusterAPI, API: Migrating, Copied: fromMachineAPI, Twin: TwinUnknown, Blocked: true}, FinishAtMachineAPI},
		"deleted early":      {Standing{Requested: ClusterAPI, API: Migrating, Copied: fromMachineAPI, Twin: TwinPaused, TwinDeleted: true}, FinishAtMachineAPI},

		"born there":            {Standing{Requested: ClusterAPI, API: ClusterAPI, Twin: TwinHeld, LetGo: true}, UnpauseTwin},
		"asked back":            {Standing{Requested: MachineAPI, API: ClusterAPI, Twin: TwinFree, LetGo: true, Ready: true}, Begin},
		"coming back":           {Standing{Requested: MachineAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinFree, LetGo: true}, PauseTwin},
		"will not pause":        {Standing{Requested: MachineAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinHeld, LetGo: true, Ready: true}, AwaitTwin},
		"paused":                {Standing{Requested: MachineAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinPaused, LetGo: true, Ready: true}, FinishAtMachineAPI},
		"blocked coming back":   {Standing{Requested: MachineAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinPaused, LetGo: true, Blocked: true}, FinishAtClusterAPI},
		"deleted coming back":   {Standing{Requested: MachineAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinPaused, LetGo: true, Deleted: true}, FinishAtClusterAPI},
		"coming back, no flag":  {Standing{Requested: MachineAPI, API: Migrating, Copied: fromClusterAPI, Twin: TwinUnknown, LetGo: true, Blocked: true}, AwaitReady},
		"nobody to end it":      {Standing{Requested: ClusterAPI, API: ClusterAPI, Twin: TwinAbsent, LetGo: true, Ready: true, Deleted: true, Unattended: true}, Begin},
		"the original's, early": {Standing{Requested: ClusterAPI, API: Migrating, Twin: TwinPaused, LetGo: true, Ready: true}, Commit},
		"the original's, late":  {Standing{Requested: ClusterAPI, API: Migrating, Twin: TwinFree, LetGo: true}, FinishAtClusterAPI},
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
				s := Standing{
					API:       api,
					Copied:    copied,
					Requested: []machinev1.MachineAuthority{MachineAPI, ClusterAPI}[stored&1],
					LetGo:     stored&2 > 0,
					Deleted:   stored&4 > 0,
				}
				allowed := map[Step]bool{}
				for s.Twin = TwinUnknown; s.Twin <= TwinPaused; s.Twin++ {
					for seen := range 16 {
						s.TwinDeleted, s.Blocked, s.Ready = seen&1 > 0, seen&2 > 0, seen&4 > 0
						s.Unattended = seen&8 > 0 && s.Deleted && s.Twin == TwinAbsent
						step := s.Next()
						allowed[step] = true
						if step == FinishAtMachineAPI && copied == fromClusterAPI && s.Twin != TwinPaused &&
							s.Twin != TwinAbsent {
							t.Errorf("%+v returns while the twin may act", s)
						}
					}
				}
				if allowed[UnpauseTwin] && (allowed[FinishAtMachineAPI] || !s.LetGo || api == MachineAPI) {
					t.Errorf("%+v allows an unpause, and Machine API to act", s)
				}
			}
		}
	}
}
