package crash

import (
	"bufio"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/test/harness"
)

// replica is one muster run, with its metrics on.
type replica struct {
	*harness.Muster
	metrics string
}

func (r *run) startReplica(flags []string) replica {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	address := listener.Addr().String()
	_ = listener.Close()
	flags = slices.Concat(musterFlags, flags, []string{"--metrics-bind-address=" + address})
	// The soak measures the heap goal, so the garbage collector must run as shipped.
	muster := r.StartMusterAsShipped(flags...)
	muster.MayExit()
	return replica{muster, address}
}

// usage is what a replica's metrics say of it.
type usage struct {
	leads      bool
	goroutines float64
	// heapGoal follows the live heap, without the saw-tooth of garbage.
	heapGoal float64
}

// usage is zero for a replica that is still starting.
func (r replica) usage() (u usage) {
	client := http.Client{Timeout: 5 * time.Second}
	response, err := client.Get("http://" + r.metrics + "/metrics")
	if err != nil {
		return u
	}
	defer func() { _ = response.Body.Close() }()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		value, _ := strconv.ParseFloat(text, 64)
		switch name {
		case "go_goroutines":
			u.goroutines = value
		case "go_memstats_next_gc_bytes":
			u.heapGoal = value
		case `controller_runtime_max_concurrent_reconciles{controller="machine"}`:
			// Only the leader starts its controllers.
			u.leads = true
		}
	}
	return u
}

func (r *run) leaderUsage() usage {
	for _, replica := range r.replicas {
		if u := replica.usage(); u.leads {
			return u
		}
	}
	return usage{}
}

// requireFlat compares the medians of the second and last quarters, for the first
// is the warm-up.
func requireFlat(t *testing.T, samples []usage) {
	samples = slices.DeleteFunc(samples, func(u usage) bool { return !u.leads })
	quarter := len(samples) / 4
	if quarter == 0 {
		t.Fatalf("%d samples of a leader are too few", len(samples))
	}
	for name, measure := range map[string]func(usage) float64{
		"goroutines":     func(u usage) float64 { return u.goroutines },
		"heap goal, MiB": func(u usage) float64 { return u.heapGoal / (1 << 20) },
	} {
		median := func(of []usage) float64 {
			var values []float64
			for _, u := range of {
				values = append(values, measure(u))
			}
			slices.Sort(values)
			return values[len(values)/2]
		}
		early, late := median(samples[quarter:2*quarter]), median(samples[len(samples)-quarter:])
		t.Logf("%s: %.0f early, %.0f late", name, early, late)
		if late > early*1.25 {
			t.Errorf("%s grew by more than a quarter", name)
		}
	}
}
