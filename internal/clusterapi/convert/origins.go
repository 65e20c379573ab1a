package convert

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/mapi"
)

// A place is where the Machine API keeps a label or an annotation. Cluster API
// has one map for the Machine's and the Node's, and tells them apart by domain.
type place string

const (
	onMachine place = "machine"
	onNode    place = "node"
	onBoth    place = "both"
	// fromRole is a node role that was made from the role or type label.
	fromRole place = "role"
)

// origins is the value of OriginsAnnotation. It lists only the keys that are
// not in their usualPlace.
type origins struct {
	Labels      map[string]place `json:"labels,omitempty"`
	Annotations map[string]place `json:"annotations,omitempty"`
	// Hooks maps each shortened hook name to the hook's full name.
	Hooks map[string]string `json:"hooks,omitempty"`
}

func newOrigins() origins {
	return origins{Labels: map[string]place{}, Annotations: map[string]place{}, Hooks: map[string]string{}}
}

// originsIn lays a Machine's origins over those that it inherited from its template. An object with
// neither annotation is native, which means that it was never converted from the Machine API.
func originsIn(annotations map[string]string, f findings) (o origins, native bool) {
	native = true
	for _, key := range []string{TemplateOriginsAnnotation, OriginsAnnotation} {
		if value, ok := annotations[key]; ok {
			native = false
			if err := json.Unmarshal([]byte(value), &o); err != nil {
				f.block("metadata.annotations["+key+"]", "cannot be read; mend or remove it: %v", err)
			}
		}
	}
	return o, native
}

// A keyspace is labels or annotations.
type keyspace struct {
	name        string
	reachesNode func(key string) bool
}

var (
	labelKeys      = keyspace{"labels", labelReachesNode}
	annotationKeys = keyspace{"annotations", annotationReachesNode}
)

func (k keyspace) usualPlace(key string) place {
	if k.reachesNode(key) {
		return onNode
	}
	return onMachine
}

// join adds the Node's entries to the Machine's, and records each key that was not in its usual place.
func (k keyspace) join(machine, node map[string]string, record map[string]place, f findings) {
	places := map[string]place{}
	for key := range machine {
		places[key] = onMachine
	}
	var unsynced []string
	for key, value := range node {
		path := "spec.metadata." + k.name + "[" + key + "]"
		switch other, both := machine[key]; {
		case isLocalKey(key) || isClusterAPIKey(key) || isRenamed(key):
			f.block(path, "cannot be carried, because it would mean something else on a Machine")
			continue
		case both && other != value:
			f.block(path, "is %q for the Node and %q for the Machine, and Cluster API has one place for both", value,
				other)
		case both:
			places[key] = onBoth
		default:
			machine[key] = value
			places[key] = onNode
		}
		if !k.reachesNode(key) {
			unsynced = append(unsynced, key)
		}
	}
	for key, p := range places {
		if p != k.usualPlace(key) {
			record[key] = p
		}
		if p == onMachine && k.reachesNode(key) {
			f.warn("metadata."+k.name+"["+key+"]", "Cluster API copies this to the Node too")
		}
	}
	slices.Sort(unsynced)
	if len(unsynced) > 0 {
		f.warn("spec.metadata."+k.name,
			"Cluster API copies %s to a new Node only if its --additional-sync-machine-%s matches",
			strings.Join(unsynced, ", "), k.name)
	}
}

// split takes the Node's entries out of the Machine's, and returns them.
func (k keyspace) split(machine map[string]string, record map[string]place) map[string]string {
	node := map[string]string{}
	for key, value := range maps.Clone(machine) {
		p, recorded := record[key]
		if !recorded {
			p = k.usualPlace(key)
		}
		if p == onNode || p == onBoth {
			node[key] = value
		}
		if p == onNode || p == fromRole {
			delete(machine, key)
		}
	}
	return overlay(node, nil, nil)
}

// addNodeRoles adds a node-role label for the value of the role label, and for that of the type label.
func addNodeRoles(labels map[string]string, record map[string]place, f findings) {
	for _, label := range []string{mapi.RoleLabel, mapi.MachineTypeLabel} {
		role := labels[label]
		key := clusterv1.NodeRoleLabelPrefix + "/" + role
		if _, has := labels[key]; has || role == "" {
			continue
		}
		labels[key] = ""
		record[key] = fromRole
		if role != "worker" && role != "master" { // The kubelet registers with these roles anyway.
			f.warn("metadata.labels["+label+"]", "Cluster API will give the Node the label %s", key)
		}
	}
}

// soleRole returns the role of a Node that has exactly one, or else "".
func soleRole(labels map[string]string) string {
	var roles []string
	for key := range labels {
		if role, ok := strings.CutPrefix(key, clusterv1.NodeRoleLabelPrefix+"/"); ok {
			roles = append(roles, role)
		}
	}
	if len(roles) != 1 {
		return ""
	}
	return roles[0]
}
