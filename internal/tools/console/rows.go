package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/api/v1alpha1"
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/tools/report"
)

// An identity names an object to the page. Times are Unix seconds throughout.
type identity struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Created   int64  `json:"created,omitempty"`
}

func identify(object client.Object) identity {
	return identity{object.GetNamespace(), object.GetName(), seconds(object.GetCreationTimestamp().Time)}
}

func (i identity) key() string { return i.Namespace + "/" + i.Name }

func seconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

// words are a report.Summary, as the page reads it.
type words struct {
	Level    report.Level `json:"level"`
	Headline string       `json:"headline"`
	Detail   string       `json:"detail,omitempty"`
	Advice   string       `json:"advice,omitempty"`
	Since    int64        `json:"since,omitempty"`
}

func wordsOf(s report.Summary) words {
	return words{s.Level, s.Headline, s.Detail, s.Advice, seconds(s.Since)}
}

// A machineRow is all that the table and the map know of a Machine.
type machineRow struct {
	identity
	words
	placement
	Phase    string `json:"phase,omitempty"`
	State    string `json:"state,omitempty"`
	Cause    string `json:"cause,omitempty"`
	Set      string `json:"set,omitempty"`
	Node     string `json:"node,omitempty"`
	Instance string `json:"instance,omitempty"`
	// Terms are what else a search finds it by.
	Terms string `json:"terms,omitempty"`
}

func newMachineRow(m *machinev1.Machine, s report.Summary) machineRow {
	return machineRow{
		identity: identify(m), words: wordsOf(s), placement: place(m.Labels, m.Spec),
		Phase: s.Phase, State: s.State, Cause: s.Cause, Set: ownerSet(m), Terms: terms(m),
		Node: mapi.NodeName(m), Instance: instanceName(ptr.Deref(m.Spec.ProviderID, "")),
	}
}

// instanceName is what the cloud's own console calls an instance.
func instanceName(providerID string) string { return providerID[strings.LastIndex(providerID, "/")+1:] }

func ownerSet(m *machinev1.Machine) string {
	if owner := metav1.GetControllerOfNoCopy(m); owner != nil && owner.Kind == "MachineSet" {
		return owner.Name
	}
	return ""
}

func terms(m *machinev1.Machine) string {
	found := []string{m.Labels[mapi.RoleLabel]}
	for _, a := range m.Status.Addresses {
		if a.Type == corev1.NodeInternalIP || a.Type == corev1.NodeExternalIP {
			found = append(found, a.Address)
		}
	}
	for name, value := range m.Labels {
		// These have columns of their own, and would double the size of a fleet.
		if !strings.HasPrefix(name, machinev1.GroupName+"/") {
			found = append(found, redactLabel(name, value))
		}
	}
	slices.Sort(found)
	return strings.TrimSpace(strings.Join(found, " "))
}

func labelList(labels map[string]string) []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		list = append(list, redactLabel(name, labels[name]))
	}
	return list
}

type placement struct {
	Zone string `json:"zone,omitempty"`
	Type string `json:"type,omitempty"`
}

// place prefers the labels, which describe the instance. Until there is one, the
// spec says where it is to be.
func place(labels map[string]string, spec machinev1.MachineSpec) placement {
	var wish struct {
		Placement                                         struct{ Region, AvailabilityZone string }
		Region, Location, Zone, InstanceType, MachineType string
		VMSize                                            string
	}
	region, zone, size := labels[mapi.RegionLabel], labels[mapi.ZoneLabel], labels[mapi.InstanceTypeLabel]
	if value := spec.ProviderSpec.Value; value != nil && (region == "" || zone == "" || size == "") {
		_ = json.Unmarshal(value.Raw, &wish) // the Machine's conditions report a spec that does not decode
	}
	region = cmp.Or(region, wish.Placement.Region, wish.Region, wish.Location)
	zone = cmp.Or(zone, wish.Placement.AvailabilityZone, wish.Zone)
	if !strings.HasPrefix(zone, region) {
		// Azure numbers its zones, and has regions with none.
		zone = strings.TrimSpace(region + " " + zone)
	}
	return placement{zone, cmp.Or(size, wish.InstanceType, wish.VMSize, wish.MachineType)}
}

type setRow struct {
	identity
	words
	placement
	Desired   int   `json:"desired"`
	Current   int32 `json:"current"`
	Ready     int32 `json:"ready"`
	Available int32 `json:"available"`
	// Policy is nil for a set without one.
	Policy *policyRow `json:"policy,omitempty"`
}

func newSetRow(s *machinev1.MachineSet, policy *v1alpha1.MachineSetPolicy) setRow {
	now := time.Now()
	return setRow{
		identity: identify(s), words: wordsOf(report.SetUnder(s, policy).At(now)),
		placement: place(nil, s.Spec.Template.Spec),
		Desired:   mapi.Replicas(s), Current: s.Status.Replicas, Ready: s.Status.ReadyReplicas,
		Available: s.Status.AvailableReplicas,
		Policy:    newPolicyRow(policy, now),
	}
}
