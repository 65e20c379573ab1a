package armsim

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"regexp"
	"testing"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// BenchmarkListAFleet is what one poll of 5,000 VMs costs the sandbox.
func BenchmarkListAFleet(b *testing.B) {
	model := cloudsim.New(cloudsim.Config{}, "key")
	for n := range 5000 {
		if _, err := LaunchOriginal(model,
			Original{Name: fmt.Sprint("worker-", n), ClusterID: "c", Account: "a", Group: "g"}); err != nil {
			b.Fatal(err)
		}
	}
	f, _ := New(model).(*simulator)
	skipToken := regexp.MustCompile(`skiptoken=([^"\\]*)`)
	lists := map[string]func(*simulator, *request) *reply{"VMs": (*simulator).listVMs, "NICs": (*simulator).listNICs}
	for name, list := range lists {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for next := []string{"", ""}; next != nil; {
					w := httptest.NewRecorder()
					list(f, &request{account: account("a"), url: url.URL{RawQuery: "$skiptoken=" + next[1]}}).write(w)
					body := w.Body.String()
					next = skipToken.FindStringSubmatch(body[max(0, len(body)-1000):])
				}
			}
		})
	}
}
