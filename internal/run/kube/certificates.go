package kube

import (
	"context"
	"errors"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/run/index"
)

// This file serves the approval of kubelets' certificates.

// byNodeName indexes certificate requests and Machines alike by index.NodeNames.
const byNodeName = "nodeName"

// IndexCertificateRequests adds certificate requests to the cache, which must not have started.
func IndexCertificateRequests(ctx context.Context, indexer client.FieldIndexer) error {
	nodeNames := func(obj client.Object) []string { return index.NodeNames(obj) }
	return errors.Join(
		indexer.IndexField(ctx, &machinev1.Machine{}, byNodeName, nodeNames),
		indexer.IndexField(ctx, &certificatesv1.CertificateSigningRequest{}, byNodeName, nodeNames),
	)
}

// CertificateRequest reads the cache.
func (c *Cluster) CertificateRequest(
	ctx context.Context, name string,
) (*certificatesv1.CertificateSigningRequest, error) {
	return get[certificatesv1.CertificateSigningRequest](ctx, c.cached, client.ObjectKey{Name: name})
}

// CertificateRequests reads the cache.
func (c *Cluster) CertificateRequests(ctx context.Context) ([]*certificatesv1.CertificateSigningRequest, error) {
	return c.listRequests(ctx)
}

// CertificateRequestsFor reads the cache.
func (c *Cluster) CertificateRequestsFor(
	ctx context.Context, node string,
) ([]*certificatesv1.CertificateSigningRequest, error) {
	return c.listRequests(ctx, client.MatchingFields{byNodeName: node})
}

func (c *Cluster) listRequests(
	ctx context.Context, options ...client.ListOption,
) ([]*certificatesv1.CertificateSigningRequest, error) {
	var list certificatesv1.CertificateSigningRequestList
	err := c.cached.List(ctx, &list, options...)
	return pointers(list.Items), err
}

// UpdateApproval writes a request's conditions, and conflicts unless the request is current.
func (c *Cluster) UpdateApproval(ctx context.Context, csr *certificatesv1.CertificateSigningRequest) error {
	return c.cached.SubResource("approval").Update(ctx, csr)
}

// MachinesForNodeName reads the cache.
func (c *Cluster) MachinesForNodeName(ctx context.Context, node string) ([]*machinev1.Machine, error) {
	return listMachines(ctx, c.cached, client.MatchingFields{byNodeName: node})
}

// FleetSize returns the number of cached Machines or Nodes, whichever is larger.
func (c *Cluster) FleetSize(ctx context.Context) (int, error) {
	machines, machinesErr := listMachines(ctx, c.cached)
	nodes, nodesErr := listNodes(ctx, c.cached)
	return max(len(machines), len(nodes)), errors.Join(machinesErr, nodesErr)
}
