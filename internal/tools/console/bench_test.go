package console

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster/muster/test/browsertest"
)

// paintTimes resolves to the milliseconds from the start of the navigation until
// the first view is painted, and until the map has every mark.
const paintTimes = `(async () => {
	const painted = marks => new Promise(done => {
		const look = () => document.querySelectorAll('.map .mark').length >= marks
			? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
		requestAnimationFrame(look);
	});
	return Promise.all([painted(1), painted(5000)]);
})()`

// BenchmarkFirstView opens 5,000 Machines under a budget in a new tab. The console has read the
// cluster, but has yet to word any Machine.
func BenchmarkFirstView(b *testing.B) {
	var objects []client.Object
	for n := range 50 {
		objects = append(objects, newFleet(fmt.Sprint("a-cluster-x7k2p-worker-", n), 100, stopFirst(2))...)
	}
	objects = append(objects, newBudget("all", "10%", ""), newLedger(nil))
	s, browser := serve(b, newFakeCluster(objects...)), browsertest.Start(b)
	var first, whole []float64
	for b.Loop() {
		s.fleet.mu.Lock()
		s.fleet.machines = nil
		s.fleet.mu.Unlock()
		p := browser.Open(b, s.URL())
		times := browsertest.Run(p, chromedp.Evaluate[[]float64](paintTimes, chromedp.EvalAwaitPromise))
		first, whole = append(first, times[0]), append(whole, times[1])
		p.Do(chromedp.Navigate("about:blank"))
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(first), "first-ms")
	b.ReportMetric(slices.Max(first), "worst-first-ms")
	b.ReportMetric(median(whole), "whole-map-ms")
}
