package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

var _ cloud.Checker = (*account)(nil)

// The API versions of the types that only checks read.
const (
	groupAPIVersion      = "2021-04-01"
	galleryAPIVersion    = "2021-10-01"
	identityAPIVersion   = "2023-01-31"
	permissionAPIVersion = "2022-04-01"
)

// CheckTemplate makes at most one read for each field. Sizes, subnets and load balancers come from the caches
// that launches use.
func (a *account) CheckTemplate(ctx context.Context, m cloud.Machine) []cloud.Check {
	c, err := parse(m)
	if err != nil {
		return []cloud.Check{sdkutil.FieldCheck("providerSpec", err)}
	}
	var chosen choices
	if chosen.Group, err = a.groupOr(c.place()); err != nil {
		return []cloud.Check{{Subject: "resourceGroup", Verdict: cloud.NotHeld.Because("%v", err)}}
	}
	group := reference{field: "resourceGroup", id: a.groupID(chosen.Group), version: groupAPIVersion}
	_, err = a.getByID(ctx, group.id, group.version, nil)
	if refused := refusedCredentials("get "+group.id, err); refused != nil {
		return []cloud.Check{{Subject: "credentialsSecret", Verdict: cloud.NotHeld.Because("%v", refused)}}
	}
	checks := slices.Concat([]cloud.Check{group.check(err)}, a.checkSize(ctx, c), a.checkNetwork(ctx, c, &chosen))
	checks = append(checks, a.checkImage(ctx, c))
	for _, r := range a.references(c, chosen.Group) {
		_, err := a.getByID(ctx, r.id, r.version, nil)
		checks = append(checks, r.check(err))
	}
	if of(c.spec.Diagnostics.Boot).CustomerManaged != nil {
		checks = append(checks, cloud.Check{Subject: "diagnostics.boot.customerManaged.storageAccountURI",
			Verdict: cloud.NotChecked.Because("a storage account cannot be read by its URI")})
	}
	return sdkutil.WorstBySubject(checks)
}

func (a *account) checkSize(ctx context.Context, c *config) []cloud.Check {
	if cmp.Or(c.spec.Location, a.region) == "" {
		return []cloud.Check{{Subject: "location", Verdict: cloud.NotHeld.Because("%v", errNoRegion())}}
	}
	skus, s, err := a.size(ctx, c)
	checks := []cloud.Check{sdkutil.FieldCheck("vmSize", err)}
	if err != nil {
		return checks
	}
	if c.spec.AcceleratedNetworking {
		checks = append(checks, sdkutil.FieldCheck("acceleratedNetworking", s.checkAcceleration(c)))
	}
	if zone := c.spec.Zone; zone != "" {
		err := skus.checkZone(zone)
		if err == nil && !slices.Contains(s.zones, zone) {
			err = sdkutil.BlockedField("zone", "zone %s of %s has no size %s", zone, skus.region, c.spec.VMSize)
		}
		checks = append(checks, sdkutil.FieldCheck("zone", err))
	}
	return checks
}

// checkNetwork has one check for the subnet and its vnet, because OpenShift's role can read only the subnet.
func (a *account) checkNetwork(ctx context.Context, c *config, chosen *choices) []cloud.Check {
	err := a.chooseSubnet(ctx, c, chosen)
	checks, allRead := []cloud.Check{sdkutil.FieldCheck("subnet", err)}, err == nil
	for _, b := range c.balancers() {
		_, err := a.balancer(ctx, b.field, chosen.Group, b.name)
		checks, allRead = append(checks, sdkutil.FieldCheck(b.field, err)), allRead && err == nil
	}
	switch {
	case c.spec.NatRule == nil || c.spec.PublicLoadBalancer == "":
		return checks
	case allRead:
		return append(checks, sdkutil.FieldCheck("natRule", a.choosePools(ctx, c, chosen)))
	}
	return append(checks, cloud.Check{Subject: "natRule",
		Verdict: cloud.NotChecked.Because("the subnet or a load balancer could not be read")})
}

func (a *account) checkImage(ctx context.Context, c *config) cloud.Check {
	if c.spec.Image.ResourceID == "" {
		return a.checkMarketplaceImage(ctx, c)
	}
	image, known := a.imageReference(c)
	if !known {
		return cloud.Check{Subject: image.field,
			Verdict: cloud.NotChecked.Because("%s is not the ID of a managed image or a gallery's image", image.id)}
	}
	_, err := a.getByID(ctx, image.id, image.version, nil)
	return image.check(err)
}

func (a *account) checkMarketplaceImage(ctx context.Context, c *config) cloud.Check {
	image, region := c.spec.Image, canonicalRegion(cmp.Or(c.spec.Location, a.region))
	if region == "" {
		return cloud.Check{Subject: "image", Verdict: cloud.NotChecked.Because("no region is known")}
	}
	r := reference{field: "image", version: vmAPIVersion, id: fmt.Sprintf(
		"/subscriptions/%s/providers/Microsoft.Compute/locations/%s/publishers/%s/artifacttypes/vmimage"+
			"/offers/%s/skus/%s/versions", a.subscription, region, image.Publisher, image.Offer, image.SKU)}
	if !strings.EqualFold(image.Version, latestVersion) {
		r.id += "/" + image.Version
		_, err := a.getByID(ctx, r.id, r.version, nil)
		return r.check(err)
	}
	var versions []struct{}
	reply, err := a.getByID(ctx, r.id, r.version, url.Values{"$top": {"1"}})
	if err == nil {
		err = runtime.UnmarshalAsJSON(reply, &versions)
	}
	if err == nil && len(versions) == 0 {
		return cloud.Check{Subject: r.field, Verdict: cloud.NotHeld.Because("%s:%s:%s has no version in %s",
			image.Publisher, image.Offer, image.SKU, region)}
	}
	return r.check(err)
}

// check turns the SDK's result of reading the resource into a check.
func (r reference) check(err error) cloud.Check {
	switch refused := refusalIn(err); {
	case err == nil:
		return sdkutil.FieldCheck(r.field, nil)
	case isNotFound(err) || refused.is("ParentResourceNotFound"):
		return cloud.Check{Subject: r.field, Verdict: cloud.NotHeld.Because("%s does not exist", r.id)}
	}
	return unanswered(r.field, "get "+r.id, err)
}

// unanswered returns the check for a failed getByID. Azure would refuse the same request again, unless it was busy.
func unanswered(subject, call string, err error) cloud.Check {
	check := sdkutil.Unanswered(subject, readError(call, err))
	if refused := refusalIn(err); refused.status != 0 {
		check.Temporary = refused.class() == cloud.Throttled || refused.class() == cloud.Unknown
	}
	return check
}

// refusedCredentials returns an error if a call in the account's own subscription failed because of who made it,
// and not for lack of one permission. Every other call would then fail too.
func refusedCredentials(call string, err error) *cloud.Error {
	if err == nil || refusalIn(err).status == http.StatusForbidden {
		return nil
	}
	if e := readError(call, err); e.Class == cloud.Unauthorised {
		return e
	}
	return nil
}

// getByID reads a resource of any type, which saves linking a client for each. Its error is the SDK's.
func (a *account) getByID(ctx context.Context, id, version string, query url.Values) (*http.Response, error) {
	at := url.URL{Path: id, RawQuery: "api-version=" + version}
	if len(query) > 0 {
		at.RawQuery += "&" + query.Encode()
	}
	return a.getURL(ctx, strings.TrimSuffix(a.manager.Endpoint(), "/")+at.RequestURI())
}

func (a *account) getURL(ctx context.Context, link string) (*http.Response, error) {
	request, err := runtime.NewRequest(ctx, http.MethodGet, link)
	if err != nil {
		return nil, err
	}
	reply, err := a.manager.Pipeline().Do(request)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = runtime.NewResponseError(reply)
	}
	return reply, err
}
