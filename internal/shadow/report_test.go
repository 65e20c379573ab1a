package shadow

import (
	"context"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"

	"github.com/muster/muster/internal/run/loop"
	"github.com/muster/muster/internal/run/sched"
)

func TestOnlyWhatLastsIsReportedAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged []string
		log := funcr.New(func(_, line string) {
			logged = append(logged, regexp.MustCompile(`"msg"="(.*?)"`).FindStringSubmatch(line)[1])
		}, funcr.Options{})
		scheduler := sched.NewReal(context.Background())
		defer scheduler.Close()
		r := NewReport(log, scheduler, time.Minute)
		a := subject{machineController, loop.Key{Name: "a"}}
		step := func(message string, lasts time.Duration, want ...string) {
			t.Helper()
			var found result
			if message != "" {
				found.disagreements = []disagreement{{kind: staleState, machine: a.key, message: message}}
			}
			logged = nil
			r.update(a, found)
			time.Sleep(lasts)
			synctest.Wait()
			if !slices.Equal(logged, want) {
				t.Errorf("after %q for %s, the log has %q, want %q", message, lasts, logged, want)
			}
		}
		step("stopping", 59*time.Second)
		step("", time.Hour)
		step("stopping", 40*time.Second)
		step("stopped", 20*time.Second, "Disagreement")
		step("stopped", time.Hour)
		step("pending", 0, "Disagreement")
		step("", time.Hour, "Disagreement ended")
		if len(r.findings) > 0 {
			t.Errorf("the report still has %v", r.findings)
		}
	})
}
