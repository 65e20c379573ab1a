package shadow

import (
	"context"
	"errors"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/runtime"

	joincontroller "github.com/muster/muster/internal/join/controller"
	joinrules "github.com/muster/muster/internal/join/rules"
	"github.com/muster/muster/internal/run/loop"
)

// This file wraps the certificate approver.

// errWithheld keeps the approver from remembering an approval, and so from never asking for it again.
var errWithheld = errors.New("a shadow approves nothing")

// Approvals takes over an approver, and returns its controller.
func (s *Shadow) Approvals(r *joincontroller.Reconciler) loop.Controller {
	api := &approvalAPI{API: r.API, overlay: s.overlay}
	r.API = api
	c := r.Controller()
	c.Reconcile = func(ctx context.Context, key loop.Key) (time.Duration, error) {
		requeue, err := r.Reconcile(ctx, key)
		if errors.Is(err, errWithheld) {
			err = nil
		}
		return requeue, err
	}
	return s.recorded(c, &api.pass)
}

type approvalAPI struct {
	joincontroller.API
	overlay *overlay
	pass    result
}

func (a *approvalAPI) MachinesForNodeName(ctx context.Context, node string) ([]*machinev1.Machine, error) {
	return a.overlay.viewAll(a.API.MachinesForNodeName(ctx, node))
}

func (a *approvalAPI) FreshMachine(ctx context.Context, key loop.Key) (*machinev1.Machine, error) {
	return a.overlay.view(a.overlay.cache.Machine(ctx, key))
}

func (a *approvalAPI) UpdateApproval(_ context.Context, csr *certificatesv1.CertificateSigningRequest) error {
	a.pass.actions = append(a.pass.actions, Action{
		Verb: Approve, Kind: "CertificateSigningRequest", Name: csr.Name,
		Message: "it comes from the kubelet of Node " + joinrules.Read(csr).Node,
	})
	return errWithheld
}

func (*approvalAPI) Event(runtime.Object, string, string, string) {}
