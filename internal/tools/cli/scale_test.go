package cli

import (
	"bytes"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/tools/report"
)

func TestScaleUpAndDown(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.set("web", 1)
		s.machine("a", "running", readyCondition)
		var b *machinev1.Machine
		_, done := s.start("scale web --replicas 2 --wait")
		s.then("the cloud has no room for b", time.Minute, func() { b = s.machine("b", "", noCapacityCondition) })
		s.then("b boots", time.Minute, func() { s.change(b, "running", joiningCondition) })
		s.then("b joins", time.Second, func() { s.change(b, "running", readyCondition) })
		s.then("the set counts it", time.Second, func() { s.count(set, 2) })
		<-done

		_, done = s.start("scale machineset/web --replicas 1 --wait")
		s.then("b cannot be drained", time.Minute, func() {
			b.Finalizers = []string{machinev1.MachineFinalizer}
			s.must(s.Update(s.t.Context(), b))
			s.must(s.Delete(s.t.Context(), b))
			s.change(b, "running",
				conditions.False(conditions.Ready, conditions.DrainBlocked, "cannot evict shop/db-0"))
			s.count(set, 1)
		})
		s.then("b goes", time.Second, func() {
			b.Finalizers = nil
			s.must(s.Update(s.t.Context(), b))
		})
		<-done
		s.run("scale web --replicas 1 --wait")
	})
}

func TestScaleThatDoesNotFinish(t *testing.T) {
	onStage(t, func(s *stage) {
		set := s.set("web", 0)
		s.machine("a", "", noCapacityCondition)
		s.machine("b", "", noCapacityCondition)
		s.machine("c", "running", joiningCondition)
		s.run("scale web --replicas 3 --wait")

		interrupt, _ := s.start("scale web --replicas 3 --wait --timeout 0")
		interrupt()

		_, done := s.start("scale web --replicas 3 --wait")
		s.then("somebody else scales it", time.Second, func() {
			s.changeSet(set, func() { set.Spec.Replicas = new(int32(7)) })
		})
		<-done

		_, done = s.start("scale web --replicas 3 --wait")
		s.then("somebody deletes it", time.Second, func() { s.must(s.Delete(s.t.Context(), set)) })
		<-done
	})
}

func TestScaleRefusals(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("workers", 1, func(set *machinev1.MachineSet) {
			set.Annotations = map[string]string{mapi.AutoscalerMaxAnnotation: "9"}
		})
		s.set("handed-over", 1, func(set *machinev1.MachineSet) {
			set.Status.AuthoritativeAPI = machinev1.MachineAuthorityClusterAPI
		})
		s.run(
			"scale workers",
			"scale workers --replicas -1",
			"scale workers --replicas 4294967297",
			"scale workers --replicas 2 --timeout 1m",
			"scale --replicas 2",
			"scale wrokers --replicas 2",
			"scale handed-over --replicas 2",
			"get sets",
			"scale workers --replicas 2",
			"get sets",
		)
	})
}

func TestScaleWithARangeThatTheAutoscalerIgnores(t *testing.T) {
	onStage(t, func(s *stage) {
		s.set("workers", 1, func(set *machinev1.MachineSet) {
			set.Annotations = map[string]string{mapi.AutoscalerMinAnnotation: "5", mapi.AutoscalerMaxAnnotation: "2"}
		})
		s.run("scale workers --replicas 2")
	})
}

func TestProgressBarFitsTheTerminal(t *testing.T) {
	progress := report.Progress{Want: 4, Ready: 1, Others: map[string]int{"Waiting for node": 3}}
	draw := func(width int, colour bool) string {
		var out bytes.Buffer
		p := progressPrinter{out: &screen{out: &out, width: width, colour: colour}, started: time.Now()}
		p.show(progress)
		return strings.TrimPrefix(out.String(), "\r\x1b[K")
	}
	if got := draw(80, true); !strings.HasPrefix(got, "\x1b[36m█████░") ||
		!strings.HasSuffix(got, "1 of 4 ready, 3 Waiting for node") {
		t.Errorf("got %q", got)
	}
	for width := 1; width < 80; width++ {
		if got := draw(width, false); utf8.RuneCountInString(got) >= width || strings.ContainsAny(got, "\x1b\n") {
			t.Errorf("in %d columns: %q", width, got)
		}
	}
}
