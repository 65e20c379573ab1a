// Package census reads, once, the instances of the accounts that Machines and sets name. Audit and preflight use it.
// The controllers, which read again and again, use package inventory. Start with Accounts.
package census

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	machinerules "github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
	orphanrules "github.com/muster/muster/internal/orphan/rules"
)

const quotaPause = time.Second

// A Reader is the part of a cloud.Account that reads instances.
type Reader interface {
	List(ctx context.Context, s cloud.Search) ([]cloud.Instance, error)
	Lookup(ctx context.Context, refs []cloud.Ref) ([]cloud.Instance, error)
}

// An Account is the part of one cloud account that belongs to one cluster. Its Cluster is "" for the Machines that
// have no cluster label, whose instances no list shows.
type Account struct {
	inventory.Key
	// Wanted has the instance that each Machine in the account names.
	Wanted map[types.NamespacedName]cloud.Ref
	// Instances are those with the cluster's tag, and any others in Wanted that exist. Read fills it.
	Instances []cloud.Instance
	// IgnorePower spares Read the calls that only tell a running instance from a stopped one.
	IgnorePower bool

	providers cloud.Providers
	places    []string
	// positions gives an instance's index in Instances, by the lower case of any of its IDs.
	positions map[string]int
}

// Accounts returns the accounts that the Machines and sets name, unread. It leaves out a Machine on a cloud that
// Muster does not serve.
func Accounts(
	machines []*machinev1.Machine, sets []*machinev1.MachineSet, providers cloud.Providers, platform cloud.Platform,
) (accounts []*Account) {
	byKey := map[inventory.Key]*Account{}
	add := func(key inventory.Key, places []string) {
		byKey[key] = &Account{
			Key: key, Wanted: map[types.NamespacedName]cloud.Ref{}, providers: providers, places: places,
		}
		accounts = append(accounts, byKey[key])
	}
	for _, named := range orphanrules.Scopes(machines, sets, providers, platform) {
		add(named.Key, named.Places)
	}
	for _, m := range machines {
		parsed := machinerules.Parse(m, providers, platform)
		key := parsed.InventoryKey()
		if key.Account.Provider == "" {
			continue
		}
		if byKey[key] == nil {
			add(key, nil)
		}
		byKey[key].Wanted[types.NamespacedName{Namespace: m.Namespace, Name: m.Name}] = RefOf(parsed)
	}
	return accounts
}

// RefOf returns all that a Machine says of which instance is its own.
func RefOf(parsed machinerules.Parsed) cloud.Ref {
	recorded := parsed.Record.Instance
	return cloud.Ref{
		ID:         recorded.ID,
		ProviderID: cmp.Or(recorded.ProviderID, mapi.ProviderID(parsed.Machine)),
		StatusID:   parsed.StatusID(),
		Name:       parsed.Machine.Name,
		Place:      cmp.Or(recorded.Place, parsed.Record.Place),
	}
}

// IDOf returns the ID by which people know a ref's instance, or "" if the ref has only a name.
func IDOf(ref cloud.Ref) string { return cmp.Or(ref.ProviderID, ref.StatusID, ref.ID) }

// HasID reports whether a ref has an ID, and not just a name.
func HasID(ref cloud.Ref) bool { return IDOf(ref) != "" }

// InstanceKey gives each instance one key, however a Machine, a Node or a cloud spells its providerID. It returns ""
// for text that is no providerID, such as the row of x's that hides one in an Insights archive.
func InstanceKey(providers cloud.Providers, providerID string) string {
	if !strings.Contains(providerID, "://") {
		return ""
	}
	if p := providers.ForProviderID(providerID); p != nil && p.Traits().GlobalIDPrefix != "" {
		return path.Base(providerID)
	}
	return mapi.ProviderIDKey(providerID)
}

func (a *Account) String() string {
	return strings.TrimSpace(fmt.Sprintf("cluster %s on %s %s", a.Cluster, a.Account.Provider, a.Account.Scope))
}

// Read replaces Instances with what the cloud shows now. After an error they may be incomplete.
func (a *Account) Read(ctx context.Context, from Reader) error {
	a.Instances, a.positions = nil, map[string]int{}
	if a.Cluster != "" {
		listed, err := listAll(
			ctx,
			from,
			cloud.Search{ClusterID: a.Cluster, Places: a.places, IgnorePower: a.IgnorePower},
		)
		if err != nil {
			return err
		}
		a.add(listed)
	}
	// An instance that has lost its tag is in no list.
	var unseen []cloud.Ref
	for _, ref := range a.Wanted {
		if _, ok := a.Find(ref); !ok && HasID(ref) {
			unseen = append(unseen, ref)
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	found, err := from.Lookup(ctx, unseen)
	a.add(found)
	return err
}

// listAll lists again for as long as the provider leaves instances out only to stay within a quota. Each
// such List reads more of them.
func listAll(ctx context.Context, from Reader, search cloud.Search) ([]cloud.Instance, error) {
	for {
		listed, err := from.List(ctx, search)
		if partial := cloud.AsPartial(err); partial == nil || !partial.Cause.Queued {
			return listed, err
		}
		select {
		case <-time.After(quotaPause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (a *Account) add(instances []cloud.Instance) {
	for _, i := range instances {
		if _, known := a.Find(cloud.Ref{ID: i.ID}); known {
			continue
		}
		for _, id := range []string{i.ID, InstanceKey(a.providers, i.ProviderID), i.StatusID} {
			a.positions[strings.ToLower(id)] = len(a.Instances)
		}
		a.Instances = append(a.Instances, i)
	}
}

// Find returns the instance that a ref identifies by an ID.
func (a *Account) Find(ref cloud.Ref) (cloud.Instance, bool) {
	id := cmp.Or(ref.ID, InstanceKey(a.providers, ref.ProviderID), ref.StatusID)
	if n, ok := a.positions[strings.ToLower(id)]; ok && id != "" {
		return a.Instances[n], true
	}
	return cloud.Instance{}, false
}
