package rules_test

import (
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/join/rules"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

func (s *scene) step(t *testing.T, after time.Duration) machinerules.JoinStep {
	t.Helper()
	join := rules.Join{Machine: s.m}
	if request, ok := rules.FurthestRequest(s.m, []rules.Request{s.request(t)}); ok {
		join.Request = &request
		_, join.Refusal = s.decide(t)
	}
	return s.config.Step(join, born.Add(after))
}

func TestJoinNamesItsMissingStep(t *testing.T) {
	unasked := func(s *scene) { s.csr.Spec.SignerName = "example.com/other" }
	for _, c := range []struct {
		change
		atOnce bool
	}{
		{change{"no request", conditions.NoCertificateRequest, "since 2026-01-02T03:00:00Z", unasked}, false},
		{change{"a predecessor's certificate", conditions.NoCertificateRequest, "",
			func(s *scene) { s.issue(); s.madeAfter(-time.Hour) }}, false},
		{change{"a predecessor's request", conditions.CertificatePending, "older than",
			func(s *scene) { s.madeAfter(-time.Hour) }}, false},
		{change{"about to be approved", conditions.CertificatePending, "csr-1, made at 2026-01-02T03:01:00Z",
			func(*scene) {}}, false},
		{change{"left to another approver", conditions.CertificatePending, "another approver",
			func(s *scene) { s.config.Mode = rules.ServingOnly }}, false},
		{change{"refused", conditions.CertificatePending, "is pending because Node " + node,
			func(s *scene) { s.nodeExists = true }}, true},
		{change{"denied", conditions.CertificateDenied, "Denied: by an administrator",
			func(s *scene) { s.answer("Denied") }}, true},
		{change{"failed", conditions.CertificateDenied, "Failed",
			func(s *scene) { s.answer("Approved"); s.answer("Failed") }}, true},
		{change{"approved", conditions.CertificateNotIssued, "csr-1", func(s *scene) { s.answer("Approved") }}, false},
		{change{"signed", conditions.NodeNotRegistered, "csr-1", (*scene).issue}, false},
		{change{"signed and cleaned away", conditions.NodeNotRegistered, "as before", func(s *scene) {
			unasked(s)
			s.set(conditions.False(conditions.Ready, conditions.NodeNotRegistered, "as before"), 0)
		}}, false},
		{change{"approval off", conditions.NodeNotRegistered, "approval off",
			func(s *scene) { unasked(s); s.config.Mode = rules.None }}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(rules.Client)
			c.apply(s)
			late := s.step(t, s.config.OverdueAfter)
			if late.Reason != c.reason || late.Routine || !strings.Contains(late.Message, c.mentions) {
				t.Errorf("got %+v, want %s mentioning %q", late, c.reason, c.mentions)
			}
			var want machinerules.JoinStep
			if c.atOnce {
				want = late
			}
			if early := s.step(t, s.config.OverdueAfter-time.Second); early != want {
				t.Errorf("within the patience, got %+v, want %+v", early, want)
			}
		})
	}
}

func TestPatienceBeginsWithTheInstance(t *testing.T) {
	s := newScene(rules.Client)
	s.set(conditions.False(machinev1.InstanceExistsCondition, machinev1.InstanceNotCreatedReason, ""), 0)
	if _, waiting := s.config.OverdueAt(s.m); waiting {
		t.Error("a Machine with no instance is waiting for a Node")
	}
	s.set(conditions.True(machinev1.InstanceExistsCondition, "", ""), time.Hour)
	if overdue, waiting := s.config.OverdueAt(s.m); !waiting || overdue.Sub(born) != time.Hour+s.config.OverdueAfter {
		t.Errorf("it is overdue at %s (%v)", overdue, waiting)
	}
}

func TestTheFurthestRequestSpeaksForAJoin(t *testing.T) {
	old, recent, serving := newScene(rules.Client), newScene(rules.Client), newScene(rules.Serving)
	recent.csr.Name = "csr-0"
	recent.madeAfter(time.Hour)
	serving.issue()
	furthest := func() string {
		r, _ := rules.FurthestRequest(old.m, []rules.Request{old.request(t), recent.request(t), serving.request(t)})
		return r.Name + " " + string(r.Kind)
	}
	if got := furthest(); got != "csr-0 client" {
		t.Errorf("got %s, want the newest", got)
	}
	if old.issue(); furthest() != "csr-1 client" {
		t.Errorf("got %s, want the one that was signed", furthest())
	}
}
