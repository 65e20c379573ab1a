// Package rules defaults and validates Machines and MachineSets. It is pure:
// objects arrive as JSON, and what only a cluster knows is optional, so that the
// webhooks and an offline check share every rule. Each cloud's own rules are in
// its package, behind cloud.Admitter. Start with Default and Validate in admission.go.
package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/internal/cloud"
)

// Kind is a kind of object that has rules.
type Kind string

// The kinds.
const (
	Machine    Kind = "Machine"
	MachineSet Kind = "MachineSet"
)

// Rules judge objects. The path of each finding starts at the object's root, and
// is empty for the object as a whole.
type Rules struct {
	Providers cloud.Providers
	// ARM chooses default sizes and images for arm64.
	ARM bool
	// Cluster is nil offline. No finding is then made about a value that a cluster could supply.
	Cluster *Cluster

	// admitted is the value for cloud.Candidate.Admitted.
	admitted bool
}

// Cluster is what only a cluster knows.
type Cluster struct {
	Platform cloud.Platform
	// HasSecret reports whether a Secret exists, or why that is unknown.
	HasSecret func(cloud.SecretRef) (bool, error)
}

// Default returns a new object with its defaults, and all else as it was written.
// An object that cannot be read comes back unchanged. A providerSpec gets no defaults if
// one of them would take the place of a misspelt field. Validate refuses both objects.
func (r Rules) Default(kind Kind, raw []byte) []byte {
	return r.fill(kind, raw, "")
}

// fill is Default, with a cluster name to use if nothing else gives one.
func (r Rules) fill(kind Kind, raw []byte, placeholderCluster string) []byte {
	o, found := read(kind, raw)
	if found.Err() != nil {
		return raw
	}
	var defaults cloud.Defaults
	_, labelled := o.labels[machinev1.MachineClusterIDLabel]
	if kind == Machine && !labelled && r.openShift() {
		labels := map[string]string{machinev1.MachineClusterIDLabel: r.platform().InfrastructureName}
		maps.Copy(labels, o.labels)
		defaults.Set("metadata.labels", labels)
	}
	if provider := r.provider(o); provider != nil {
		c := r.candidate(o)
		c.ClusterID = cmp.Or(c.ClusterID, placeholderCluster)
		if wanted := provider.Defaults(c); len(wanted) > 0 && r.Providers.Misspelt(provider, c) == nil {
			for _, d := range wanted {
				defaults.Set(o.specPath(d.Path), d.Value)
			}
		}
	}
	return defaults.Apply(raw)
}

// CheckDefaultable returns the error for a new object whose providerSpec is missing or cannot be decoded. The
// original's defaulting webhook refuses such an object, before any other rule is checked.
func (r Rules) CheckDefaultable(kind Kind, raw []byte) (found cloud.Findings) {
	o, unread := read(kind, raw)
	switch provider := r.provider(o); {
	case unread.Err() != nil:
	case provider != nil:
		found = provider.Review(r.candidate(o))
	case o.providerSpec() == nil && r.specRequired():
		found = specMissing()
	}
	return slices.DeleteFunc(found, func(f cloud.Finding) bool { return !f.Unreadable() })
}

// Validate judges an object that is being created, or updated from old. An update
// that leaves the providerSpec alone is never refused for a fault that the object already had.
func (r Rules) Validate(kind Kind, raw, old []byte) cloud.Findings {
	o, found := read(kind, raw)
	var before *object
	if old != nil {
		var was cloud.Findings
		before, was = read(kind, old)
		found = slices.DeleteFunc(found, func(f cloud.Finding) bool { return slices.Contains(was, f) })
	}
	if found.Err() != nil {
		return found
	}
	if kind == MachineSet {
		found = append(found, r.checkSet(o, before)...)
	} else if before != nil && o.meta.DeletionTimestamp != nil {
		found = append(found, checkHooks(o.spec.LifecycleHooks, before.spec.LifecycleHooks)...)
	}
	found = append(found, checkMetadata(o, before)...)
	if before == nil || !cloud.SameJSON(o.providerSpec(), before.providerSpec()) {
		found = append(found, r.checkProviderSpec(o)...)
	}
	return errorsFirst(found)
}

// Lint returns the findings that creating the object would bring. It defaults the object, and then validates it.
func (r Rules) Lint(kind Kind, raw []byte) cloud.Findings {
	var placeholderCluster string
	if r.Cluster == nil {
		placeholderCluster = "cluster"
	}
	return r.Validate(kind, r.fill(kind, raw, placeholderCluster), nil)
}

func (r Rules) platform() cloud.Platform {
	if r.Cluster == nil {
		return cloud.Platform{}
	}
	return r.Cluster.Platform
}

func (r Rules) openShift() bool { return r.platform().OpenShift() }

// platformProvider returns the provider for the cluster's own cloud, or nil.
func (r Rules) platformProvider() cloud.Provider {
	return r.Providers.Named(strings.ToLower(string(r.platform().Status.Type)))
}

// provider returns nil when no cloud has rules for the object.
func (r Rules) provider(o *object) cloud.Admitter {
	if o.providerSpec() == nil {
		return nil
	}
	provider := r.platformProvider()
	if kind := r.Providers.KindOf(o.providerSpec()); kind != "" {
		provider = r.Providers.ForKind(kind)
	}
	admitter, _ := provider.(cloud.Admitter)
	return admitter
}

func (r Rules) candidate(o *object) cloud.Candidate {
	c := o.candidate()
	c.Platform, c.ARM, c.Offline = r.platform(), r.ARM, r.Cluster == nil
	c.Admitted = r.admitted
	c.Expects = func(name string) bool {
		if c.Offline || r.openShift() {
			return true
		}
		exists, _ := r.Cluster.HasSecret(cloud.SecretRef{Namespace: c.Namespace, Name: name})
		return exists
	}
	return c
}

// errorsFirst puts errors before warnings, and says no more about a field than it must. A field keeps its first
// error of each form that the original has. If it has none of those, it keeps its first error, or else its warnings.
func errorsFirst(found cloud.Findings) cloud.Findings {
	type form struct {
		path, originalPath string
		kind               field.ErrorType
	}
	isOriginal := func(f cloud.Finding) bool { return f.Original != nil && f.Severity == cloud.SeverityError }
	refused, shown := map[string]bool{}, map[form]bool{}
	for _, f := range found {
		refused[f.Path] = refused[f.Path] || isOriginal(f)
	}
	var kept cloud.Findings
	for _, severity := range []cloud.Severity{cloud.SeverityError, cloud.SeverityWarning} {
		for _, f := range found {
			switch {
			case f.Severity != severity:
			case isOriginal(f):
				if key := (form{f.Path, f.Original.Field, f.Original.Type}); !shown[key] {
					kept, shown[key] = append(kept, f), true
				}
			case !refused[f.Path]:
				kept, refused[f.Path] = append(kept, f), severity == cloud.SeverityError
			}
		}
	}
	return kept
}
