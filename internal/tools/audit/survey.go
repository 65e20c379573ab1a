package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/inventory"
	machinerules "github.com/muster/muster/internal/machine/rules"
	orphanrules "github.com/muster/muster/internal/orphan/rules"
	"github.com/muster/muster/internal/tools/report"
)

const siteTimeout = 5 * time.Minute

// Cloud is the way to the accounts that Machines name.
type Cloud struct {
	Providers cloud.Providers
	Accounts  inventory.Connector
	Platform  cloud.Platform
}

// A reader is the part of an account that changes nothing.
type reader interface {
	List(ctx context.Context, clusterID string) ([]cloud.Instance, error)
	Lookup(ctx context.Context, refs []cloud.Ref) ([]cloud.Instance, error)
}

// A cloudView is what the clouds showed.
type cloudView struct {
	providers cloud.Providers
	sites     []*site
	// unread says what could not be read, and why.
	unread []string
}

// A site is one cluster's share of one account.
type site struct {
	inventory.Key
	// wanted holds the instance that each of its Machines names, by Machine.
	wanted map[string]cloud.Ref
	// instances are those with the cluster's tag, and those that were wanted.
	instances []cloud.Instance
	// positions index instances by the lower case of each of their IDs.
	positions map[string]int
}

func (s *site) String() string {
	return strings.TrimSpace(fmt.Sprintf("cluster %s on %s %s", s.Cluster, s.Account.Provider, s.Account.Scope))
}

func (c *Cloud) survey(ctx context.Context, machines []*machinev1.Machine, sets []*machinev1.MachineSet) *cloudView {
	view := &cloudView{providers: c.Providers}
	sites := map[inventory.Key]*site{}
	for _, named := range orphanrules.Sites(machines, sets, c.Providers, c.Platform) {
		sites[named.Key] = &site{Key: named.Key, wanted: map[string]cloud.Ref{}, positions: map[string]int{}}
		view.sites = append(view.sites, sites[named.Key])
	}
	homeless := 0
	for _, m := range machines {
		if subject := machinerules.Read(m, c.Providers, c.Platform); sites[subject.Home()] != nil {
			sites[subject.Home()].wanted[nameOf(m)] = refOf(subject)
		} else {
			homeless++
		}
	}
	if homeless > 0 {
		view.unread = append(view.unread, "the instances of "+count(homeless,
			"Machine")+" with no cluster label, or on a cloud that Muster does not serve")
	} else if len(sites) == 0 {
		view.unread = append(view.unread, "the cloud: no Machine or MachineSet names an account")
	}
	view.sites = slices.DeleteFunc(view.sites, func(s *site) bool {
		err := cloud.Guard(func() error { return c.visit(ctx, s) })
		if err != nil {
			view.unread = append(view.unread, fmt.Sprintf("the instances of %s: %v", s, err))
		}
		return err != nil
	})
	return view
}

func refOf(s machinerules.Subject) cloud.Ref {
	held := s.Intent.Instance
	return cloud.Ref{
		ID: held.ID, ProviderID: cmp.Or(held.ProviderID, providerID(s.Machine)),
		StatusID: report.InstanceOf(s.Machine).ID,
		Name:     s.Machine.Name, Place: cmp.Or(held.Place, s.Intent.Place),
	}
}

// identifies reports whether a ref holds more than a name.
func identifies(ref cloud.Ref) bool { return cmp.Or(ref.ID, ref.ProviderID, ref.StatusID) != "" }

func (c *Cloud) visit(ctx context.Context, s *site) error {
	if s.Account.Credentials.Name == "" {
		// The caller's own may be for any account at all.
		return errors.New(
			"its Machines name no credentials Secret, and the controller's own identity is not available here")
	}
	ctx, cancel := context.WithTimeout(ctx, siteTimeout)
	defer cancel()
	account, err := c.Accounts.Connect(ctx, s.Account)
	if err != nil {
		return err
	}
	return s.read(ctx, account)
}

func (s *site) read(ctx context.Context, account reader) error {
	listed, err := account.List(ctx, s.Cluster)
	if err != nil {
		return err
	}
	s.add(listed)
	// An instance that has lost its tag is in no list.
	var unseen []cloud.Ref
	for _, ref := range s.wanted {
		if _, ok := s.find(ref); !ok && identifies(ref) {
			unseen = append(unseen, ref)
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	found, err := account.Lookup(ctx, unseen)
	s.add(found)
	return err
}

func (s *site) add(instances []cloud.Instance) {
	for _, i := range instances {
		if _, known := s.find(cloud.Ref{ID: i.ID}); known {
			continue
		}
		for _, id := range []string{i.ID, instanceKey(i.ProviderID), i.StatusID} {
			s.positions[strings.ToLower(id)] = len(s.instances)
		}
		s.instances = append(s.instances, i)
	}
}

func (s *site) find(ref cloud.Ref) (cloud.Instance, bool) {
	id := cmp.Or(ref.ID, instanceKey(ref.ProviderID), ref.StatusID)
	if n, ok := s.positions[strings.ToLower(id)]; ok && id != "" {
		return s.instances[n], true
	}
	return cloud.Instance{}, false
}
