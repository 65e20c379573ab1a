package rules_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/orphan/rules"
)

type provider struct{ cloud.Provider }

func (provider) Traits() cloud.Traits {
	return cloud.Traits{Name: "test", SpecKind: "Test", Status: cloud.StatusLayout{IDKey: "instanceId"}}
}

func (provider) Parse(m cloud.Machine) (spec cloud.Spec, err error) {
	err = json.Unmarshal(m.ProviderSpec, &spec)
	return spec, err
}

var providers = cloud.Providers{provider{}}

func machine(name, scope string) *machinev1.Machine {
	m := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: name, Labels: map[string]string{machinev1.MachineClusterIDLabel: "ours"},
	}}
	m.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(`{"kind":"Test","scope":"` + scope + `"}`)}
	return m
}

func store(m *machinev1.Machine, record launchrecord.Record) {
	record.Stage, record.Machine = launchrecord.Born, launchrecord.Identity{Namespace: m.Namespace, Name: m.Name}
	m.Annotations = map[string]string{launchrecord.Annotation: record.Encode()}
}

func TestAnyEvidenceClaimsAnInstance(t *testing.T) {
	type edit func(*machinev1.Machine, *cloud.Instance)
	recorded := func(record launchrecord.Record) edit {
		return func(m *machinev1.Machine, _ *cloud.Instance) { store(m, record) }
	}
	cleared := map[string]edit{
		"record": recorded(launchrecord.Record{Instance: launchrecord.OwnedInstance{ID: "1"}}),
		"recorded providerID": recorded(
			launchrecord.Record{Instance: launchrecord.OwnedInstance{ProviderID: "test:///one"}},
		),
		"duplicate":  recorded(launchrecord.Record{Duplicates: []launchrecord.OwnedInstance{{ID: "1"}}}),
		"token":      recorded(launchrecord.Record{Launch: launchrecord.Launch{Token: "token", Count: 1}}),
		"providerID": func(m *machinev1.Machine, _ *cloud.Instance) { m.Spec.ProviderID = new("test:///ONE") },
		"providerStatus": func(m *machinev1.Machine, _ *cloud.Instance) {
			m.Status.ProviderStatus = &runtime.RawExtension{Raw: []byte(`{"instanceId":"i-1"}`)}
		},
		"owner mark": func(_ *machinev1.Machine, i *cloud.Instance) { i.Owner = cloud.Owner("ns", "a") },
		"name":       func(_ *machinev1.Machine, i *cloud.Instance) { i.Name = "a" },
		"name of a failed Machine under Cluster API, whose record is unreadable": func(m *machinev1.Machine,
			i *cloud.Instance) {
			i.Name, m.Status.Phase, m.Status.AuthoritativeAPI = "a", new("Failed"), "ClusterAPI"
			m.Annotations = map[string]string{launchrecord.Annotation: "{"}
		},
		"terminating":     func(_ *machinev1.Machine, i *cloud.Instance) { i.State = cloud.Terminating },
		"another cluster": func(_ *machinev1.Machine, i *cloud.Instance) { i.Clusters = []string{"theirs"} },
	}
	suspected := map[string]edit{
		"no evidence": func(*machinev1.Machine, *cloud.Instance) {},
		"stopped":     func(_ *machinev1.Machine, i *cloud.Instance) { i.State = cloud.Stopped },
		"no name or mark": func(m *machinev1.Machine, i *cloud.Instance) {
			store(m, launchrecord.Record{})
			i.Name, i.Token = "", ""
		},
		"mark of a namesake in another namespace": func(_ *machinev1.Machine, i *cloud.Instance) {
			i.Owner = cloud.Owner("other", "a")
		},
		"another position of its batch": recorded(launchrecord.Record{Launch: launchrecord.Launch{Token: "token",
			Count: 2, Position: 1}}),
		"the batch that it was restored from": recorded(launchrecord.Record{Launch: launchrecord.Launch{Token: "token"},
			Instance: launchrecord.OwnedInstance{ID: "2"}}),
		"copied record": func(m *machinev1.Machine, _ *cloud.Instance) {
			store(m, launchrecord.Record{Instance: launchrecord.OwnedInstance{ID: "1"}})
			m.Name = "copy"
		},
	}
	for want, cases := range []map[string]edit{cleared, suspected} {
		for name, apply := range cases {
			m := machine("a", "east")
			i := cloud.Instance{ID: "1", ProviderID: "test:///one", StatusID: "i-1", Name: "renamed", Token: "token",
				State: cloud.Running, Clusters: []string{"ours"}}
			apply(m, &i)
			if got := rules.ReferencesOf([]*machinev1.Machine{m}, providers).Unreferenced("ours",
				[]cloud.Instance{i}); len(got) != want {
				t.Errorf("%s: %d are unclaimed, want %d", name, len(got), want)
			}
		}
	}
}

func TestSitesComeFromSpecsRecordsAndTemplates(t *testing.T) {
	moved, unlabelled, foreign, template := machine("moved", "east"), machine("unlabelled", "south"), machine("foreign",
		""), machine("", "east")
	store(moved, launchrecord.Record{Account: cloud.AccountKey{Provider: "test", Scope: "north"}, Cluster: "ours"})
	unlabelled.Labels, foreign.Spec.ProviderSpec.Value.Raw = nil, []byte(`{"kind":"Other"}`)
	set := &machinev1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "set"}}
	set.Spec.Template.Labels, set.Spec.Template.Spec = template.Labels, template.Spec

	machines := []*machinev1.Machine{machine("c", "west"), machine("b", "west"), machine("a", "east"), moved,
		unlabelled, foreign}
	var got []string
	for _, scope := range rules.Scopes(machines, []*machinev1.MachineSet{set, {}}, providers, cloud.Platform{}) {
		got = append(got, scope.Cluster+" in "+scope.Account.Scope+" by "+scope.NamedBy.GetName())
	}
	if diff := cmp.Diff([]string{"ours in east by set", "ours in west by b", "ours in north by moved"},
		got); diff != "" {
		t.Error(diff)
	}
}

func TestOrphanTakesSeveralRoundsOverTheGrace(t *testing.T) {
	const grace, claimed = 10 * time.Minute, -1
	for name, c := range map[string]struct {
		minutes []time.Duration
		want    int
	}{
		"three rounds over the grace": {[]time.Duration{0, 5, 10}, 1},
		"many rounds within it":       {[]time.Duration{0, 1, 2, 3, 9}, 0},
		"two rounds, far apart":       {[]time.Duration{0, 600}, 0},
		"claimed in between":          {[]time.Duration{0, 5, claimed, 15, 20}, 0},
		"claimed in the end":          {[]time.Duration{0, 5, 10, claimed}, 0},
	} {
		var suspects rules.Candidates
		for _, minute := range c.minutes {
			unclaimed := []cloud.Instance{{ID: "1"}}
			if minute == claimed {
				unclaimed = nil
			}
			suspects = suspects.After(unclaimed, time.Unix(0, 0).Add(minute*time.Minute))
		}
		if got := len(suspects.Orphans(grace)); got != c.want {
			t.Errorf("%s: %d orphans, want %d", name, got, c.want)
		}
	}
}
