package aws

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/middleware"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

const quotaScaleVariable = "MUSTER_AWS_QUOTA_SCALE"

const (
	stsTimeout = 30 * time.Second
	// These are how long the results of searches, and facts that hardly change, are cached.
	searchTTL = time.Minute
	factTTL   = 24 * time.Hour
)

// An account is one set of credentials in one region.
type account struct {
	region      string
	credentials aws.CredentialsProvider
	ec2         ec2API
	classic     *elb.Client
	network     *elbv2.Client
	pacer       *pacer
	now         func() time.Time

	describeTimeout time.Duration
	hungZones       *sdkutil.Cache[struct{}]

	images       *sdkutil.Cache[image]
	subnets      *sdkutil.Cache[subnet]
	groups       *sdkutil.Cache[[]string]
	wavelength   *sdkutil.Cache[bool]
	sizes        *sdkutil.Cache[cloud.InstanceSize]
	targetGroups *sdkutil.Cache[[]elbv2types.TargetGroup]
	domains      domainCache
	allocations  *allocations
	terminations terminations

	checker checker
}

// A connection is how to reach the services of one region.
type connection struct {
	region string
	client *http.Client
	// An endpoint is nil if the SDK's default applies.
	ec2, classic, network, sts *string
	// fips asks for the FIPS endpoint of each service that has no custom one.
	fips bool
	// stsTimeout limits a request for credentials. The SDK sends that request without the caller's
	// deadline, and every later call of the account waits for it.
	stsTimeout time.Duration
	// middleware is added to every request.
	middleware []func(*middleware.Stack) error
}

func (p provider) Connect(ctx context.Context, access cloud.Access) (cloud.Account, error) {
	scale, err := sdkutil.ReadQuotaScale(p.getenv, quotaScaleVariable)
	if err != nil {
		return nil, err
	}
	conn, err := p.connection(access)
	if err != nil {
		return nil, err
	}
	credentials, err := p.credentials(ctx, conn, access.Secret)
	if err != nil {
		return nil, err
	}
	a := newAccount(conn, credentials, newPacer(scale), p.now)
	conn.middleware = append(conn.middleware, refuseChanges)
	a.checker = checker{newAccount(conn, credentials, a.pacer, p.now)}
	a.checker.sizes = a.sizes
	return a, nil
}

func newAccount(conn connection, credentials aws.CredentialsProvider, pacer *pacer, now func() time.Time) *account {
	return &account{
		region:      conn.region,
		credentials: credentials,
		ec2:         callsOf(ec2.NewFromConfig(conn.config(conn.ec2, credentials))),
		classic:     elb.NewFromConfig(conn.config(conn.classic, credentials)),
		network:     elbv2.NewFromConfig(conn.config(conn.network, credentials)),
		pacer:       pacer,
		now:         now,

		describeTimeout: describeTimeout,
		hungZones:       sdkutil.NewCache[struct{}](hangTTL, now),

		images:       sdkutil.NewCache[image](searchTTL, now),
		subnets:      sdkutil.NewCache[subnet](searchTTL, now),
		groups:       sdkutil.NewCache[[]string](searchTTL, now),
		wavelength:   sdkutil.NewCache[bool](factTTL, now),
		sizes:        sdkutil.NewCache[cloud.InstanceSize](factTTL, now),
		targetGroups: sdkutil.NewCache[[]elbv2types.TargetGroup](searchTTL, now),
		allocations:  newAllocations(),
	}
}

// config returns the SDK's configuration, which takes nothing from the process's environment or files.
func (c connection) config(endpoint *string, credentials aws.CredentialsProvider) aws.Config {
	return aws.Config{
		Region:        c.region,
		BaseEndpoint:  endpoint,
		Credentials:   credentials,
		HTTPClient:    readOnlyBodies{c.client},
		APIOptions:    c.middleware,
		Retryer:       func() aws.Retryer { return aws.NopRetryer{} },
		ConfigSources: []any{sdkconfig.LoadOptions{UseFIPSEndpoint: c.fipsState(endpoint)}},
	}
}

// fipsState turns FIPS off for a custom endpoint, because the SDK refuses the two together.
func (c connection) fipsState(endpoint *string) aws.FIPSEndpointState {
	if c.fips && endpoint == nil {
		return aws.FIPSEndpointStateEnabled
	}
	return aws.FIPSEndpointStateDisabled
}

// readOnlyBodies hides the WriteTo method of request bodies. The SDK closes a body as soon as the
// answer begins, and WriteTo then fails. If net/http has not yet finished with the body, it reacts to
// that failure by dropping the connection in the middle of the answer.
type readOnlyBodies struct{ client *http.Client }

func (c readOnlyBodies) Do(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return c.client.Do(r)
}

func (c connection) stsClient(credentials aws.CredentialsProvider) *sts.Client {
	client := *c.client
	client.Timeout = c.stsTimeout
	c.client = &client
	config := c.config(c.sts, credentials)
	config.Retryer = stsRetryer
	return sts.NewFromConfig(config, sts.WithAPIOptions(requireSession))
}

func (p provider) connection(access cloud.Access) (connection, error) {
	// The region becomes part of a host name.
	if !regionName.MatchString(access.Scope) {
		return connection{}, cloud.InvalidField("placement.region", "%q is not the name of a region", access.Scope)
	}
	client, err := sdkutil.HTTPClient(access.Platform, p.getenv, "AWS_CA_BUNDLE")
	if err != nil {
		return connection{}, err
	}
	c := connection{
		region:  access.Scope,
		client:  client,
		ec2:     p.endpoint(access.Platform, "ec2", "EC2"),
		classic: p.endpoint(access.Platform, "elasticloadbalancing", "ELASTIC_LOAD_BALANCING"),
		network: p.endpoint(access.Platform, "elasticloadbalancing", "ELASTIC_LOAD_BALANCING_V2"),
		sts:     p.endpoint(access.Platform, "sts", "STS"),

		fips:       strings.EqualFold(p.getenv("AWS_USE_FIPS_ENDPOINT"), "true"),
		stsTimeout: stsTimeout,
	}
	for _, endpoint := range []*string{c.ec2, c.classic, c.network, c.sts} {
		if endpoint != nil && !isHTTPURL(*endpoint) {
			return connection{}, cloud.Errorf(cloud.Blocked, "the AWS endpoint %q is not an http or https URL",
				*endpoint)
		}
	}
	return c, nil
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return false
	}
	return u.Scheme == "http" || u.Scheme == "https"
}

// endpoint returns a service's custom endpoint, or nil. The environment overrides the platform, so
// that no object in the cluster can redirect a controller that was configured with an endpoint.
func (p provider) endpoint(platform cloud.Platform, service, variableSuffix string) *string {
	endpoint := cmp.Or(p.getenv("AWS_ENDPOINT_URL_"+variableSuffix), p.getenv("AWS_ENDPOINT_URL"))
	for _, e := range value(platform.Status.AWS).ServiceEndpoints {
		if endpoint == "" && e.Name == service {
			endpoint = e.URL
		}
	}
	return sdkutil.Optional(endpoint)
}
