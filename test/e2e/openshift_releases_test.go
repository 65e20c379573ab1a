package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/mapi/conditions"
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

// A release is the version of openshift/api that one of OpenShift's branches of machine-api-operator requires.
type release struct {
	name, version, sum string
	// crds are the files, below machine/v1beta1, of the Default feature set's CRDs.
	crds []string
	// setConditions is false if the CRD prunes a MachineSet's conditions.
	setConditions bool
}

var defaultCRDs = []string{
	"zz_generated.crd-manifests/0000_10_machine-api_01_machines-Default.crd.yaml",
	"zz_generated.crd-manifests/0000_10_machine-api_01_machinesets-Default.crd.yaml",
	"zz_generated.crd-manifests/0000_10_machine-api_01_machinehealthchecks.crd.yaml",
}

// releases are the first whose openshift/api has the Machine API, the oldest that Muster is written for, and the
// newest. The branches from 4.23 to 5.2 require the same version.
var releases = []release{
	{
		"4.10", "v0.0.0-20220119132100-58db72a40994", "h1:TVbq0C9TBAjoy8OkFrSdA7BS1Ej7FsJKkUfs7LcHYgg=",
		[]string{"0000_10_machine.crd.yaml", "0000_10_machineset.crd.yaml", "0000_10_machinehealthcheck.yaml"}, false,
	},
	{
		"4.18",
		"v0.0.0-20241118215836-09b63162bb15",
		"h1:5bt8CBbXv1iSmBNCBXugsIT04NgHFCSkM1mOyuE8s2Q=",
		defaultCRDs,
		true,
	},
	{
		"4.23",
		"v0.0.0-20260715165912-72066cc9718b",
		"h1:gN3SihCYEwoIksD+f24wHhwiEgvaV0RxNjgmkDvBBeg=",
		defaultCRDs,
		true,
	},
}

// pinnedModule returns the directory, in Go's module cache, of a module@version that must have the checksum.
func pinnedModule(t *testing.T, module, sum string) string {
	t.Helper()
	download := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", module)
	// Outside Muster's module, the download leaves go.sum alone.
	download.Dir = t.TempDir()
	out, err := download.Output()
	var got struct{ Dir, Sum string }
	if err != nil || json.Unmarshal(out, &got) != nil {
		testenv.Missing(t, fmt.Sprintf("%s cannot be downloaded: %v\n%s", module, err, out))
	}
	if got.Sum != sum {
		t.Fatalf("%s has the checksum %s, want %s", module, got.Sum, sum)
	}
	return got.Dir
}

// crdFlags returns the sandbox's flags for the release's CRDs.
func (r release) crdFlags(t *testing.T) (flags []string) {
	t.Helper()
	dir := pinnedModule(t, "github.com/openshift/api@"+r.version, r.sum)
	for _, file := range r.crds {
		flags = append(flags, "--crds", filepath.Join(dir, "machine", "v1beta1", file))
	}
	return flags
}

// A writeLog has a controller's requests that may change something. A write that the API server prunes to nothing
// changes no resourceVersion, so only the request shows it.
type writeLog struct {
	mu     sync.Mutex
	writes []string
}

// logWrites returns a log, and the flag that makes a controller fill it.
func (w world) logWrites() (_ *writeLog, flag string) {
	log := &writeLog{}
	return log, w.Proxy(func(forward *httputil.ReverseProxy) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				log.mu.Lock()
				log.writes = append(log.writes, r.Method+" "+r.URL.Path)
				log.mu.Unlock()
			}
			forward.ServeHTTP(rw, r)
		}
	})
}

// take empties the log, and returns an error that lists what was in it.
func (l *writeLog) take() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	writes := l.writes
	if l.writes = nil; len(writes) > 0 {
		return fmt.Errorf("it sent %s", strings.Join(writes, ", "))
	}
	return nil
}

// awaitQuiet waits until the controller has written nothing for longer than any delay between its passes, although
// changes to a Node bring passes all the while.
func (w world) awaitQuiet(log *writeLog, node string) {
	w.t.Helper()
	since, last := time.Now(), error(nil)
	w.Eventually("the controller to write nothing", func() error {
		w.annotate(harness.Node(node), "example.com/touched", time.Now().String())
		if err := log.take(); err != nil {
			since, last = time.Now(), err
		}
		if time.Since(since) < 3*time.Second {
			return fmt.Errorf("it is not quiet: %w", last)
		}
		return nil
	})
}

// clusterAPIRefusal returns what muster run --cluster-api says as it exits.
func (w world) clusterAPIRefusal(flags ...string) string {
	w.t.Helper()
	// With the sandbox's environment, even a controller that does start reaches only the simulators.
	args := []string{
		"-c", `. "$0" && exec "$@"`, w.Dir.Env(), harness.Binary(w.t, "muster"),
		"run", "--cluster-api", "-n", w.Namespace, "--metrics-bind-address=0", "--health-addr=0",
	}
	return harness.Refusal(w.t, w.Command(w.t, "/bin/sh", append(args, flags...)...))
}

func TestAFleetsLifeUnderEachReleasesCRDs(t *testing.T) {
	t.Parallel()
	for _, r := range releases {
		t.Run(r.name, func(t *testing.T) {
			w := newPrivateWorld(t, r.crdFlags(t)...)
			set := w.MachineSet(cloudsim.AWS, "set", 1)
			adopted := w.Machine(cloudsim.AWS, "adopted")
			adopted.Labels = set.Spec.Template.Labels
			adopted.Spec.ProviderID = new(w.LaunchAsOriginal(cloudsim.AWS, adopted.Name).ProviderID)
			w.Create(adopted, set)

			log, viaLog := w.logWrites()
			w.cliSaid(w.clusterAPIRefusal(viaLog), "--cluster-api", "Machine.machine.openshift.io lacks",
				"spec.authoritativeAPI", "status.synchronizedAPI")
			w.must(log.take())

			w.StartMuster(viaLog)
			w.awaitReplicas(set, 1, 1)
			w.requireLaunches(1)

			w.scale(set, 2)
			w.awaitReplicas(set, 2, 2)

			check := w.healthCheck("all", 0)
			w.Create(check)
			w.awaitHealthy(check, 2, 2)
			w.Get(adopted)
			w.setSick(adopted, corev1.ConditionTrue, time.Second)
			w.AwaitGone(adopted)

			g := w.govern(cloudsim.AWS, set, rolling())
			g.settle()
			newType := catalogueOf[cloudsim.AWS].types[1]
			w.setType(cloudsim.AWS, set, newType)
			members := g.settle()
			if slices.ContainsFunc(w.LiveInstances(), func(i cloudsim.Instance) bool { return i.Type != newType }) {
				t.Errorf("after the rollout, the instances are %+v", w.LiveInstances())
			}

			if r.setConditions {
				w.Await(set, "to have a valid template", func() bool {
					return conditions.Get(
						set.Status.Conditions,
						conditions.TemplateValid,
					).Status == corev1.ConditionTrue
				})
			}
			w.awaitQuiet(log, members[0].Status.NodeRef.Name)

			w.Delete(set)
			w.awaitCount(0)
			w.requireLaunches(5)
			w.requireNothingLeft()
		})
	}
}
