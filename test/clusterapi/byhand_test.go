//go:build clusterapi

package clusterapi

import (
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"testing"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/test/harness"
)

var byHand = flag.Bool("by-hand", false,
	"keep a cluster with Muster and Cluster API running until Ctrl-C; use with -v -timeout=0 -run=ByHand")

func TestByHand(t *testing.T) {
	if !*byHand {
		t.Skip("it needs -by-hand")
	}
	withMuster(t, func(w *world) {
		set := w.MachineSet(cloudsim.AWS, "workers", 3)
		w.Create(set)
		w.awaitFleet(3, machineAPI)
		interrupted, stop := signal.NotifyContext(t.Context(), os.Interrupt)
		defer stop()
		fmt.Printf(`
In another terminal, try:

  export KUBECONFIG=%[1]s PATH=%[2]s:$PATH
  muster migrate machineset %[3]s -n %[4]s --to cluster-api --with-machines
  kubectl scale machinesets.cluster.x-k8s.io %[3]s -n %[5]s --replicas 5
  muster get machines -n %[4]s
  muster migrate machineset %[3]s -n %[4]s --to machine-api --with-machines

The logs are in %[6]s. Ctrl-C stops everything.
`, w.Dir.Kubeconfig(), filepath.Dir(harness.Binary(t, "muster")), set.Name, w.Namespace, w.twinNamespace, w.Dir.Logs())
		<-interrupted.Done()
		// Ctrl-C reaches Muster and the sandbox too, so nothing is left to check or clean up.
		w.muster.MayExit()
		w.Kill()
		t.SkipNow()
	})
}
