package rules_test

import (
	"encoding/pem"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A change to a valid request. Without a reason it is still approved.
type change struct {
	name, reason, mentions string
	apply                  func(*scene)
}

const kubeadmGroup = "system:bootstrappers:kubeadm:default-node-token"

var eitherKind = []change{
	{"nothing", "", "", func(*scene) {}},
	{"approval off", rules.ApprovalOff, "another approver", func(s *scene) { s.config.Mode = rules.None }},
	{"another signer", rules.ApprovalOff, "neither", func(s *scene) {
		s.csr.Spec.SignerName = certificatesv1.KubeAPIServerClientSignerName
	}},
	{"not PEM", rules.Malformed, "PEM", func(s *scene) { s.garble = func([]byte) []byte { return []byte("hello") } }},
	{"cut short", rules.Malformed, "asn1", func(s *scene) {
		s.garble = inDER(func(der []byte) []byte { return der[:40] })
	}},
	{"bad signature", rules.Malformed, "verification", func(s *scene) {
		s.garble = inDER(func(der []byte) []byte { return append(der[:len(der)-1], der[len(der)-1]^1) })
	}},
	{"another user", rules.WrongRequester, "mallory", func(s *scene) { s.csr.Spec.Username = "mallory" }},
	{"first group missing", rules.WrongRequester, "", func(s *scene) { s.csr.Spec.Groups = s.csr.Spec.Groups[1:] }},
	{"not authenticated", rules.WrongRequester, "", func(s *scene) {
		s.csr.Spec.Groups = s.csr.Spec.Groups[:len(s.csr.Spec.Groups)-1]
	}},
	{"no organisation", rules.WrongSubject, "", func(s *scene) { s.x509.Subject.Organization = nil }},
	{"further organisation", rules.WrongSubject, "system:masters", func(s *scene) {
		s.x509.Subject.Organization = []string{"system:nodes", "system:masters"}
	}},
	{"key encipherment", "", "", func(s *scene) { s.csr.Spec.Usages = append(s.csr.Spec.Usages, "key encipherment") }},
	{"further usage", rules.WrongUsages, "cert sign", func(s *scene) {
		s.csr.Spec.Usages = append(s.csr.Spec.Usages, "cert sign")
	}},
	{"both ends of TLS", rules.WrongUsages, "", func(s *scene) {
		s.csr.Spec.Usages = []certificatesv1.KeyUsage{"digital signature", "client auth", "server auth"}
	}},
	{"no digital signature", rules.WrongUsages, "", func(s *scene) { s.csr.Spec.Usages = s.csr.Spec.Usages[1:] }},
	{"no purpose", rules.WrongUsages, "", func(s *scene) { s.csr.Spec.Usages = s.csr.Spec.Usages[:1] }},
	{"email address", rules.WrongNames, "", func(s *scene) { s.x509.EmailAddresses = []string{"root@example.com"} }},
	{"URI", rules.WrongNames, "", func(s *scene) { s.x509.URIs = []*url.URL{{Scheme: "spiffe", Host: "example.com"}} }},

	{"no Machine", rules.NoMachine, "no Machine in namespace ns ", func(s *scene) {
		s.config.Namespace, s.m.Status = "ns", machinev1.MachineStatus{}
	}},
	{"two Machines", rules.MachineAmbiguous, "ns/0-twin and ns/a", func(s *scene) { s.twin() }},
	{"a twin under Cluster API", rules.MachineAmbiguous, "", func(s *scene) {
		s.twin().Status.AuthoritativeAPI = "ClusterAPI"
	}},
	{"a failed predecessor", "", "", func(s *scene) { s.twin().Status.Phase = new("Failed") }},
	{"failed", rules.MachineUnfit, "has failed", func(s *scene) { s.m.Status.Phase = new("Failed") }},
	{"deleting", rules.MachineUnfit, "being deleted", func(s *scene) {
		s.m.DeletionTimestamp = new(metav1.NewTime(born))
	}},
	{"contested", rules.MachineUnfit, "another Machine's instance", func(s *scene) {
		s.set(conditions.False(machinev1.InstanceExistsCondition, conditions.InstanceContested, ""), 0)
	}},
	{"Cluster API's", rules.MachineUnfit, "ClusterAPI", func(s *scene) { s.m.Status.AuthoritativeAPI = "ClusterAPI" }},
	{"created as Cluster API's", rules.MachineUnfit, "ClusterAPI", func(s *scene) {
		s.m.Spec.AuthoritativeAPI = "ClusterAPI"
	}},
	{"migrating", rules.MachineUnfit, "Migrating", func(s *scene) { s.m.Status.AuthoritativeAPI = "Migrating" }},
}

var clientOnly = []change{
	{"client approval off", rules.ApprovalOff, "client", func(s *scene) { s.config.Mode = rules.ServingOnly }},
	{"a renewal", rules.ApprovalOff, "neither", func(s *scene) { s.csr.Spec.Username = "system:node:" + node }},
	{"further group", rules.WrongRequester, "", func(s *scene) {
		s.csr.Spec.Groups = append(s.csr.Spec.Groups, "admins")
	}},
	{"token on OpenShift", rules.WrongRequester, "node-bootstrapper", func(s *scene) { s.fromToken(kubeadmGroup) }},
	{"token on kubeadm", "", "", func(s *scene) { s.config.Bootstrap = rules.Kubeadm; s.fromToken(kubeadmGroup) }},
	{"service account on kubeadm", rules.WrongRequester, kubeadmGroup, func(s *scene) {
		s.config.Bootstrap = rules.Kubeadm
	}},
	{"token of another group", rules.WrongRequester, "", func(s *scene) {
		s.config.Bootstrap = rules.Kubeadm
		s.fromToken("system:bootstrappers:workers")
	}},
	{"token of the chosen group", "", "", func(s *scene) {
		s.config.Bootstrap = "system:bootstrappers:workers"
		s.fromToken("system:bootstrappers:workers")
	}},
	{"a person in the tokens' group", rules.WrongRequester, "", func(s *scene) {
		s.config.Bootstrap = rules.Kubeadm
		s.fromToken(kubeadmGroup)
		s.csr.Spec.Username = "mallory"
	}},
	{"not a Node's name", rules.WrongSubject, "", func(s *scene) { s.x509.Subject.CommonName = node }},
	{"empty name", rules.WrongSubject, "", func(s *scene) { s.x509.Subject.CommonName = "system:node:" }},
	{"name in capitals", rules.WrongSubject, "", func(s *scene) {
		s.x509.Subject.CommonName = "system:node:" + strings.ToUpper(node)
	}},
	{"DNS name", rules.WrongNames, "", func(s *scene) { s.x509.DNSNames = []string{node} }},
	{"IP address", rules.WrongNames, "", func(s *scene) { s.x509.IPAddresses = []net.IP{net.ParseIP("10.0.0.4")} }},
	{"address in capitals, with a dot", "", "", func(s *scene) {
		s.m.Status.Addresses[3].Address = strings.ToUpper(node) + "."
	}},
	{"name that is not InternalDNS", rules.NoMachine, "", func(s *scene) {
		s.x509.Subject.CommonName = "system:node:host"
	}},
	{"a duplicate's own name", rules.NoMachine, "ip-10-0-0-5", func(s *scene) {
		s.set(duplicated, 0)
		s.x509.Subject.CommonName = "system:node:ip-10-0-0-5.ec2.internal"
	}},
	{"a duplicate with another name", "", "", func(s *scene) { s.set(duplicated, 0) }},
	{"a duplicate with the same name", rules.MachineAmbiguous, "duplicate", func(s *scene) {
		s.set(duplicated, 0)
		s.m.Name = "ip-10-0-0-4"
	}},
	{"Node was deleted", rules.AlreadyJoined, "by hand", func(s *scene) {
		s.m.Status.NodeRef = &corev1.ObjectReference{Name: node}
	}},
	{"a name that a lost Machine keeps", rules.NoMachine, "ns/a, which had it, has failed", func(s *scene) {
		s.m.Status.NodeRef, s.m.Status.Phase = &corev1.ObjectReference{Name: node}, new("Failed")
	}},
	{"a name that a terminating Machine keeps", "", "", func(s *scene) {
		old := s.twin()
		old.Status.NodeRef = &corev1.ObjectReference{Name: node}
		conditions.Set(
			&old.Status.Conditions,
			conditions.False(conditions.Ready, conditions.InstanceTerminating, ""),
			born,
		)
	}},
	{"Node exists", rules.AlreadyJoined, "already exists", func(s *scene) { s.nodeExists = true }},
	{"as early as may be", "", "", func(s *scene) { s.madeAfter(-10 * time.Second) }},
	{"too early", rules.OutsideWindow, "older", func(s *scene) { s.madeAfter(-11 * time.Second) }},
	{"as late as may be", "", "", func(s *scene) { s.madeAfter(2 * time.Hour) }},
	{"too late", rules.OutsideWindow, "05:00:00Z", func(s *scene) { s.madeAfter(2*time.Hour + time.Second) }},
	{"late after a late launch", "", "", func(s *scene) {
		s.set(conditions.True(machinev1.InstanceExistsCondition, "", ""), 5*time.Hour)
		s.madeAfter(6 * time.Hour)
	}},
	{"late while the cloud is unreadable", rules.OutsideWindow, "", func(s *scene) {
		s.set(conditions.Unknown(machinev1.InstanceExistsCondition, "", ""), 5*time.Hour)
		s.madeAfter(6 * time.Hour)
	}},
}

var duplicated = conditions.False(conditions.InstanceUnique, "DuplicateInstances", "")

var servingOnly = []change{
	{"client approval off", "", "", func(s *scene) { s.config.Mode = rules.ServingOnly }},
	{"another Node asks", rules.WrongRequester, "", func(s *scene) { s.csr.Spec.Username = "system:node:other" }},
	{"not a Node", rules.WrongSubject, "", func(s *scene) {
		s.csr.Spec.Username, s.x509.Subject.CommonName = node, node
	}},
	{"no host", rules.WrongNames, "no DNS name", func(s *scene) { s.x509.DNSNames, s.x509.IPAddresses = nil, nil }},
	{"every address", "", "", func(s *scene) {
		s.x509.DNSNames = []string{node, "HOST", "public.example.com"}
		s.x509.IPAddresses = []net.IP{net.ParseIP("10.0.0.4"), net.ParseIP("fd00::4"), net.ParseIP("192.0.2.4")}
	}},
	{"foreign name", rules.WrongNames, "kubernetes.default", func(s *scene) {
		s.x509.DNSNames = []string{node, "kubernetes.default"}
	}},
	{"wildcard", rules.WrongNames, "*", func(s *scene) { s.x509.DNSNames = []string{"*.ec2.internal"} }},
	{"IP address as a name", rules.WrongNames, "", func(s *scene) { s.x509.DNSNames = []string{"10.0.0.4"} }},
	{"foreign IP address", rules.WrongNames, `"10.0.0.5"`, func(s *scene) {
		s.x509.IPAddresses = append(s.x509.IPAddresses, net.ParseIP("10.0.0.5"))
	}},
	{"not linked yet", rules.MachineUnlinked, "ns/a", func(s *scene) { s.m.Status.NodeRef = nil }},
	{"only a failed predecessor is linked", rules.MachineUnlinked, "ns/a", func(s *scene) {
		s.twin().Status.Phase, s.m.Status.NodeRef = new("Failed"), nil
	}},
	{"Node is registering again", "", "", func(s *scene) { s.nodeExists = false }},
	{"renewal a year on", "", "", func(s *scene) { s.madeAfter(365 * 24 * time.Hour) }},
}

func inDER(edit func([]byte) []byte) func([]byte) []byte {
	return func(encoded []byte) []byte {
		block, _ := pem.Decode(encoded)
		block.Bytes = edit(block.Bytes)
		return pem.EncodeToMemory(block)
	}
}

func TestEachRuleWithARequestThatBreaksOnlyIt(t *testing.T) {
	for kind, changes := range map[rules.Kind][]change{rules.Client: clientOnly, rules.Serving: servingOnly} {
		for _, c := range slices.Concat(eitherKind, changes) {
			t.Run(string(kind)+"/"+c.name, func(t *testing.T) {
				s := newScene(kind)
				c.apply(s)
				switch m, refusal := s.decide(t); {
				case c.reason == "":
					if m != s.m || refusal != nil {
						t.Errorf("it is not approved for its Machine: %+v", refusal)
					}
				case m != nil || refusal == nil:
					t.Errorf("it is approved, want %s", c.reason)
				case refusal.Reason != c.reason || !strings.Contains(refusal.Message, c.mentions):
					t.Errorf("got %+v, want %s mentioning %q", refusal, c.reason, c.mentions)
				}
			})
		}
	}
}

func TestAnAnsweredRequestIsNotPending(t *testing.T) {
	if !rules.Pending(&newScene(rules.Client).csr) {
		t.Error("a new request is not pending")
	}
	for _, answer := range []certificatesv1.RequestConditionType{"Approved", "Denied", "Failed"} {
		s := newScene(rules.Client)
		if s.answer(answer); rules.Pending(&s.csr) {
			t.Errorf("a request that is %s is pending", answer)
		}
	}
}

func TestSettingsRefuseUnknownValues(t *testing.T) {
	for text, valid := range map[string]bool{"all": true, "serving": true, "none": true, "client": false, "": false} {
		var mode rules.Mode
		if err := mode.UnmarshalText([]byte(text)); (err == nil) != valid || valid && string(mode) != text {
			t.Errorf("mode %q gives %q and error %v", text, mode, err)
		}
	}
	for text, valid := range map[string]bool{
		"openshift": true, "kubeadm": true, "system:bootstrappers": true, "system:bootstrappers:workers": true,
		"system:authenticated": false, "system:bootstrappers2": false, "": false,
	} {
		var id rules.Identity
		if err := id.UnmarshalText([]byte(text)); (err == nil) != valid || valid && string(id) != text {
			t.Errorf("identity %q gives %q and error %v", text, id, err)
		}
	}
}
