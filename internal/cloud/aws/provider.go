// Package aws is the provider for Amazon EC2. Start with launch.go and terminate.go.
//
// A launch is idempotent through EC2's client token. EC2 remembers a token only within one zone, so
// Resolve fixes the subnet, and with it the zone, before the first attempt.
package aws

import (
	"time"

	"github.com/muster/muster/internal/cloud"
)

const specKind = "AWSMachineProviderConfig"

type provider struct {
	getenv cloud.Getenv
	now    func() time.Time
}

// New returns the AWS provider. It reads custom endpoints, the CA file and its
// own settings from getenv.
func New(getenv cloud.Getenv) cloud.Provider { return provider{getenv, time.Now} }

func (provider) Parse(m cloud.Machine) (cloud.Spec, error) {
	c, err := parse(m)
	spec := cloud.Spec{
		Scope:         c.region(),
		SideResources: c.dynamicHost(),
		Memberships:   c.memberships(),
		Tags:          c.tags(),
		MaxBatch:      c.maxBatch(),
		Warnings:      c.found.Texts(cloud.SeverityWarning),
	}
	if ref := c.CredentialsSecret; ref != nil && ref.Name != "" {
		spec.Credentials = cloud.SecretRef{Namespace: m.Namespace, Name: ref.Name}
	}
	if ref := c.UserDataSecret; ref != nil {
		spec.UserDataSecret = ref.Name
	}
	return spec, err
}
