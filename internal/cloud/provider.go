// Package cloud is the boundary between Muster and the clouds.
//
// A provider takes a providerSpec and credentials, and returns instances and
// classified errors. It never sees the Kubernetes API and never chooses how to
// respond to a failure: the core does. A new cloud is one package that
// implements Provider, and one line in package providers.
package cloud

import (
	"context"
	"encoding/json"
)

// A Provider is one cloud. Its methods make no network call.
type Provider interface {
	Traits() Traits

	// Parse reads m.ProviderSpec. It fills in as much of the Spec as it can even
	// when it returns an error, because a Machine whose spec was broken after its
	// launch must still be watched and deleted. The error is Invalid and names
	// the field.
	Parse(m Machine) (Spec, error)

	// Connect builds the clients for one account, with the SDK's retries off.
	// Unusable credentials are Unauthorised.
	Connect(ctx context.Context, access Access) (Account, error)
}

// An Account is one set of credentials in one scope. It is safe for concurrent
// use. Methods run off the reconcile workers, return by their context's
// deadline, and keep nothing in memory that a restart could not do without.
// Every error is an *Error.
type Account interface {
	// List returns every instance that carries the cluster's tag, at a cost per
	// page rather than per instance. A partial answer is an error.
	List(ctx context.Context, clusterID string) ([]Instance, error)

	// Lookup asks directly for instances that List did not show, whatever their
	// tags. A ref that finds nothing is no error. On a cloud that addresses
	// instances by name, it returns whichever instance has the name; the core
	// decides whose it is. Where the cloud's operations show that a launch failed
	// or a deletion finished, it returns a Terminated instance in its place.
	Lookup(ctx context.Context, refs []Ref) ([]Instance, error)

	// Resolve settles whatever could vary between two attempts at one launch
	// (image, subnet, zone, groups). It changes nothing. The result is stored on
	// the Machine, so it is small, holds no secret, and stays readable by later
	// releases.
	Resolve(ctx context.Context, m Machine) (json.RawMessage, error)

	// Launch creates the side resources and then asks for the instance, once,
	// without waiting for it to boot. Equal Requests produce equal launch calls.
	// The instance carries the cluster's tag, the owner and the token from birth,
	// and side resources carry the first two. Side resources left by an earlier
	// Request of the same owner are reused.
	//
	// Any error but Unknown promises that this call started no instance and that
	// none of its requests can still land. The returned Instance has an ID.
	Launch(ctx context.Context, r Request) (Instance, error)

	// Sync adds Spec.Tags to the instance and joins it to Spec.Memberships. It
	// changes only what is missing.
	Sync(ctx context.Context, m Machine, i Instance) error

	// Leave takes the instance out of the named memberships, and succeeds when it
	// is in none of them. The instance may be gone: then only its ID, Name, Place
	// and internal address are set.
	Leave(ctx context.Context, m Machine, i Instance, memberships []string) error

	// Terminate asks for the end of exactly this instance, never of a namesake,
	// and does not wait. Success means that the cloud accepted the request.
	// For a Missed instance the request is sent although reads do not show it, unless
	// they show a namesake, and the error is NoSuchInstance if there is nothing to end.
	Terminate(ctx context.Context, i Instance) error

	// Release deletes the side resources of a Machine that has no instance left,
	// and succeeds only when all are confirmed gone; until then it is Blocked and
	// names them. It deletes what carries m.Owner. When m.Adopted, it also deletes
	// what the original would have created for a Machine of this name.
	Release(ctx context.Context, m Machine) error

	// Shape describes the spec's instance type for the cluster autoscaler.
	Shape(ctx context.Context, m Machine) (Shape, error)
}

// A Request is everything that one launch is built from.
type Request struct {
	Machine Machine
	// Token is the idempotency token, a lower-case UUID.
	Token string
	// Choices is what Resolve returned.
	Choices  json.RawMessage
	UserData []byte
}

// Shape is the size of an instance type.
type Shape struct {
	VCPUs     int64
	MemoryMiB int64
	GPUs      int64
	// Arch is "amd64" or "arm64".
	Arch string
}
