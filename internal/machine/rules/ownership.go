package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// A Claimant is a Machine that names an instance by its providerID.
type Claimant struct {
	Key        types.NamespacedName
	ProviderID string

	created time.Time
	// holds is the ID in its own record; launched, that its token brought it.
	holds    string
	launched bool
}

// ClaimOf returns a Machine's claim.
func ClaimOf(m *machinev1.Machine) Claimant {
	c := Claimant{
		Key:        types.NamespacedName{Namespace: m.Namespace, Name: m.Name},
		ProviderID: ptr.Deref(m.Spec.ProviderID, ""),
		created:    m.CreationTimestamp.Time,
	}
	record, _, err := recordOf(m)
	if err == nil && record.Machine.Namespace == m.Namespace && record.Machine.Name == m.Name {
		c.holds, c.launched = record.Instance.ID, record.Launch.Token != ""
	}
	return c
}

// rivalsFor returns the other claimants of one instance. Where providerIDs are
// made of names, a claimant may hold an earlier namesake instead.
func (p *pass) rivalsFor(providerID, id string) []Claimant {
	return slices.DeleteFunc(slices.Clone(p.Rivals), func(c Claimant) bool {
		return !strings.EqualFold(c.ProviderID, providerID) || c.holds != "" && id != "" && c.holds != id
	})
}

// contestant returns whose the instance is that this Machine names, when it is
// somebody else's. Every claimant ranks the claims alike, so exactly one wins.
func (p *pass) contestant() string {
	if p.intent.Stage != launchrecord.Claimed && (!p.holds() || p.intent.Launch.Token != "") {
		return ""
	}
	me := ClaimOf(p.m)
	// Even an old sighting knows who an instance was launched for.
	i, _ := p.Sighting.Find(p.Subject.ref(p.intent))
	rivals := p.rivalsFor(cmp.Or(i.ProviderID, me.ProviderID), cmp.Or(i.ID, me.holds))
	if i.Owner != "" && i.Owner != p.Subject.view.Owner {
		for _, c := range rivals {
			if cloud.Owner(c.Key.Namespace, c.Key.Name) == i.Owner {
				return "Machine " + c.Key.String()
			}
		}
		return fmt.Sprintf("the Machine that it was launched for, %q", i.Name)
	}
	if i.ID == "" {
		// Between mere claims the instance's name decides, and no read has shown it.
		rivals = slices.DeleteFunc(rivals, func(c Claimant) bool { return c.holds == "" })
	}
	if i.Owner != "" || len(rivals) == 0 {
		return ""
	}
	best := slices.MinFunc(append(rivals, me), func(a, b Claimant) int {
		return cmp.Or(
			compareBools(b.launched, a.launched),
			compareBools(b.holds != "", a.holds != ""),
			compareBools(b.Key.Name == i.Name, a.Key.Name == i.Name),
			a.created.Compare(b.created),
			cmp.Compare(a.Key.String(), b.Key.String()),
		)
	})
	if best.Key == me.Key {
		return ""
	}
	return "Machine " + best.Key.String()
}

// provablyOwn returns the live instances that belong to the Machine by their
// tags: the cluster's, and either our mark or, with no mark and no other
// claimant, the Machine's name.
func (p *pass) provablyOwn() []cloud.Instance {
	if !p.readable() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Sighting.Instances), func(i cloud.Instance) bool {
		switch {
		case i.Ended() || !slices.Contains(i.Clusters, p.intent.Cluster):
			return true
		case i.Owner != "":
			return i.Owner != p.Subject.view.Owner
		}
		return i.Name != p.m.Name || len(p.rivalsFor(i.ProviderID, i.ID)) > 0
	})
}
