package cloud

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// State is an instance's state in terms that every cloud shares.
type State string

// The states of an instance.
const (
	// Starting covers creation and every later boot.
	Starting State = "starting"
	Running  State = "running"
	// Stopped covers stopping, suspension and repair: it exists and does no work.
	Stopped     State = "stopped"
	Terminating State = "terminating"
	// Terminated is the cloud's explicit word that the instance is gone for good.
	Terminated State = "terminated"
	// Broken is an instance that exists, does not run, and whose last operation failed.
	Broken State = "broken"
	// Indeterminate is an instance that exists in a state the cloud did not give.
	Indeterminate State = "indeterminate"
)

// Instance is one observation of a cloud instance.
type Instance struct {
	// ID is never reused, not even by a namesake: the EC2 instance ID, Azure's
	// vmId, GCE's numeric id.
	ID string
	// ProviderID is the value for spec.providerID, as the Node will report it.
	ProviderID string
	// StatusID is the value for providerStatus.
	StatusID string
	// Name is the instance's name; on AWS, its Name tag.
	Name string
	// Place is the Spec.Place where it lives, never left implied.
	Place string

	// Missed marks an instance that is known from a launch record and that reads do not
	// show. Only the fields above and Token are set, and no ID if no read has ever shown it.
	Missed bool

	State State
	// RawState is the cloud's own word, as the original would show it.
	RawState string
	// Reason is the cloud's explanation of a state that nobody asked for.
	Reason string
	// LaunchFailure is set on a Terminating, Terminated or Broken instance when
	// the cloud says that its launch failed.
	LaunchFailure *Error

	// Clusters lists the cluster IDs whose ownership tag it carries.
	Clusters []string
	// Owner and Token are Muster's marks. Owner is empty on an instance that
	// Muster did not launch.
	Owner string
	Token string
	// Position tells apart the instances of one token.
	Position int
	// Tags is filled only on clouds whose Spec has Tags.
	Tags map[string]string

	Region string
	Zone   string
	Type   string
	Spot   bool
	// Disks maps device names to the disks that wait for its name; "" is the root device.
	Disks map[string]string
	// Host is the dedicated host that was allocated for it.
	Host string
	// Addresses are in a stable order.
	Addresses []corev1.NodeAddress
	Created   time.Time
}

// Ended reports whether the instance is gone or certain to go.
func (i Instance) Ended() bool { return i.State == Terminating || i.State == Terminated }

// A Ref says which instance is wanted. The first of ID, Token with Position,
// ProviderID and StatusID that is set identifies it; with none, the name does. Name
// and Place are always set, for clouds that can only be asked by name.
type Ref struct {
	ID         string
	Token      string
	Position   int
	ProviderID string
	StatusID   string

	Name  string
	Place string
}

// Matches reports whether i is the wanted instance.
func (r Ref) Matches(i Instance) bool {
	switch {
	case r.ID != "":
		return r.ID == i.ID
	case r.Token != "":
		//plant:batch-position
		return r.Token == i.Token && r.Position == i.Position
	case r.ProviderID != "":
		// Azure does not keep the case of its resource IDs.
		return strings.EqualFold(r.ProviderID, i.ProviderID)
	case r.StatusID != "":
		return strings.EqualFold(r.StatusID, i.StatusID)
	}
	return r.Name == i.Name && !i.Ended()
}
