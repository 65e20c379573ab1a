package gcesim

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// BenchmarkListAFleet is what one poll of 5,000 instances costs the sandbox.
func BenchmarkListAFleet(b *testing.B) {
	model := cloudsim.New(cloudsim.Config{}, "key")
	var where scope
	for n := range 5000 {
		i, err := LaunchAsOriginal(model, "a", "sandbox", fmt.Sprint("worker-", n))
		if err != nil {
			b.Fatal(err)
		}
		where = scopeOfInstance(i)
	}
	f, _ := New(model).(*simulator)
	for b.Loop() {
		for token, more := "", true; more; more = token != "" {
			page, refused := f.listInstances(&request{Request: httptest.NewRequest(http.MethodGet, "/?pageToken="+token,
				nil), scope: where})
			if refused != nil {
				b.Fatal(refused)
			}
			encode(page)
			token = page.(*computepb.InstanceAggregatedList).GetNextPageToken()
		}
	}
}
