package ec2sim

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// launchDetail is what the simulator keeps of a launch, in the instance's Detail.
type launchDetail struct {
	// Request is a digest of the parameters, for telling a replay from a mismatch.
	Request     string `json:"request"`
	Reservation string `json:"reservation"`
	Index       int    `json:"index,omitempty"`
	Image       string `json:"image"`
	Subnet      string `json:"subnet"`
	Host        string `json:"host,omitempty"`
	// CapacityReservation is the reservation that the launch named.
	CapacityReservation string `json:"capacityReservation,omitempty"`
	// Failure is why the launch fails late, unless a fault is the cause.
	Failure *reasonXML `json:"failure,omitempty"`
	IPv6    string     `json:"ipv6,omitempty"`
	// PublicIP is a carrier address in a wavelength zone.
	PublicIP string   `json:"publicIP,omitempty"`
	Volumes  []Volume `json:"volumes,omitempty"`
	// Groups are the security groups of the network interface. Without any, it is in the VPC's default group.
	Groups        []string          `json:"groups,omitempty"`
	InterfaceTags map[string]string `json:"interfaceTags,omitempty"`
	// Metadata has only the options that a request has set.
	Metadata metadataInput `json:"metadata,omitzero"`
}

func detailOf(i cloudsim.Instance) launchDetail { return decodeDetail[launchDetail](i.Detail) }

// editDetail stores what edit makes of an instance's detail, unless edit refuses.
func (r region) editDetail(i cloudsim.Instance, edit func(*launchDetail) *apiError) *apiError {
	detail := detailOf(i)
	err := edit(&detail)
	if err == nil {
		_ = r.model.SetDetail(i.ID, encodeDetail(detail)) // the model never forgets an instance
	}
	return err
}

func (in runInput) digest() string { return digest(string(encodeDetail(in)))[:16] }

var errTokenMismatch = refuse("IdempotentParameterMismatch",
	"Arguments on this idempotent request are inconsistent with arguments used in previous request(s).")

func (r region) runInstances(in runInput) (reservationXML, *apiError) {
	instances, err := r.launchOnce(in)
	if err != nil {
		return reservationXML{}, err
	}
	out := reservationXML{ID: detailOf(instances[0]).Reservation}
	for _, i := range instances {
		change, _ := i.Seen(cloudsim.Truth, r.model.Now())
		out.Instances = append(out.Instances, r.encodeInstance(seenInstance{i, change}).forward)
	}
	return out, nil
}

// launchOnce returns the instances of the request's token, and launches them if the token is new.
func (r region) launchOnce(in runInput) ([]cloudsim.Instance, *apiError) {
	zone, err := r.zoneFor(in)
	if err != nil {
		return nil, err
	}
	if err := r.checkZoneUp(zone); err != nil {
		return nil, err
	}
	if earlier := r.launchedWith(in.ClientToken, zone); len(earlier) > 0 && !r.dryRun {
		if detailOf(earlier[0]).Request != in.digest() {
			return nil, errTokenMismatch
		}
		live := func(i cloudsim.Instance) bool { return i.State(r.model.Now()) != cloudsim.Terminated }
		if !slices.ContainsFunc(earlier, live) {
			return nil, refuse("IdempotentInstanceTerminated",
				"The client token you have provided is associated with a terminated instance. "+
					"Please provide a different client token.")
		}
		return earlier, nil
	}
	tags, err := tagsAtCreation(in.TagSpecification,
		"instance", "volume", "network-interface", "spot-instances-request")
	if err := cmp.Or(err, in.check(zone), r.checkHostFits(in, zone)); err != nil {
		return nil, err
	}
	if r.dryRun {
		return nil, errDryRun
	}
	return r.launch(in, zone, tags)
}

// launchedWith returns the instances that a token has launched in one zone. The same token launches again
// in another zone.
func (r region) launchedWith(token, zone string) []cloudsim.Instance {
	return r.instances(func(i *cloudsim.Instance) bool {
		return token != "" && i.Token == token && i.Zone == zone
	})
}

// launch starts as many instances as it can up to MaxCount, or none if MinCount do not fit.
func (r region) launch(in runInput, zone string, tags map[string]string) ([]cloudsim.Instance, *apiError) {
	detail := launchDetail{
		Request:       in.digest(),
		Reservation:   serialID("r", r.model.Serial()),
		Image:         in.ImageID,
		Subnet:        cmp.Or(in.primary().SubnetID, r.subnetID("default", zone)),
		Host:          in.Placement.HostID,
		Volumes:       in.volumes(),
		Failure:       r.volumeFailure(in),
		Groups:        in.primary().SecurityGroupID,
		InterfaceTags: in.tagsFor("network-interface"),
		Metadata:      in.MetadataOptions,
	}
	if target := in.CapacityReservationSpecification.CapacityReservationTarget; target != nil {
		detail.CapacityReservation = target.CapacityReservationID
	}
	if err := r.checkSizes(detail, in.MaxCount); err != nil {
		return nil, err
	}
	wanted := cloudsim.Instance{Account: r.account, Zone: zone, Type: in.InstanceType}
	if err := r.model.CheckRoom(wanted, in.MinCount); err != nil {
		return nil, in.launchRefusal(err, zone)
	}
	var started []cloudsim.Instance
	for detail.Index = range in.MaxCount {
		i, err := r.model.Launch(r.newInstance(in, zone, tags, detail))
		if err != nil && len(started) == 0 {
			return nil, in.launchRefusal(err, zone)
		}
		if err != nil {
			break
		}
		if detail.Failure != nil {
			_ = r.model.Terminate(i.ID, cloudsim.ByLateFault) // the model never forgets an instance
		}
		started = append(started, i)
	}
	return started, nil
}

func (in runInput) spot() bool { return in.InstanceMarketOptions.MarketType == "spot" }

func (in runInput) launchRefusal(err error, zone string) *apiError {
	switch {
	case errors.Is(err, cloudsim.ErrNoCapacity):
		return &apiError{http.StatusInternalServerError, "InsufficientInstanceCapacity",
			fmt.Sprintf("We currently do not have sufficient %s capacity in the Availability Zone you requested (%s).",
				in.InstanceType, zone)}
	case in.spot():
		return refuse("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
	}
	return refuse("VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit allows "+
		"for the instance bucket that the specified instance type belongs to.")
}

func (r region) newInstance(in runInput, zone string, tags map[string]string, detail launchDetail) cloudsim.Instance {
	serial := r.model.Serial()
	nic := in.primary()
	id, ip := serialID("i", serial), cloudsim.PrivateIP(serial)
	hostname := "ip-" + strings.ReplaceAll(ip, ".", "-")
	if in.PrivateDNSNameOptions.HostnameType == "resource-name" {
		hostname = id
	}
	// A subnet of a dual-stack cluster hands out IPv6 addresses unasked.
	if nic.IPv6AddressCount > 0 || in.PrivateDNSNameOptions.EnableResourceNameDNSAAAARecord {
		detail.IPv6 = fmt.Sprintf("2001:db8::1:%x:%x", serial>>16&0xffff, serial&0xffff)
	}
	if public := cmp.Or(nic.AssociatePublicIPAddress, nic.AssociateCarrierIPAddress); public != nil && *public {
		detail.PublicIP = fmt.Sprintf("198.18.%d.%d", serial/250%256, serial%250+1)
	}
	userData, _ := base64.StdEncoding.DecodeString(in.UserData) // checked already
	return cloudsim.Instance{
		ID:         id,
		Account:    r.account,
		Region:     r.name,
		Zone:       zone,
		Name:       tags["Name"],
		Type:       in.InstanceType,
		Spot:       in.spot(),
		Token:      in.ClientToken,
		Tags:       tags,
		NodeName:   r.nodeName(hostname),
		ProviderID: "aws:///" + zone + "/" + id,
		PrivateIP:  ip,
		UserData:   userData,
		Detail:     encodeDetail(detail),
	}
}

// Original describes an instance that the original controller launched. Only
// ClusterID and Name are required; the rest default to the example MachineSet's.
type Original struct {
	ClusterID, Name string

	Account, Region, Zone, Type string
	// Tags are added to the cluster's tag and Name.
	Tags map[string]string
}

// LaunchOriginal launches an instance with the cluster's tag, a Name tag, a random client token and none
// of Muster's tags.
func LaunchOriginal(model *cloudsim.Model, o Original) (cloudsim.Instance, error) {
	r := region{model: model, account: awsAccount(cmp.Or(o.Account, cloudsim.DefaultAccount)),
		name: cmp.Or(o.Region, "us-east-1")}
	in := runInput{
		ClientToken:  rand.Text(),
		MinCount:     1,
		MaxCount:     1,
		ImageID:      r.idFor("ami"),
		InstanceType: cmp.Or(o.Type, "m6i.xlarge"),
	}
	zone := cmp.Or(o.Zone, r.defaultZones()[0])
	tags, refusal := withTags(o.Tags, []tag{{"Name", o.Name}, {"kubernetes.io/cluster/" + o.ClusterID, "owned"}})
	var started []cloudsim.Instance
	refusal = cmp.Or(refusal, r.checkZone(zone))
	if refusal == nil {
		started, refusal = r.launch(in, zone, tags)
	}
	if refusal != nil {
		return cloudsim.Instance{}, fmt.Errorf("launch %s: %s: %s", o.Name, refusal.Code, refusal.Message)
	}
	return started[0], nil
}
