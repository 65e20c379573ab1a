package azure

import (
	"context"

	"github.com/muster/muster/internal/cloud"
)

// A need is a side resource as a launch wants it, and as it found it.
type need struct {
	side
	build string
	// put is nil for the OS disk, which Azure makes and which must not exist before.
	put   func(context.Context) error
	found sideState
}

func (n need) reusable() bool {
	return n.put != nil && n.found.exists && n.found.build == n.build && !n.found.failed() && !n.found.deleting()
}

// prepare makes everything that the VM's request refers to. It reads first, so
// that a name in someone else's hands stops it before it has changed anything.
func (l *launch) prepare(ctx context.Context) error {
	needs := l.needs()
	for n := range needs {
		var err error
		if needs[n].found, err = l.claim(ctx, needs[n].side); err != nil {
			return err
		}
	}
	if err := l.claimDataDisks(ctx); err != nil {
		return err
	}
	// A NIC refers to its public IP, so it is deleted before and created after it.
	for _, n := range needs {
		if err := l.clear(ctx, n); err != nil {
			return err
		}
	}
	for n := len(needs) - 1; n >= 0; n-- {
		if err := l.provide(ctx, needs[n]); err != nil {
			return err
		}
	}
	return l.provideSet(ctx)
}

func (l *launch) needs() []need {
	a, nic := l.account, l.nicRequest()
	needs := []need{
		{side: a.nic(l.Group, l.nicName()), build: wiring(nic), put: func(ctx context.Context) error {
			return sent(a.nics.BeginCreateOrUpdate(ctx, l.Group, l.nicName(), nic, nil))
		}},
		{side: a.disk(l.Group, l.osDiskName())},
	}
	if l.spec.PublicIP {
		needs = append(needs,
			need{side: a.publicIP(l.Group, l.ipName()), build: l.Region, put: func(ctx context.Context) error {
				return sent(a.ips.BeginCreateOrUpdate(ctx, l.Group, l.ipName(), l.ipRequest(), nil))
			}})
	}
	return needs
}

// claim succeeds if the resource is absent, or is this Machine's and free to use.
// A hidden disk passes: if it exists, Azure refuses the VM and names it.
func (l *launch) claim(ctx context.Context, s side) (sideState, error) {
	state, err := s.read(ctx)
	switch {
	case err != nil || !state.exists:
		return state, err
	case !l.owns(state.tags) && !l.inherited(state.tags):
		return state, blocked("%s exists in resource group %s and is not this Machine's", s.label, l.Group)
	case state.holder == "" || hasPrefixFold(state.holder, *l.sibling(nicType, l.nicName())+"/"):
		return state, nil
	case l.owns(state.tags) && locate(state.holder).folded() == l.at().folded():
		return state, cloud.Errorf(cloud.Unknown, "%s is attached to VM %s, which cannot be read yet", s.label, l.Name)
	}
	return state, blocked("%s is attached to %s", s.label, state.holder)
}

// claimDataDisks finds the disks that an earlier VM left. They may hold data, so
// they are attached again and never replaced.
func (l *launch) claimDataDisks(ctx context.Context) error {
	for _, given := range l.spec.DataDisks {
		name := l.dataDiskName(given)
		switch state, err := l.claim(ctx, l.account.disk(l.Group, name)); {
		case err != nil:
			return err
		case !state.exists:
		case !state.ready():
			return blocked("disk %s from an earlier VM is in state %s", name, state.provisioning)
		case state.build != "" && state.build != l.spec.Zone:
			return blocked("disk %s from an earlier VM is in zone %s: delete it, or launch there", name, state.build)
		default:
			l.keptDisks = append(l.keptDisks, name)
		}
	}
	return nil
}

// clear deletes what an earlier attempt left and this one cannot use.
func (l *launch) clear(ctx context.Context, n need) error {
	if n.found.hidden {
		return release{config: l.config, account: l.account, vm: l.at()}.freeHiddenOSDisk(ctx)
	}
	if !n.found.exists || n.reusable() {
		return nil
	}
	state, err := n.remove(ctx, n.found)
	if err == nil && state.exists {
		_, err = n.await(ctx, "deleted", func(s sideState) bool { return !s.exists })
	}
	return err
}

func (l *launch) provide(ctx context.Context, n need) error {
	if n.put == nil || n.reusable() && n.found.ready() {
		return nil
	}
	if !n.reusable() {
		landed := func(s sideState) bool { return l.owns(s.tags) && s.build == n.build }
		if err := n.create(ctx, n.put, landed); err != nil {
			return err
		}
	}
	state, err := n.await(ctx, "ready", func(s sideState) bool { return s.ready() || s.failed() })
	if state.failed() {
		return blocked("%s failed to provision", n.label)
	}
	return err
}
