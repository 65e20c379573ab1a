// Package rules finds the instances that carry a cluster's tag and belong to no
// Machine. Everything here is pure.
//
// An instance is taken for a Machine's on any evidence at all. That is far less than
// it takes to adopt or terminate one: here the costly mistake is to accuse.
package rules

import (
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// Claims are all the ways in which some Machines refer to instances.
type Claims struct{ handles map[handle]bool }

type handle struct {
	kind  kind
	value string
}

type kind int

const (
	byID kind = iota
	byProviderID
	byStatusID
	byToken
	byOwner
	byName
)

// Azure does not keep the case of its names and resource IDs.
func handleOf(k kind, value string) handle { return handle{k, strings.ToLower(value)} }

// ClaimsOf gathers the claims of Machines, whatever their phase and whoever has
// authority over them. The Machines must have been read after the instances that
// they will be compared with: a Machine exists before its instance does, so only
// then can a new one not be missed.
func ClaimsOf(machines []*machinev1.Machine, providers cloud.Providers) Claims {
	c := Claims{handles: map[handle]bool{}}
	for _, m := range machines {
		c.add(byName, m.Name)
		c.add(byOwner, cloud.Owner(m.Namespace, m.Name))
		c.add(byProviderID, ptr.Deref(m.Spec.ProviderID, ""))
		if spec, status := m.Spec.ProviderSpec.Value, m.Status.ProviderStatus; spec != nil && status != nil {
			if provider := providers.ForKind(cloud.KindOf(spec.Raw)); provider != nil {
				c.add(byStatusID, provider.Traits().Status.Read(status.Raw).ID)
			}
		}
		if record, ok := recordOf(m); ok {
			c.addRecord(record)
		}
	}
	return c
}

// recordOf ignores a record that came with a copied manifest.
func recordOf(m *machinev1.Machine) (launchrecord.Intent, bool) {
	record, err := launchrecord.Decode(m.Annotations[launchrecord.Annotation])
	return record, err == nil && record.Machine.Namespace == m.Namespace && record.Machine.Name == m.Name
}

func (c Claims) addRecord(record launchrecord.Intent) {
	// A batch's token is other Machines' too. Its instances carry their owners' marks.
	if record.Launch.Count == 1 {
		c.add(byToken, record.Launch.Token)
	}
	for _, h := range append(record.Duplicates, record.Instance) {
		c.add(byID, h.ID)
		c.add(byProviderID, h.ProviderID)
	}
}

func (c Claims) add(k kind, value string) {
	if value != "" {
		c.handles[handleOf(k, value)] = true
	}
}

// Cover reports whether some Machine has a claim to the instance.
func (c Claims) Cover(i cloud.Instance) bool {
	return slices.ContainsFunc([]handle{
		handleOf(byID, i.ID), handleOf(byProviderID, i.ProviderID), handleOf(byStatusID, i.StatusID),
		handleOf(byToken, i.Token), handleOf(byOwner, i.Owner), handleOf(byName, i.Name),
	}, func(h handle) bool { return c.handles[h] })
}

// Unclaimed returns the live instances that carry the cluster's tag and that no
// Machine has a claim to. One pair of reads makes them suspects, no more.
func (c Claims) Unclaimed(cluster string, instances []cloud.Instance) []cloud.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(i cloud.Instance) bool {
		return i.Ended() || !slices.Contains(i.Clusters, cluster) || c.Cover(i)
	})
}

// Duplicates returns the further instances that a Machine has recorded as its own,
// and that are not gone. They are no orphans: deleting the Machine removes them.
func Duplicates(m *machinev1.Machine) []launchrecord.Held {
	record, ok := recordOf(m)
	if !ok {
		return nil
	}
	return slices.DeleteFunc(record.Duplicates, launchrecord.Held.Gone)
}
