package ec2sim

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
)

const (
	maxUserData    = 16 << 10
	maxClientToken = 64
)

// runInput is the part of RunInstances that the simulator knows.
type runInput struct {
	ClientToken        string
	MinCount, MaxCount int
	ImageID            string
	InstanceType       string
	KeyName            *string
	UserData           string
	IamInstanceProfile struct{ Name, ARN string }
	TagSpecification   []tagSpecification
	SubnetID           string
	SecurityGroupID    []string
	NetworkInterface   []interfaceInput
	BlockDeviceMapping []deviceInput
	Placement          placementInput

	InstanceMarketOptions struct {
		MarketType  string `enum:"spot capacity-block"`
		SpotOptions *struct {
			MaxPrice                     *string
			SpotInstanceType             string `enum:"one-time persistent"`
			InstanceInterruptionBehavior string `enum:"terminate stop hibernate"`
		}
	}
	CapacityReservationSpecification struct {
		CapacityReservationTarget *struct{ CapacityReservationID string }
	}
	CPUOptions struct {
		AmdSevSnp string `enum:"enabled disabled"`
	}
	MetadataOptions       metadataInput
	PrivateDNSNameOptions struct {
		HostnameType                    string `enum:"ip-name resource-name"`
		EnableResourceNameDNSARecord    bool
		EnableResourceNameDNSAAAARecord bool
	}
}

type interfaceInput struct {
	DeviceIndex               *int
	SubnetID                  string
	SecurityGroupID           []string
	InterfaceType             string `enum:"interface efa efa-only"`
	AssociatePublicIPAddress  *bool
	AssociateCarrierIPAddress *bool
	DeleteOnTermination       bool
	IPv6AddressCount          int
	PrimaryIPv6               bool
}

type deviceInput struct {
	DeviceName  string
	VirtualName string
	NoDevice    *string
	EBS         *struct {
		DeleteOnTermination          bool
		Encrypted                    bool
		KMSKeyID                     *string
		VolumeType                   string `enum:"standard io1 io2 gp2 gp3 sc1 st1"`
		VolumeSize, IOPS, Throughput *int
	}
}

type placementInput struct {
	AvailabilityZone string
	Tenancy          string `enum:"default dedicated host"`
	Affinity         string `enum:"default host"`
	HostID           string
	GroupName        string
	PartitionNumber  int `enum:"1 2 3 4 5 6 7"`
}

// primary returns the first interface, however the request spells it.
func (in runInput) primary() interfaceInput {
	if len(in.NetworkInterface) > 0 {
		return in.NetworkInterface[0]
	}
	return interfaceInput{DeviceIndex: new(0), SubnetID: in.SubnetID, SecurityGroupID: in.SecurityGroupID}
}

// zoneFor returns where the request launches.
func (r region) zoneFor(in runInput) (string, *apiError) {
	asked, subnet := in.Placement.AvailabilityZone, in.primary().SubnetID
	if subnet == "" {
		zone := cmp.Or(asked, r.defaultZones()[0])
		return zone, r.checkZone(zone)
	}
	if err := subnetIDs.check(subnet); err != nil {
		return "", err
	}
	zone := r.zoneOfSubnet(subnet)
	if asked != "" && asked != zone {
		return "", refuse("InvalidParameterValue",
			"Value (%s) for parameter availabilityZone is invalid. Subnet '%s' is in the availability zone %s",
			asked, subnet, zone)
	}
	return zone, nil
}

func (in runInput) check(zone string) *apiError {
	return cmp.Or(in.checkBasics(), checkInstanceType(in.InstanceType), imageIDs.check(in.ImageID),
		in.checkNetwork(zone), in.checkDevices(), in.checkPlacement(), in.checkMarket(), in.MetadataOptions.check())
}

func (in runInput) checkBasics() *apiError {
	userData, err := base64.StdEncoding.DecodeString(in.UserData)
	profile := cmp.Or(in.IamInstanceProfile.Name, in.IamInstanceProfile.ARN)
	switch {
	case in.ImageID == "":
		return required("ImageId")
	case in.MinCount < 1 || in.MaxCount < in.MinCount || in.MaxCount > maxList:
		return invalidValue("MinCount and MaxCount", strconv.Itoa(in.MinCount)+"-"+strconv.Itoa(in.MaxCount))
	case len(in.ClientToken) > maxClientToken:
		return invalidValue("ClientToken", in.ClientToken)
	case err != nil:
		return refuse("InvalidParameterValue", "Invalid BASE64 encoding of user data.")
	case len(userData) > maxUserData:
		return refuse("InvalidParameterValue", "User data is limited to %d bytes", maxUserData)
	case in.KeyName != nil && !keyPairExists(*in.KeyName):
		return refuse("InvalidKeyPair.NotFound", "The key pair '%s' does not exist", *in.KeyName)
	case in.IamInstanceProfile.Name != "" && in.IamInstanceProfile.ARN != "":
		return refuse("InvalidParameterCombination",
			"The parameter 'iamInstanceProfile.name' may not be used in combination with 'iamInstanceProfile.arn'")
	case namedMissing(profile):
		return refuse("InvalidParameterValue",
			"Value (%s) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name", profile)
	}
	return nil
}

func keyPairExists(name string) bool { return name != "" && !namedMissing(name) }

func (in runInput) checkNetwork(zone string) *apiError {
	nic := in.primary()
	wavelength := zoneType(zone) == "wavelength-zone"
	hasInstanceLevelNetwork := in.SubnetID != "" || len(in.SecurityGroupID) > 0
	switch {
	case len(in.NetworkInterface) > 0 && hasInstanceLevelNetwork:
		return refuse("InvalidParameterCombination", "Network interfaces and an instance-level subnet ID "+
			"or security groups may not be specified on the same request")
	case nic.DeviceIndex == nil || *nic.DeviceIndex != 0:
		return refuse("InvalidParameterValue",
			"When specifying network interfaces, you must include a device at index 0.")
	case wavelength && nic.AssociatePublicIPAddress != nil, !wavelength && nic.AssociateCarrierIPAddress != nil:
		return refuse("InvalidParameterCombination",
			"Wavelength zones have carrier IP addresses, and other zones have public IP addresses")
	case nic.PrimaryIPv6 && nic.IPv6AddressCount == 0:
		return refuse("InvalidParameterCombination",
			"A primary IPv6 address needs an IPv6 address on the network interface")
	}
	return groupIDs.check(nic.SecurityGroupID...)
}

func (in runInput) checkDevices() *apiError {
	var names []string
	for _, d := range in.BlockDeviceMapping {
		if slices.Contains(names, d.DeviceName) {
			return refuse("InvalidBlockDeviceMapping", "The device '%s' is used in more than one block-device mapping",
				d.DeviceName)
		}
		if err := d.check(); err != nil {
			return err
		}
		names = append(names, d.DeviceName)
	}
	return nil
}

func (d deviceInput) check() *apiError {
	ebs := d.EBS
	switch {
	case d.DeviceName == "":
		return required("deviceName")
	case ebs == nil && d.VirtualName == "" && d.NoDevice == nil:
		return required("ebs")
	case ebs == nil:
		return nil
	}
	provisioned := ebs.VolumeType == "io1" || ebs.VolumeType == "io2"
	sizeInRange := ebs.VolumeSize != nil && *ebs.VolumeSize >= 1 && *ebs.VolumeSize <= 65536
	keyUsable := ebs.KMSKeyID != nil && *ebs.KMSKeyID != "" && ebs.Encrypted
	switch {
	case ebs.VolumeSize == nil && d.DeviceName != rootDevice:
		return required("size or snapshotId")
	case ebs.VolumeSize != nil && !sizeInRange:
		return refuse("InvalidBlockDeviceMapping", "Volume of size %dGB is out of range", *ebs.VolumeSize)
	case ebs.IOPS == nil && provisioned:
		return refuse("InvalidParameterCombination", "The parameter iops must be specified for %s volumes.",
			ebs.VolumeType)
	case ebs.IOPS != nil && !provisioned && ebs.VolumeType != "gp3":
		return refuse("InvalidParameterCombination", "The parameter iops is not supported for %s volumes.",
			ebs.VolumeType)
	case ebs.IOPS != nil && *ebs.IOPS < 100:
		return refuse("InvalidParameterValue", "Volume iops of %d is too low; minimum is 100.", *ebs.IOPS)
	case ebs.Throughput != nil && ebs.VolumeType != "gp3":
		return refuse("InvalidParameterCombination", "The throughput parameter is not supported for %s volumes.",
			ebs.VolumeType)
	case ebs.KMSKeyID != nil && !keyUsable:
		return refuse("InvalidParameterDependency",
			"The parameter KmsKeyId requires a value, and the parameter Encrypted to be set.")
	}
	return nil
}

func (in runInput) checkPlacement() *apiError {
	p := in.Placement
	hasHostSettings := p.HostID != "" || p.Affinity != ""
	switch {
	case namedMissing(p.GroupName):
		return refuse("InvalidPlacementGroup.Unknown", "The placement group '%s' is unknown.", p.GroupName)
	case p.PartitionNumber != 0 && p.GroupName == "":
		return refuse("InvalidParameterCombination", "A partition number needs a placement group")
	case p.Tenancy != "host" && hasHostSettings:
		return refuse("InvalidParameterCombination", "A host ID or affinity needs the tenancy 'host'")
	}
	return nil
}

func (in runInput) checkMarket() *apiError {
	market := in.InstanceMarketOptions
	reservation := in.CapacityReservationSpecification.CapacityReservationTarget
	if spot := market.SpotOptions; spot != nil && spot.MaxPrice != nil {
		if price, err := strconv.ParseFloat(*spot.MaxPrice, 64); err != nil || price <= 0 {
			return invalidValue("MaxPrice", *spot.MaxPrice)
		}
	}
	usesReservationOrHost := reservation != nil || in.Placement.Tenancy == "host"
	switch {
	case market.SpotOptions != nil && market.MarketType != "spot":
		return refuse("InvalidParameterCombination", "Spot options need the market type 'spot'")
	case market.MarketType == "spot" && usesReservationOrHost:
		return refuse("InvalidParameterCombination",
			"Spot Instances cannot use a Capacity Reservation or a Dedicated Host")
	case market.MarketType == "capacity-block" && reservation == nil:
		return required("CapacityReservationId")
	case reservation != nil:
		return reservationIDs.check(reservation.CapacityReservationID)
	}
	return nil
}
