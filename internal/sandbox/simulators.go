package sandbox

import (
	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/armsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/ec2sim"
	"github.com/muster/muster/internal/sandbox/cloudsim/gcesim"
	"github.com/muster/muster/internal/sandbox/control"
)

// fronts returns the simulated clouds. Each has an example named after it.
func fronts(model *cloudsim.Model) []control.Front {
	return []control.Front{
		{Front: ec2sim.New(model), LaunchAsOriginal: launchOnAWS},
		{Front: armsim.New(model), LaunchAsOriginal: launchOnAzure},
		{Front: gcesim.New(model), LaunchAsOriginal: gcesim.LaunchAsOriginal},
	}
}

func launchOnAWS(model *cloudsim.Model, account, clusterID, name string) (cloudsim.Instance, error) {
	return ec2sim.LaunchOriginal(model, ec2sim.Original{Name: name, ClusterID: clusterID, Account: account})
}

// launchOnAzure uses the resource group that the installer, and so the example,
// names after the cluster.
func launchOnAzure(model *cloudsim.Model, account, clusterID, name string) (cloudsim.Instance, error) {
	return armsim.LaunchOriginal(model,
		armsim.Original{Name: name, ClusterID: clusterID, Account: account, Group: clusterID + "-rg"})
}
