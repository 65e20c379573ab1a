package gcp

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cloud"
)

// These are the statuses that the code refers to by name.
const (
	statusProvisioning = "PROVISIONING"
	// statusStopping is also what a deletion looks like.
	statusStopping = "STOPPING"
	// statusTerminated means stopped: the instance exists and can start again.
	statusTerminated = "TERMINATED"
	// statusDeleted is Muster's word, because Compute Engine has none.
	statusDeleted = "DELETED"
)

var states = map[string]cloud.State{
	"PENDING":          cloud.Starting,
	statusProvisioning: cloud.Starting,
	"STAGING":          cloud.Starting,
	"RUNNING":          cloud.Running,
	"PENDING_STOP":     cloud.Stopped,
	statusStopping:     cloud.Stopped,
	"STOPPED":          cloud.Stopped,
	"SUSPENDING":       cloud.Stopped,
	"SUSPENDED":        cloud.Stopped,
	"REPAIRING":        cloud.Stopped,
	"DEPROVISIONING":   cloud.Stopped,
	statusTerminated:   cloud.Stopped,
}

func lastSegment(link string) string { return link[strings.LastIndex(link, "/")+1:] }

// parseTime returns the zero time for a timestamp that is absent.
func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t.UTC()
}

func interruptible(i *computepb.Instance) bool {
	return i.GetScheduling().GetPreemptible() || i.GetScheduling().GetProvisioningModel() == "SPOT"
}

// startingInstance returns what is known about an instance whose launch was just accepted.
func (a *account) startingInstance(ref cloud.Ref) cloud.Instance {
	return cloud.Instance{
		ID:         ref.ID,
		Token:      ref.Token,
		ProviderID: fmt.Sprintf("gce://%s/%s/%s", a.project, ref.Place, ref.Name),
		StatusID:   ref.Name,
		Name:       ref.Name,
		Place:      ref.Place,
		Zone:       ref.Place,
		Region:     regionOf(ref.Place),
		State:      cloud.Starting,
		RawState:   statusProvisioning,
	}
}

func (a *account) observe(in *computepb.Instance) cloud.Instance {
	labels := in.GetLabels()
	i := a.startingInstance(cloud.Ref{
		ID: strconv.FormatUint(in.GetId(), 10), Token: labels[cloud.TokenTag],
		Name: in.GetName(), Place: lastSegment(in.GetZone()),
	})
	i.State = cmp.Or(states[in.GetStatus()], cloud.Indeterminate)
	i.RawState = in.GetStatus()
	i.Reason = in.GetStatusMessage()
	i.Type, i.Spot = lastSegment(in.GetMachineType()), interruptible(in)
	i.Owner = labels[cloud.OwnerTag]
	i.Created = parseTime(in.GetCreationTimestamp())
	i.Addresses = a.addresses(in)
	for key, value := range labels {
		if id, ok := strings.CutPrefix(key, clusterLabelPrefix); ok && value == clusterLabelValue {
			i.Clusters = append(i.Clusters, id)
		}
	}
	slices.Sort(i.Clusters)
	return i
}

// addresses returns the first interface's addresses and every DNS name that the instance may have.
// Whether it has the zonal or the global name depends on the project's age.
func (a *account) addresses(in *computepb.Instance) []corev1.NodeAddress {
	var out []corev1.NodeAddress
	add := func(kind corev1.NodeAddressType, address string) {
		if address != "" {
			out = append(out, corev1.NodeAddress{Type: kind, Address: address})
		}
	}
	if nics := in.GetNetworkInterfaces(); len(nics) > 0 {
		add(corev1.NodeInternalIP, nics[0].GetNetworkIP())
		for _, access := range nics[0].GetAccessConfigs() {
			add(corev1.NodeExternalIP, access.GetNatIP())
		}
	}
	project := a.project
	if domain, id, scoped := strings.Cut(project, ":"); scoped {
		project = id + "." + domain
	}
	add(corev1.NodeInternalDNS, fmt.Sprintf("%s.%s.c.%s.internal", in.GetName(), lastSegment(in.GetZone()), project))
	add(corev1.NodeInternalDNS, fmt.Sprintf("%s.c.%s.internal", in.GetName(), project))
	add(corev1.NodeInternalDNS, in.GetName())
	return out
}
