// Package gcesim speaks Compute Engine's REST protocol, and Google's token
// endpoints, on behalf of the cloud model.
//
// Every account has every project, zone, network, image, target pool and
// backend service that a manifest can name, except those with "missing" in the
// name. An image with "bios" in its name cannot boot by UEFI, one with "windows"
// is Windows, and one with "aarch64" or "arm64" is for Arm.
package gcesim

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// Compute Engine counts requests by the minute, for each group of methods.
var (
	reads          = perMinute("Read requests", 1500)
	lists          = perMinute("List requests", 1500)
	heavyReads     = perMinute("Heavy-weight read requests", 750)
	operationReads = perMinute("Operation read requests", 1500)
	writes         = perMinute("Queries", 1500)
)

func perMinute(name string, limit float64) cloudsim.Bucket {
	return cloudsim.Bucket{Name: name, Size: limit, PerSecond: limit / 60}
}

const maxBody = 1 << 20

type front struct {
	*http.ServeMux
	model *cloudsim.Model
	// writing serialises the calls that read the model and then change it.
	writing sync.Mutex
	listed  cloudsim.Renderings[*computepb.Instance]
}

// A route is one method of the API.
type route struct {
	action, method, path string
	bucket               cloudsim.Bucket
	// query lists the parameters that it takes.
	query          []string
	readsInstances bool
	handle         func(*request) (proto.Message, *refusal)
}

// A request is one authenticated call.
type request struct {
	*http.Request
	scope
	body []byte
	// blind says that it must see no instance.
	blind bool
}

// A scope is where a call acts. A regional or global one has no zone.
type scope struct {
	account               cloudsim.Account
	project, region, zone string
}

// New returns the Compute Engine front of the model.
func New(model *cloudsim.Model) cloudsim.Front {
	f := &front{ServeMux: http.NewServeMux(), model: model}
	for _, r := range f.routes() {
		f.HandleFunc(r.method+" /compute/v1/projects/{project}/"+r.path, f.serve(r))
	}
	f.HandleFunc("POST /token", f.grantToken)
	f.HandleFunc("POST /v1/token", f.exchangeToken)
	f.HandleFunc("POST /v1/projects/-/serviceAccounts/{call}", f.impersonate)
	return f
}

func (f *front) routes() []route {
	const (
		get, post = http.MethodGet, http.MethodPost
		zone      = "zones/{zone}/"
		region    = "regions/{region}/"
	)
	paged, once := []string{"filter", "maxResults", "pageToken"}, []string{"requestId"}
	return []route{
		{"instances.insert", post, zone + "instances", writes, once, false, f.insertInstance},
		{"instances.delete", http.MethodDelete, zone + "instances/{name}", writes, nil, false, f.deleteInstance},
		{"instances.get", get, zone + "instances/{name}", reads, nil, true, f.getInstance},
		{"instances.aggregatedList", get, "aggregated/instances", heavyReads, paged, true, f.listInstances},
		{"zoneOperations.list", get, zone + "operations", operationReads, paged, true, f.listOperations},
		{"zoneOperations.get", get, zone + "operations/{name}", operationReads, nil, false, f.getOperation},
		{"regionOperations.get", get, region + "operations/{name}", operationReads, nil, false, f.getOperation},
		{"machineTypes.get", get, zone + "machineTypes/{name}", reads, nil, false, getMachineType},
		{"images.get", get, "global/images/{name}", reads, nil, false, getImage},
		{"imageFamilyViews.get", get, zone + "imageFamilyViews/{name}", reads, nil, false, getImageFamily},
		{"targetPools.get", get, region + "targetPools/{name}", reads, nil, false, f.getPool},
		{"targetPools.addInstance", post, region + "targetPools/{name}/addInstance", writes, nil, false, f.addToPool},
		{"targetPools.removeInstance", post, region + "targetPools/{name}/removeInstance", writes, nil, false,
			f.removeFromPool},
		{"instanceGroups.insert", post, zone + "instanceGroups", writes, nil, false, f.insertGroup},
		{"instanceGroups.listInstances", post, zone + "instanceGroups/{name}/listInstances", lists, paged, false,
			f.listGroup},
		{"instanceGroups.addInstances", post, zone + "instanceGroups/{name}/addInstances", writes, nil, false,
			f.addToGroup},
		{"instanceGroups.removeInstances", post, zone + "instanceGroups/{name}/removeInstances", writes, nil, false,
			f.removeFromGroup},
		{"regionBackendServices.get", get, region + "backendServices/{name}", reads, nil, false, f.getBackendService},
		{"regionBackendServices.patch", http.MethodPatch, region + "backendServices/{name}", writes, nil, false,
			f.patchBackendService},
	}
}

func (*front) Cloud() cloudsim.Cloud { return cloudsim.GCP }

func (*front) NeedsTLS() bool { return false }

// Env also turns the controller's own identity off, because the search for one
// ends at the metadata service.
func (*front) Env(url, caFile string) map[string]string {
	env := map[string]string{
		"MUSTER_GCP_ENDPOINT":            url,
		"MUSTER_GCP_AUTH_ENDPOINT":       url,
		"MUSTER_GCP_DEFAULT_CREDENTIALS": "off",
	}
	if caFile != "" {
		env["MUSTER_GCP_CA_FILE"] = caFile
	}
	return env
}

func (f *front) serve(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, hr *http.Request) {
		account, ok := f.authenticate(hr)
		if !ok {
			unauthenticated().write(w)
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, hr.Body, maxBody))
		if err != nil {
			refuse(http.StatusBadRequest, "parseError", "The request body could not be read.").write(w)
			return
		}
		r := &request{Request: hr, scope: scopeOf(account, hr), body: body}
		call := cloudsim.Call{
			Account:        account,
			Action:         rt.action,
			Mutating:       rt.bucket == writes,
			ReadsInstances: rt.readsInstances,
			Token:          hr.URL.Query().Get("requestId"),
			Buckets:        []cloudsim.Bucket{rt.bucket},
		}
		f.model.Serve(w, hr, call, func(w http.ResponseWriter, fault cloudsim.FaultKind) {
			reply, refused := f.answer(rt, r, fault)
			if refused != nil {
				refused.write(w)
				return
			}
			w.Header().Set("Content-Type", jsonType)
			_, _ = w.Write(encode(reply))
		})
	}
}

func (f *front) answer(rt route, r *request, fault cloudsim.FaultKind) (proto.Message, *refusal) {
	switch fault {
	case cloudsim.Outage:
		return nil, backendError(f.model.Now())
	case cloudsim.Revoked:
		return nil, unauthenticated()
	case cloudsim.Throttle:
		return nil, rateLimited(rt.bucket, r.project)
	}
	for name := range r.URL.Query() {
		if !slices.Contains(rt.query, name) {
			return nil, refuse(http.StatusBadRequest, "invalidParameter", "Unknown query parameter '%s'.", name)
		}
	}
	if refused := r.check(); refused != nil {
		return nil, refused
	}
	r.blind = fault == cloudsim.EmptyReads
	if rt.bucket == writes {
		f.writing.Lock()
		defer f.writing.Unlock()
	}
	return rt.handle(r)
}

func scopeOf(account cloudsim.Account, r *http.Request) scope {
	if zone := r.PathValue("zone"); zone != "" {
		return zoneScope(account, r.PathValue("project"), zone)
	}
	return scope{account: account, project: r.PathValue("project"), region: r.PathValue("region")}
}

func zoneScope(account cloudsim.Account, project, zone string) scope {
	region := zone[:max(0, strings.LastIndex(zone, "-"))]
	return scope{account: account, project: project, region: region, zone: zone}
}

// path returns the relative name of something in the scope, or of the scope itself.
func (s scope) path(parts ...string) string {
	where := "global"
	if s.zone != "" {
		where = "zones/" + s.zone
	} else if s.region != "" {
		where = "regions/" + s.region
	}
	return strings.Join(append([]string{"projects", s.project, where}, parts...), "/")
}

// linkPrefix starts every link in a reply, whichever endpoint was called.
const linkPrefix = "https://www.googleapis.com/compute/v1/"

func (s scope) link(parts ...string) *string { return new(linkPrefix + s.path(parts...)) }

// relative returns the relative name for a full or partial link.
func (s scope) relative(link string) string {
	link = strings.TrimPrefix(link, linkPrefix)
	if strings.HasPrefix(link, "projects/") {
		return link
	}
	return "projects/" + s.project + "/" + link
}

func encode(m proto.Message) []byte {
	out, _ := protojson.Marshal(m) // every string came through the decoder or from this package
	return out
}
