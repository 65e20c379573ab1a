package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// The faults in this file make instances absent for any length of time.

// loseSight has reads miss every instance whose ID a launch record holds, or only that of one
// Machine. An instance that no record names cannot be asked for, so only maxEmptyReads hides it.
func loseSight(name string, d time.Duration) action {
	return act(func(w *world) {
		m := misleading{ids: map[string]bool{}}
		for _, machine := range w.api.Machines.Items {
			if record := recordOf(machine); record.Machine.UID == machine.UID && record.Stage == launchrecord.Born &&
				(name == "" || name == machine.Name) {
				m.ids[record.Instance.ID] = true
			}
		}
		if len(m.ids) == 0 || w.cloud.misleading.until > 0 {
			return
		}
		w.mislead(m, d)
		w.forgetEarlyBackups()
	}, "reads miss the recorded instances (of %q alone, if named) for %s", name, d)
}

// forgetEarlyBackups drops those that do not name the instance of their Machine.
func (w *world) forgetEarlyBackups() {
	maps.DeleteFunc(w.backups, func(_ string, m *machinev1.Machine) bool {
		return recordOf(m).Stage != launchrecord.Born
	})
}

// excusedByDoubleFault reports whether an instance's kubelet was silent while reads missed it.
// With neither witness for it, no controller could know that it was there.
func (w *world) excusedByDoubleFault(i *cloudsim.Instance) bool {
	m := w.cloud.misleading
	if m.until == 0 || !m.hides(i, false) {
		return false
	}
	from, until := epoch.Add(m.from), epoch.Add(m.until)
	stopped := func(at time.Time) bool { return i.State(at) == cloudsim.Stopping || i.State(at) == cloudsim.Stopped }
	return stopped(from) || stopped(from.Add(-bootTime)) ||
		slices.ContainsFunc(i.Timeline,
			func(c cloudsim.Change) bool { return c.At.After(from) && c.At.Before(until) && stopped(c.At) }) ||
		slices.ContainsFunc(w.api.Nodes.History, func(c nodeChange) bool {
			// Without its Lease, a kubelet is known only by its Node.
			return c.Object().Name == i.NodeName && c.At.Before(until) &&
				(c.New != nil && !nodeReady(c.New) && c.At.After(from) || c.New == nil && w.cloud.leasesForbidden)
		})
}

const wrongAccount = "wrong"

// A mixUp is a spell in which the main Secret holds another account's valid keys.
type mixUp struct {
	until time.Duration
	// known are the Machines whose instances have been expected through that Secret all along.
	known map[types.UID]bool
}

func expectsInstance(m *machinev1.Machine) bool {
	if m == nil || !machineIsOurs(m) {
		return false
	}
	r := recordOf(m)
	return r.Machine.UID == m.UID && r.Stage == launchrecord.Born && r.Instance.End == "" &&
		r.Account.Credentials.Name == "main"
}

func swapKeys(d time.Duration) action {
	return act(func(w *world) {
		c := w.cloud
		if c.mixUp.until > 0 || !c.mayDo(mixedUpKeys) {
			return
		}
		c.mixUp = mixUp{until: w.now + d, known: map[types.UID]bool{}}
		for _, m := range w.api.Machines.Items {
			// One without a record is looked for wherever its Secret leads.
			if hasFinalizer(m) && !machinerules.Unlaunched(m) && recordOf(m).Machine.UID != m.UID {
				c.mixUp.until = 0
				return
			}
			if expectsInstance(m) && w.working(m) && w.now-w.lastBlur > promptly {
				c.mixUp.known[m.UID] = true
			}
		}
		w.api.Machines.Watch(func(change machineChange) {
			if !expectsInstance(change.New) {
				delete(c.mixUp.known, change.Object().UID)
			}
		})
		w.blur(d + pollInterval)
	}, "the Secret holds another account's keys for %s", d)
}

func (c *simCloud) credentials(secret string) map[string][]byte {
	if secret == "main" && c.w.now < c.mixUp.until {
		return map[string][]byte{"key": []byte(wrongAccount), "account": []byte(wrongAccount)}
	}
	if secret == "main" && c.rotated {
		return map[string][]byte{"key": []byte("rotated"), "account": []byte(mainAccount)}
	}
	return secrets[secret]
}

// refuseStray turns a launch in the wrong account away. Only a controller that knows of
// other instances can tell that it is the wrong one.
func (a *account) refuseStray(name string) error {
	if a.id.Name != wrongAccount {
		return nil
	}
	if len(a.c.mixUp.known) > 0 {
		a.c.w.violate(doubt, name+" is launched in the wrong account")
	}
	a.c.ranShort = true
	return cloud.Errorf(cloud.Quota, "the account has no quota")
}

// confirmAccounts does what a Machine's message asks for, once the credentials are right.
func (w *world) confirmAccounts() {
	if w.now-w.lastWrite < readBackoff {
		return
	}
	for _, m := range w.api.Machines.Items {
		if strings.Contains(conditionOf(m, conditions.Ready).Message, mapi.ConfirmAccountAnnotation) {
			confirmAccount(m.Name).do(w)
			// The world is not at rest until Muster has had time to answer.
			w.lastWrite, w.lastWritten = w.now, "is asked to believe its credentials"
		}
	}
}

func confirmAccount(name string) action {
	return editMachine(name, func(m *machinev1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, mapi.ConfirmAccountAnnotation, "true")
	}, "a user vouches for the credentials of %s")
}
