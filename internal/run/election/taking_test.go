package election

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/takeover"
)

// These tests run the real gate, against client-go's election with the original's settings.

const preflightTime = 3 * time.Second

func (c *cluster) preflight() <-chan takeover.Preflight {
	result := make(chan takeover.Preflight, 1)
	passed := !c.preflightFails.Load()
	time.AfterFunc(preflightTime, func() { result <- takeover.Preflight{AsOf: time.Now(), Passed: passed} })
	return result
}

func (c *cluster) edit(edit func(*takeover.Record)) takeover.Record {
	c.t.Helper()
	record, err := c.records.Edit(c.t.Context(), edit)
	if err != nil {
		c.t.Fatal(err)
	}
	return record
}

func (c *cluster) ask(stage takeover.Stage) {
	c.edit(func(r *takeover.Record) { r.Request = takeover.Request{ID: rand.Text(), Stage: stage} })
}

func (c *cluster) confirm() {
	c.edit(func(r *takeover.Record) {
		if r.Request.Stage == takeover.Passed {
			r.Request.Stage = takeover.Confirmed
		}
	})
}

// takeOver does what muster takeover does, and returns when the Leases have been taken.
func (c *cluster) takeOver() {
	c.ask(takeover.TakeoverAsked)
	c.apart(8 * time.Second)
	c.confirm()
	c.apart(2 * time.Second)
}

func (c *cluster) requireStage(want takeover.Stage) {
	c.t.Helper()
	if got := c.edit(func(*takeover.Record) {}).Request; got.Stage != want {
		c.t.Fatalf("the request is %+v, want the stage %s", got, want)
	}
}

func (p *process) requireState(want takeover.State) {
	p.cluster.t.Helper()
	if got := p.agent.State(); got != want {
		p.cluster.t.Fatalf("%s is %s, want %s", p.name, got, want)
	}
}

// apart lets time pass, and requires that a Muster which acts is the only process that does.
func (c *cluster) apart(d time.Duration) {
	c.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(500 * time.Millisecond)
		synctest.Wait()
		acting := slices.DeleteFunc(slices.Clone(c.processes), func(p *process) bool { return !p.acting.Load() })
		if len(acting) > 1 && slices.ContainsFunc(acting, func(p *process) bool { return p.agent != nil }) {
			c.t.Fatalf("%s and %s both act", acting[0].name, acting[len(acting)-1].name)
		}
	}
}

func TestTakesNothingFromTheOriginalUnasked(t *testing.T) {
	scenario(t, func(c *cluster) {
		first, second := c.original(machineSet), c.original(nodeLink)
		muster := c.muster("a")
		c.after(10*time.Minute, "the original runs", first, second)
		if log := muster.log.Load(); log == nil || !strings.Contains(*log, "original holds Lease home/"+nodeLink) {
			t.Errorf("the log does not name the Lease: %v", log)
		}
		first.stop()
		second.stop()
		c.after(time.Hour, "the original's pod has been evicted")
		muster.requireState(takeover.StateWaiting)
		if len(c.leases) != 2 {
			t.Errorf("%d Leases exist while Muster waits, want only the original's 2", len(c.leases))
		}
	})
}

func TestTakesOverFromARunningOriginalWithoutOverlap(t *testing.T) {
	// The original renews every 26 s.
	for offset := time.Duration(0); offset < 27*time.Second; offset += 1300 * time.Millisecond {
		scenario(t, func(c *cluster) {
			first, second := c.original(machineSet), c.original(nodeLink)
			muster := c.muster("a")
			c.after(time.Minute+offset, "the original runs", first, second)
			c.takeOver()
			c.after(time.Minute, "the original has yet to notice", first, second)
			muster.requireState(takeover.StateTaking)
			c.apart(100 * time.Second)
			c.after(0, "the original has stopped", muster)
			c.requireStage(takeover.TakenOver)
			c.after(10*time.Minute, "the original is a standby", muster)
			muster.requireState(takeover.StateOurs)
		})
	}
}

func TestTakesNothingWhilePreflightFails(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.preflightFails.Store(true)
		original := c.original(machineSet)
		c.muster("a")
		c.takeOver()
		c.requireStage(takeover.Refused)
		c.preflightFails.Store(false)
		c.after(time.Hour, "nobody has asked since the fault was mended", original)
		if !c.edit(func(*takeover.Record) {}).Preflight.Passed {
			t.Error("the waiting replica has not repeated its preflight")
		}
	})
}

func TestGivesTheLeasesBackIfPreflightFailsAtTheEnd(t *testing.T) {
	scenario(t, func(c *cluster) {
		original := c.original(machineSet)
		muster := c.muster("a")
		c.takeOver()
		c.preflightFails.Store(true)
		for range 240 {
			if c.apart(time.Second); muster.acting.Load() {
				t.Fatal("Muster leads")
			}
		}
		c.requireStage(takeover.Refused)
		c.after(0, "the original has its Lease again", original)
		muster.requireState(takeover.StateWaiting)
	})
}

func TestARequestThatWasLeftBehindStartsNothing(t *testing.T) {
	for _, stage := range []takeover.Stage{takeover.TakeoverAsked, takeover.Confirmed, takeover.Taking} {
		scenario(t, func(c *cluster) {
			original := c.original(machineSet)
			c.ask(stage)
			c.muster("a")
			c.after(10*time.Minute, "Muster has found the stage "+string(stage), original)
			c.confirm()
			c.after(10*time.Minute, "an old preflight was confirmed", original)
		})
	}
}

func TestAReplicaThatInheritsATakeoverWaitsForTheOriginalToo(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.original(machineSet)
		first := c.muster("first")
		c.takeOver()
		first.kill()
		second := c.muster("second")
		c.apart(4 * time.Minute)
		c.after(0, "the original has stopped", second)
	})
}

func TestGivesBackWhatItTookInALostRaceAndTriesAgain(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.original(machineSet)
		c.original(nodeLink)
		muster := c.muster("a")
		races := 0
		c.beforeWrite = func(name string) {
			if name == nodeLink && races < takeTries && IsMuster(c.holder(machineSet), home) {
				races++
				c.seize(name)
			}
		}
		c.takeOver()
		if holder := c.holder(machineSet); races == 0 || holder != "" {
			t.Fatalf("after %d races, %q holds %s", races, holder, machineSet)
		}
		c.apart(4 * time.Minute)
		c.after(0, "the second attempt has won", muster)
	})
}

func TestTakesLeasesThatAreRenewedDuringEveryAttempt(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.seize(machineSet)
		muster := c.muster("a")
		// An attempt reads every Lease, and then writes Muster's own first.
		c.beforeWrite = func(name string) {
			if name == OwnLease && !IsMuster(c.holder(machineSet), home) {
				c.seize(machineSet)
			}
		}
		c.takeOver()
		c.after(4*time.Minute, "the API server is slower than the other program's renewals", muster)
	})
}

func (c *cluster) holder(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.leases[name].Spec.HolderIdentity
}

func TestAMusterThatTheOriginalHasDisplacedSaysSoAndWaits(t *testing.T) {
	scenario(t, func(c *cluster) {
		original := c.original(machineSet)
		muster := c.muster("a")
		c.takeOver()
		c.after(3*time.Minute, "Muster has taken over", muster)
		muster.kill()
		c.after(4*time.Minute, "Muster is away", original)
		back := c.muster("a")
		c.after(time.Hour, "Muster is back", original)
		back.requireState(takeover.StateDisplaced)
		c.takeOver()
		c.apart(3 * time.Minute)
		c.after(0, "Muster has taken over again", back)
	})
}

// openLaunch stores a Machine whose launch is under way.
func (c *cluster) openLaunch() *machinev1.Machine {
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "m"}}
	record := launchrecord.Record{Machine: launchrecord.Identity{Namespace: home, Name: "m"}, Stage: launchrecord.Open}
	m.Annotations = map[string]string{launchrecord.Annotation: record.Encode()}
	c.must(c.records.Client.Create(c.t.Context(), m))
	return m
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func TestWaitsForALaunchOfTheOriginalsThatAStaleRecordWouldHide(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.openLaunch()
		c.original(machineSet)
		muster := c.muster("a")
		c.takeOver()
		c.after(134*time.Second+settlePeriod, "the original's last launch may not be readable yet")
		c.after(30*time.Second, "it must be readable", muster)
	})
}

func TestHandsBackOnlyOnceNoLaunchIsOpen(t *testing.T) {
	scenario(t, func(c *cluster) {
		leader, standby := c.muster("first"), c.muster("second")
		original := c.original(machineSet)
		m := c.openLaunch()
		c.ask(takeover.HandbackAsked)
		c.after(10*time.Minute, "a launch is open", leader)
		c.requireStage(takeover.Settling)
		c.must(c.records.Client.Delete(t.Context(), m))
		c.apart(time.Minute)
		c.after(0, "Muster has handed back", original)
		c.requireStage(takeover.HandedBack)
		standby.requireState(takeover.StateWaiting)
		original.stop()
		c.after(time.Hour, "the original's pod has been evicted")
	})
}

func TestALaunchThatBeginsWhileTheLeaderStopsPostponesTheHandback(t *testing.T) {
	scenario(t, func(c *cluster) {
		leader := c.muster("first")
		c.original(machineSet)
		leader.agent.Tagged = func(*machinev1.Machine) bool {
			c.openLaunch()
			leader.agent.Tagged = func(*machinev1.Machine) bool { return true }
			return true
		}
		settled := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "settled"}}
		c.must(c.records.Client.Create(t.Context(), settled))
		standby := c.muster("second")
		c.ask(takeover.HandbackAsked)
		c.after(10*time.Minute, "the leader has stopped too late", standby)
		c.requireStage(takeover.Settling)
	})
}

func TestASuccessorFinishesAHandbackThatWasRecorded(t *testing.T) {
	scenario(t, func(c *cluster) {
		leader := c.muster("first")
		original := c.original(machineSet)
		leader.kill()
		c.edit((*takeover.Record).NoteHandedBack)
		c.muster("second")
		c.after(17*time.Second, "the dead leader's Lease has run out")
		c.after(time.Minute, "the Leases were freed", original)
	})
}

func TestAHandbackUndoesATakeoverThatIsUnderWay(t *testing.T) {
	scenario(t, func(c *cluster) {
		original := c.original(machineSet)
		c.muster("a")
		c.takeOver()
		c.ask(takeover.HandbackAsked)
		for range 300 {
			c.after(time.Second, "the original never lost its place", original)
		}
		c.requireStage(takeover.HandedBack)
	})
}

func TestMusterNeverActsBesideTheOriginalWhateverHappens(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			scenario(t, func(c *cluster) { c.disturb(mathrand.New(mathrand.NewPCG(seed, 0))) })
		})
	}
}

// disturb runs commands, kills and outages in a random order, and then requires that a take-over still works.
func (c *cluster) disturb(random *mathrand.Rand) {
	c.original(machineSet)
	c.original(nodeLink)
	replicas := []*process{c.muster("a"), c.muster("b")}
	restart := func(n int) {
		replicas[n].kill()
		replicas[n] = c.muster(strconv.Itoa(len(c.processes)))
	}
	pause := func() { c.apart(time.Duration(1<<random.IntN(9)) * time.Second) }
	for range 25 {
		switch n := random.IntN(len(replicas)); random.IntN(6) {
		case 0, 1:
			c.takeOver()
		case 2:
			c.ask(takeover.HandbackAsked)
		case 3:
			replicas[n].kill()
		case 4:
			restart(n)
		case 5:
			cut := c.processes[random.IntN(2)]
			cut.refused.Store(true)
			pause()
			cut.refused.Store(false)
		}
		pause()
	}
	c.edit(func(r *takeover.Record) { r.Request = takeover.Request{} })
	replicas[0].kill()
	restart(1)
	c.apart(4 * time.Minute)
	c.takeOver()
	c.apart(4 * time.Minute)
	c.after(0, "the last take-over is done", replicas[1])
}

func TestAHandbackWaitsForTheTagsOnlyOfAMachineThatHasAnInstance(t *testing.T) {
	scenario(t, func(c *cluster) {
		leader := c.muster("a")
		original := c.original(machineSet)
		// No pass decides anything for a Machine whose defaults cannot be stored.
		leader.agent.Tagged = func(*machinev1.Machine) bool { return false }
		m := c.openLaunch()
		record, _ := launchrecord.OwnedBy(m)
		record.Stage = launchrecord.Born
		m.Annotations[launchrecord.Annotation] = record.Encode()
		c.must(c.records.Client.Update(t.Context(), m))
		c.ask(takeover.HandbackAsked)
		c.after(10*time.Minute, "an instance may lack a tag", leader)
		m.Annotations = nil
		c.must(c.records.Client.Update(t.Context(), m))
		c.after(time.Minute, "the only Machine has never launched", original)
	})
}

func TestAnUpgradedMusterLeadsUnderRolesThatLackTheRecord(t *testing.T) {
	scenario(t, func(c *cluster) {
		old := c.muster("old")
		c.original(machineSet)
		c.records.Client = interceptor.NewClient(fake.NewFakeClient(), interceptor.Funcs{
			Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
				return apierrors.NewForbidden(corev1.Resource("configmaps"), takeover.ConfigMap, errors.New("no role"))
			},
		})
		upgraded := c.muster("upgraded")
		old.stop()
		c.after(time.Second, "the old replica has resigned", upgraded)
		c.after(10*time.Minute, "the original has had its chance", upgraded)
	})
}
