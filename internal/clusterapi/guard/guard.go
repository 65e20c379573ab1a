// Package guard judges writes to either side of a mirrored pair. It refuses the writes that mirroring
// would undo, and those that would put both APIs in charge of one machine. It never objects to a change
// of finalizers, owners or status. Package admission/webhook serves it. Start with Guard.Judge.
package guard

import (
	"cmp"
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
	"github.com/muster/muster/internal/mapi"
	"github.com/muster/muster/internal/mapi/authority"
	"github.com/muster/muster/internal/mapi/conditions"
)

// A Guard judges writes in one pair of namespaces.
type Guard struct {
	// Namespace is the Machine API's, and TwinNamespace is Cluster API's.
	Namespace, TwinNamespace string
	// Exempt names the users and groups whose writes are not judged: Muster's and Cluster API's controllers.
	Exempt []string
	// Read returns a stored object, or nil if there is none.
	Read func(kind schema.GroupVersionKind, namespace, name string) (*Stored, error)
}

// garbageCollectors are the user names that the garbage collector may have.
var garbageCollectors = []string{
	"system:serviceaccount:kube-system:generic-garbage-collector",
	"system:kube-controller-manager",
}

// Applies reports whether a request needs to be judged at all.
func (g Guard) Applies(user string, groups []string, subresource string) bool {
	isExempt := func(name string) bool {
		return slices.Contains(g.Exempt, name) || slices.Contains(garbageCollectors, name)
	}
	if isExempt(user) || slices.ContainsFunc(groups, isExempt) {
		return false
	}
	return subresource == "" || subresource == "scale"
}

// Judge returns what is wrong with a write. An error means that it cannot tell.
func (g Guard) Judge(w Write) (cloud.Findings, error) {
	mirroredNamespace := g.TwinNamespace
	if w.inMachineAPI() {
		mirroredNamespace = g.Namespace
	}
	switch {
	case w.Namespace != mirroredNamespace:
		return nil, nil
	case w.New == nil:
		return g.judgeDeletion(w)
	case w.Old == nil:
		return g.judgeCreation(w)
	}
	return g.judgeUpdate(w)
}

func (g Guard) judgeDeletion(w Write) (cloud.Findings, error) {
	if !w.Foreground || w.kind() != setKind {
		return nil, nil
	}
	return g.refuseIfMirror(w, cloud.Findings{{
		Severity: cloud.SeverityError, Path: "propagationPolicy",
		Message: "Foreground would delete this set's Machines, so use Background or Orphan",
	}})
}

// judgeCreation keeps a new object from taking charge of a machine that the other API runs under the same name.
func (g Guard) judgeCreation(w Write) (cloud.Findings, error) {
	switch {
	case w.Name == "":
		return nil, nil
	case w.inMachineAPI():
		return g.judgeMachineAPICreation(w)
	case w.Resource.Group == clusterv1.GroupVersion.Group:
		return g.judgeClusterAPICreation(w)
	}
	return nil, nil
}

func (g Guard) judgeMachineAPICreation(w Write) (found cloud.Findings, _ error) {
	twin, err := g.readClusterAPI(w.kind(), w.Name)
	if twin == nil || w.New.requestedAuthority() == authority.ClusterAPI {
		return nil, err
	}
	// A Machine that is restored from a backup may come back to its own paused mirror.
	if isOwnMirror := twin.paused() && paired(w.New, twin); !isOwnMirror {
		found.Add(cloud.SeverityError, "spec."+authorityField,
			"must be ClusterAPI, because Cluster API already has the %s %s/%s", w.kind(), g.TwinNamespace, w.Name)
	}
	return found, err
}

func (g Guard) judgeClusterAPICreation(w Write) (found cloud.Findings, _ error) {
	twin, err := g.readMachineAPI(w.kind(), w.Name)
	if twin == nil || w.New.paused() {
		return nil, err
	}
	reportsPaused := conditions.Get(twin.Status.Conditions, conditions.Paused).Status == corev1.ConditionTrue
	if twin.currentAuthority() != authority.ClusterAPI || !reportsPaused {
		found.Add(cloud.SeverityError, "metadata.annotations",
			"must have %s, because the Machine API runs the %s %s/%s",
			convert.PausedAnnotation, w.kind(), g.Namespace, w.Name)
	}
	return found, err
}

func (g Guard) judgeUpdate(w Write) (cloud.Findings, error) {
	objections, err := g.allowDeleteAnnotation(w, editsToMirroredFields(w))
	if err != nil {
		return nil, err
	}
	found, err := g.refuseIfMirror(w, objections)
	if err != nil || !w.inMachineAPI() || w.Scale {
		return found, err
	}
	more, err := g.judgeHandOverRequest(w)
	return append(found, more...), err
}

// allowDeleteAnnotation lets a mirror Machine be marked as the first to go in a scale-down while the
// Machine API runs its set. That set looks for the mark on the mirror, and the autoscaler writes it there.
func (g Guard) allowDeleteAnnotation(w Write, objections cloud.Findings) (cloud.Findings, error) {
	isDeleteAnnotation := func(f cloud.Finding) bool {
		return strings.HasPrefix(f.Path, "metadata.annotations") && strings.HasSuffix(f.Path, "delete-machine]")
	}
	setName := mapi.SetName(w.Old)
	if !w.inMachineAPI() || setName == "" || !slices.ContainsFunc(objections, isDeleteAnnotation) {
		return objections, nil
	}
	set, err := g.readMachineAPI(setKind, setName)
	if set != nil && set.source() == authority.MachineAPI {
		objections = slices.DeleteFunc(objections, isDeleteAnnotation)
	}
	return objections, err
}

// refuseIfMirror returns the objections if the written object is a mirror, each with the name of
// the object to write instead. Otherwise it returns none.
func (g Guard) refuseIfMirror(w Write, objections cloud.Findings) (cloud.Findings, error) {
	if len(objections) == 0 {
		return nil, nil
	}
	findSource := g.machineAPISourceOf
	if w.inMachineAPI() {
		findSource = g.clusterAPISourceOf
	}
	source, err := findSource(w)
	if source == "" {
		return nil, err
	}
	for n := range objections {
		objections[n].Message += "; this is a mirror of " + source
	}
	return objections, nil
}

// clusterAPISourceOf names the object that a written Machine API object is a mirror of, or returns "".
func (g Guard) clusterAPISourceOf(w Write) (string, error) {
	object, err := writtenObject(w, g.readMachineAPI)
	if object == nil || object.source() == authority.MachineAPI {
		return "", err
	}
	twin, err := g.readClusterAPI(w.kind(), w.Name)
	if !paired(object, twin) {
		// Until there is a twin, this object is the only place to mend what keeps the twin from being made.
		return "", err
	}
	return fmt.Sprintf("%s.%s %s/%s", w.kind(), clusterv1.GroupVersion.Group, g.TwinNamespace, w.Name), nil
}

// machineAPISourceOf names the object that a written Cluster API object is a mirror of, or returns "".
func (g Guard) machineAPISourceOf(w Write) (string, error) {
	object, err := writtenObject(w, g.readClusterAPI)
	if object == nil {
		return "", err
	}
	name := w.Name
	// An InfraMachine belongs to the pair of the Machine that owns it.
	isMachine := func(o metav1.OwnerReference) bool { return o.Kind == machineKind }
	if n := slices.IndexFunc(object.OwnerReferences, isMachine); n >= 0 {
		name = object.OwnerReferences[n].Name
	}
	twin, err := g.readMachineAPI(w.kind(), name)
	if !paired(object, twin) || twin.source() != authority.MachineAPI {
		return "", err
	}
	return fmt.Sprintf("%s.%s %s/%s", w.kind(), machinev1.GroupName, g.Namespace, name), nil
}

// writtenObject returns the object as it was before the write. A request to scale carries only a Scale,
// so the set is read.
func writtenObject(w Write, read func(kind, name string) (*Stored, error)) (*Stored, error) {
	if w.Scale {
		return read(w.kind(), w.Name)
	}
	return w.Old, nil
}

// judgeHandOverRequest judges a change of spec.authoritativeAPI. A cancellation is always allowed.
func (g Guard) judgeHandOverRequest(w Write) (found cloud.Findings, err error) {
	const path = "spec." + authorityField
	want, current := w.New.requestedAuthority(), w.Old.currentAuthority()
	if want == w.Old.requestedAuthority() || want == current || current == authority.Migrating {
		return nil, nil
	}
	var twin *Stored
	if w.kind() == machineKind {
		twin, err = g.readClusterAPI(machineKind, w.Name)
	}
	hasTwin := paired(w.Old, twin)
	twinDeleted := hasTwin && twin.DeletionTimestamp != nil
	switch sync := conditions.Get(w.Old.Status.Conditions, conditions.Synchronized); {
	case w.Old.DeletionTimestamp != nil || twinDeleted:
		found.Add(cloud.SeverityError, path, "cannot be changed once the %s is deleted", w.kind())
	case w.Old.Status.Phase == machinev1.PhaseProvisioning:
		found.Add(cloud.SeverityError, path, "cannot be changed while the Machine is Provisioning")
	case current == authority.ClusterAPI && hasTwin && !twin.Status.Initialization.InfrastructureProvisioned:
		found.Add(cloud.SeverityError, path, "cannot be changed until Cluster API has provisioned the Machine")
	case sync.Status != corev1.ConditionTrue:
		found.Add(cloud.SeverityWarning, path, "nothing is handed over until the %s is synchronized: %s",
			w.kind(), cmp.Or(sync.Message, "it has not been copied yet"))
	}
	return found, err
}

func (g Guard) readMachineAPI(kind, name string) (*Stored, error) {
	return g.Read(machinev1.GroupVersion.WithKind(kind), g.Namespace, name)
}

func (g Guard) readClusterAPI(kind, name string) (*Stored, error) {
	return g.Read(clusterv1.GroupVersion.WithKind(kind), g.TwinNamespace, name)
}
