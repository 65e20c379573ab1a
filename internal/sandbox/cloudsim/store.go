package cloudsim

import (
	"encoding/json"
	"fmt"
)

const dataVersion = 1

// data is what survives a restart. Later releases must read it.
type data struct {
	Version   int                 `json:"version"`
	Key       string              `json:"key"`
	Serial    uint64              `json:"serial"`
	Instances []*Instance         `json:"instances"`
	Resources map[string]Resource `json:"resources"`
	Faults    []Fault             `json:"faults"`
}

// Revision returns a number that changes whenever the model has something new to save.
func (m *Model) Revision() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.revision
}

// Save encodes the model for Load. The result holds the key to its credentials.
func (m *Model) Save() ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return json.Marshal(m.data)
}

// Load returns the model that Save encoded.
func Load(config Config, saved []byte) (*Model, error) {
	m := New(config, "")
	if err := json.Unmarshal(saved, &m.data); err != nil {
		return nil, fmt.Errorf("read the cloud's state: %w", err)
	}
	if m.data.Version != dataVersion {
		return nil, fmt.Errorf("the cloud's state has format %d, and this release reads format %d", m.data.Version,
			dataVersion)
	}
	for _, i := range m.data.Instances {
		m.byID[i.ID] = i
	}
	return m, nil
}
