package ec2sim

import (
	"bytes"
	"encoding/xml"
	"slices"
	"time"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

type reservationXML struct {
	ID        string       `xml:"reservationId"`
	Instances []encodedXML `xml:"instancesSet>item"`
}

type instanceXML struct {
	ID          string          `xml:"instanceId"`
	Image       string          `xml:"imageId"`
	Type        string          `xml:"instanceType"`
	State       stateXML        `xml:"instanceState"`
	Reason      *reasonXML      `xml:"stateReason"`
	LaunchIndex int             `xml:"amiLaunchIndex"`
	LaunchTime  time.Time       `xml:"launchTime"`
	ClientToken string          `xml:"clientToken"`
	Lifecycle   string          `xml:"instanceLifecycle,omitempty"`
	Zone        string          `xml:"placement>availabilityZone"`
	Host        string          `xml:"placement>hostId,omitempty"`
	VPC         string          `xml:"vpcId,omitempty"`
	Subnet      string          `xml:"subnetId,omitempty"`
	PrivateIP   string          `xml:"privateIpAddress,omitempty"`
	PrivateDNS  string          `xml:"privateDnsName"`
	PublicIP    string          `xml:"ipAddress,omitempty"`
	PublicDNS   string          `xml:"dnsName"`
	Interface   *interfaceXML   `xml:"networkInterfaceSet>item"`
	Groups      []groupIDXML    `xml:"groupSet>item"`
	Metadata    MetadataOptions `xml:"metadataOptions"`
	RootDevice  string          `xml:"rootDeviceName"`
	RootType    string          `xml:"rootDeviceType"`
	Devices     []deviceXML     `xml:"blockDeviceMapping>item"`
	Tags        []tag           `xml:"tagSet>item"`
}

type stateXML struct {
	Code int    `xml:"code"`
	Name string `xml:"name"`
}

var states = map[cloudsim.State]stateXML{
	cloudsim.Pending:     {0, "pending"},
	cloudsim.Running:     {16, "running"},
	cloudsim.Terminating: {32, "shutting-down"},
	cloudsim.Terminated:  {48, "terminated"},
	cloudsim.Stopping:    {64, "stopping"},
	cloudsim.Stopped:     {80, "stopped"},
}

type reasonXML struct {
	Code    string `json:"code" xml:"code"`
	Message string `json:"message" xml:"message"`
}

func reasonFor(change cloudsim.Change, detail launchDetail) *reasonXML {
	code, text := "Client.UserInitiatedShutdown", "User initiated shutdown"
	switch {
	case change.State == cloudsim.Pending:
		return &reasonXML{"pending", "pending"}
	case change.State == cloudsim.Running:
		return nil
	case change.Cause == cloudsim.BySpot:
		code, text = "Server.SpotInstanceTermination", "Spot instance termination"
	case change.Cause == cloudsim.ByLateFault && detail.Failure != nil:
		return detail.Failure
	case change.Cause == cloudsim.ByLateFault:
		code, text = "Server.InsufficientInstanceCapacity", "Insufficient capacity to satisfy instance request"
	}
	return &reasonXML{code, code + ": " + text}
}

// An encodedInstance is an instance's XML, and the ID of the reservation that the instance belongs to.
type encodedInstance struct {
	reservation string
	// forward and backward have the nested lists in opposite orders.
	forward, backward encodedXML
}

type encodedXML struct {
	Content []byte `xml:",innerxml"`
}

func (r region) encodeInstance(s seenInstance) encodedInstance {
	return r.xmlCache.Of(s.Instance, s.change, func() encodedInstance {
		detail := detailOf(s.Instance)
		x := r.render(s, detail)
		forward := innerXML(x)
		slices.Reverse(x.Tags)
		slices.Reverse(x.Devices)
		return encodedInstance{detail.Reservation, forward, innerXML(x)}
	})
}

func innerXML(x instanceXML) encodedXML {
	whole, _ := xml.Marshal(x) // plain data always encodes
	return encodedXML{bytes.Clone(whole[bytes.IndexByte(whole, '>')+1 : bytes.LastIndexByte(whole, '<')])}
}

func (r region) render(s seenInstance, detail launchDetail) instanceXML {
	x := instanceXML{
		ID:          s.ID,
		Image:       detail.Image,
		Type:        s.Type,
		State:       states[s.change.State],
		Reason:      reasonFor(s.change, detail),
		LaunchIndex: detail.Index,
		LaunchTime:  s.lastBoot().UTC().Truncate(time.Second),
		ClientToken: s.Token,
		Zone:        s.Zone,
		Host:        detail.Host,
		Metadata:    detail.Metadata.inForce(),
		RootDevice:  rootDevice,
		RootType:    "ebs",
		Tags:        tagList(s.Tags),
	}
	if s.Spot {
		x.Lifecycle = "spot"
	}
	if s.change.State != cloudsim.Terminated {
		r.renderNetwork(&x, s, detail)
	}
	if s.change.State != cloudsim.Terminated && s.change != s.Timeline[0] {
		x.Devices = renderDevices(s.Instance, detail.Volumes)
	}
	return x
}

// lastBoot is EC2's launch time, which moves with every start.
func (s seenInstance) lastBoot() (at time.Time) {
	for _, c := range s.Timeline {
		if c.State == cloudsim.Pending && !c.At.After(s.change.At) {
			at = c.At
		}
	}
	return at
}

func (r region) renderNetwork(x *instanceXML, s seenInstance, detail launchDetail) {
	nic := r.renderInterface(s, detail)
	x.Interface, x.Groups = &nic, nic.Groups
	x.VPC, x.Subnet, x.PrivateIP, x.PrivateDNS = nic.VPC, nic.Subnet, nic.PrivateIP, nic.PrivateDNS
	if nic.Association != nil {
		x.PublicIP, x.PublicDNS = nic.Association.PublicIP, nic.Association.PublicDNS
	}
}
