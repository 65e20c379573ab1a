package rules

import (
	"bytes"
	"encoding/json"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// maxRecordedSpec keeps the record well within the limit on a Machine's annotations.
const maxRecordedSpec = 32 << 10

// LaunchedSpec returns the providerSpec that a Machine's instance was launched from, which
// no edit of the Machine changes. Without an instance or a record, that is its spec.
func LaunchedSpec(m *machinev1.Machine) json.RawMessage {
	record, _, err := recordOf(m)
	if err == nil && record.Spec != nil && record.Machine.Name == m.Name && record.Stage != launchrecord.Closed &&
		record.Stage != launchrecord.Failing {
		return record.Spec
	}
	if value := m.Spec.ProviderSpec.Value; value != nil {
		return value.Raw
	}
	return nil
}

// recordSpec notes that the instance is what the spec now asks for.
func (p *pass) recordSpec() {
	p.intent.Spec = nil
	if spec := p.Subject.view.ProviderSpec; len(spec) <= maxRecordedSpec {
		p.intent.Spec = spec
	}
}

// compareWithLaunch carries an edit of the fields that act on a running instance into the
// record, and reports whether the spec still asks for something else than the instance has.
func (s *Subject) compareWithLaunch(provider cloud.Provider) (edited bool) {
	varier, ok := provider.(cloud.Varier)
	if !ok || s.Intent.Spec == nil || s.invalid != nil || bytes.Equal(s.Intent.Spec, s.view.ProviderSpec) {
		return false
	}
	var launched, now map[string]json.RawMessage
	if json.Unmarshal(s.Intent.Spec, &launched) == nil && json.Unmarshal(s.view.ProviderSpec, &now) == nil &&
		launched != nil {
		for _, field := range s.traits.LiveFields {
			if delete(launched, field); now[field] != nil {
				launched[field] = now[field]
			}
		}
		if spec, err := json.Marshal(launched); err == nil && len(spec) <= maxRecordedSpec {
			s.Intent.Spec = spec
		}
	}
	has := s.view
	has.ProviderSpec = s.Intent.Spec
	return varier.Canonical(has) != varier.Canonical(s.view)
}
