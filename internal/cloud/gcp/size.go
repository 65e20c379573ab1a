package gcp

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cloud"
)

// armSeries are the arm64 machine series. The list is needed for machine types that do not state their
// architecture.
var armSeries = []string{"t2a", "c4a", "n4a", "a4x"}

func (a *account) InstanceSize(ctx context.Context, m cloud.Machine) (cloud.InstanceSize, error) {
	s, err := decode(m)
	s.checkSize()
	if err := cmp.Or(err, s.found.Err()); err != nil {
		return cloud.InstanceSize{}, err
	}
	t, err := a.machineType(ctx, s)
	if err != nil {
		return cloud.InstanceSize{}, err
	}
	var builtIn int32
	var gpuType string
	for _, gpus := range t.GetAccelerators() {
		builtIn += gpus.GetGuestAcceleratorCount()
		gpuType = gpus.GetGuestAcceleratorType()
	}
	if len(s.GPUs) > 0 {
		gpuType = s.GPUs[0].Type
	}
	size := cloud.InstanceSize{
		VCPUs:     int64(t.GetGuestCpus()),
		MemoryMiB: int64(t.GetMemoryMb()),
		GPUs:      int64(cmp.Or(s.gpuCount(), builtIn)),
		Arch:      "amd64",
	}
	if strings.HasPrefix(path.Base(gpuType), "nvidia-") {
		size.GPUResource = cloud.NVIDIAGPU
	}
	if t.GetArchitecture() == "ARM64" || slices.Contains(armSeries, s.series()) {
		size.Arch = "arm64"
	}
	return size, nil
}
