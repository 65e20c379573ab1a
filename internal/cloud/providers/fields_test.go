package providers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machineset/template"
)

func templateOf(m cloud.Machine) *template.Template {
	in := template.Input{Providers: All(func(string) string { return "" })}
	in.Owner.Namespace = m.Namespace
	in.Spec.Labels = map[string]string{machinev1.MachineClusterIDLabel: m.ClusterID}
	in.Spec.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: m.ProviderSpec}
	return template.New(in)
}

// differingFields also checks that there are fields exactly if the Machine is out of date.
func differingFields(t *testing.T, have, want cloud.Machine, variants ...template.Variant) []template.Field {
	t.Helper()
	m := &machinev1.Machine{}
	m.Labels = map[string]string{machinev1.MachineClusterIDLabel: have.ClusterID}
	from, tolerate := templateOf(want), template.Tolerance{Variants: variants}
	fields := from.Fields(m, have.ProviderSpec, tolerate)
	if differs := from.Compare(m, have.ProviderSpec, tolerate) != template.NoDifference; differs != (len(fields) > 0) {
		t.Errorf(
			"out of date is %v, with fields %v\nhave %s\nwant %s",
			differs,
			fields,
			have.ProviderSpec,
			want.ProviderSpec,
		)
	}
	return fields
}

func TestDifferingFieldsAreSpeltAsInTheManifests(t *testing.T) {
	for _, c := range []struct{ cloud, have, want, fields string }{
		{"aws", "", "ami: {id: ami-2}", "providerSpec.ami.id: ami-1 -> ami-2"},
		{"aws", "", "spotMarketOptions: {}", "providerSpec.spotMarketOptions: (not set) -> {}"},
		{"aws", "", "subnet: {id: subnet-a, note: x}", "providerSpec.subnet.id: (not set) -> subnet-a"},
		{"aws", "KeyName: a", "keyName: b", "providerSpec.KeyName: a -> b"},
		{"aws", "userDataSecret: {name: a}", "userDataSecret: {name: b}", "providerSpec.userDataSecret.name: a -> b"},
		{"aws", "securityGroups: [{id: sg-1}, {id: sg-2}]", "securityGroups: [{id: sg-3}, {id: sg-1, arn: x}]",
			"providerSpec.securityGroups[1].id: sg-2 -> sg-3"},
		{"aws", "tags: [{name: a, value: '1'}, {name: b, value: '1'}]", "tags: [{name: b, value: '2'}, {name: c}]",
			`providerSpec.tags[name=a]: {"name":"a","value":"1"} -> (not set); ` +
				`providerSpec.tags[name=b].value: 1 -> 2; providerSpec.tags[name=c]: (not set) -> {"name":"c"}`},
		{"aws", "tags: [{name: db-password, value: a}]", "tags: [{name: db-password, value: b}]",
			"providerSpec.tags[name=db-password].value: (hidden) -> (hidden)"},
		{"azure", "", "vmSize: Standard_D8s_v3", "providerSpec.vmSize: Standard_D4s_v3 -> Standard_D8s_v3"},
		{"azure", "tags: {a.b/c: 'https://u:p@h/?sig=1'}", "tags: {token: t}",
			"providerSpec.tags[a.b/c]: https://(hidden)@h/?(hidden) -> (not set); " +
				"providerSpec.tags.token: (not set) -> (hidden)"},
		{"gcp", "", "disks: [{boot: true, image: j, type: pd-standard}]", "providerSpec.disks[0].image: i -> j"},
		{"gcp", "", "gcpMetadata: [{key: k, value: v}]",
			`providerSpec.gcpMetadata[key=k]: (not set) -> {"key":"k","value":"(hidden)"}`},
		{"gcp", "networkInterfaces: [{network: a}, {network: b}]", "networkInterfaces: [{network: b}, {network: a}]",
			`providerSpec.networkInterfaces: [{"network":"a"},{"network":"b"}] -> [{"network":"b"},{"network":"a"}]`},
	} {
		var got []string
		for _, f := range differingFields(t, machine(t, c.cloud, c.have), machine(t, c.cloud, c.want)) {
			got = append(got, f.String())
		}
		if strings.Join(got, "; ") != c.fields {
			t.Errorf("%s {%s} to {%s}:\n got %s\nwant %s", c.cloud, c.have, c.want, strings.Join(got, "; "), c.fields)
		}
	}
}

// realEdits each change the launch in one field that no entry of spellings has.
var realEdits = map[string][]cloud.Default{
	"aws":   {{Path: "ami.id", Value: "ami-2"}, {Path: "placementGroupName", Value: "g"}},
	"azure": {{Path: "vnet", Value: "w"}, {Path: "osDisk.diskSizeGB", Value: 256}},
	"gcp":   {{Path: "deletionProtection", Value: true}, {Path: "targetPools.0", Value: "p"}},
}

var fallbacks = map[string]template.Variant{
	"aws":   {InstanceType: "m6i.large", Zone: "us-east-1b", OnDemand: true},
	"azure": {InstanceType: "Standard_D4as_v5", Zone: "3", OnDemand: true},
	"gcp":   {InstanceType: "n2-highmem-4", Zone: "us-central1-b", OnDemand: true},
}

// The Machine is spelt in another way than the template, and may have a fallback and admission's defaults.
func TestOnlyTheFieldsThatCountAreNamed(t *testing.T) {
	for name, groups := range spellings {
		for seed := range uint64(80) {
			t.Run(fmt.Sprintf("%s/seed=%d", name, seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				group := groups[random.IntN(len(groups))]
				have := machine(t, name, group[random.IntN(len(group))])
				want := machine(t, name, group[random.IntN(len(group))])
				var variants []template.Variant
				if varied, err := templateOf(have).Vary(fallbacks[name]); err == nil && random.IntN(2) == 0 {
					have.ProviderSpec, variants = varied, []template.Variant{fallbacks[name]}
				}
				forms := slices.Collect(cloud.AdmittedForms(varier(name), have))
				have.ProviderSpec = forms[random.IntN(len(forms))]
				if len(differingFields(t, have, want, variants...)) > 0 {
					// Defaults and variants can tell two spellings apart, so the Machine starts from the template's.
					have, variants = want, nil
				}

				var edited, named []string
				for _, edit := range realEdits[name] {
					if random.IntN(3) > 0 {
						want.ProviderSpec = cloud.Defaults{edit}.Apply(want.ProviderSpec)
						edited = append(edited, "providerSpec."+strings.Replace(edit.Path, ".0", "[0]", 1))
					}
				}
				for _, f := range differingFields(t, have, want, variants...) {
					named = append(named, f.Path)
				}
				if slices.Sort(edited); !slices.Equal(named, edited) {
					t.Errorf("got %v, want %v\nhave %s\nwant %s", named, edited, have.ProviderSpec, want.ProviderSpec)
				}
			})
		}
	}
}

func TestEveryDifferenceHasAFieldWithValues(t *testing.T) {
	for name, groups := range spellings {
		all := slices.Concat(groups...)
		for seed := range uint64(80) {
			random := rand.New(rand.NewPCG(seed, 0))
			have, want := all[random.IntN(len(all))], all[random.IntN(len(all))]
			readable := !strings.Contains(have+want, "instanceType")
			for _, f := range differingFields(t, machine(t, name, have), machine(t, name, want)) {
				if f.Old == f.New || readable && strings.Contains(f.Path, "future") {
					t.Errorf("seed %d: %s {%s} to {%s} names %s", seed, name, have, want, f)
				}
			}
		}
	}
}
