package cloud

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Providers are the clouds that one controller serves.
type Providers []Provider

// Named returns the provider with that Traits.Name, or nil.
func (ps Providers) Named(name string) Provider {
	for _, p := range ps {
		if p.Traits().Name == name {
			return p
		}
	}
	return nil
}

// ForKind returns the provider that reads that kind of providerSpec, or nil.
func (ps Providers) ForKind(kind string) Provider {
	for _, p := range ps {
		if p.Traits().SpecKind == kind {
			return p
		}
	}
	return nil
}

// Names lists the providers for a message: "aws, azure or gcp".
func (ps Providers) Names() string {
	var text string
	for n, p := range ps {
		switch {
		case n > 0 && n == len(ps)-1:
			text += " or "
		case n > 0:
			text += ", "
		}
		text += p.Traits().Name
	}
	return text
}

// ForProviderID returns the provider whose instances have providerIDs of that scheme, or nil.
func (ps Providers) ForProviderID(providerID string) Provider {
	scheme, _, found := strings.Cut(providerID, "://")
	for _, p := range ps {
		if found && p.Traits().Scheme == scheme {
			return p
		}
	}
	return nil
}

// ForSpec returns the provider that reads a providerSpec, or nil.
func (ps Providers) ForSpec(providerSpec json.RawMessage) Provider {
	return ps.ForKind(ps.KindOf(providerSpec))
}

// KindOf returns a providerSpec's kind. The original runs one cloud in a cluster and never reads the
// kind, so users' files may have it wrong. A kind that begins with a cloud's name counts as that
// cloud's kind. If there is no kind, the name of the instance type's field identifies the cloud.
func (ps Providers) KindOf(providerSpec json.RawMessage) string {
	var head struct {
		Kind string `json:"kind"`
	}
	if json.Unmarshal(providerSpec, &head) != nil {
		return ""
	}
	for _, p := range ps {
		traits := p.Traits()
		if strings.HasPrefix(strings.ToLower(head.Kind), traits.Name) {
			return traits.SpecKind
		}
		if head.Kind == "" && SpecField(providerSpec, traits.Fields.InstanceType) != nil {
			return traits.SpecKind
		}
	}
	return head.Kind
}

// VolumeHandle returns the cloud's name for a volume that attaches to Nodes, or "".
func (ps Providers) VolumeHandle(source corev1.PersistentVolumeSource) string {
	if source.CSI != nil {
		return source.CSI.VolumeHandle
	}
	for _, p := range ps {
		if handle := p.Traits().InTreeVolume(source); handle != "" {
			return handle
		}
	}
	return ""
}

// SecretFields returns every provider's SpecFields.Secret.
func (ps Providers) SecretFields() (paths []string) {
	for _, p := range ps {
		paths = append(paths, p.Traits().Fields.Secret...)
	}
	return paths
}
