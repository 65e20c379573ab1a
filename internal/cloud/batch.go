package cloud

import "context"

// A Batcher is an Account that can launch instances for several Machines in one call. The core batches
// only specs whose MaxBatch is above one.
type Batcher interface {
	// LaunchBatch is Launch for Machines that differ only in name. From its creation, every instance
	// shows the token, its position in the batch and the owner at that position. Sync adds its name
	// later.
	//
	// A cloud that is short of capacity may fill only some positions. A successful answer promises
	// that the other positions will never be filled under this token.
	LaunchBatch(ctx context.Context, b Batch) ([]Instance, error)
}

// A Batch is everything that one launch for several Machines is built from.
type Batch struct {
	// Request is the result of Anonymous, with the batch's token added.
	Request
	// Owners has each Machine's Owner, by position.
	Owners []string
}

// Anonymous returns the request without the fields that differ between the Machines of a batch.
func (r Request) Anonymous() Request {
	r.Machine.Name, r.Machine.Owner, r.Token = "", "", ""
	return r
}

// LaunchBatch launches the batch if the account is a Batcher, and otherwise returns a Blocked error.
func LaunchBatch(ctx context.Context, a Account, b Batch) ([]Instance, error) {
	batcher, ok := a.(Batcher)
	if !ok {
		return nil, Errorf(Blocked, "this cloud launches one instance at a time")
	}
	return batcher.LaunchBatch(ctx, b)
}
