package azure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster/muster/internal/cloud"
)

const (
	// maxPowerReads is the most direct reads that one List makes.
	maxPowerReads = 64
	// A List starts direct reads only for powerReadWindow, and gives each of them powerReadTimeout.
	powerReadWindow  = 2 * time.Second
	powerReadTimeout = 4 * time.Second
	// reservedReads is how much of a VM's own quota is kept for the moment when its kubelet falls silent.
	reservedReads = 4
)

// An urgency says why a VM should be read directly. The lowest is read first.
type urgency int

const (
	justLeftAlive urgency = iota
	changing
	neverRead
	routine
	notNeeded
)

// A powerRead is a direct read that a List would like to make.
type powerRead struct {
	vm      *listedVM
	record  vmRecord
	urgency urgency
}

// needsNoPower reports whether the provisioning state alone tells the caller all that it needs.
func (vm *listedVM) needsNoPower() bool {
	return vm.ignorePower || vm.listed.provisioning == creating || vm.listed.provisioning == deleting
}

// outweighsKubelet reports whether a status shows that the VM is off, or going, although its kubelet's Lease
// is not overdue yet.
func (s status) outweighsKubelet() bool {
	return slices.Contains([]cloud.State{cloud.Stopped, cloud.Broken, cloud.Terminating}, s.state())
}

func (vm *listedVM) urgency(r vmRecord) urgency {
	changed := r.status.provisioning != vm.listed.provisioning
	if vm.needsNoPower() {
		return notNeeded
	}
	if vm.alive {
		switch {
		case r.status.outweighsKubelet(), changed && vm.listed.provisioning != succeeded:
			return changing
		case r.zone == "" && r.faultDomain == nil:
			// The fault domain stands in for the zone, and only an instance view has it.
			return routine
		}
		return notNeeded
	}
	switch {
	case r.suspect:
		return justLeftAlive
	case !r.hasStatus():
		return neverRead
	case changed || r.status.inTransition():
		return changing
	case vm.unwatched:
		return notNeeded
	}
	return routine
}

// refreshPower brings the remembered power states as far up to date as the quotas allow without a long wait.
func (a *account) refreshPower(ctx context.Context, groups []listedGroup) {
	var wanted []*powerRead
	for _, group := range groups {
		var inGroup []*powerRead
		for _, vm := range group.vms {
			record := a.memory.get(vmID(vm.VirtualMachine))
			if why := vm.urgency(record); why != notNeeded {
				inGroup = append(inGroup, &powerRead{vm, record, why})
			}
		}
		a.consultGraph(ctx, group, inGroup)
		wanted = append(wanted, inGroup...)
	}
	chosen := a.withinBudget(wanted)
	locations := make([]location, len(chosen))
	for n, read := range chosen {
		locations[n] = read.vm.at
	}
	began := time.Now()
	a.readEach(locations, func(n int) *readFailure {
		if time.Since(began) > powerReadWindow {
			return postponement()
		}
		vm := chosen[n].vm
		direct, failure := a.readStatus(ctx, vm.at, powerReadTimeout)
		if failure != nil && failure.cause.Queued {
			return postponement()
		}
		missed := direct == nil || vmID(direct) != vmID(vm.VirtualMachine)
		vm.gone = failure == nil && missed
		return failure
	})
}

// withinBudget returns the reads to make now: the most urgent first, and then those that were tried longest ago.
func (a *account) withinBudget(wanted []*powerRead) (chosen []*powerRead) {
	slices.SortStableFunc(wanted, func(x, y *powerRead) int {
		return cmp.Or(cmp.Compare(x.urgency, y.urgency), x.record.tried.Compare(y.record.tried))
	})
	soon, spare := a.pacer.inventoryRoom()
	inBadZone := map[zone]int{}
	for _, read := range wanted {
		budget, reserve := soon, reservedReads
		switch read.urgency {
		case justLeftAlive:
			reserve = 0
		case routine:
			budget = spare
		}
		if read.urgency == notNeeded || len(chosen) >= min(budget, maxPowerReads) {
			break
		}
		if !read.record.mayRead(a.now(), reserve) {
			continue
		}
		// A zone that is down must not take the budget from the others.
		if z := (zone{read.vm.at.group, read.record.zone}); a.memory.outage(z) != nil {
			if inBadZone[z]++; inBadZone[z] > parallelReads {
				continue
			}
		}
		chosen = append(chosen, read)
	}
	return chosen
}

// currentStatus returns the best status that is known for a listed VM, or why there is none.
func (a *account) currentStatus(vm *listedVM, r vmRecord) (status, *readFailure) {
	s := vm.listed
	s.faultDomain = of(r.faultDomain)
	switch {
	case vm.needsNoPower():
		return s, nil
	case vm.alive && r.status.outweighsKubelet():
		return r.status, nil
	case vm.alive:
		if r.status.provisioning == s.provisioning {
			s = r.status
		}
		s.power = running
		return s, nil
	}
	if outage := a.memory.outage(zone{vm.at.group, r.zone}); outage != nil {
		return s, outage
	}
	if !r.hasStatus() {
		return s, cmp.Or(r.failure, postponement())
	}
	return r.status, nil
}
