package armsim

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// The verbs of a route are the HTTP methods, and list for a GET of a collection.
const (
	get  = http.MethodGet
	put  = http.MethodPut
	del  = http.MethodDelete
	list = "LIST"
)

type route struct {
	verb, kind string
	// action is the operation ID in Azure's API specification.
	action string
	handle func(*simulator, *request) *reply
}

var routes = []route{
	{put, vmType, "VirtualMachines_CreateOrUpdate", (*simulator).putVM},
	{get, vmType, "VirtualMachines_Get", (*simulator).getVM},
	{list, vmType, "VirtualMachines_ListAll", (*simulator).listVMs},
	{del, vmType, "VirtualMachines_Delete", (*simulator).deleteVM},
	{get, diskType, "Disks_Get", (*simulator).getDisk},
	{del, diskType, "Disks_Delete", (*simulator).deleteDisk},
	{put, setType, "AvailabilitySets_CreateOrUpdate", (*simulator).putSet},
	{get, setType, "AvailabilitySets_Get", (*simulator).getSet},
	{del, setType, "AvailabilitySets_Delete", (*simulator).deleteSet},
	{list, "Microsoft.Compute/skus", "ResourceSkus_List", (*simulator).listSKUs},
	{get, "Microsoft.Compute/locations/operations", "Operations_Get", (*simulator).getOperation},

	{put, nicType, "NetworkInterfaces_CreateOrUpdate", (*simulator).putNIC},
	{get, nicType, "NetworkInterfaces_Get", (*simulator).getNIC},
	{list, nicType, "NetworkInterfaces_List", (*simulator).listNICs},
	{del, nicType, "NetworkInterfaces_Delete", (*simulator).deleteNIC},
	{put, ipType, "PublicIPAddresses_CreateOrUpdate", (*simulator).putIP},
	{get, ipType, "PublicIPAddresses_Get", (*simulator).getIP},
	{list, ipType, "PublicIPAddresses_List", (*simulator).listIPs},
	{del, ipType, "PublicIPAddresses_Delete", (*simulator).deleteIP},
	{get, subnetType, "Subnets_Get", (*simulator).getSubnet},
	{get, balancerType, "LoadBalancers_Get", (*simulator).getBalancer},
	{get, "Microsoft.Network/locations/operations", "Operations_Get", (*simulator).getOperation},
}

func findRoute(method string, q *request) (route, *reply) {
	if !q.url.Query().Has("api-version") {
		return route{}, fail(http.StatusBadRequest, "MissingApiVersionParameter",
			"The api-version query parameter (?api-version=) is required for all requests.")
	}
	for _, r := range routes {
		onResource := r.verb == method && q.name != ""
		onCollection := r.verb == list && method == get && q.name == ""
		verbMatches := onResource || onCollection
		if verbMatches && strings.EqualFold(r.kind, q.kind) {
			return r, nil
		}
	}
	return route{}, fail(http.StatusNotFound, "InvalidResourceType",
		"The simulator does not serve %s on the resource type '%s'.", method, q.kind)
}

// tokenTag is the tag in which a caller keeps its launch token. Azure has no idempotency token of its own.
const tokenTag = "muster-token"

func (sim *simulator) call(method string, r route, q *request) cloudsim.Call {
	c := cloudsim.Call{
		Account:        q.account,
		Action:         r.action,
		Mutating:       method != get,
		ReadsInstances: method == get && r.kind == vmType,
		Buckets:        sim.buckets(r, q),
	}
	if r.verb == put && r.kind == vmType {
		var vm struct{ Tags map[string]string }
		_ = json.Unmarshal(q.body, &vm) // the handler refuses what does not decode
		c.Token = vm.Tags[tokenTag]
	}
	return c
}

func perMinute(name string, size, refill float64) cloudsim.Bucket {
	return cloudsim.Bucket{Name: name, Size: size, PerSecond: refill / 60}
}

// buckets returns Resource Manager's quota for a call, and the resource provider's.
func (sim *simulator) buckets(r route, q *request) []cloudsim.Bucket {
	reading := r.verb == get || r.verb == list
	manager := cloudsim.Bucket{Name: r.verb, Size: 200, PerSecond: 10}
	if reading {
		manager = cloudsim.Bucket{Name: "read", Size: 250, PerSecond: 25}
	}
	all := []cloudsim.Bucket{manager}
	switch {
	case strings.HasPrefix(r.kind, "Microsoft.Network/") && reading:
		return append(all, perMinute("network read", 10000, 2000))
	case strings.HasPrefix(r.kind, "Microsoft.Network/"):
		return append(all, perMinute("network write", 1000, 200))
	case r.action == "Operations_Get":
		return append(all, perMinute("poll", 15000, 5000), perMinute("poll "+q.name, 45, 15))
	case r.kind != vmType:
		return all
	case r.verb == list:
		return append(all, perMinute("vm list", 900, 300))
	}
	// Resource Manager itself answers for a VM that does not exist, so only an existing VM has a quota of
	// its own.
	vm, _, exists := sim.findVM(q, cloudsim.Truth)
	shared, own := perMinute("vm "+r.verb, 1500, 500), perMinute(r.verb+" "+vm.ID, 12, 4)
	if reading {
		shared, own = perMinute("vm get", 24000, 8000), perMinute("get "+vm.ID, 36, 12)
	}
	if exists {
		return append(all, shared, own)
	}
	return append(all, shared)
}

// page answers one page of a list. The link to the next page holds this page's last key, so that a
// deletion between pages makes the list skip nothing.
func page[T, View any](sim *simulator, q *request, sorted []T, key func(T) string, view func(T) View) *reply {
	body := struct {
		Value    []View `json:"value"`
		NextLink string `json:"nextLink,omitempty"`
	}{Value: []View{}}
	query := q.url.Query()
	last := query.Get("$skiptoken")
	for _, item := range sorted {
		if key(item) <= last {
			continue
		}
		if len(body.Value) == sim.options.PageSize {
			next := q.url
			query.Set("$skiptoken", last)
			next.RawQuery = query.Encode()
			body.NextLink = next.String()
			break
		}
		body.Value, last = append(body.Value, view(item)), key(item)
	}
	return ok(body)
}

// checkPrecondition applies the conditional headers of a PUT. etag is empty when
// the resource does not exist.
func checkPrecondition(q *request, etag string) *reply {
	match := q.header.Get("If-Match")
	taken := q.header.Get("If-None-Match") == "*" && etag != ""
	wildcardMet := match == "*" && etag != ""
	changed := match != "" && match != etag && !wildcardMet
	if taken || changed {
		return fail(http.StatusPreconditionFailed, "PreconditionFailed",
			"The condition given in the request headers is not met by resource '%s'.", q.name)
	}
	return nil
}

func etag(revision int) string { return strconv.Quote(strconv.Itoa(revision)) }
