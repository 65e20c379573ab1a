package guard

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// stored lays each piece of YAML over the last.
func stored(t *testing.T, pieces ...string) *Stored {
	t.Helper()
	s := new(Stored)
	for _, piece := range pieces {
		if err := yaml.Unmarshal([]byte(piece), s); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestGuard(t *testing.T) {
	const (
		ourMachine, ourSet     = "machines.machine.openshift.io", "machinesets.machine.openshift.io"
		twinMachine, twinSet   = "machines.cluster.x-k8s.io", "machinesets.cluster.x-k8s.io"
		infraMachine           = "awsmachines.infrastructure.cluster.x-k8s.io"
		usual                  = `{metadata: {name: a, labels: {team: a}, annotations: {muster.dev/mirrored-keys: '{"labels": ["team"]}'}}, spec: {replicas: 1, template: {spec: {}}}}`
		usualOurs              = `{spec: {authoritativeAPI: MachineAPI}, status: {authoritativeAPI: MachineAPI, phase: Running, conditions: [{type: Synchronized, status: "True"}]}}`
		usualTwin              = `{status: {initialization: {infrastructureProvisioned: true}}}`
		handedOver             = `{spec: {authoritativeAPI: ClusterAPI}, status: {authoritativeAPI: ClusterAPI, conditions: [{type: Synchronized, status: "True"}, {type: Paused, status: "True"}]}}`
		leaving                = `{spec: {authoritativeAPI: ClusterAPI}, status: {authoritativeAPI: Migrating, synchronizedAPI: MachineAPI, phase: Provisioning}}`
		returning              = `{status: {authoritativeAPI: Migrating, synchronizedAPI: ClusterAPI}}`
		paused                 = `metadata: {annotations: {cluster.x-k8s.io/paused: ""}}`
		deleted                = `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`
		unpaired               = `metadata: {annotations: {muster.dev/mirrored-keys: ""}}`
		toCluster, toMachine   = `spec: {authoritativeAPI: ClusterAPI}`, `spec: {authoritativeAPI: MachineAPI}`
		grow, none             = `spec: {replicas: 2}`, "none"
		create, scale, remove  = "create", "scale", "delete in the foreground"
		refusedRequest, warned = "error spec.authoritativeAPI", "warning spec.authoritativeAPI"
	)
	for name, c := range map[string]struct{ ours, twin, resource, verb, edit, want string }{
		"the authority is edited":            {resource: ourSet, edit: grow},
		"Cluster API's authority is edited":  {ours: handedOver, resource: twinSet, edit: grow},
		"our mirror is edited":               {ours: handedOver, resource: ourSet, edit: grow, want: "error spec.replicas"},
		"their mirror is edited":             {resource: twinSet, edit: grow, want: "error spec.replicas"},
		"a mirror InfraMachine is edited":    {resource: infraMachine, edit: `spec: {instanceType: t}`, want: "error spec.instanceType"},
		"our mirror is scaled":               {ours: handedOver, resource: ourSet, verb: scale, edit: grow, want: "error spec.replicas"},
		"their mirror is scaled":             {resource: twinSet, verb: scale, edit: grow, want: "error spec.replicas"},
		"the authority is scaled":            {resource: ourSet, verb: scale, edit: grow},
		"a mirror is unpaused":               {twin: paused, resource: twinMachine, edit: `metadata: {annotations: null}`, want: "error metadata.annotations[cluster.x-k8s.io/paused]"},
		"a copied label is changed":          {ours: handedOver, resource: ourMachine, edit: `metadata: {labels: {team: b}}`, want: "error metadata.labels[team]"},
		"a mirror is marked for deletion":    {ours: handedOver, resource: ourMachine, edit: `metadata: {annotations: {machine.openshift.io/delete-machine: x}}`, want: "error metadata.annotations[machine.openshift.io/delete-machine]"},
		"another party labels a mirror":      {resource: twinMachine, edit: `metadata: {labels: {mine: b}, finalizers: [f], ownerReferences: [{name: o}]}`},
		"a mirror's new Machines are turned": {ours: handedOver, resource: ourSet, edit: `spec: {template: {spec: {authoritativeAPI: MachineAPI}}}`},
		"a mirror's template is edited":      {ours: handedOver, resource: ourSet, edit: `spec: {template: {spec: {providerID: x}}}`, want: "error spec.template"},
		"one that has no twin yet is mended": {ours: handedOver, twin: none, resource: ourMachine, edit: grow},
		"a stranger shares the name":         {ours: unpaired, twin: unpaired, resource: twinSet, edit: grow},
		"a native object is edited":          {ours: none, resource: twinSet, edit: grow},
		"the source is edited on the way":    {ours: leaving, resource: ourMachine, edit: grow},
		"the target is edited on the way":    {ours: leaving, resource: twinMachine, edit: grow, want: "error spec.replicas"},
		"and on the way back":                {ours: returning, resource: ourMachine, edit: grow, want: "error spec.replicas"},

		"a hand-over":                       {resource: ourMachine, edit: toCluster},
		"a hand-back":                       {ours: handedOver, resource: ourMachine, edit: toMachine},
		"while Provisioning":                {ours: `status: {phase: Provisioning}`, resource: ourMachine, edit: toCluster, want: refusedRequest},
		"once deleted":                      {ours: deleted, resource: ourMachine, edit: toCluster, want: refusedRequest},
		"once its twin is deleted":          {twin: deleted, resource: ourMachine, edit: toCluster, want: refusedRequest},
		"before its twin is provisioned":    {ours: handedOver, twin: `status: {initialization: {infrastructureProvisioned: false}}`, resource: ourMachine, edit: toMachine, want: refusedRequest},
		"before it is synchronized":         {ours: `status: {conditions: []}`, resource: ourSet, edit: toCluster, want: warned},
		"a cancellation before it begins":   {ours: `{spec: {authoritativeAPI: ClusterAPI}, status: {phase: Provisioning}}`, twin: deleted, resource: ourMachine, edit: toMachine},
		"a cancellation in the middle":      {ours: leaving, twin: deleted, resource: ourMachine, edit: toMachine},
		"a cancellation of a hand-back":     {ours: returning, resource: ourMachine, edit: toCluster},
		"a second authority of ours":        {resource: ourMachine, verb: create, want: refusedRequest},
		"an adoption":                       {resource: ourMachine, verb: create, edit: toCluster},
		"a restore beside its mirror":       {twin: paused, resource: ourMachine, verb: create},
		"a second authority of theirs":      {resource: twinMachine, verb: create, want: "error metadata.annotations"},
		"a paused namesake":                 {resource: twinMachine, verb: create, edit: paused},
		"a twin for one that has let go":    {ours: handedOver, resource: twinMachine, verb: create},
		"our mirror set takes its Machines": {ours: handedOver, resource: ourSet, verb: remove, want: "error propagationPolicy"},
		"their mirror set does":             {resource: twinSet, verb: remove, want: "error propagationPolicy"},
		"the authority does":                {resource: ourSet, verb: remove},
	} {
		t.Run(name, func(t *testing.T) {
			sides := map[string][]string{"ours": {usual, usualOurs, c.ours}, "twins": {usual, usualTwin, c.twin}}
			g := Guard{
				Namespace:     "ours",
				TwinNamespace: "twins",
				Read: func(_ schema.GroupVersionKind, namespace, name string) (*Stored, error) {
					if pieces := sides[namespace]; name == "a" && pieces[2] != none {
						return stored(t, pieces...), nil
					}
					return nil, nil
				},
			}
			w := Write{
				Resource:   schema.ParseGroupResource(c.resource),
				Namespace:  "twins",
				Name:       "a",
				Scale:      c.verb == scale,
				Foreground: c.verb == remove,
			}
			if strings.HasSuffix(c.resource, "openshift.io") {
				w.Namespace = "ours"
			}
			pieces := sides[w.Namespace]
			if w.Scale {
				pieces = []string{`spec: {replicas: 1}`}
			}
			if c.verb != create {
				w.Old = stored(t, pieces...)
			}
			if c.verb != remove {
				w.New = stored(t, append(pieces, c.edit)...)
			}
			found, err := g.Judge(w)
			var got []string
			for _, f := range found {
				got = append(got, string(f.Severity), f.Path)
			}
			if err != nil || strings.Join(got, " ") != c.want {
				t.Errorf("want %q, got %v, %v", c.want, found, err)
			}

			w.Namespace = "elsewhere"
			if found, _ := g.Judge(w); found != nil {
				t.Errorf("in a namespace that is not mirrored: %v", found)
			}
		})
	}
}

func TestAGuardThatCannotReadRefusesNothing(t *testing.T) {
	g := Guard{Read: func(schema.GroupVersionKind, string, string) (*Stored, error) { return nil, errors.New("down") }}
	found, err := g.Judge(
		Write{
			Resource: schema.ParseGroupResource("machinesets.cluster.x-k8s.io"),
			Old:      stored(t),
			New:      stored(t, `spec: {replicas: 2}`),
		},
	)
	if found != nil || err == nil {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestAMirrorMayBeMarkedToGoFirstWhileTheMachineAPIRunsItsSet(t *testing.T) {
	const mirror = `{metadata: {annotations: {muster.dev/mirrored-keys: "{}"}, ownerReferences: [{kind: MachineSet, name: web, controller: true}]}, status: {authoritativeAPI: ClusterAPI}}`
	for setsAPI, refusals := range map[string]int{"MachineAPI": 0, "ClusterAPI": 1} {
		g := Guard{Read: func(schema.GroupVersionKind, string, string) (*Stored, error) {
			return stored(t, "status: {authoritativeAPI: "+setsAPI+"}"), nil
		}}
		found, err := g.Judge(Write{
			Resource: schema.GroupResource{Group: "machine.openshift.io", Resource: "machines"},
			Old:      stored(t, mirror),
			New:      stored(t, mirror, `metadata: {annotations: {machine.openshift.io/delete-machine: x}}`),
		})
		if err != nil || len(found) != refusals {
			t.Errorf("with the set under %s, got %v, %v", setsAPI, found, err)
		}
	}
}
