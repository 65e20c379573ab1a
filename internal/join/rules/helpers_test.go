package rules_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

const node = "ip-10-0-0-4.ec2.internal"

var born = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

// scene is a request that passes every rule, until a test changes one thing.
type scene struct {
	config     rules.Config
	csr        certificatesv1.CertificateSigningRequest
	x509       x509.CertificateRequest
	garble     func(pem []byte) []byte
	m          *machinev1.Machine
	others     []*machinev1.Machine
	nodeExists bool
}

func newScene(kind rules.Kind) *scene {
	s := &scene{config: rules.DefaultConfig, garble: func(pem []byte) []byte { return pem }}
	s.m = &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a",
		CreationTimestamp: metav1.NewTime(born)}}
	s.m.Status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: "10.0.0.4"},
		{Type: corev1.NodeInternalIP, Address: "fd00:0:0::4"},
		{Type: corev1.NodeExternalIP, Address: "192.0.2.4"},
		{Type: corev1.NodeInternalDNS, Address: node},
		{Type: corev1.NodeExternalDNS, Address: "Public.Example.com."},
		{Type: corev1.NodeHostName, Address: "host"},
	}
	s.set(conditions.True(machinev1.InstanceExistsCondition, "", ""), 0)
	s.csr.Name = "csr-1"
	s.madeAfter(time.Minute)
	s.x509.Subject = pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}
	s.csr.Spec = certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
		Username:   "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper",
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:openshift-machine-config-operator",
			"system:authenticated"},
		Usages: []certificatesv1.KeyUsage{"digital signature", "client auth"},
	}
	if kind == rules.Serving {
		s.csr.Spec = certificatesv1.CertificateSigningRequestSpec{
			SignerName: certificatesv1.KubeletServingSignerName,
			Username:   "system:node:" + node,
			Groups:     []string{"system:nodes", "system:authenticated"},
			Usages:     []certificatesv1.KeyUsage{"digital signature", "server auth"},
		}
		s.x509.DNSNames, s.x509.IPAddresses = []string{node}, []net.IP{net.ParseIP("10.0.0.4")}
		s.m.Status.NodeRef, s.nodeExists = &corev1.ObjectReference{Name: node}, true
	}
	return s
}

func (s *scene) madeAfter(d time.Duration) { s.csr.CreationTimestamp = metav1.NewTime(born.Add(d)) }

// set gives the Machine a condition that began some time after its creation.
func (s *scene) set(c machinev1.Condition, after time.Duration) {
	conditions.Remove(&s.m.Status.Conditions, c.Type)
	conditions.Set(&s.m.Status.Conditions, c, born.Add(after))
}

// twin adds another Machine that is just like the scene's.
func (s *scene) twin() *machinev1.Machine {
	other := s.m.DeepCopy()
	other.Name = "0-twin"
	s.others = append(s.others, other)
	return other
}

func (s *scene) fromToken(group string) {
	s.csr.Spec.Username, s.csr.Spec.Groups = "system:bootstrap:abcdef", []string{"system:bootstrappers", group,
		"system:authenticated"}
}

func (s *scene) answer(t certificatesv1.RequestConditionType) {
	s.csr.Status.Conditions = append(s.csr.Status.Conditions,
		certificatesv1.CertificateSigningRequestCondition{Type: t, Status: corev1.ConditionTrue,
			Message: "by an administrator"})
}

func (s *scene) issue() {
	s.answer(certificatesv1.CertificateApproved)
	s.csr.Status.Certificate = []byte("signed")
}

func (s *scene) request(t *testing.T) rules.Request {
	t.Helper()
	pem, err := cert.MakeCSRFromTemplate(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), &s.x509)
	if err != nil {
		t.Fatal(err)
	}
	s.csr.Spec.Request = s.garble(pem)
	return rules.Read(&s.csr)
}

func (s *scene) decide(t *testing.T) (*machinev1.Machine, *rules.Refusal) {
	t.Helper()
	return rules.Decide(rules.Input{Config: s.config, Request: s.request(t), Machines: append(s.others, s.m),
		NodeExists: s.nodeExists})
}
