package sandbox

import (
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/ec2sim"
	"github.com/muster/muster/internal/sandbox/cloudsim/gcesim"
	"github.com/muster/muster/internal/sandbox/control"
)

// simulators returns the simulator of each cloud. Each cloud must have a file in examples/ that is named after
// it.
func simulators(model *cloudsim.Model) []control.Simulator {
	return []control.Simulator{
		{Simulator: ec2sim.New(model), LaunchAsOriginal: launchOnAWS},
		{Simulator: armsim.New(model), LaunchAsOriginal: launchOnAzure},
		{Simulator: gcesim.New(model), LaunchAsOriginal: gcesim.LaunchAsOriginal},
	}
}

func launchOnAWS(model *cloudsim.Model, account, clusterID, name string) (cloudsim.Instance, error) {
	return ec2sim.LaunchOriginal(model, ec2sim.Original{Name: name, ClusterID: clusterID, Account: account})
}

// launchOnAzure launches in the resource group "<clusterID>-rg". OpenShift's installer names the group in
// that way, and so does the example.
func launchOnAzure(model *cloudsim.Model, account, clusterID, name string) (cloudsim.Instance, error) {
	return armsim.LaunchOriginal(model,
		armsim.Original{Name: name, ClusterID: clusterID, Account: account, Group: clusterID + "-rg"})
}
