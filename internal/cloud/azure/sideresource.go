package azure

import (
	"context"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/muster/muster/internal/cloud"
)

// A side is the place of one side resource: a NIC, a public IP or a disk. Its
// operations are followed by reading it, which needs no handle and so survives a
// restart.
type side struct {
	// label names it in messages.
	label string
	get   func(context.Context) (sideState, error)
	del   func(context.Context) error
}

type sideState struct {
	exists bool
	// hidden says that the role may not read it, so that it may exist even so.
	hidden bool
	tags   tags
	// holder is the ID of what it is attached to.
	holder       string
	provisioning string
	// build is equal for two resources of which either would do.
	build string
}

func (s sideState) deleting() bool { return s.provisioning == "Deleting" }
func (s sideState) failed() bool   { return s.provisioning == "Failed" }
func (s sideState) ready() bool    { return s.provisioning == "Succeeded" }

func (a *account) nic(group, name string) side {
	return side{
		label: "network interface " + name,
		get: func(ctx context.Context) (sideState, error) {
			nic, err := a.nics.Get(ctx, group, name, nil)
			p := of(nic.Properties)
			return sideState{
				tags: nic.Tags, holder: of(of(p.VirtualMachine).ID),
				provisioning: string(of(p.ProvisioningState)), build: wiring(nic.Interface),
			}, err
		},
		del: func(ctx context.Context) error { return sent(a.nics.BeginDelete(ctx, group, name, nil)) },
	}
}

func (a *account) publicIP(group, name string) side {
	return side{
		label: "public IP " + name,
		get: func(ctx context.Context) (sideState, error) {
			ip, err := a.ips.Get(ctx, group, name, nil)
			p := of(ip.Properties)
			return sideState{
				tags: ip.Tags, holder: of(of(p.IPConfiguration).ID),
				provisioning: string(of(p.ProvisioningState)), build: canonicalRegion(of(ip.Location)),
			}, err
		},
		del: func(ctx context.Context) error { return sent(a.ips.BeginDelete(ctx, group, name, nil)) },
	}
}

// sent drops the handle of an operation that is followed by reading.
func sent[Handle any](_ Handle, err error) error { return err }

func (s side) read(ctx context.Context) (sideState, error) {
	state, err := s.get(ctx)
	if absent(err) {
		return sideState{}, nil
	} else if err != nil {
		return sideState{}, readError("get "+s.label, err)
	}
	state.exists = !state.hidden
	return state, nil
}

// remove asks for the deletion of a resource that the caller may delete, and
// returns its state afterwards.
func (s side) remove(ctx context.Context, state sideState) (sideState, error) {
	if state.deleting() {
		return state, nil
	}
	sending, cancel := share(ctx)
	defer cancel()
	var failure *cloud.Error
	if err := s.del(sending); err != nil && !absent(err) {
		if failure = changeError("delete "+s.label, err); failure.Class != cloud.Unknown {
			return state, failure
		}
	}
	state, err := s.read(ctx)
	if failure != nil && (err != nil || state.exists && !state.deleting()) {
		return state, failure
	}
	return state, err
}

// create sends put, on condition that the name is free. When the reply is lost,
// landed says whether a resource that is then found came from it.
func (s side) create(ctx context.Context, put func(context.Context) error, landed func(sideState) bool) error {
	sending, cancel := share(ctx)
	defer cancel()
	err := put(policy.WithHTTPHeader(sending, http.Header{"If-None-Match": {"*"}}))
	if err == nil {
		return nil
	}
	failure := createError("create "+s.label, err)
	if failure.Class == cloud.Unknown {
		if state, _ := s.read(ctx); landed(state) {
			return nil
		}
	}
	return failure
}

// await reads the resource until done accepts it, for a share of the time left.
// A network resource usually needs a second or two.
func (s side) await(ctx context.Context, what string, done func(sideState) bool) (sideState, error) {
	waiting, cancel := share(ctx)
	defer cancel()
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		state, err := s.read(ctx)
		if err != nil || done(state) {
			return state, err
		}
		select {
		case <-time.After(pause):
		case <-waiting.Done():
			return state, blocked("waiting for %s to be %s", s.label, what)
		}
	}
}

// share gives one step half of the time left, so that a reply that never comes
// leaves time to find out what happened.
func share(ctx context.Context) (context.Context, context.CancelFunc) {
	left := 30 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		left = time.Until(deadline)
	}
	return context.WithTimeout(ctx, left/2)
}
