package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/conditions"
)

// This file decides what a Machine says about the last step of a join: the kubelet's serving certificate.

// LatestServingRequest picks the last serving request that the kubelet of a Machine's Node has made.
//
// Stale requests do not count. Kubernetes deletes an approved request after an hour and keeps a pending one for a
// day, so an old refusal would otherwise return once the approval that replaced it had gone.
func LatestServingRequest(m *machinev1.Machine, requests []Request, now time.Time) (Request, bool) {
	requests = slices.DeleteFunc(slices.Clone(requests), func(r Request) bool {
		fromKubelet := r.Kind == Serving && r.Spec.Username == nodePrefix+mapi.NodeName(m)
		return !fromKubelet || predates(r, m) || Stale(r.CertificateSigningRequest, now)
	})
	if len(requests) == 0 || !inService(m) {
		return Request{}, false
	}
	return slices.MaxFunc(requests, func(a, b Request) int {
		return cmp.Or(
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.progress(), b.progress()),
			cmp.Compare(a.Name, b.Name),
		)
	}), true
}

// ServingRefusal returns what a Machine says about its latest serving request. refusal is why that request is pending,
// or nil. The message does not name the request, so that the kubelet's retries cost no write.
func ServingRefusal(r Request, refusal *Refusal) machinerules.ServingRefusal {
	const subject = "the kubelet's request for a serving certificate"
	s := machinerules.ServingRefusal{Until: staleAt(r.CertificateSigningRequest)}
	switch rejection := r.rejection(); {
	case rejection != nil:
		s.Reason = conditions.ServingCertificateDenied
		s.Message = fmt.Sprintf("%s %s", subject, describeRejection(rejection))
	case refusal != nil && !refusal.Routine:
		s.Reason = conditions.ServingCertificatePending
		s.Message = fmt.Sprintf("%s is pending because %s", subject, refusal.Message)
	default:
		return machinerules.ServingRefusal{}
	}
	return s
}
