package azure

import (
	"context"
	"errors"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

var errHidden = errors.New("the role may not read it")

// A release is one pass over a Machine's side resources.
type release struct {
	*config
	account *account
	vm      location
}

// Release goes by names that the spec has no part in, so a spec that was edited
// or broken since the launch hides nothing.
func (a *account) Release(ctx context.Context, m cloud.Machine) error {
	c, _ := parse(m)
	group, err := a.groupOr(c.place())
	if err != nil {
		return err
	}
	if err := sdkutil.TakeTurn(ctx, "Resource Manager", a.pacer.errands); err != nil {
		return err
	}
	r := release{config: c, account: a, vm: location{group, c.Name}}

	// One resource that is busy does not hold up the others.
	var waits []string
	pending := blocked("")
	for _, step := range []func(context.Context) error{r.releaseDisks, r.releaseNetwork, r.releaseSet} {
		switch e := cloud.Classify(step(ctx)); {
		case e == nil:
		case e.Class != cloud.Blocked:
			return e
		default:
			waits, pending.RetryAfter = append(waits, e.Message), max(pending.RetryAfter, e.RetryAfter)
		}
	}
	if pending.Message = strings.Join(waits, "; "); pending.Message != "" {
		return pending
	}
	return nil
}

// releaseDisks confirms what deleteOption should already have done.
func (r release) releaseDisks(ctx context.Context) error {
	disks := []side{r.account.disk(r.vm.group, r.osDiskName())}
	for _, disk := range r.spec.DataDisks {
		if disk.DeletionPolicy == machinev1.DiskDeletionPolicyTypeDelete && nameSuffix.MatchString(disk.NameSuffix) {
			disks = append(disks, r.account.disk(r.vm.group, r.dataDiskName(disk)))
		}
	}
	err := r.freeInOrder(ctx, disks)
	if errors.Is(err, errHidden) {
		return r.freeHiddenOSDisk(ctx)
	}
	return err
}

func (r release) releaseNetwork(ctx context.Context) error {
	sides := []side{r.account.nic(r.vm.group, r.nicName())}
	for _, cluster := range r.clusterNames() {
		sides = append(sides, r.account.publicIP(r.vm.group, r.publicIPName(cluster)))
	}
	return r.freeInOrder(ctx, sides)
}

func (r release) freeInOrder(ctx context.Context, sides []side) error {
	for _, s := range sides {
		if err := r.free(ctx, s,
			func(s sideState) (own, inherited bool) { return r.owns(s.tags), r.inherited(s.tags) }); err != nil {
			return err
		}
	}
	return nil
}

// free succeeds when the resource is gone or is someone else's. What is our own
// stays ours whoever attaches it; what is inherited is ours only while unattached.
func (r release) free(ctx context.Context, s side, title func(sideState) (own, inherited bool)) error {
	state, err := s.read(ctx)
	own, inherited := title(state)
	switch {
	case state.hidden:
		return errHidden
	case err != nil || !state.exists || !own && !inherited:
		return err
	case state.holder != "" && own:
		return stillAttached(s, state.holder)
	case state.holder != "":
		return r.awaitDetachment(ctx, s, state.holder)
	}
	if state, err = s.remove(ctx, state); err == nil && state.exists {
		return blocked("%s is being deleted", s.label)
	}
	return err
}

// awaitDetachment tells the Machine's own VM and NIC, which may be named as holders
// for a while after they have gone, from any other.
func (r release) awaitDetachment(ctx context.Context, s side, holder string) error {
	var live bool
	switch {
	case locate(holder).folded() == r.vm.folded():
		var err error
		if live, err = r.vmLives(ctx); err != nil {
			return err
		}
	case hasPrefixFold(holder, r.account.id(r.vm.group, nicType, r.nicName())+"/"):
		nic, err := r.account.nic(r.vm.group, r.nicName()).read(ctx)
		if err != nil {
			return err
		}
		live = nic.exists
	default:
		return nil
	}
	if live {
		return nil // a namesake's
	}
	return stillAttached(s, holder)
}

// vmLives reports whether a VM has the Machine's name, and is not on its way out.
func (r release) vmLives(ctx context.Context) (bool, error) {
	vm, err := r.account.readVM(ctx, r.vm)
	return vm != nil && statusOf(vm).provisioning != deleting, err
}

func stillAttached(s side, holder string) error {
	return blocked("%s is still attached to %s", s.label, strings.ToLower(holder))
}
