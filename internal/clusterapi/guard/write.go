package guard

import (
	"cmp"
	"encoding/json"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/handover"
	"github.com/muster/muster/internal/mapi/authority"
)

const (
	machineKind    = "Machine"
	setKind        = "MachineSet"
	authorityField = "authoritativeAPI"
)

// A Write is one request. Old is nil for a creation, and New is nil for a deletion.
type Write struct {
	Resource        schema.GroupResource
	Namespace, Name string
	Old, New        *Stored
	// Scale is true when Old and New are a set's scale subresource.
	Scale bool
	// Foreground is true for a deletion that deletes the object's dependants first.
	Foreground bool
}

func (w Write) inMachineAPI() bool { return w.Resource.Group == machinev1.GroupName }

// kind returns the kind of the pair that is written. An InfraMachine is part of a pair of Machines.
func (w Write) kind() string {
	if w.Resource.Resource == "machinesets" {
		return setKind
	}
	return machineKind
}

// Stored is the fields that the guard reads from an object of either API, or from a Scale.
type Stored struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              map[string]json.RawMessage `json:"spec"`
	Status            struct {
		Phase            string                     `json:"phase"`
		AuthoritativeAPI machinev1.MachineAuthority `json:"authoritativeAPI"`
		SynchronizedAPI  machinev1.SynchronizedAPI  `json:"synchronizedAPI"`
		Conditions       []machinev1.Condition      `json:"conditions"`
		Initialization   struct {
			InfrastructureProvisioned bool `json:"infrastructureProvisioned"`
		} `json:"initialization"`
	} `json:"status"`
}

func (s *Stored) requestedAuthority() (api machinev1.MachineAuthority) {
	_ = json.Unmarshal(s.Spec[authorityField], &api) // Under a CRD without the field, the result is "".
	return api
}

// currentAuthority returns the API in charge of a Machine API object, or Migrating.
func (s *Stored) currentAuthority() machinev1.MachineAuthority {
	return cmp.Or(s.Status.AuthoritativeAPI, s.requestedAuthority(), authority.MachineAPI)
}

// source returns the side of a Machine API object's pair that is copied from, and so the side to edit.
func (s *Stored) source() machinev1.MachineAuthority {
	return handover.State{
		Requested: s.requestedAuthority(), Current: s.currentAuthority(), Synchronized: s.Status.SynchronizedAPI,
	}.Source()
}

func (s *Stored) paused() bool { return metav1.HasAnnotation(s.ObjectMeta, convert.PausedAnnotation) }

// paired reports whether two objects of the same name are twins, which they are once either has
// been copied from the other. Either may be nil.
func paired(a, b *Stored) bool {
	if a == nil || b == nil {
		return false
	}
	return a.Annotations[convert.KeysAnnotation] != "" || b.Annotations[convert.KeysAnnotation] != ""
}
