// Package convert converts Machines and MachineSets between the Machine API and
// Cluster API. It is pure, and each cloud's part is behind cloud.Converter. Start with
// machine.go, and then spec.go, which has what Machines and a set's template share.
//
// A conversion takes the source and its existing twin, if any, and returns a copy
// of the twin with the converted fields laid over it. Where the twin already says the
// same thing in other words, the twin's words are kept, so a pair that is in step converts
// to itself in either direction. Owners, finalizers, pausing, authority and status are
// left as they are.
//
// An error among the findings blocks the conversion: the result is then incomplete and
// must not be written.
package convert

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"hash/fnv"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/muster/muster/internal/cloud"
)

const (
	// DefaultNamespace is where OpenShift keeps Cluster API's objects.
	DefaultNamespace = "openshift-cluster-api"
	// SyncFinalizer keeps each side of a pair until its deletion has reached the other side.
	SyncFinalizer = "sync.machine.openshift.io/finalizer"
	// PausedAnnotation stops Cluster API's controllers, whatever its value.
	PausedAnnotation = clusterv1.PausedAnnotation

	// KeysAnnotation lists, on a mirror, the labels and annotations that were copied.
	KeysAnnotation = "muster.dev/mirrored-keys"
	// OriginsAnnotation records, on a Cluster API Machine, what converting it back needs and Cluster
	// API has no field for: which labels and annotations were the Node's, and the hooks' full names.
	OriginsAnnotation = "muster.dev/origins"
	// TemplateOriginsAnnotation is OriginsAnnotation for a set's template. It has a name of
	// its own because Cluster API keeps copying a template's annotations to its Machines.
	TemplateOriginsAnnotation = "muster.dev/template-origins"
)

// Context is what a conversion depends on besides the objects.
type Context struct {
	Converter cloud.Converter
	// ClusterName names the Cluster and the InfraCluster. The function ClusterName gives its value.
	ClusterName string
	// Namespace is Cluster API's, and MachineNamespace the Machine API's.
	Namespace, MachineNamespace string
	// InfraCluster is nil when it is unknown, as it is offline.
	InfraCluster *Infra
	Platform     cloud.Platform
	// Credentials names the Secret that reaches the same account as Cluster API's cloud identity.
	// It is empty for the cloud's usual Secret.
	Credentials string
}

// ClusterName returns the name of the Cluster for a Machine with these labels.
func ClusterName(platform cloud.Platform, labels map[string]string) string {
	return cmp.Or(platform.InfrastructureName, labels[machinev1.MachineClusterIDLabel])
}

// ProviderSpec returns a spec's providerSpec, or nil.
func ProviderSpec(spec machinev1.MachineSpec) json.RawMessage {
	if value := spec.ProviderSpec.Value; value != nil {
		return value.Raw
	}
	return nil
}

// NameLabel returns a name as Cluster API writes it in a label's value.
func NameLabel(name string) string {
	if len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	return "hash_" + base64.RawURLEncoding.EncodeToString(digest([]byte(name))) + "_z"
}

func digest(data []byte) []byte {
	h := fnv.New32a()
	h.Write(data)
	return h.Sum(nil)
}

// findings adds errors and warnings to a shared list, with root before each path.
type findings struct {
	all  *cloud.Findings
	root string
}

func (f findings) below(path string) findings { return findings{f.all, f.root + path} }

func (f findings) block(path, format string, args ...any) {
	f.all.Add(cloud.SeverityError, f.root+path, format, args...)
}

func (f findings) warn(path, format string, args ...any) {
	f.all.Add(cloud.SeverityWarning, f.root+path, format, args...)
}

func (f findings) add(found cloud.Findings) {
	for _, one := range found {
		f.all.Add(one.Severity, f.root+one.Path, "%s", one.Message)
	}
}

// encode drops the error, because the types of this package always encode.
func encode[T any](v T) json.RawMessage {
	raw, _ := json.Marshal(v)
	return raw
}
