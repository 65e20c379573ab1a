package upgrade

import (
	"flag"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/muster/muster/test/harness"
)

var writeWith = flag.String("write-with", "",
	"write a fixture with the muster and muster-sandbox in this `directory`, and name it after that")

func TestMain(m *testing.M) {
	// The stories mostly wait, so all of them can run at once, beside the example.
	_ = flag.Set("test.parallel", strconv.Itoa(len(stories)+1))
	harness.Main(m)
}

// A story is something that a controller can be in the middle of.
type story struct {
	// namespace is also the name of its cloud accounts and of its cluster.
	namespace string
	// begin runs with the old programs. Its controller is killed when it returns.
	begin func(world)
	// resume runs with today's, and starts the controller once it has seen what was stored.
	resume func(world)
}

var stories = []story{
	{"unseen", beginUnseen, resumeUnseen},
	{"unanswered", beginUnanswered, resumeUnanswered},
	{"undelivered", beginUndelivered, resumeUndelivered},
	{"refused", beginRefused, resumeRefused},
	{"booting", beginBooting, resumeBooting},
	{"failing", beginFailing, resumeFailing},
	{"batch", beginBatch, resumeBatch},
	{"grown", beginGrown, resumeGrown},
	{"rollout", beginRollout, resumeRollout},
	{"brake", beginBrake, resumeBrake},
}

// withExample makes the sandbox run its example fleet under its own Muster, as a user's does.
var withExample = []string{"--empty=false", "--no-controller=false"}

func TestWriteAFixture(t *testing.T) {
	if *writeWith == "" {
		t.Skip("it needs -write-with")
	}
	harness.UseProgramsIn(t, *writeWith)
	// Slow clouds leave time to kill a controller in mid-step. Kubelets renew as real ones do.
	pace := []string{"--boot-time=4s", "--shutdown-time=4s", "--node-monitor-grace-period=40s"}
	s := harness.New(t, slices.Concat(withExample, pace)...)
	for _, story := range stories {
		t.Log(story.namespace)
		w := world{s.NamedTenant(t, story.namespace), t}
		story.begin(w)
		w.KillMusters()
		w.ClearFaults()
	}
	example := s.Example(t)
	example.AwaitRunning(len(example.Machines()))
	s.Stop(t)
	pack(t, string(s.Dir), filepath.Join("testdata", filepath.Base(*writeWith)+".zip"))
}

func TestWhatAnEarlierVersionStoredStillOpens(t *testing.T) {
	fixtures, err := filepath.Glob("testdata/*.zip")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("found no fixture: %v", err)
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			s := harness.NewIn(t, unpack(t, fixture), withExample...)
			t.Run("example", func(t *testing.T) {
				t.Parallel()
				w := world{s.Example(t), t}
				w.RequireChartWebhooks()
				resumeExample(w)
			})
			for _, story := range stories {
				t.Run(story.namespace, func(t *testing.T) {
					t.Parallel()
					story.resume(world{s.ResumeTenant(t, story.namespace), t})
				})
			}
		})
	}
}
