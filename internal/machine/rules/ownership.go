package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
)

// A Reference is one Machine's mention of an instance, in spec.providerID. Several Machines can name the same instance,
// for example when a manifest is copied, but only one of them owns it.
type Reference struct {
	Key        types.NamespacedName
	ProviderID string

	created time.Time
	// recordedID is the instance ID in the Machine's own launch record, or "".
	recordedID string
	// launchedByToken is true if Muster launched that instance for the Machine, and did not adopt it.
	launchedByToken bool
}

// ReferenceOf returns a Machine's reference to its instance.
func ReferenceOf(m *machinev1.Machine) Reference {
	record, _ := launchrecord.OwnedBy(m)
	return Reference{
		Key:             types.NamespacedName{Namespace: m.Namespace, Name: m.Name},
		ProviderID:      mapi.ProviderID(m),
		created:         m.CreationTimestamp.Time,
		recordedID:      record.Instance.ID,
		launchedByToken: record.Launch.Token != "",
	}
}

// otherReferencesTo returns the other Machines' references to one instance. On clouds that build providerIDs from
// names, a Machine with the same providerID may have recorded an earlier instance of that name, and is left out.
func (p *pass) otherReferencesTo(providerID, id string) []Reference {
	return slices.DeleteFunc(slices.Clone(p.OtherReferences), func(r Reference) bool {
		otherInstance := r.recordedID != "" && id != "" && r.recordedID != id
		return otherInstance || !sameProviderID(r.ProviderID, providerID)
	})
}

// contested reports whether the instance that the Machine names belongs to another Machine.
func (p *pass) contested() bool { return p.otherOwner != "" }

// ownerIfNotThisMachine describes the owner of the instance that this Machine names. It returns "" unless that owner is
// another Machine.
func (p *pass) ownerIfNotThisMachine() string {
	adopted := p.hasInstance() && p.record.Launch.Token == ""
	if !adopted && p.record.Stage != launchrecord.Unverified {
		return ""
	}
	own := ReferenceOf(p.m)
	// Even an out-of-date read tells which Machine an instance was launched for.
	i, _ := p.Observation.Find(p.ownRef())
	others := p.otherReferencesTo(cmp.Or(i.ProviderID, own.ProviderID), cmp.Or(i.ID, own.recordedID))
	if i.Owner == p.Parsed.view.Owner {
		return ""
	}
	if i.Owner != "" {
		return describeTaggedOwner(i, others)
	}
	if i.ID == "" {
		// The instance's name decides between Machines without a record, and no read has shown that name.
		others = slices.DeleteFunc(others, func(r Reference) bool { return r.recordedID == "" })
	}
	if owner := strongestReference(append(others, own), i.Name); owner.Key != own.Key {
		return "Machine " + owner.Key.String()
	}
	return ""
}

// describeTaggedOwner names the Machine that an instance's owner tag points to.
func describeTaggedOwner(i cloud.Instance, references []Reference) string {
	for _, r := range references {
		if cloud.Owner(r.Key.Namespace, r.Key.Name) == i.Owner {
			return "Machine " + r.Key.String()
		}
	}
	return fmt.Sprintf("the Machine that it was launched for, %q", i.Name)
}

// strongestReference picks the owner of an instance that has no owner tag. Every Machine ranks the references in the
// same way, so exactly one of them wins.
func strongestReference(references []Reference, instanceName string) Reference {
	return slices.MinFunc(references, func(a, b Reference) int {
		return cmp.Or(
			compareBools(b.launchedByToken, a.launchedByToken),
			compareBools(b.recordedID != "", a.recordedID != ""),
			compareBools(b.Key.Name == instanceName, a.Key.Name == instanceName),
			a.created.Compare(b.created),
			cmp.Compare(a.Key.String(), b.Key.String()),
		)
	})
}

// provablyOwnInstances returns the live instances that belong to the Machine by their tags. Each has the cluster's tag
// and this Machine's owner tag. An instance without an owner tag counts if it has the Machine's name, and no other
// Machine refers to it.
func (p *pass) provablyOwnInstances() []cloud.Instance {
	if !p.readable() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Observation.Instances), func(i cloud.Instance) bool {
		switch {
		case i.Ended() || !slices.Contains(i.Clusters, p.record.Cluster):
			return true
		case i.Owner != "":
			return i.Owner != p.Parsed.view.Owner
		}
		return i.Name != p.m.Name || len(p.otherReferencesTo(i.ProviderID, i.ID)) > 0
	})
}
