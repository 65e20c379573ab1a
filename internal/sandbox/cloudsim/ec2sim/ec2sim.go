// Package ec2sim simulates EC2, Elastic Load Balancing and STS on the shared cloud model, all at one
// endpoint, so that the real AWS SDK can call it. Start with api.go, which lists the actions.
//
// Every account and region has whatever image, subnet, security group, key,
// profile, reservation, supplied host or load balancer a request names, unless
// the name contains "missing". A subnet whose name ends in a zone is in that
// zone, and one named by an ID from elsewhere is in zone "a". A network load
// balancer has two target groups, one of instances and one of addresses. An image whose ID contains
// "data" defines a second volume. A launch fails late if its KMS key is "missing" or not permitted, or
// if its root volume is smaller than the image.
//
// Where EC2 guarantees little, the simulator behaves in the least helpful way allowed: an instance loses
// its tags the moment it is terminated, a pending instance shows no volumes, a page may be empty without
// being the last, and the order within an answer varies.
package ec2sim

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// maxRequest is far above the largest valid request.
const maxRequest = 1 << 20

type simulator struct {
	model *cloudsim.Model
	// writes makes each mutating action atomic, so that two requests with one client token cannot both
	// launch.
	writes   sync.Mutex
	xmlCache cloudsim.EncodingCache[encodedInstance]
	// describes counts the reads of instances, of which every other one is answered backward.
	describes atomic.Uint64
}

// New returns the AWS simulator of a model.
func New(model *cloudsim.Model) cloudsim.Simulator { return &simulator{model: model} }

func (*simulator) Cloud() cloudsim.Cloud { return cloudsim.AWS }

func (*simulator) NeedsTLS() bool { return false }

// Env also replaces the controller's own identity with the default account's, so that a Machine without a
// Secret never uses the user's real credentials.
func (sim *simulator) Env(url, caFile string) map[string]string {
	own := sim.keys(longTermPrefix, cloudsim.DefaultAccount)
	return map[string]string{
		"AWS_ENDPOINT_URL":                           url,
		"AWS_ENDPOINT_URL_EC2":                       "",
		"AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING":    "",
		"AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING_V2": "",
		"AWS_ENDPOINT_URL_STS":                       "",
		"AWS_CA_BUNDLE":                              caFile,
		"AWS_EC2_METADATA_DISABLED":                  "true",
		"AWS_ACCESS_KEY_ID":                          own.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY":                      own.SecretAccessKey,
		"AWS_SESSION_TOKEN":                          "",
		"AWS_PROFILE":                                "",
		"AWS_CONFIG_FILE":                            os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE":                os.DevNull,
	}
}

func (sim *simulator) Credentials(account string) map[string][]byte {
	keys := sim.keys(longTermPrefix, account)
	return map[string][]byte{
		"aws_access_key_id":     []byte(keys.AccessKeyID),
		"aws_secret_access_key": []byte(keys.SecretAccessKey),
	}
}

func (sim *simulator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, form, err := readForm(w, r)
	if err != nil {
		ec2API.fail(w, refuse("MalformedQueryString", "The query string contains a syntax error."))
		return
	}
	api, ok := apis[form.Get("Version")]
	if !ok {
		ec2API.fail(w, refuse("NoSuchVersion", "The requested version (%s) does not exist", form.Get("Version")))
		return
	}
	name := form.Get("Action")
	act, ok := api.actions[name]
	if !ok {
		api.fail(w, refuse("InvalidAction", "The action %s is not valid for this web service.", name))
		return
	}
	where, ok := sim.authenticate(r, body, form, api)
	if !ok {
		api.fail(w, api.rejected)
		return
	}
	where.dryRun = api.takeDryRun(name, form)
	call := cloudsim.Call{
		Account:        where.account,
		Action:         name,
		Mutating:       act.mutating && !where.dryRun,
		DryRun:         where.dryRun,
		ReadsInstances: name == "DescribeInstances",
		Buckets:        api.buckets(where.name, name, form),
	}
	if name == "RunInstances" {
		call.Token = form.Get("ClientToken")
	}
	sim.model.Serve(w, r, call, func(w http.ResponseWriter, fault cloudsim.FaultKind) {
		refusal := api.refusalFor(fault)
		if refusal == nil {
			refusal = api.authorize(where, name, form)
		}
		// A dry run of RunInstances goes on to check its parameters.
		if refusal == nil && where.dryRun && name != "RunInstances" {
			refusal = errDryRun
		}
		if refusal != nil {
			api.fail(w, refusal)
			return
		}
		where.emptyReads = fault == cloudsim.EmptyReads
		where.backward = call.ReadsInstances && sim.describes.Add(1)%2 == 0
		where.xmlCache = &sim.xmlCache
		reply, refusal := sim.run(act, where, form)
		if refusal != nil {
			api.fail(w, refusal)
			return
		}
		api.reply(w, name, reply)
	})
}

func (sim *simulator) run(act action, where region, form url.Values) (any, *apiError) {
	if act.mutating {
		sim.writes.Lock()
		defer sim.writes.Unlock()
	}
	return act.run(where, form)
}

func readForm(w http.ResponseWriter, r *http.Request) ([]byte, url.Values, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err != nil {
		return nil, nil, err
	}
	form, err := url.ParseQuery(string(body))
	return body, form, err
}
