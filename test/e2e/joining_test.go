package e2e

import (
	"crypto/ed25519"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinrules "github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/kubelet/marker"
	"github.com/muster/muster/test/harness"
)

type certificateRequest = certificatesv1.CertificateSigningRequest

// askAs submits a kubelet's request, which is for a serving certificate if it has hosts.
func (w world) askAs(who rest.ImpersonationConfig, node string, hosts ...string) *certificateRequest {
	w.t.Helper()
	csr := &certificateRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: harness.ClientSigner,
		Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
	}}
	csr.GenerateName = w.Name("")
	var names []string
	var ips []net.IP
	for _, host := range hosts {
		csr.Spec.SignerName, csr.Spec.Usages[1] = harness.ServingSigner, certificatesv1.UsageServerAuth
		if ip := net.ParseIP(host); ip != nil {
			ips = append(ips, ip)
		} else {
			names = append(names, host)
		}
	}
	_, key, err := ed25519.GenerateKey(nil)
	w.must(err)
	csr.Spec.Request, err = cert.MakeCSR(key,
		&pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}, names, ips)
	w.must(err)

	config := rest.CopyConfig(w.Config)
	config.Impersonate = who
	as, err := client.New(config, client.Options{Mapper: w.Client.RESTMapper()})
	w.must(err)
	w.must(as.Create(w.t.Context(), csr))
	return csr
}

func asNode(name string) rest.ImpersonationConfig {
	return rest.ImpersonationConfig{UserName: "system:node:" + name, Groups: []string{"system:nodes"}}
}

var asBootstrapper = rest.ImpersonationConfig{
	UserName: "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper",
}

// awaitIssued waits until Muster has approved a request, and Kubernetes has signed it.
func (w world) awaitIssued(csr *certificateRequest) {
	w.t.Helper()
	w.Await(csr, "to be issued", func() bool { return len(csr.Status.Certificate) > 0 })
	if c := csr.Status.Conditions; len(c) != 1 || c[0].Reason != "NodeCSRApprove" {
		w.t.Errorf("%s has the conditions %+v", csr.Name, c)
	}
}

func (w world) requirePending(csr *certificateRequest) {
	w.t.Helper()
	if w.Get(csr); len(csr.Status.Conditions) > 0 {
		w.t.Errorf("%s has the conditions %+v", csr.Name, csr.Status.Conditions)
	}
}

// awaitRefusal waits for an event that says why a request is pending. Other tenants'
// controllers may record their own.
func (w world) awaitRefusal(csr *certificateRequest, reason string, mentions ...string) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("event %s %q on %s", reason, mentions, csr.Name), func() error {
		var events corev1.EventList
		w.must(w.Client.List(w.t.Context(), &events, client.InNamespace("default"),
			client.MatchingFields{"involvedObject.name": csr.Name}))
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return e.Reason == reason && containsAll(e.Message, mentions)
		}) {
			return fmt.Errorf("there are %+v", events.Items)
		}
		return nil
	})
	w.requirePending(csr)
}

func TestKubeletsJoinWithBothCertificates(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	var machines []*machinev1.Machine
	for _, cloud := range harness.Clouds {
		machines = append(machines, w.Machine(cloud, string(cloud)))
	}
	w.running(machines...)

	for _, m := range machines {
		instance, node := w.Instance(m.Name), m.Status.NodeRef.Name
		first, serving := w.AwaitRequest(instance, harness.ClientSigner), w.AwaitRequest(instance,
			harness.ServingSigner)
		w.awaitIssued(first)
		w.awaitIssued(serving)
		if first.Spec.Username != asBootstrapper.UserName || serving.Spec.Username != asNode(node).UserName {
			t.Errorf("the requests came from %s and %s", first.Spec.Username, serving.Spec.Username)
		}

		// A renewal may have every name in the status, and no other.
		var hosts []string
		for _, a := range m.Status.Addresses {
			hosts = append(hosts, a.Address)
		}
		w.awaitIssued(w.askAs(asNode(node), node, hosts...))
		w.awaitRefusal(w.askAs(asNode(node), node, append(hosts, "api.example.com")...), joinrules.WrongNames,
			"api.example.com")
		w.awaitRefusal(w.askAs(asBootstrapper, node), joinrules.AlreadyJoined, m.Name)
	}

	gcp := machines[slices.Index(harness.Clouds, cloudsim.GCP)]
	instance, prefix := w.Instance(gcp.Name), gcp.Name+"."
	for _, start := range []string{prefix + instance.Zone + ".c.", prefix + "c."} {
		if !slices.ContainsFunc(gcp.Status.Addresses, func(a corev1.NodeAddress) bool {
			return strings.HasPrefix(a.Address, start)
		}) {
			t.Errorf("%v has no name that begins with %s", gcp.Status.Addresses, start)
		}
	}
}

func TestMachineThatNeverJoinsNamesTheMissingStep(t *testing.T) {
	w := newWorld(t)
	w.StartMuster("--join-patience=2s")
	m := w.Machine(cloudsim.GCP, "a")
	w.NeverJoin(&m.Spec)
	w.Create(m)

	// Nothing but the end of the patience wakes it.
	w.awaitReason(m, conditions.NoCertificateRequest, "no Node has appeared since 20")
	first := w.askAs(asBootstrapper, m.Name)
	w.awaitIssued(first)
	w.awaitReason(m, conditions.NodeNotRegistered, first.Name)

	serving := w.askAs(asNode(m.Name), m.Name, m.Name)
	w.awaitRefusal(serving, joinrules.MachineUnlinked, m.Name)
	node := harness.Node(m.Name)
	node.Spec.ProviderID = *m.Spec.ProviderID
	w.Create(node)
	w.awaitIssued(serving)
}

func TestRequestWaitsForItsMachinesAddresses(t *testing.T) {
	w := newWorld(t)
	w.Inject(cloudsim.Fault{Kind: cloudsim.Outage})
	w.StartMuster("--join-patience=1s")
	m := w.Machine(cloudsim.AWS, "a")
	m.Finalizers = []string{machinev1.MachineFinalizer}
	w.Create(m)
	request := w.AwaitRequest(w.LaunchStray(cloudsim.AWS, m.Name), harness.ClientSigner)
	w.awaitRefusal(request, joinrules.NoMachine, w.Namespace+" ")

	w.ClearFaults()
	w.awaitIssued(request)
	w.awaitReason(m, conditions.NodeReady)
}

func TestRefusedRequestShowsOnItsMachineAtOnce(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	m := w.Machine(cloudsim.Azure, "a")
	w.SetUserData(&m.Spec, marker.BadRequest)
	w.Create(m)
	w.awaitReason(m, conditions.CertificatePending, "subject alternative names")

	// Kubernetes' signer will not have it either.
	request := w.AwaitRequest(w.Instance(m.Name), harness.ClientSigner)
	w.awaitRefusal(request, joinrules.WrongNames)
	w.Approve(request)
	w.awaitReason(m, conditions.CertificateDenied, request.Name, "Failed")
}

func TestApprovalFollowsItsFlags(t *testing.T) {
	w := newWorld(t)
	muster := w.StartMuster("--approve-certificates=none", "--join-patience=1s")
	m := w.Machine(cloudsim.GCP, "a")
	w.Create(m)
	w.awaitReason(m, conditions.NodeNotRegistered, "approval off")
	instance := w.Instance(m.Name)
	request := w.AwaitRequest(instance, harness.ClientSigner)
	muster.Stop()

	muster = w.StartMuster("--bootstrap-identity=kubeadm")
	w.awaitReason(m, conditions.CertificatePending, request.Name, "system:bootstrappers:kubeadm:default-node-token")
	// The sandbox has no tokens, and lets Nodes ask: hence the last group.
	w.awaitIssued(w.askAs(rest.ImpersonationConfig{UserName: "system:bootstrap:abcdef", Groups: []string{
		"system:bootstrappers", "system:bootstrappers:kubeadm:default-node-token", "system:nodes",
	}}, m.Name))
	muster.Stop()

	w.StartMuster("--approve-certificates=serving", "--join-patience=1s")
	w.awaitRefusal(request, joinrules.ApprovalOff)
	w.Approve(request)
	w.awaitIssued(w.AwaitRequest(instance, harness.ServingSigner))
}

func TestStaleRequestsAndARestartDelayNoJoin(t *testing.T) {
	const stale, machines = 700, 20
	// Other tenants' controllers would each have a word for so many requests.
	w := newPrivateWorld(t)
	for n := range stale {
		w.askAs(asBootstrapper, fmt.Sprint("gone-", n))
	}
	waiting := w.Machine(cloudsim.AWS, "waiting")
	w.Create(waiting)
	instance := w.LaunchStray(cloudsim.AWS, waiting.Name)
	w.AwaitRequest(instance, harness.ClientSigner)
	w.Restart(t)

	w.StartMuster()
	w.Create(w.MachineSet(cloudsim.AWS, "set", machines))
	for _, m := range w.AwaitRunning(machines + 1) {
		w.awaitIssued(w.AwaitRequest(w.Instance(m.Name), harness.ServingSigner))
	}
	w.awaitIssued(w.AwaitRequest(instance, harness.ClientSigner))

	var all certificatesv1.CertificateSigningRequestList
	w.must(w.Client.List(t.Context(), &all))
	if pending := slices.DeleteFunc(all.Items,
		func(csr certificateRequest) bool { return !joinrules.Pending(&csr) }); len(pending) != stale {
		t.Errorf("%d requests are pending, want %d", len(pending), stale)
	}
}

func TestRefusedServingCertificateShowsOnAMachineThatStaysAvailable(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	set := w.MachineSet(cloudsim.AWS, "set", 1)
	w.Create(set)
	m := &w.AwaitRunning(1)[0]
	node := m.Status.NodeRef.Name
	w.awaitReason(m, conditions.NodeReady)
	serving := func() machinev1.Condition {
		return conditions.Get(m.Status.Conditions, conditions.ServingCertificateApproved)
	}
	refuse := func() *certificateRequest {
		request := w.askAs(asNode(node), node, "short")
		w.Await(m, "to show the refusal", func() bool { return strings.Contains(serving().Message, `"short"`) })
		return request
	}

	// The kubelet's own request goes first, because one from the same second would count as the later.
	first := w.AwaitRequest(w.Instance(m.Name), harness.ServingSigner)
	w.awaitIssued(first)
	w.Delete(first)
	request := refuse()
	for _, command := range [][]string{{"get", "machines"}, {"explain", m.Name}} {
		w.cliSaid(harness.Output(t, w.cliCommand(command...)), "Serving certificate not approved")
	}
	w.Await(set, "to count the Machine", func() bool { return set.Status.AvailableReplicas == 1 })
	if ready(m).Status != corev1.ConditionTrue {
		t.Errorf("the Machine is %+v", ready(m))
	}
	w.Delete(request)
	w.Await(m, "to forget a request that is gone", func() bool { return serving().Type == "" })

	refuse()
	w.awaitIssued(w.askAs(asNode(node), node, node))
	w.Await(m, "to forget a request that a later one replaced", func() bool { return serving().Type == "" })
}

func TestRequestForAShortHostNameShowsOnItsMachine(t *testing.T) {
	w := newWorld(t)
	w.StartMuster()
	m := w.Machine(cloudsim.AWS, "a")
	w.NeverJoin(&m.Spec)
	w.Create(m)
	w.awaitReason(m, conditions.WaitingForNode)

	name := joinrules.NodeNames(m)[0]
	short, _, _ := strings.Cut(name, ".")
	request := w.askAs(asBootstrapper, short)
	w.awaitReason(m, conditions.NodeNameMismatch, request.Name, "--node-name "+name)
	w.requirePending(request)
	w.Delete(request)
	w.awaitReason(m, conditions.WaitingForNode)
}
