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
	// The lanes limit the tests in place of this flag, which cannot let the slow tests start early.
	_ = flag.Set("test.parallel", "1000")
	harness.Main(m)
}

// A lane limits how many tests run at once. It holds one element for each running test.
type lane chan struct{}

// The tests mostly wait, so several can run on each core. Twice as many would starve the shared
// sandbox: its kubelets would fall silent, and leaders would lose their Leases.
var (
	ordinary = make(lane, min(testsPerCore()*runtime.GOMAXPROCS(0), 16))
	// slow is for tests that wait for half a minute or more, and use little CPU time. In a lane of
	// their own they start early, and their waits overlap the other tests' work.
	slow = make(lane, min(2*runtime.GOMAXPROCS(0), 8))
)

// testsPerCore is lower with MUSTER_TEST_LONG, because the long crash test then shares the cores.
func testsPerCore() int {
	if testenv.Long() {
		return 3
	}
	return 4
}

// enter makes a test parallel, and waits until the lane has room. The duration that go test
// reports includes this wait.
func (l lane) enter(t *testing.T) {
	t.Parallel()
	l <- struct{}{}
	t.Cleanup(func() { <-l })
}

// world is one test's tenant of a sandbox.
type world struct {
	*harness.Tenant
	t *testing.T
}

// newWorld returns a tenant of the shared sandbox.
func newWorld(t *testing.T) world {
	t.Helper()
	ordinary.enter(t)
	return world{harness.Shared(t).Tenant(t), t}
}

// newSlowWorld is newWorld for a test that belongs in the slow lane.
func newSlowWorld(t *testing.T) world {
	t.Helper()
	slow.enter(t)
	return world{harness.Shared(t).Tenant(t), t}
}

// newPrivateWorld returns the only tenant of a new sandbox, for a test that would disturb other tenants.
func newPrivateWorld(t *testing.T, flags ...string) world {
	t.Helper()
	ordinary.enter(t)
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
