package e2e

import (
	"flag"
	"runtime"
	"testing"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
	"github.com/muster/muster/test/testenv"
)

func TestMain(m *testing.M) {
	// The channel turns limits the tests in place of this flag, which cannot let the slow tests start first.
	_ = flag.Set("test.parallel", "1000")
	harness.Main(m)
}

// turns has one element for each test that is running, apart from the slow ones. The tests mostly wait,
// so several can run on each core. Too many would starve the sandbox, whose kubelets would then fall silent.
var turns = make(chan struct{}, min(6*runtime.GOMAXPROCS(0), 24))

// takeTurn makes a test parallel, and waits until there is room for the test. The duration that
// go test reports includes this wait.
func takeTurn(t *testing.T) {
	t.Parallel()
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
}

// world is one test's tenant of a sandbox.
type world struct {
	*harness.Tenant
	t *testing.T
}

// newWorld returns a tenant of the shared sandbox.
func newWorld(t *testing.T) world {
	t.Helper()
	takeTurn(t)
	return world{harness.Shared(t).Tenant(t), t}
}

// newSlowWorld is newWorld for a test that waits for half a minute or more, and uses little CPU time.
// Such a test starts at once, so that its waits overlap the other tests' work.
func newSlowWorld(t *testing.T) world {
	t.Helper()
	t.Parallel()
	return world{harness.Shared(t).Tenant(t), t}
}

// newPrivateWorld returns the only tenant of a new sandbox, for a test that changes what all tenants share.
func newPrivateWorld(t *testing.T, flags ...string) world {
	t.Helper()
	takeTurn(t)
	return world{harness.New(t, flags...).Tenant(t), t}
}

// onEachCloud runs a story in which the cloud matters: the story depends on the cloud's SDK, providerSpec,
// errors, states, side resources or tokens.
func onEachCloud(t *testing.T, story func(w world, cloud cloudsim.Cloud)) {
	onClouds(t, harness.Clouds, newWorld, story)
}

// onOneCloud runs a story about code that is the same for every cloud. Such stories are spread over the
// three clouds. With MUSTER_TEST_LONG they run on each cloud, in case a cloud matters after all.
func onOneCloud(t *testing.T, usual cloudsim.Cloud, story func(w world, cloud cloudsim.Cloud)) {
	clouds := []cloudsim.Cloud{usual}
	if testenv.Long() {
		clouds = harness.Clouds
	}
	onClouds(t, clouds, newWorld, story)
}

func onClouds(t *testing.T, clouds []cloudsim.Cloud, start func(*testing.T) world, story func(world, cloudsim.Cloud)) {
	t.Parallel()
	for _, cloud := range clouds {
		t.Run(string(cloud), func(t *testing.T) { story(start(t), cloud) })
	}
}
