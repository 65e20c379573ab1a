package audit

import (
	"context"
	"fmt"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/census"
)

// Live audits a running cluster.
type Live struct {
	Options
	Cluster client.Reader
	// Cloud is nil to leave the cloud alone.
	Cloud *Cloud
	// Recheck is how long to wait before confirming findings, or 0 not to.
	Recheck time.Duration
}

// Run reads the cluster and audits it. The lists of one reading are taken at different times, so Run reports
// only the findings that a second reading confirms.
func (l Live) Run(ctx context.Context) (Report, error) {
	first, err := l.once(ctx)
	if err != nil || len(first.Findings) == 0 || l.Recheck == 0 {
		return first, err
	}
	select {
	case <-ctx.Done():
		return Report{}, ctx.Err()
	case <-time.After(l.Recheck):
	}
	second, err := l.once(ctx)
	if second.CloudIncomplete && !first.CloudIncomplete {
		first.NotChecked = append(first.NotChecked,
			"whether these findings last: the cloud could not be read a second time")
		return first, nil
	}
	return second.ConfirmedBy(first), err
}

func (l Live) once(ctx context.Context) (Report, error) {
	s, err := l.read(ctx)
	if err != nil {
		return Report{}, err
	}
	if l.Cloud != nil {
		view := l.Cloud.read(ctx, l.Providers, inNamespace(s.Machines, l.Namespace), s.Sets)
		// A Machine is stored before its launch. Only a list of Machines that is taken after the cloud was
		// read is sure to contain the Machine of every instance.
		if s, err = l.read(ctx); err != nil {
			return Report{}, err
		}
		s.cloud = view
	}
	return Run(s, l.Options), nil
}

// read fails without the Machines of the namespace. Anything else that the user may not list is noted as unread.
func (l Live) read(ctx context.Context) (s *Snapshot, err error) {
	s = &Snapshot{Now: time.Now()}
	s.Machines, err = census.List[*machinev1.Machine, machinev1.MachineList](ctx, l.Cluster, "")
	if apierrors.IsForbidden(err) && l.Namespace != "" {
		s.oneNamespace = true
		s.unread = append(s.unread,
			"orphaned instances, and Nodes that name no Machine: you may not list the Machines of other namespaces")
		s.Machines, err = census.List[*machinev1.Machine, machinev1.MachineList](ctx, l.Cluster, l.Namespace)
	}
	if err != nil {
		return nil, fmt.Errorf("list Machines: %w", err)
	}
	s.Sets, err = census.List[*machinev1.MachineSet, machinev1.MachineSetList](ctx, l.Cluster, l.Namespace)
	if err := s.skipIfForbidden("MachineSets", err); err != nil {
		return nil, err
	}
	s.Nodes, err = census.List[*corev1.Node, corev1.NodeList](ctx, l.Cluster, "")
	return s, s.skipIfForbidden("Nodes", err)
}

// skipIfForbidden notes a forbidden list as unread, and returns any other error.
func (s *Snapshot) skipIfForbidden(what string, err error) error {
	if apierrors.IsForbidden(err) {
		s.unread = append(s.unread, what+": you may not list them")
	} else if err != nil {
		return fmt.Errorf("list %s: %w", what, err)
	}
	return nil
}
