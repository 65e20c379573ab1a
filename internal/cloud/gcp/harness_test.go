package gcp_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/go-cmp/cmp"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/gcp"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/gcesim"
	"github.com/muster/muster/test/conformance"
)

const (
	zone     = "us-central1-a"
	userData = `{"ignition":{}}`
)

var sandbox = cloudsim.Account{Cloud: cloudsim.GCP, Name: cloudsim.DefaultAccount}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// specWith returns the shipped example's providerSpec with some top-level fields replaced.
func specWith(t *testing.T, fields string) string {
	t.Helper()
	example, err := os.ReadFile("../../../examples/gcp.yaml")
	must(t, err)
	var set machinev1.MachineSet
	must(t, yaml.UnmarshalStrict(example, &set))
	var spec, overlay map[string]json.RawMessage
	must(t, json.Unmarshal(set.Spec.Template.Spec.ProviderSpec.Value.Raw, &spec))
	must(t, yaml.Unmarshal([]byte(fields), &overlay))
	maps.Copy(spec, overlay)
	out, err := json.Marshal(spec)
	must(t, err)
	return string(out)
}

// An answer replies in the simulator's place, or returns false to let it reply.
type answer func(http.ResponseWriter, *http.Request) bool

// scripted is the simulator, except for replies that no fault of the model gives.
type scripted struct {
	cloudsim.Simulator
	answer atomic.Pointer[answer]
}

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if a := s.answer.Load(); a == nil || !(*a)(w, r) {
		s.Simulator.ServeHTTP(w, r)
	}
}

type world struct {
	*conformance.World
	t *testing.T
}

func newWorld(t *testing.T) world {
	t.Helper()
	t.Parallel()
	return world{conformance.NewWorld(t, conformance.Subject{
		Provider:  gcp.New,
		Simulator: func(m *cloudsim.Model) cloudsim.Simulator { return &scripted{Simulator: gcesim.New(m)} },
	}), t}
}

func (w world) script(a answer) { w.Simulator.(*scripted).answer.Store(&a) }

func (w world) unscript() { w.Simulator.(*scripted).answer.Store(nil) }

// reply answers every request whose method and path match "METHOD suffix".
func (w world) reply(route string, status int, body string) {
	method, suffix, _ := strings.Cut(route, " ")
	w.script(func(rw http.ResponseWriter, r *http.Request) bool {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, suffix) {
			return false
		}
		rw.WriteHeader(status)
		_, _ = rw.Write([]byte(body))
		return true
	})
}

func (w world) machine(name, fields string) cloud.Machine {
	w.t.Helper()
	return w.Machine(name, specWith(w.t, fields))
}

// connect returns a new Account, as a restarted controller has.
func (w world) connect() cloud.Account {
	w.t.Helper()
	return w.connectTo("")
}

func (w world) connectTo(project string) cloud.Account {
	w.t.Helper()
	a, err := w.Provider.Connect(w.t.Context(), w.Access(cloudsim.DefaultAccount, cloud.Spec{Scope: project}))
	must(w.t, err)
	return a
}

func (w world) request(m cloud.Machine) cloud.Request {
	w.t.Helper()
	choices, err := w.connect().Resolve(w.t.Context(), m)
	must(w.t, err)
	return cloud.Request{Machine: m, Token: w.Token(), Choices: choices, UserData: []byte(userData)}
}

// launch returns the first error on the way from a spec to an instance.
func (w world) launch(m cloud.Machine, data string) (cloud.Instance, error) {
	w.t.Helper()
	spec, err := w.Provider.Parse(m)
	if err != nil {
		return cloud.Instance{}, err
	}
	a := w.connectTo(spec.Scope)
	choices, err := a.Resolve(w.t.Context(), m)
	if err != nil {
		return cloud.Instance{}, err
	}
	return a.Launch(w.t.Context(),
		cloud.Request{Machine: m, Token: w.Token(), Choices: choices, UserData: []byte(data)})
}

func (w world) running(m cloud.Machine) cloud.Instance {
	w.t.Helper()
	i, err := w.launch(m, userData)
	must(w.t, err)
	w.Advance(conformance.Step)
	return w.one(refByID(i))
}

func refByID(i cloud.Instance) cloud.Ref { return cloud.Ref{ID: i.ID, Name: i.Name, Place: i.Place} }

func refByToken(r cloud.Request) cloud.Ref {
	return cloud.Ref{Token: r.Token, Name: r.Machine.Name, Place: zone}
}

// one returns the instance that a restarted controller finds for the ref.
func (w world) one(ref cloud.Ref) cloud.Instance {
	w.t.Helper()
	found, err := w.connect().Lookup(w.t.Context(), []cloud.Ref{ref})
	must(w.t, err)
	for _, i := range found {
		if ref.Matches(i) {
			return i
		}
	}
	w.t.Fatalf("Lookup(%+v) found only %+v", ref, found)
	return cloud.Instance{}
}

// inserted returns what the cloud was asked for.
func (w world) inserted(i cloud.Instance) *computepb.Instance {
	w.t.Helper()
	truth, ok := w.Model.Instance(i.ID)
	if !ok {
		w.t.Fatalf("the cloud has no instance %s", i.ID)
	}
	return gcesim.Inserted(truth)
}

func (w world) count(action string) int {
	return len(w.Model.Calls(func(c cloudsim.Call) bool { return c.Action == action }))
}

// resources returns the IDs of the model's resources of one kind.
func (w world) resources(kind string) []string {
	var ids []string
	for _, r := range w.Model.Resources(func(r cloudsim.Resource) bool { return r.Kind == kind }) {
		ids = append(ids, r.ID)
	}
	return ids
}

func wantError(t *testing.T, err error, class cloud.Class, parts ...string) {
	t.Helper()
	if err == nil || cloud.Classify(err).Class != class {
		t.Fatalf("got %+v, want an error of class %s", cloud.Classify(err), class)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// instanceFrom reads the API's JSON, written as YAML.
func instanceFrom(t *testing.T, text string) *computepb.Instance {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	must(t, err)
	i := &computepb.Instance{}
	must(t, protojson.Unmarshal(data, i))
	return i
}
