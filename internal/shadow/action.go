// Package shadow says what Muster would do to a fleet, and changes nothing.
package shadow

// Verb is a kind of change. The verbs are few and fixed, because they are the values of a metric's label.
type Verb string

// The verbs.
const (
	// Adopt takes an existing instance as the Machine's own.
	Adopt Verb = "adopt"
	// Fail puts a Machine into the phase Failed.
	Fail Verb = "fail"
	// Launch launches an instance for a Machine.
	Launch Verb = "launch"
	// Delete deletes an instance.
	Delete Verb = "delete"
	// Retag changes an instance's tags.
	Retag Verb = "retag"
	// CreateMachine creates a Machine for a set.
	CreateMachine Verb = "create-machine"
	// DeleteMachine deletes a Machine, for a set or for a health check.
	DeleteMachine Verb = "delete-machine"
)

// Action is one change that Muster would make.
type Action struct {
	Verb Verb `json:"verb"`
	// Kind, Namespace and Name identify the Kubernetes object that the change is made to, or made for.
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Instance is the cloud's ID of the instance, if the change is about one that exists.
	Instance string `json:"instance,omitempty"`
	// Message says why, for a person.
	Message string `json:"message,omitempty"`
}

// Forecast is what Muster would do if it began to lead now.
type Forecast struct {
	Actions []Action `json:"actions"`
	// NotChecked has a sentence for each thing that could not be forecast.
	NotChecked []string `json:"notChecked,omitempty"`
}
