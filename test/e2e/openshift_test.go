package e2e

import (
	"path/filepath"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/control"
	"github.com/muster/muster/test/testenv"
)

func TestWorksUnderOpenShiftsOwnCRDs(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testenv.ModuleDir(t, "github.com/openshift/api"), "machine", "v1beta1",
		"zz_generated.crd-manifests")
	for featureSet, authority := range map[string]machinev1.MachineAuthority{
		"Default":              "",
		"TechPreviewNoUpgrade": machinev1.MachineAuthorityMachineAPI,
	} {
		t.Run(featureSet, func(t *testing.T) {
			var flags []string
			for _, kind := range []string{"machines-" + featureSet, "machinesets-" + featureSet,
				"machinehealthchecks"} {
				flags = append(flags, "--crds", filepath.Join(dir, "0000_10_machine-api_01_"+kind+".crd.yaml"))
			}
			w := newPrivateWorld(t, flags...)
			w.removePolicyCRD()
			w.StartMuster()
			set := w.MachineSet(cloudsim.AWS, "set", 2)
			w.Create(set)
			w.awaitReplicas(set, 2, 2)
			m := &w.AwaitRunning(2)[0]
			if m.Status.AuthoritativeAPI != authority || set.Status.AuthoritativeAPI != authority {
				t.Errorf("the Machine's authority is %q and the set's %q", m.Status.AuthoritativeAPI,
					set.Status.AuthoritativeAPI)
			}

			w.Act(control.Terminate, w.Instance(m.Name))
			w.AwaitPhase(m, machinev1.PhaseFailed)
			w.scale(set, 0)
			w.awaitCount(0)
			w.requireLaunches(2)
			w.requireNothingLeft()

			w.policyCRDMayComeLater(set)
		})
	}
}
