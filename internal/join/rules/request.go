package rules

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	nodePrefix = "system:node:"
	nodesGroup = "system:nodes"
)

// Kind is what a request is for.
type Kind string

// The kinds of request.
const (
	// Client is a kubelet's first request, made with the bootstrap credentials.
	Client Kind = "client"
	// Serving is for the certificate that a kubelet serves logs and metrics with.
	Serving Kind = "serving"
	// Other is a request that Muster ignores. That includes the renewal of a client
	// certificate, which kube-controller-manager approves.
	Other Kind = ""
)

// KindOf returns a request's kind.
func KindOf(csr *certificatesv1.CertificateSigningRequest) Kind {
	switch signer := csr.Spec.SignerName; {
	case signer == certificatesv1.KubeletServingSignerName:
		return Serving
	case signer == certificatesv1.KubeAPIServerClientKubeletSignerName &&
		!strings.HasPrefix(csr.Spec.Username, nodePrefix):
		return Client
	}
	return Other
}

// Pending reports whether a request is of a kind that Muster approves, and is still unanswered.
func Pending(csr *certificatesv1.CertificateSigningRequest) bool {
	return KindOf(csr) != Other && condition(csr,
		certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed) == nil
}

// Stale reports whether a request is so old that its kubelet has made another, or is gone. A
// kubelet waits only a quarter of an hour for each request.
func Stale(csr *certificatesv1.CertificateSigningRequest, now time.Time) bool {
	return !now.Before(staleAt(csr))
}

func staleAt(csr *certificatesv1.CertificateSigningRequest) time.Time {
	return csr.CreationTimestamp.Add(time.Hour)
}

func condition(
	csr *certificatesv1.CertificateSigningRequest, anyOf ...certificatesv1.RequestConditionType,
) *certificatesv1.CertificateSigningRequestCondition {
	for _, c := range csr.Status.Conditions {
		if c.Status == corev1.ConditionTrue && slices.Contains(anyOf, c.Type) {
			return &c
		}
	}
	return nil
}

// Request is a CertificateSigningRequest, decoded.
type Request struct {
	*certificatesv1.CertificateSigningRequest
	Kind Kind
	// Node is the Node name in the certificate's subject, or "" if the subject has no valid Node name.
	Node string

	x509       *x509.CertificateRequest
	unreadable error
}

// Read decodes a request.
func Read(csr *certificatesv1.CertificateSigningRequest) Request {
	r := Request{CertificateSigningRequest: csr, Kind: KindOf(csr)}
	if r.Kind == Other {
		return r
	}
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		r.unreadable = errors.New("it holds no PEM certificate request")
		return r
	}
	r.x509, r.unreadable = x509.ParseCertificateRequest(block.Bytes)
	if r.unreadable != nil {
		return r
	}
	// Only a lower-case name is valid. Host names are matched without case, so another spelling
	// could match a Machine and yet hide that its Node already exists.
	name, ok := strings.CutPrefix(r.x509.Subject.CommonName, nodePrefix)
	if ok && len(validation.IsDNS1123Subdomain(name)) == 0 {
		r.Node = name
	}
	return r
}

func clientApprovalOff(r *review) *Refusal {
	if r.Config.Mode == All {
		return nil
	}
	return refuse(ApprovalOff, "Muster is set to leave client certificates to another approver").markRoutine()
}

func servingApprovalOff(r *review) *Refusal {
	if r.Config.Mode == All || r.Config.Mode == ServingOnly {
		return nil
	}
	return refuse(ApprovalOff, "Muster is set to leave serving certificates to another approver").markRoutine()
}

func malformed(r *review) *Refusal {
	err := r.Request.unreadable
	if err == nil {
		err = r.Request.x509.CheckSignature()
	}
	if err != nil {
		return refuse(Malformed, "spec.request is not valid: %v", err)
	}
	return nil
}

func notBootstrapper(r *review) *Refusal {
	if spec := r.Request.Spec; !r.Config.Bootstrap.includes(spec.Username, spec.Groups) {
		return refuse(WrongRequester, "it comes from %q in the groups %q, and the bootstrap identity is %s",
			spec.Username, spec.Groups, r.Config.Bootstrap.describe())
	}
	return nil
}

func notTheNode(r *review) *Refusal {
	spec, subject := r.Request.Spec, r.Request.x509.Subject.CommonName
	if spec.Username != subject || !containsAll(spec.Groups, nodesGroup, authenticated) {
		return refuse(WrongRequester, "it comes from %q in the groups %q, and only %q in the group %s may ask for it",
			spec.Username, spec.Groups, subject, nodesGroup)
	}
	return nil
}

func wrongSubject(r *review) *Refusal {
	subject := r.Request.x509.Subject
	if r.Request.Node == "" || !slices.Equal(subject.Organization, []string{nodesGroup}) {
		return refuse(WrongSubject, "its subject is %q, and a kubelet's is CN=%sNAME,O=%s", subject, nodePrefix,
			nodesGroup)
	}
	return nil
}

func wrongUsages(r *review) *Refusal {
	want := []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth}
	if r.Request.Kind == Serving {
		want[1] = certificatesv1.UsageServerAuth
	}
	have := r.Request.Spec.Usages
	if sameSet(have, want...) || sameSet(have, append(want, certificatesv1.UsageKeyEncipherment)...) {
		return nil
	}
	return refuse(WrongUsages, "its usages are %q, and a kubelet's are %q with or without key encipherment", have, want)
}

func hasAlternativeNames(r *review) *Refusal {
	if x := r.Request.x509; len(x.DNSNames)+len(x.IPAddresses)+len(x.EmailAddresses)+len(x.URIs) > 0 {
		return refuse(WrongNames, "it has subject alternative names, and a kubelet's client certificate has none")
	}
	return nil
}

func wrongAlternativeNames(r *review) *Refusal {
	switch x := r.Request.x509; {
	case len(x.EmailAddresses)+len(x.URIs) > 0:
		return refuse(WrongNames,
			"it names an email address or a URI, and a kubelet's serving certificate names only hosts")
	case len(x.DNSNames)+len(x.IPAddresses) == 0:
		return refuse(WrongNames, "it has no DNS name and no IP address")
	}
	return nil
}
