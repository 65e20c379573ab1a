package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

// OverdueAt returns the time at which a Machine's first Node is overdue. The second result is
// false if the Machine is not waiting for its first Node.
func (c Config) OverdueAt(m *machinev1.Machine) (time.Time, bool) {
	since, ok := instanceSince(m)
	return since.Add(c.OverdueAfter), ok && m.Status.NodeRef == nil
}

// FurthestRequest picks, among the requests for a Machine's NodeNames and its near misses, the client
// request that tells most about its join: an approved one, or else the newest.
func FurthestRequest(m *machinev1.Machine, requests []Request) (Request, bool) {
	requests = slices.DeleteFunc(slices.Clone(requests), func(r Request) bool {
		// An answered request that is older than the Machine came from an earlier instance with the same name.
		fromEarlierInstance := predates(r, m) && !Pending(r.CertificateSigningRequest)
		return r.Kind != Client || fromEarlierInstance
	})
	if len(requests) == 0 {
		return Request{}, false
	}
	return slices.MaxFunc(requests, func(a, b Request) int {
		return cmp.Or(
			cmp.Compare(a.progress(), b.progress()),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.Name, b.Name),
		)
	}), true
}

type progress int

const (
	asked progress = iota
	approved
	issued
)

func (r Request) progress() progress {
	switch {
	case len(r.Status.Certificate) > 0:
		return issued
	case r.rejection() == nil && condition(r.CertificateSigningRequest, certificatesv1.CertificateApproved) != nil:
		return approved
	}
	return asked
}

func (r Request) rejection() *certificatesv1.CertificateSigningRequestCondition {
	return condition(r.CertificateSigningRequest, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed)
}

func describeRejection(c *certificatesv1.CertificateSigningRequestCondition) string {
	return fmt.Sprintf("is marked %s: %s", c.Type, cmp.Or(c.Message, c.Reason, "no reason was given"))
}

// A Join is what is known of a Machine that has had no Node.
type Join struct {
	Machine *machinev1.Machine
	// Request is the one that FurthestRequest picked, or nil.
	Request *Request
	// Refusal is why Request is pending, or nil.
	Refusal *Refusal
}

// Step returns the step that a join is missing. Until the join is stuck or overdue, that is the
// zero step. A Machine has one constant message for the zero step, so ordinary progress costs no write.
func (c Config) Step(j Join, now time.Time) machinerules.JoinStep {
	s, stuck := c.missingStep(j)
	deadline, waiting := c.OverdueAt(j.Machine)
	overdue := waiting && !now.Before(deadline)
	if stuck || overdue {
		return s
	}
	return machinerules.JoinStep{}
}

// missingStep also reports whether more waiting is unlikely to help. A condition's own
// time restarts with its reason, so each message says when its step began.
func (c Config) missingStep(j Join) (s machinerules.JoinStep, stuck bool) {
	if j.Request == nil {
		return c.stepWithoutRequest(j.Machine), false
	}
	r := j.Request
	request := fmt.Sprintf("certificate request %s, made at %s,", r.Name, conditions.Time(r.CreationTimestamp.Time))
	switch rejection := r.rejection(); {
	case r.progress() == issued:
		return step(conditions.NodeNotRegistered,
			"%s was approved and signed, and no Node has registered; see the kubelet's log", request), false
	case r.progress() == approved:
		return step(conditions.CertificateNotIssued,
			"%s was approved and has not been signed; see kube-controller-manager", request), false
	case rejection != nil:
		return step(conditions.CertificateDenied, "%s %s", request, describeRejection(rejection)), true
	case !slices.Contains(NodeNames(j.Machine), r.Node):
		// Another approver may accept the name.
		return nameMismatch(j.Machine, request, r.Node), c.Mode == All
	case j.Refusal != nil:
		pending := step(conditions.CertificatePending, "%s is pending because %s", request, j.Refusal.Message)
		return pending, !j.Refusal.Routine
	}
	return step(conditions.CertificatePending,
		"%s passes every rule and is still pending; if that lasts, see Muster's log", request), false
}

// nameMismatch describes a pending near miss. Only a Machine with an InternalDNS name has near misses.
func nameMismatch(m *machinev1.Machine, request, asked string) machinerules.JoinStep {
	return step(conditions.NodeNameMismatch,
		"%s asks for the Node name %s, which is not among the Machine's InternalDNS names; "+
			"the kubelet must use one of those, as with kubeadm join --node-name %s",
		request, asked, dnsNames(m, corev1.NodeInternalDNS)[0])
}

func (c Config) stepWithoutRequest(m *machinev1.Machine) machinerules.JoinStep {
	since, _ := instanceSince(m)
	if c.Mode == None {
		return step(conditions.NodeNotRegistered,
			"no Node has registered since %s; with approval off, Muster does not watch certificate requests",
			conditions.Time(since))
	}
	if old := conditions.ReadyOf(m); old.Reason == conditions.NodeNotRegistered {
		// There was a signed request, which Kubernetes deletes after an hour. The step is still the same.
		return machinerules.JoinStep{Reason: old.Reason, Message: old.Message}
	}
	return step(conditions.NoCertificateRequest,
		"no certificate request for its InternalDNS names and no Node has appeared since %s; "+
			"check the image, the user data, the host's name and the route to the API server", conditions.Time(since))
}

func step(reason, format string, args ...any) machinerules.JoinStep {
	return machinerules.JoinStep{Reason: reason, Message: fmt.Sprintf(format, args...)}
}
