package harness

import (
	"context"
	"fmt"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/kubelet/marker"
)

// The signers of a kubelet's two certificates.
const (
	ClientSigner  = certificatesv1.KubeAPIServerClientKubeletSignerName
	ServingSigner = certificatesv1.KubeletServingSignerName
)

// Requests returns the requests that an instance's kubelet has made of a signer.
func (tn *Tenant) Requests(i cloudsim.Instance, signer string) []certificatesv1.CertificateSigningRequest {
	tn.t.Helper()
	var list certificatesv1.CertificateSigningRequestList
	must(tn.t, tn.Client.List(tn.t.Context(), &list, client.MatchingLabels{marker.Instance: i.ID}))
	return slices.DeleteFunc(list.Items, func(csr certificatesv1.CertificateSigningRequest) bool {
		return csr.Spec.SignerName != signer
	})
}

// AwaitRequest waits until an instance's kubelet has made exactly one request of a signer.
func (tn *Tenant) AwaitRequest(i cloudsim.Instance, signer string) *certificatesv1.CertificateSigningRequest {
	tn.t.Helper()
	var requests []certificatesv1.CertificateSigningRequest
	tn.Eventually(i.Name+" to ask "+signer, func() error {
		if requests = tn.Requests(i, signer); len(requests) != 1 {
			return fmt.Errorf("there are %d requests", len(requests))
		}
		return nil
	})
	return &requests[0]
}

// deleteRequests deletes the requests of the instances' kubelets. Requests belong to no namespace, so
// the controller of every later tenant would read and judge each one that stayed.
func (tn *Tenant) deleteRequests(ctx context.Context, instances []cloudsim.Instance) error {
	if len(instances) == 0 {
		return nil
	}
	var ids []string
	for _, i := range instances {
		ids = append(ids, i.ID)
	}
	theirs, err := labels.NewRequirement(marker.Instance, selection.In, ids)
	if err != nil {
		return err
	}
	return tn.Client.DeleteAllOf(ctx, &certificatesv1.CertificateSigningRequest{},
		client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*theirs)})
}

// Approve approves a request as an administrator would.
func (tn *Tenant) Approve(csr *certificatesv1.CertificateSigningRequest) {
	tn.t.Helper()
	must(tn.t, tn.write(csr, func() {}, func() error { return Approve(tn.t.Context(), tn.Client, csr) }))
}

// Approve approves a request with the given client, from any goroutine.
func Approve(ctx context.Context, c client.Client, csr *certificatesv1.CertificateSigningRequest) error {
	csr.Status.Conditions = append(csr.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "ApprovedByTest",
	})
	return c.SubResource("approval").Update(ctx, csr)
}

// admit plays the original's approver for one instance, whenever it boots.
func (tn *Tenant) admit(i cloudsim.Instance) {
	tn.t.Helper()
	ctx, c := tn.t.Context(), tn.Client
	requests, err := c.Watch(ctx, &certificatesv1.CertificateSigningRequestList{},
		client.MatchingLabels{marker.Instance: i.ID})
	must(tn.t, err)
	go func() {
		defer requests.Stop()
		for event := range requests.ResultChan() {
			// A write that conflicts, with Muster's own approval for one, is followed by another event.
			csr, ok := event.Object.(*certificatesv1.CertificateSigningRequest)
			if !ok {
				continue
			}
			if len(csr.Status.Conditions) > 0 || Approve(ctx, c, csr) == nil {
				return
			}
		}
	}()
}
