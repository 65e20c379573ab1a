package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

func (a *account) InstanceSize(ctx context.Context, m cloud.Machine) (cloud.InstanceSize, error) {
	// Errors elsewhere in the spec do not change the size of its instance type.
	c, err := parse(m)
	if c.InstanceType == "" {
		return cloud.InstanceSize{}, err
	}
	return a.sizes.Load(ctx, c.InstanceType, func() (cloud.InstanceSize, error) {
		in := &ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{types.InstanceType(c.InstanceType)}}
		out, err := call(ctx, a, a.ec2.DescribeInstanceTypes, in)
		if err != nil {
			return cloud.InstanceSize{}, blame("instanceType", err)
		}
		if len(out.InstanceTypes) == 0 {
			return cloud.InstanceSize{}, sdkutil.BlockedField("instanceType", "region %s does not offer %s", a.region,
				c.InstanceType)
		}
		return sizeOf(out.InstanceTypes[0]), nil
	})
}

// gpuResources is keyed by EC2's name for a GPU's manufacturer.
var gpuResources = map[string]string{"NVIDIA": cloud.NVIDIAGPU, "AMD": cloud.AMDGPU}

func sizeOf(info types.InstanceTypeInfo) cloud.InstanceSize {
	size := cloud.InstanceSize{
		VCPUs:     int64(value(value(info.VCpuInfo).DefaultVCpus)),
		MemoryMiB: value(value(info.MemoryInfo).SizeInMiB),
		Arch:      "amd64",
	}
	for _, gpu := range value(info.GpuInfo).Gpus {
		size.GPUs += int64(value(gpu.Count))
		size.GPUResource = gpuResources[value(gpu.Manufacturer)]
	}
	for _, arch := range value(info.ProcessorInfo).SupportedArchitectures {
		if arch == types.ArchitectureTypeArm64 || arch == types.ArchitectureTypeArm64Mac {
			size.Arch = "arm64"
		}
	}
	return size
}
