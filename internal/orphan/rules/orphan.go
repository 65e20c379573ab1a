// Package rules finds orphans: instances that carry a cluster's tag and belong to no
// Machine. Everything here is pure. Start with orphan.go, which compares one read of the
// cloud with the Machines. candidates.go then requires the same result over time.
//
// Any evidence at all is enough to count an instance as a Machine's. Adopting or terminating
// an instance takes far more, but here the costly mistake is to report a working instance
// as an orphan.
package rules

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
)

// References are all the identifiers by which a list of Machines refers to instances.
type References struct{ identifiers map[identifier]bool }

type identifier struct {
	kind  identifierKind
	value string
}

type identifierKind int

const (
	byID identifierKind = iota
	byProviderID
	byStatusID
	byToken
	byOwner
	byName
)

// identifierOf ignores case, because Azure does not keep the case of its names and resource IDs.
func identifierOf(k identifierKind, value string) identifier {
	return identifier{k, strings.ToLower(value)}
}

// ReferencesOf collects the references of Machines, whatever their phase and whoever has
// authority over them. The Machines must have been read after the instances that they
// will be compared with. A Machine exists before its instance does, so in that order no
// new instance is seen without its Machine.
func ReferencesOf(machines []*machinev1.Machine, providers cloud.Providers) References {
	c := References{identifiers: map[identifier]bool{}}
	for _, m := range machines {
		c.add(byName, m.Name)
		c.add(byOwner, cloud.Owner(m.Namespace, m.Name))
		c.add(byProviderID, mapi.ProviderID(m))
		if spec, status := m.Spec.ProviderSpec.Value, m.Status.ProviderStatus; spec != nil && status != nil {
			if provider := providers.ForSpec(spec.Raw); provider != nil {
				c.add(byStatusID, provider.Traits().Status.Read(status.Raw).ID)
			}
		}
		if record, ok := launchrecord.OwnedBy(m); ok {
			c.addRecord(record)
		}
	}
	return c
}

func (c References) addRecord(record launchrecord.Record) {
	// All the Machines of a batch share one token, so a batch's instances are matched by their owner tags.
	if record.Launch.Count == 1 {
		c.add(byToken, record.Launch.Token)
	}
	for _, i := range append(record.Duplicates, record.Instance) {
		c.add(byID, i.ID)
		c.add(byProviderID, i.ProviderID)
	}
}

func (c References) add(k identifierKind, value string) {
	if value != "" {
		c.identifiers[identifierOf(k, value)] = true
	}
}

// Include reports whether some Machine refers to the instance.
func (c References) Include(i cloud.Instance) bool {
	return slices.ContainsFunc([]identifier{
		identifierOf(byID, i.ID), identifierOf(byProviderID, i.ProviderID), identifierOf(byStatusID, i.StatusID),
		identifierOf(byToken, i.Token), identifierOf(byOwner, i.Owner), identifierOf(byName, i.Name),
	}, func(id identifier) bool { return c.identifiers[id] })
}

// Unreferenced returns the live instances that carry the cluster's tag and that no
// Machine refers to. One comparison makes them only candidates, and not yet orphans.
func (c References) Unreferenced(cluster string, instances []cloud.Instance) []cloud.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(i cloud.Instance) bool {
		return i.Ended() || !slices.Contains(i.Clusters, cluster) || c.Include(i)
	})
}

// Duplicates returns the further instances that a Machine has recorded as its own,
// and that are not gone. They are not orphans, because deleting the Machine terminates them.
func Duplicates(m *machinev1.Machine) []launchrecord.OwnedInstance {
	record, ok := launchrecord.OwnedBy(m)
	if !ok {
		return nil
	}
	return slices.DeleteFunc(record.Duplicates, launchrecord.OwnedInstance.Gone)
}
