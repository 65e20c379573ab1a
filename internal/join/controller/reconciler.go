// Package controller approves the certificate requests of kubelets, as package join/rules decides, and
// tells the Machine controller how far a Machine has come in joining the cluster.
//
// Start with reconciler.go. watches.go says which changes bring a pass. A request that stays pending
// costs only look-ups in the cache, so many such requests do not delay one that can be approved.
package controller

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/run/loop"
)

// API is all that the reconciler asks of Kubernetes. Only the Fresh methods read
// the API server.
type API interface {
	CertificateRequest(ctx context.Context, name string) (*certificatesv1.CertificateSigningRequest, error)
	CertificateRequestsFor(ctx context.Context, node string) ([]*certificatesv1.CertificateSigningRequest, error)
	UpdateApproval(ctx context.Context, csr *certificatesv1.CertificateSigningRequest) error

	MachinesForNodeName(ctx context.Context, node string) ([]*machinev1.Machine, error)
	FreshMachine(ctx context.Context, key types.NamespacedName) (*machinev1.Machine, error)
	Node(ctx context.Context, name string) (*corev1.Node, error)
	FreshNode(ctx context.Context, name string) (*corev1.Node, error)

	Event(object runtime.Object, eventType, reason, message string)
}

const (
	// approvedReason is the reason that OpenShift's approver gives.
	approvedReason = "NodeCSRApprove"
	// quietPeriod is how long a routine refusal goes unreported.
	quietPeriod = 30 * time.Second
)

// Reconciler may run passes over different requests at once.
type Reconciler struct {
	API    API
	Config rules.Config
	Now    func() time.Time

	mu sync.Mutex
	// outcomes has an entry, by name, only for requests that the cache shows as pending.
	outcomes map[string]outcome
}

// outcome is what this process last did about a request.
type outcome struct {
	uid      types.UID
	approved bool
	reported rules.Refusal
}

// Reconcile makes one pass over a request. It returns the delay until the next pass, or zero.
func (r *Reconciler) Reconcile(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	csr, err := r.API.CertificateRequest(ctx, key.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return 0, err
	}
	if err != nil || !rules.Pending(csr) {
		r.forget(key.Name)
		return 0, nil
	}
	if r.outcomeOf(csr).approved {
		// The approval is on its way to the cache.
		return 0, nil
	}
	in, err := r.gather(ctx, rules.Read(csr))
	if err != nil {
		return 0, err
	}
	m, refusal := rules.Decide(in)
	if refusal != nil {
		return r.report(ctx, csr, *refusal), nil
	}
	confirmed, err := r.confirm(ctx, in, m)
	if confirmed {
		err = r.approve(ctx, in.Request, m)
	}
	serverDisagrees := err == nil && !confirmed
	if serverDisagrees || loop.LostRace(err) {
		// The cache is behind.
		return time.Second, nil
	}
	return 0, err
}

func (r *Reconciler) gather(ctx context.Context, request rules.Request) (in rules.Input, err error) {
	in = rules.Input{Config: r.Config, Request: request}
	if request.Node == "" {
		return in, nil
	}
	if in.Machines, err = r.API.MachinesForNodeName(ctx, request.Node); err != nil {
		return in, err
	}
	in.NodeExists, err = exists(r.API.Node(ctx, request.Node))
	return in, err
}

// confirm decides again from the API server, because no certificate can be taken back.
func (r *Reconciler) confirm(ctx context.Context, in rules.Input, m *machinev1.Machine) (bool, error) {
	fresh, err := r.API.FreshMachine(ctx, types.NamespacedName{Namespace: m.Namespace, Name: m.Name})
	if err != nil {
		return false, err
	}
	in.Machines = []*machinev1.Machine{fresh}
	if in.Request.Kind == rules.Client {
		if in.NodeExists, err = exists(r.API.FreshNode(ctx, in.Request.Node)); err != nil {
			return false, err
		}
	}
	_, refusal := rules.Decide(in)
	return refusal == nil, nil
}

func exists(_ *corev1.Node, err error) (bool, error) {
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// approve conflicts unless the request is still the one that was judged.
func (r *Reconciler) approve(ctx context.Context, request rules.Request, m *machinev1.Machine) error {
	csr := request.DeepCopy()
	machine := m.Namespace + "/" + m.Name
	csr.Status.Conditions = append(csr.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, LastUpdateTime: metav1.NewTime(r.Now()),
		Reason: approvedReason, Message: "Approved by Muster for Machine " + machine,
	})
	if err := r.API.UpdateApproval(ctx, csr); err != nil {
		return fmt.Errorf("approve: %w", err)
	}
	r.remember(csr, outcome{approved: true})
	logr.FromContextOrDiscard(ctx).Info("Approved", "kind", request.Kind, "node", request.Node, "machine", machine)
	return nil
}

// report says once why a request stays pending. During the quiet period it says nothing, and returns
// the time that is left.
func (r *Reconciler) report(
	ctx context.Context, csr *certificatesv1.CertificateSigningRequest, refusal rules.Refusal,
) time.Duration {
	now := r.Now()
	quietLeft := csr.CreationTimestamp.Add(min(quietPeriod, r.Config.OverdueAfter)).Sub(now)
	if refusal.Routine && quietLeft > 0 {
		return quietLeft
	}
	if r.outcomeOf(csr).reported == refusal {
		return 0
	}
	r.remember(csr, outcome{reported: refusal})
	log := logr.FromContextOrDiscard(ctx)
	message := conditions.Clip("Not approved, because " + refusal.Message)
	if rules.Stale(csr, now) {
		// Old requests get no event, because each restart would repeat hundreds of them.
		log = log.V(1)
	} else {
		r.API.Event(csr, corev1.EventTypeWarning, refusal.Reason, message)
	}
	log.Info(message, "reason", refusal.Reason)
	return 0
}

func (r *Reconciler) outcomeOf(csr *certificatesv1.CertificateSigningRequest) outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := r.outcomes[csr.Name]; o.uid == csr.UID {
		return o
	}
	return outcome{}
}

func (r *Reconciler) remember(csr *certificatesv1.CertificateSigningRequest, o outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.outcomes == nil {
		r.outcomes = map[string]outcome{}
	}
	o.uid = csr.UID
	r.outcomes[csr.Name] = o
}

func (r *Reconciler) forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.outcomes, name)
}
