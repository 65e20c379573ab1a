// Package gcp is the provider for Google Compute Engine. Start with launch.go, list.go and lookup.go.
//
// Compute Engine addresses an instance by zone and name. A name can be used again, so only the numeric
// id identifies an instance. Compute Engine keeps no record of an instance that is gone, but it does
// keep the operations that created and deleted the instance. Those operations are the proof of a
// failed launch or a finished deletion (see history.go).
package gcp

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// These are the environment variables that the provider reads.
const (
	envEndpoint           = "MUSTER_GCP_ENDPOINT"
	envAuthEndpoint       = "MUSTER_GCP_AUTH_ENDPOINT"
	envCAFile             = "MUSTER_GCP_CA_FILE"
	envTokenDirs          = "MUSTER_GCP_TOKEN_DIRS"
	envDefaultCredentials = "MUSTER_GCP_DEFAULT_CREDENTIALS"
	envCredentialsFile    = "GOOGLE_APPLICATION_CREDENTIALS"
	envUniverse           = "GOOGLE_CLOUD_UNIVERSE_DOMAIN"
	envProject            = "GOOGLE_CLOUD_PROJECT"
)

const cacheTTL = 10 * time.Minute

type provider struct{ getenv cloud.Getenv }

// New returns the provider. Custom endpoints come from getenv.
func New(getenv cloud.Getenv) cloud.Provider { return provider{getenv} }

func (provider) Parse(m cloud.Machine) (cloud.Spec, error) {
	s, err := parse(m)
	return s.summary(), err
}

// account is one identity in one project.
type account struct {
	project string
	// endpoint replaces Google's hosts, or is empty.
	endpoint  string
	transport http.RoundTripper
	identity  *identity
	pacer     pacer

	machineTypes *sdkutil.Cache[*computepb.MachineType]
	images       *sdkutil.Cache[*computepb.Image]
	records      records
}

func (p provider) Connect(_ context.Context, access cloud.Access) (cloud.Account, error) {
	endpoint, err := p.origin(envEndpoint)
	if err != nil {
		return nil, err
	}
	universe, err := p.universe()
	if err != nil {
		return nil, err
	}
	client, err := sdkutil.HTTPClient(access.Platform, p.getenv, envCAFile)
	if err != nil {
		return nil, err
	}
	id, err := p.identify(access.Secret, universe, client.Transport)
	if err != nil {
		return nil, err
	}
	scale, err := sdkutil.ReadQuotaScale(p.getenv, envQuotaScale)
	if err != nil {
		return nil, err
	}
	a := &account{
		project:   cmp.Or(access.Scope, id.project, platformOf(access.Platform).ProjectID, p.getenv(envProject)),
		transport: client.Transport,
		identity:  id,
		pacer:     newPacer(scale),

		machineTypes: sdkutil.NewCache[*computepb.MachineType](cacheTTL, time.Now),
		images:       sdkutil.NewCache[*computepb.Image](cacheTTL, time.Now),
		records:      newRecords(),
	}
	if endpoint != nil {
		a.endpoint = endpoint.String()
	}
	switch {
	case a.project == "":
		return nil, cloud.Errorf(cloud.Unauthorised,
			"the credentials name no project: set providerSpec.value.projectID")
	case !projectPattern.MatchString(a.project):
		return nil, cloud.Errorf(cloud.Unauthorised, "%q is not a project ID", a.project)
	}
	return a, nil
}

// origin returns the scheme and host in an environment variable, or nil when it
// is unset.
func (p provider) origin(name string) (*url.URL, error) {
	value := p.getenv(name)
	if value == "" {
		return nil, nil
	}
	u, err := url.Parse(value)
	if err != nil || !isOrigin(u) {
		return nil, cloud.Errorf(cloud.Blocked, "%s: want a URL without a path, such as https://HOST", name)
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

func isOrigin(u *url.URL) bool {
	isHTTP := u.Scheme == "https" || u.Scheme == "http"
	noPath := u.Path == "" || u.Path == "/"
	return isHTTP && u.Host != "" && noPath
}
