package rules

import (
	"bytes"
	"encoding/json"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/mapi"
)

// maxRecordedSpec keeps the launch record well within the size limit of a Machine's annotations.
const maxRecordedSpec = 32 << 10

// LaunchedSpec returns the providerSpec that a Machine's instance was launched from, even if the Machine has been
// edited since. For a Machine without an instance or a launch record, it returns the current providerSpec.
func LaunchedSpec(m *machinev1.Machine) json.RawMessage {
	if record, _ := storedRecord(m); record != nil && record.Spec != nil && record.Machine.Name == m.Name {
		if record.Stage != launchrecord.Closed && record.Stage != launchrecord.Failing {
			return record.Spec
		}
	}
	if value := m.Spec.ProviderSpec.Value; value != nil {
		return value.Raw
	}
	return nil
}

// recordSpec stores the current providerSpec as the one that describes the instance, with the launch's defaults.
func (p *pass) recordSpec() {
	p.record.Spec, p.record.Defaults = nil, nil
	view := p.Parsed.view
	if len(view.ProviderSpec) > maxRecordedSpec {
		return
	}
	p.record.Spec = view.ProviderSpec
	if choices := p.record.Launch.Choices; choices != nil && p.Parsed.defaulter != nil {
		p.record.Defaults = p.Parsed.defaulter.LaunchDefaults(view, choices)
	}
}

// storeLaunchDefaults writes the launch's defaults into the providerSpec, in the write that records the instance as
// born. Any earlier, they would change a request that may be sent again, or carry over to a launch from another image.
// A spec that was edited since the launch is left alone. So is OpenShift's control plane, whose operator replaces a
// Machine that differs from its template.
func (p *pass) storeLaunchDefaults() {
	justBorn := p.record.Stage == launchrecord.Born && p.Parsed.Record.Stage != launchrecord.Born
	edited := p.Parsed.editedSinceLaunch || p.Parsed.invalid != nil
	compared := p.Parsed.view.Platform.OpenShift() && mapi.IsControlPlane(p.m, nil)
	if justBorn && !edited && !compared && len(p.record.Defaults) > 0 {
		p.m.Spec.ProviderSpec.Value.Raw = p.record.Defaults.Apply(p.Parsed.view.ProviderSpec)
	}
}

// applySpecEdits copies into the record's spec the fields that take effect on a running instance. It reports whether
// the Machine's spec differs from the record's in any other way.
func (s *Parsed) applySpecEdits(provider cloud.Provider) (differs bool) {
	varier, ok := provider.(cloud.Varier)
	if !ok || s.Record.Spec == nil || s.invalid != nil || bytes.Equal(s.Record.Spec, s.view.ProviderSpec) {
		return false
	}
	s.Record.Spec = withFields(s.Record.Spec, s.view.ProviderSpec, s.traits.LiveFields)
	current := varier.Canonical(s.view)
	differsFrom := func(spec json.RawMessage) bool {
		launched := s.view
		launched.ProviderSpec = spec
		return varier.Canonical(launched) != current
	}
	return differsFrom(s.Record.Spec) && differsFrom(s.Record.Defaults.Apply(s.Record.Spec))
}

// withFields returns spec with the named fields as source has them. It returns spec unchanged if either is not a JSON
// object, or if the result would be too large to record.
func withFields(spec, source json.RawMessage, names []string) json.RawMessage {
	var fields, sourceFields map[string]json.RawMessage
	if json.Unmarshal(spec, &fields) != nil || json.Unmarshal(source, &sourceFields) != nil || fields == nil {
		return spec
	}
	for _, name := range names {
		delete(fields, name)
		if value := sourceFields[name]; value != nil {
			fields[name] = value
		}
	}
	updated, err := json.Marshal(fields)
	if err != nil || len(updated) > maxRecordedSpec {
		return spec
	}
	return updated
}
