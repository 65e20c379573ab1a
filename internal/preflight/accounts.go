package preflight

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/census"
	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	machinerules "github.com/muster/muster/internal/machine/rules"
)

// This file signs in to each account and reads it.

const (
	// silenceLimit is how long a cloud may leave every request unanswered. A limit on a whole read would either fail a
	// large fleet, or take minutes to report a firewall that drops packets.
	silenceLimit = 25 * time.Second
	// attempts is how often a call is made whose failure may pass.
	attempts   = 3
	retryPause = time.Second
	// parallelAccounts is high, so that accounts that do not answer are all waited for at once.
	parallelAccounts = 32
)

var errSilent = fmt.Errorf("no answer in %s", silenceLimit)

// An account is one cluster's part of a cloud account, with what the fleet has in it.
type account struct {
	*census.Account
	// name says which account it is, and whose credentials reach it.
	name     string
	machines []machinerules.Parsed
	sets     []parsedSet
	// connection is nil unless the account was read.
	connection cloud.Account
	// unanswered is the first check that got no answer.
	unanswered      string
	firstUnanswered sync.Once
}

func (r *run) checkAccounts(ctx context.Context, f *fleet) error {
	accounts := r.accountsOf(f)
	if len(accounts) == 0 {
		r.noteNotChecked("any cloud: no Machine or MachineSet%s names an account", inNamespace(r.Namespace))
		return nil
	}
	permissions := &permissionResults{}
	// No call below returns an error: what a cloud answers is a finding.
	_ = inParallel(ctx, len(accounts), parallelAccounts, func(ctx context.Context, n int) error {
		if a := accounts[n]; r.read(ctx, a) {
			r.checkSpecs(ctx, a, permissions)
		}
		return nil
	})
	r.reportPermissions(permissions)
	read := map[string]bool{}
	for _, a := range accounts {
		if a.connection != nil {
			read[a.name] = true
		}
	}
	r.report.Checked.Accounts = len(read)
	return r.checkInstances(ctx, f, accounts)
}

func inNamespace(namespace string) string {
	if namespace == "" {
		return ""
	}
	return " in " + namespace
}

func (r *run) accountsOf(f *fleet) (accounts []*account) {
	var machines []*machinev1.Machine
	for _, m := range f.machines {
		machines = append(machines, m.Machine)
	}
	var sets []*machinev1.MachineSet
	for _, s := range f.sets {
		sets = append(sets, s.MachineSet)
	}
	for _, counted := range census.Accounts(machines, sets, r.Providers, f.platform) {
		// Reading each power state can take longer than a preflight may, in a fleet of thousands.
		counted.IgnorePower = true
		a := &account{Account: counted, name: r.nameOf(counted.Account)}
		for _, m := range f.machines {
			if m.InventoryKey() == a.Key {
				a.machines = append(a.machines, m)
			}
		}
		for _, s := range f.sets {
			if (inventory.Key{Account: s.template.Account, Cluster: s.template.Machine.ClusterID}) == a.Key {
				a.sets = append(a.sets, s)
			}
		}
		accounts = append(accounts, a)
		if !slices.Contains(r.report.Identity.Accounts, a.name) {
			r.report.Identity.Accounts = append(r.report.Identity.Accounts, a.name)
		}
	}
	return accounts
}

func (r *run) nameOf(key cloud.AccountKey) string {
	place := strings.TrimSpace(key.Provider + " " + key.Scope)
	switch {
	case key.Credentials.Name != "":
		return place + " with Secret " + key.Credentials.String()
	case r.InPod:
		return place + " with this pod's own cloud identity"
	}
	return place + " with the cloud login of whoever ran this, which may not be Muster's"
}

// read reports whether the account could be read in full.
func (r *run) read(ctx context.Context, a *account) bool {
	ctx, stop := untilSilent(ctx)
	defer stop()
	connection, err := cloud.Guarded(func() (inventory.Connection, error) {
		return r.Accounts.Connect(ctx, a.Key.Account)
	})
	if err == nil {
		retry(ctx, func() (again bool) {
			err = cloud.Guard(func() error { return a.Read(ctx, connection) })
			return err != nil && cloud.Classify(err).Class != cloud.Unauthorised
		})
	}
	if err == nil {
		a.connection = connection.Account
		return true
	}
	if errors.Is(context.Cause(ctx), errSilent) {
		err = fmt.Errorf("%w: %w", errSilent, err)
	}
	check, advice := diagnose(err, r.InPod)
	r.addFinding(Finding{Check: check, Subject: a.name, Message: err.Error(), Advice: advice})
	r.noteNotChecked("the permissions, instances and templates of %s: it could not be read", a.name)
	return false
}

// untilSilent returns a context that ends once no HTTP request under it has been answered for silenceLimit.
func untilSilent(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	trace := &httptrace.ClientTrace{GotFirstResponseByte: func() { timer.Reset(silenceLimit) }}
	return httptrace.WithClientTrace(ctx, trace), func() {
		timer.Stop()
		cancel(nil)
	}
}

// retry repeats a call while it asks for that, so that one throttled or dropped request does not fail a preflight.
func retry(ctx context.Context, call func() (again bool)) {
	for n := 1; call() && n < attempts; n++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(n) * retryPause):
		}
	}
}
