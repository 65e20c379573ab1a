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
	// Stopped covers stopping, suspension and repair: the instance exists and does no work.
	Stopped     State = "stopped"
	Terminating State = "terminating"
	// Terminated means that the cloud has said explicitly that the instance is gone for good.
	Terminated State = "terminated"
	// Broken is an instance that exists, does not run, and whose last operation failed.
	Broken State = "broken"
	// Indeterminate is an instance that exists in a state the cloud did not give.
	Indeterminate State = "indeterminate"
)

// Instance is one observation of a cloud instance.
type Instance struct {
	// ID is never reused, not even by a later instance of the same name. It is the EC2 instance ID,
	// Azure's vmId or GCE's numeric id.
	ID string
	// ProviderID is the value for spec.providerID, as the Node will report it.
	ProviderID string
	// StatusID is the value for the ID field of providerStatus.
	StatusID string
	// Name is the instance's name; on AWS, its Name tag.
	Name string
	// Place is where the instance is (see Spec.Place). It is set even if the credentials imply it.
	Place string

	// Missed is true for an instance that is known from a launch record but that reads do not show.
	// Only the fields above and Token are set then. ID is empty if no read has ever shown the
	// instance.
	Missed bool

	State State
	// RawState is the cloud's own name for the state, as the original would show it.
	RawState string
	// Reason is the cloud's explanation of an unexpected state.
	Reason string
	// LaunchFailure is set on a Terminating, Terminated or Broken instance when
	// the cloud says that its launch failed.
	LaunchFailure *Error

	// Clusters lists the IDs of the clusters whose ownership tag the instance carries.
	Clusters []string
	// Owner and Token identify the Machine and the launch that created the instance. Owner is empty on
	// an instance that Muster did not launch.
	Owner string
	Token string
	// Position is the instance's index in its batch. The instances of a batch share one token.
	Position int
	// Tags is filled only on clouds whose Spec has Tags.
	Tags map[string]string

	Region string
	Zone   string
	Type   string
	Spot   bool
	// Disks maps device names to the IDs of the disks that Sync has yet to tag with the Machine's
	// name, after a batch launch. The root device has the key "".
	Disks map[string]string
	// Host is the dedicated host that was allocated for the instance.
	Host string
	// Addresses are in a stable order.
	Addresses []corev1.NodeAddress
	Created   time.Time
}

// Ended reports whether the instance is gone or certain to go.
func (i Instance) Ended() bool { return i.State == Terminating || i.State == Terminated }

// A Ref says which instance is wanted. The instance is identified by the first of these that is set:
// ID, Token with Position, ProviderID, StatusID, Name. Name and Place are always set, because some
// clouds can only be asked by name.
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
