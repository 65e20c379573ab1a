// Package guard refuses the writes that mirroring would undo.
package guard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
	"github.com/muster/muster/internal/clusterapi/handover"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A Guard refuses the writes that mirroring would undo, and those that would give
// a machine two authorities. Finalizers, owners and status are never its business.
type Guard struct {
	// Namespace is the Machine API's, and TwinNamespace is Cluster API's.
	Namespace, TwinNamespace string
	// Read returns a stored object, or nil if there is none.
	Read func(kind schema.GroupVersionKind, namespace, name string) (*Stored, error)
}

// Stored is what the guard reads of an object of either API, or of a Scale.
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

// A Write is one request. Old is nil for a creation, and New for a deletion.
type Write struct {
	Resource        schema.GroupResource
	Namespace, Name string
	Old, New        *Stored
	// Scale says that Old and New are a set's scale subresource.
	Scale bool
	// Foreground says that a deletion takes the object's dependants first.
	Foreground bool
}

// Kind is Machine or MachineSet, in either API.
type Kind string

// The kinds.
const (
	Machine    Kind = "Machine"
	MachineSet Kind = "MachineSet"
)

const authorityField = "authoritativeAPI"

func (s *Stored) requested() (api machinev1.MachineAuthority) {
	_ = json.Unmarshal(s.Spec[authorityField], &api) // absent under a schema without the field
	return api
}

// holder is the API in charge of a Machine API object, or Migrating.
func (s *Stored) holder() machinev1.MachineAuthority {
	return cmp.Or(s.Status.AuthoritativeAPI, s.requested(), authority.MachineAPI)
}

// source is the side that is copied from, and so the one to edit.
func (s *Stored) source() machinev1.MachineAuthority {
	return handover.Standing{Requested: s.requested(), API: s.holder(), Copied: s.Status.SynchronizedAPI}.Source()
}

func (s *Stored) paused() bool {
	_, paused := s.Annotations[convert.PausedAnnotation]
	return paused
}

// paired reports whether namesakes are twins: one has been copied from the other.
func paired(a, b *Stored) bool {
	return a != nil && b != nil && a.Annotations[convert.KeysAnnotation]+b.Annotations[convert.KeysAnnotation] != ""
}

// Judge returns what is wrong with a write. An error means that it cannot tell.
func (g Guard) Judge(w Write) (cloud.Findings, error) {
	kind := Machine
	if w.Resource.Resource == "machinesets" {
		kind = MachineSet
	}
	ours := w.Resource.Group == machinev1.GroupName
	core := ours || w.Resource.Group == clusterv1.GroupVersion.Group
	switch {
	case ours && w.Namespace != g.Namespace, !ours && w.Namespace != g.TwinNamespace:
	case w.New == nil && w.Foreground && kind == MachineSet:
		return g.judgeMirror(w, kind, ours, cloud.Findings{{Severity: cloud.SeverityError, Path: "propagationPolicy",
			Message: "Foreground would delete this set's Machines, so use Background or Orphan"}})
	case w.New == nil, w.Old == nil && !core:
	case w.Old == nil:
		return g.judgeCreation(w, kind, ours)
	default:
		objections, err := g.exceptVictims(w, ours, edits(w.Old, w.New, ours))
		if err != nil {
			return nil, err
		}
		found, err := g.judgeMirror(w, kind, ours, objections)
		if err != nil || !ours || w.Scale {
			return found, err
		}
		more, err := g.judgeRequest(w, kind)
		return append(found, more...), err
	}
	return nil, nil
}

// exceptVictims lets a mirror be marked to go first while the Machine API runs its set,
// for that is where the set looks, and where the autoscaler writes.
func (g Guard) exceptVictims(w Write, ours bool, objections cloud.Findings) (cloud.Findings, error) {
	marks := func(f cloud.Finding) bool {
		return strings.HasSuffix(f.Path, "delete-machine]") && strings.HasPrefix(f.Path, "metadata.annotations")
	}
	owner := metav1.GetControllerOfNoCopy(w.Old)
	if !ours || owner == nil || owner.Kind != string(MachineSet) || !slices.ContainsFunc(objections, marks) {
		return objections, nil
	}
	set, err := g.readOurs(MachineSet, owner.Name)
	if set != nil && set.source() == authority.MachineAPI {
		objections = slices.DeleteFunc(objections, marks)
	}
	return objections, err
}

func (g Guard) readOurs(kind Kind, name string) (*Stored, error) {
	return g.Read(machinev1.GroupVersion.WithKind(string(kind)), g.Namespace, name)
}

func (g Guard) readTwin(kind Kind, name string) (*Stored, error) {
	return g.Read(clusterv1.GroupVersion.WithKind(string(kind)), g.TwinNamespace, name)
}

// judgeMirror upholds the objections if the object is a mirror, and says where to go instead.
func (g Guard) judgeMirror(w Write, kind Kind, ours bool, objections cloud.Findings) (cloud.Findings, error) {
	if len(objections) == 0 {
		return nil, nil
	}
	self, name, err := w.Old, w.Name, error(nil)
	readSelf, readOther := g.readOurs, g.readTwin
	if !ours {
		readSelf, readOther = readOther, readSelf
	}
	if w.Scale {
		if self, err = readSelf(kind, name); self == nil {
			return nil, err
		}
	}
	if ours && self.source() == authority.MachineAPI {
		return nil, nil
	}
	// An InfraMachine goes by its Machine.
	if n := slices.IndexFunc(self.OwnerReferences,
		func(o metav1.OwnerReference) bool { return o.Kind == string(Machine) }); n >= 0 && !ours {
		name = self.OwnerReferences[n].Name
	}
	// Until there is a twin, this is the only place to mend what keeps it from being made.
	other, err := readOther(kind, name)
	if !paired(self, other) || !ours && other.source() != authority.MachineAPI {
		return nil, err
	}
	instead := fmt.Sprintf("; this is a mirror of %s.%s %s/%s", kind, machinev1.GroupName, g.Namespace, name)
	if ours {
		instead = fmt.Sprintf("; this is a mirror of %s.%s %s/%s", kind, clusterv1.GroupVersion.Group, g.TwinNamespace,
			name)
	}
	for n := range objections {
		objections[n].Message += instead
	}
	return objections, nil
}

func (g Guard) judgeCreation(w Write, kind Kind, ours bool) (found cloud.Findings, err error) {
	if w.Name == "" {
		return nil, nil
	}
	if ours {
		twin, err := g.readTwin(kind, w.Name)
		// A restored Machine may come back to its own paused mirror.
		if twin != nil && w.New.requested() != authority.ClusterAPI && (!twin.paused() || !paired(w.New, twin)) {
			found.Add(cloud.SeverityError, "spec."+authorityField,
				"must be ClusterAPI, because Cluster API already has the %s %s/%s", kind, g.TwinNamespace, w.Name)
		}
		return found, err
	}
	twin, err := g.readOurs(kind, w.Name)
	letGo := twin == nil || twin.holder() == authority.ClusterAPI &&
		conditions.Get(twin.Status.Conditions, conditions.Paused).Status == corev1.ConditionTrue
	if !letGo && !w.New.paused() {
		found.Add(
			cloud.SeverityError,
			"metadata.annotations",
			"must have %s, because the Machine API runs the %s %s/%s",
			convert.PausedAnnotation,
			kind,
			g.Namespace,
			w.Name,
		)
	}
	return found, err
}

// judgeRequest judges a change of spec.authoritativeAPI. A cancellation always passes.
func (g Guard) judgeRequest(w Write, kind Kind) (found cloud.Findings, err error) {
	const path = "spec." + authorityField
	want, holder := w.New.requested(), w.Old.holder()
	if want == w.Old.requested() || want == holder || holder == authority.Migrating {
		return nil, nil
	}
	var twin *Stored
	if kind == Machine {
		twin, err = g.readTwin(kind, w.Name)
	}
	switch sync := conditions.Get(w.Old.Status.Conditions, conditions.Synchronized); {
	case w.Old.DeletionTimestamp != nil || paired(w.Old, twin) && twin.DeletionTimestamp != nil:
		found.Add(cloud.SeverityError, path, "cannot be changed once the %s is deleted", kind)
	case w.Old.Status.Phase == machinev1.PhaseProvisioning:
		found.Add(cloud.SeverityError, path, "cannot be changed while the Machine is Provisioning")
	case holder == authority.ClusterAPI && paired(w.Old, twin) && !twin.Status.Initialization.InfrastructureProvisioned:
		found.Add(cloud.SeverityError, path, "cannot be changed until Cluster API has provisioned the Machine")
	case sync.Status != corev1.ConditionTrue:
		found.Add(cloud.SeverityWarning, path, "nothing is handed over until the %s is synchronized: %s", kind,
			cmp.Or(sync.Message, "it has not been copied yet"))
	}
	return found, err
}
