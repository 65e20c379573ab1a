package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/join/rules"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

// servingRefusal returns what the scene's Machine says at some time after its creation, given further requests.
func (s *scene) servingRefusal(t *testing.T, after time.Duration, more ...rules.Request) machinerules.ServingRefusal {
	t.Helper()
	request, ok := rules.LatestServingRequest(s.m, append(more, s.request(t)), born.Add(after))
	if !ok {
		return machinerules.ServingRefusal{}
	}
	var refusal *rules.Refusal
	if rules.Pending(request.CertificateSigningRequest) {
		_, refusal = rules.Decide(rules.Input{Config: s.config, Request: request, Machines: append(s.others, s.m)})
	}
	return rules.ServingRefusal(request, refusal)
}

func refusedServingScene() *scene {
	s := newScene(rules.Serving)
	s.x509.DNSNames = []string{"short"}
	return s
}

func TestMachineReportsItsKubeletsRefusedServingRequest(t *testing.T) {
	for _, c := range []change{
		{"refused", conditions.ServingCertificatePending, `"short"`, func(*scene) {}},
		{"denied", conditions.ServingCertificateDenied, "by an administrator", func(s *scene) { s.answer("Denied") }},
		{"approved by hand", "", "", (*scene).issue},
		{"about to be approved", "", "", func(s *scene) { s.x509.DNSNames = nil }},
		{"made by somebody else", "", "", func(s *scene) { s.fromToken("any") }},
		{"a predecessor's", "", "", func(s *scene) { s.madeAfter(-time.Minute) }},
		{"of a failed Machine", "", "", func(s *scene) { s.m.Status.Phase = new("Failed") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := refusedServingScene()
			c.apply(s)
			got := s.servingRefusal(t, time.Minute)
			if got.Reason != c.reason || !strings.Contains(got.Message, c.mentions) {
				t.Errorf("got %+v, want %q mentioning %q", got, c.reason, c.mentions)
			}
		})
	}
}

func TestOnlyTheLatestServingRequestCounts(t *testing.T) {
	s, other := refusedServingScene(), refusedServingScene()
	first := s.servingRefusal(t, time.Minute)
	other.csr.Name = "csr-2"
	other.madeAfter(16 * time.Minute)
	if got := s.servingRefusal(t, 20*time.Minute, other.request(t)); got.Message != first.Message {
		t.Errorf("a retry changes the message to %q", got.Message)
	}
	other.issue()
	if got := s.servingRefusal(t, 20*time.Minute, other.request(t)); got.Reason != "" {
		t.Errorf("after a later approval, got %+v", got)
	}
	// Kubernetes deletes the approved request first.
	if got := s.servingRefusal(t, first.Until.Sub(born)); got.Reason != "" || first.Until.Sub(born) > 76*time.Minute {
		t.Errorf("at %s, got %+v", first.Until, got)
	}
	other.madeAfter(0)
	if got := s.servingRefusal(t, time.Minute, other.request(t)); got != first {
		t.Errorf("an earlier approval hides a refused renewal: %+v", got)
	}
}
