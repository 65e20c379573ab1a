package e2e

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// The API server looks for finalizers once, at the start of a deletion. This test holds a
// deletion between that look and its end, while Muster adds its finalizer.
func TestADeletionThatOvertakesTheFinalizerLeaksNothing(t *testing.T) {
	w := newWorld(t)
	m := w.Machine(cloudsim.AWS, "a")
	w.Create(m)
	gate := w.gateDeletions(m)
	deleted := make(chan error, 1)
	go func() { deleted <- w.Client.Delete(w.t.Context(), m.DeepCopy()) }()
	gate.awaitDeletion()

	muster := w.StartMusterAsShipped("--leader-elect=false", "--poll-interval=250ms")
	w.Await(m, "to get its finalizer", func() bool { return len(m.Finalizers) > 0 })
	// A set's Machine is created with its finalizer, and so shows that Muster could launch by now.
	w.Create(w.MachineSet(cloudsim.AWS, "set", 1))
	w.awaitLaunches(1)
	w.awaitReason(m, conditions.Launching, "without a finalizer")
	muster.Kill()
	gate.open()
	w.must(<-deleted)
	left := w.Machines()
	if len(left) != 1 {
		t.Fatal("the finalizer held the Machine, so this API server needs no such care")
	}
	if live := w.LiveInstances(); len(live) != 1 {
		t.Errorf("there are %d instances for Machine %s alone", len(live), left[0].Name)
	}
}

// A gate is a webhook that holds the deletions of a tenant's Machines until it is opened.
type gate struct {
	w            world
	probed, held atomic.Bool
	opened       chan struct{}
	open         func()
}

func (w world) gateDeletions(m *machinev1.Machine) *gate {
	w.t.Helper()
	g := &gate{w: w, opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	server := httptest.NewTLSServer(g)
	w.t.Cleanup(server.Close)
	w.t.Cleanup(g.open)
	w.Create(&registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name("gate")},
		Webhooks: []registrationv1.ValidatingWebhook{
			{
				Name:                    "gate.example.com",
				AdmissionReviewVersions: []string{"v1"},
				TimeoutSeconds:          new(int32(30)),
				SideEffects:             new(registrationv1.SideEffectClassNone),
				NamespaceSelector: &metav1.LabelSelector{
					MatchLabels: map[string]string{corev1.LabelMetadataName: w.Namespace},
				},
				ClientConfig: registrationv1.WebhookClientConfig{
					URL:      &server.URL,
					CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
				},
				Rules: []registrationv1.RuleWithOperations{{
					Operations: []registrationv1.OperationType{registrationv1.Delete},
					Rule: registrationv1.Rule{APIGroups: []string{machinev1.GroupName}, APIVersions: []string{"*"},
						Resources: []string{"machines"}},
				}},
			},
		},
	})
	w.Eventually("the webhook to be in force", func() error {
		if err := w.Client.Delete(w.t.Context(), m.DeepCopy(), client.DryRunAll); err != nil || g.probed.Load() {
			return err
		}
		return errors.New("it is not called")
	})
	return g
}

func (g *gate) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(rw, err.Error(), http.StatusBadRequest)
		return
	}
	if *review.Request.DryRun {
		g.probed.Store(true)
	} else {
		g.held.Store(true)
		<-g.opened
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	rw.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(rw).Encode(review) // the API server reports an answer that it lacks
}

func (g *gate) awaitDeletion() {
	g.w.t.Helper()
	g.w.Eventually("a deletion to begin", func() error {
		if !g.held.Load() {
			return errors.New("none has")
		}
		return nil
	})
}
