package conformance

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/cloud/sdkutil"
	"github.com/muster/muster/internal/sandbox/cloudsim"
)

type toySpec struct {
	metav1.TypeMeta `json:",inline"`
	Region          string `json:"region"`
	Size            *int32 `json:"size,omitempty"`
	Refused         bool   `json:"refused"`
	Warned          string `json:"warned"`
	Dropped         string `json:"dropped"`
	Disks           []*struct {
		Name  string            `json:"name"`
		Speed int               `json:"speed"`
		Notes map[string]string `json:"notes"`
	} `json:"disks"`
}

// toy is just enough of a cloud to launch. It drops two fields.
type toy struct {
	cloud.Provider
	cloud.Account
	url string
}

func (toy) Traits() cloud.Traits { return cloud.Traits{Name: "toy", SpecKind: "Toy"} }

func (toy) Parse(m cloud.Machine) (cloud.Spec, error) {
	spec, found := cloud.Read[toySpec](m.ProviderSpec)
	err := found.Err()
	parsed := cloud.Spec{Scope: spec.Region}
	if spec.Warned != "" {
		parsed.Warnings = []string{"warned has no effect"}
	}
	if spec.Refused {
		err = cloud.InvalidField("refused", "not supported")
	}
	for _, disk := range spec.Disks {
		if disk.Name == "" {
			err = cloud.InvalidField("disks[].name", "required")
		}
	}
	return parsed, err
}

func (c toy) Connect(context.Context, cloud.Access) (cloud.Account, error) { return c, nil }

func (toy) Resolve(context.Context, cloud.Machine) (json.RawMessage, error) { return nil, nil }

func (c toy) Launch(ctx context.Context, r cloud.Request) (cloud.Instance, error) {
	spec, _ := cloud.Read[toySpec](r.Machine.ProviderSpec)
	spec.Dropped = ""
	for _, disk := range spec.Disks {
		disk.Notes = nil
	}
	body, _ := json.Marshal(spec)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, c.url, strings.NewReader(string(body)))
	request.Header.Set("Authorization", "toy")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return cloud.Instance{}, sdkutil.TransportError("launch", err)
	}
	_ = response.Body.Close()
	return cloud.Instance{ID: "1"}, nil
}

type toyFront struct{ http.Handler }

func (toyFront) Cloud() cloudsim.Cloud                { return "toy" }
func (toyFront) NeedsTLS() bool                       { return false }
func (toyFront) Env(url, _ string) map[string]string  { return map[string]string{"URL": url} }
func (toyFront) Credentials(string) map[string][]byte { return nil }

func TestTheWalkFindsDroppedFields(t *testing.T) {
	s := Subject{
		Provider:  func(getenv cloud.Getenv) cloud.Provider { return toy{url: getenv("URL")} },
		Simulator: func(*cloudsim.Model) cloudsim.Simulator { return toyFront{http.NotFoundHandler()} },
		Plain:     "region: north", Rich: "size: 2", Spot: "size: 1",
	}
	for name, c := range map[string]struct{ more, want []string }{
		"a refusal of another field is no effect": {nil, []string{"dropped", "disks[].speed", "disks[].notes"}},
		"a further spec shows more":               {[]string{"disks: [{name: a}]"}, []string{"dropped", "disks[].notes"}},
	} {
		if diff := cmp.Diff(c.want, unseenFields(t, s, reflect.TypeFor[toySpec](), c.more)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTheTableHoldsExactlyTheUnseenFields(t *testing.T) {
	f := Fields{Unseen: map[string]string{"excused": "a reason", "stale": "a reason", "unexplained": ""}}
	var got []string
	for _, problem := range f.disagreements([]string{"excused", "dropped", "unexplained"}) {
		got = append(got, strings.Fields(problem)[0])
	}
	if diff := cmp.Diff([]string{"dropped", "unexplained", "stale"}, got); diff != "" {
		t.Errorf("fields with a problem (-want +got):\n%s", diff)
	}
}

func TestManifestsAreReadFromEveryLayout(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"NOTES.md":  "not: [a manifest",
		"list.json": `{"items": [{"metadata": {"name": "listed"}, "spec": {"providerSpec": {"value": {"kind": "Toy"}}}}]}`,
		"many.yaml": `---
metadata: {name: set}
spec:
  template:
    metadata:
      labels: {machine.openshift.io/cluster-api-cluster: prod}
    spec: {providerSpec: {value: {kind: Toy}}}
---
kind: MachineAutoscaler
---
metadata: {name: elsewhere}
spec: {providerSpec: {value: {kind: Other}}}
`,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	var got []string
	for _, m := range readManifests(t, dir, toy{}) {
		got = append(got, m.File+" "+m.Machine.Name+" "+m.Machine.ClusterID)
	}
	if diff := cmp.Diff([]string{"list.json listed ", "many.yaml set prod"}, got); diff != "" {
		t.Errorf("manifests (-want +got):\n%s", diff)
	}
}

func TestTheCorpusCoversEveryCloud(t *testing.T) {
	for _, p := range providers.All(os.Getenv) {
		for _, m := range Corpus(t, p) {
			if m.Machine.Name == "" || m.Machine.ClusterID == "" {
				t.Errorf("%s gave a Machine without a name or a cluster: %+v", m.File, m.Machine)
			}
			t.Log(m.File, m.Machine.Name)
		}
	}
}
