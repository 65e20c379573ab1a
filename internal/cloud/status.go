package cloud

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StatusLayout names the parts of a cloud's providerStatus.
type StatusLayout struct {
	// IDKey and StateKey are JSON keys: "instanceId" and "instanceState".
	IDKey    string
	StateKey string
	// HostKey is the JSON key of the dedicated host, if the cloud's providerStatus has one.
	HostKey string
	// Condition is the type of the condition that reports the launch.
	Condition string
}

// Status is the part of providerStatus that Muster owns.
type Status struct {
	ID         string
	State      string
	Host       string
	Conditions []metav1.Condition
}

type dedicatedHost struct {
	ID string `json:"id"`
}

const conditionsKey = "conditions"

// Read decodes a providerStatus. Anyone may edit providerStatus, so a part that does not decode reads
// as unset, and the next Write repairs it.
func (l StatusLayout) Read(raw []byte) Status {
	fields := statusFields(raw)
	return Status{
		ID:         statusField[string](fields, l.IDKey),
		State:      statusField[string](fields, l.StateKey),
		Host:       statusField[dedicatedHost](fields, l.HostKey).ID,
		Conditions: statusField[[]metav1.Condition](fields, conditionsKey),
	}
}

// Write returns raw with s written into it. Keys that Muster does not own are kept.
func (l StatusLayout) Write(raw []byte, s Status) []byte {
	fields := statusFields(raw)
	setStatusField(fields, l.IDKey, s.ID, s.ID != "")
	setStatusField(fields, l.StateKey, s.State, s.State != "")
	setStatusField(fields, l.HostKey, dedicatedHost{s.Host}, s.Host != "")
	setStatusField(fields, conditionsKey, s.Conditions, len(s.Conditions) > 0)
	out, _ := json.Marshal(fields) // every value came from the JSON encoder or decoder
	return out
}

func statusFields(raw []byte) map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(raw, &fields) != nil || fields == nil {
		return map[string]json.RawMessage{}
	}
	return fields
}

func statusField[T any](fields map[string]json.RawMessage, key string) T {
	var value, zero T
	if raw, ok := fields[key]; !ok || json.Unmarshal(raw, &value) != nil {
		return zero
	}
	return value
}

func setStatusField[T any](fields map[string]json.RawMessage, key string, value T, present bool) {
	delete(fields, key)
	if present {
		fields[key], _ = json.Marshal(value) // strings and conditions always encode
	}
}
