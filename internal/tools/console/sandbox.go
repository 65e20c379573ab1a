package console

import (
	"context"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/internal/mapi"
)

// A Sandbox lets the page change the simulated clouds without Muster's knowledge. A console without a Sandbox
// has neither the buttons nor their routes.
type Sandbox interface {
	// InstanceState returns the true state of an instance, or "" if there is none.
	InstanceState(providerID string) string
	// Act does "stop", "start" or "terminate" to an instance.
	Act(providerID, verb string) error
	// Faults returns every fault that can be switched, and the clouds in which each is on.
	Faults() []Fault
	SwitchFault(kind, cloud string, on bool) error
}

// A Fault is a way in which a simulated cloud can misbehave.
type Fault struct {
	Kind   string `json:"kind"`
	Effect string `json:"effect"`
	// On has an entry for every cloud.
	On map[string]bool `json:"on"`
}

type sandboxStatus struct {
	Faults []Fault `json:"faults"`
}

func (c *Console) sandboxStatus() *sandboxStatus {
	if c.Sandbox == nil {
		return nil
	}
	return &sandboxStatus{c.Sandbox.Faults()}
}

type instanceAction struct {
	Verb string `json:"verb"`
}

func (c *Console) actOnInstance(_ context.Context, key client.ObjectKey, a instanceAction) error {
	m, err := c.cluster.machines.require("Machine", key)
	if err != nil {
		return err
	}
	if err := c.Sandbox.Act(mapi.ProviderID(m), a.Verb); err != nil {
		return refuse(http.StatusUnprocessableEntity, "cannot %s the instance: %v", a.Verb, err)
	}
	return nil
}

type faultSwitch struct {
	Kind  string `json:"kind"`
	Cloud string `json:"cloud"`
	On    bool   `json:"on"`
}

func (c *Console) switchFault(_ context.Context, _ client.ObjectKey, f faultSwitch) error {
	if err := c.Sandbox.SwitchFault(f.Kind, f.Cloud, f.On); err != nil {
		return refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	return nil
}
