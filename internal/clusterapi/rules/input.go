// Package rules keeps each Machine and MachineSet in step with its twin in Cluster
// API, and hands authority from one to the other.
//
// Everything here is pure: one observed pair goes in, and the next few writes come
// out. A pair's life reads as a list of rules, machineRules or setRules. The first
// that has something to write ends the pass, and each write is conditional on the
// version observed, so a pass may stop anywhere and the next starts afresh.
//
// The caller owes two things. It applies only plans made from uncached reads, and it
// reads the Cluster API objects before the Machine API one. See seal for why.
package rules

import (
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/clusterapi/convert"
)

// Config says what is mirrored where.
type Config struct {
	Enabled bool
	// MachineNamespace is the one that is mirrored, into Namespace. Were there more,
	// their Machines and Secrets would meet there under one name.
	MachineNamespace, Namespace string
	// Credentials names the Secret that Cluster API's identity stands for, if not the usual one.
	Credentials string
}

// Covers reports whether objects in a Machine API namespace are mirrored.
func (c Config) Covers(namespace string) bool { return c.Enabled && namespace == c.MachineNamespace }

// A Scene is what is observed around a pair of either kind. Absent objects are nil.
type Scene struct {
	Config
	Now       time.Time
	Providers cloud.Providers
	Platform  cloud.Platform

	// Unreadable is why Cluster API's objects could not be read.
	Unreadable   error
	Cluster      *clusterv1.Cluster
	InfraCluster *convert.Infra
	// Undrained says that Cluster API is to run it, and has no control-plane Machine, without which it drains nothing.
	Undrained bool

	UserData UserData
	// Refusal, if set, is what came of this pair's last plan. Only a status is then written.
	Refusal *Refusal
}

// UserData is the Secret that a twin launches with, on both sides.
type UserData struct {
	Original, Copy *corev1.Secret
	Unreadable     error
}

// A Refusal is a write that the API server turned away.
type Refusal struct {
	Write
	Cause error
}

// A MachinePair is a Machine and its twin.
type MachinePair struct {
	Scene
	Machine *machinev1.Machine
	Twin    *clusterv1.Machine
	Infra   *convert.Infra
	// Sets holds, by name, the sets that control either.
	Sets map[string]Sets
	// Rivals are the other Machines with this one's providerID.
	Rivals []string
	// Dismantled says that just one side is deleted, and that so is its namespace or its CRD.
	Dismantled bool
}

// Sets are the two sets of one name.
type Sets struct {
	Set  *machinev1.MachineSet
	Twin *clusterv1.MachineSet
}

// A SetPair is a MachineSet and its twin.
type SetPair struct {
	Scene
	Sets
	// Template is the one that the twin refers to; Templates, all that were made for it.
	Template  *convert.Infra
	Templates []*convert.Infra
	// Machines and Twins hold at least each side's members, when NeedsMembers.
	Machines []*machinev1.Machine
	Twins    []*clusterv1.Machine
}

// An Object is a pointer to any API type.
type Object interface {
	metav1.Object
	runtime.Object
}

// A Verb is a kind of write.
type Verb int

// The verbs. All but Create must conflict unless From is current.
const (
	Create Verb = iota
	Patch
	PatchStatus
	Delete
)

// A Write turns From into To. Create has no From, and Delete no To.
type Write struct {
	Verb     Verb
	From, To Object
}

// Subject returns the object that is written.
func (w Write) Subject() Object {
	if w.Verb == Create {
		return w.To
	}
	return w.From
}

// An Event is recorded on a Machine API object.
type Event struct {
	On              Object
	Warning         bool
	Reason, Message string
}

// A Plan is what to do next. Each write depends on those before it, and the events on all.
type Plan struct {
	Writes []Write
	Events []Event
	// Requeue asks for another pass after that long, if it is not zero.
	Requeue time.Duration
}
