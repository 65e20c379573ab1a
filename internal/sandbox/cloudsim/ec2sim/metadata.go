package ec2sim

import (
	"cmp"
	"strconv"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

const maxHops = 64

// metadataInput has the options of an instance's metadata service, as a request sets them.
type metadataInput struct {
	HTTPEndpoint            string `enum:"enabled disabled" json:",omitempty"`
	HTTPProtocolIPv6        string `enum:"enabled disabled" json:",omitempty"`
	HTTPPutResponseHopLimit *int   `json:",omitempty"`
	HTTPTokens              string `enum:"optional required" json:",omitempty"`
	InstanceMetadataTags    string `enum:"enabled disabled" json:",omitempty"`
}

func (m metadataInput) check() *apiError {
	if hops := *cmp.Or(m.HTTPPutResponseHopLimit, new(1)); hops < 1 || hops > maxHops {
		return invalidValue("HttpPutResponseHopLimit", strconv.Itoa(hops))
	}
	return nil
}

// MetadataOptions are the options of an instance's metadata service.
type MetadataOptions struct {
	State    string `xml:"state"`
	Endpoint string `xml:"httpEndpoint"`
	IPv6     string `xml:"httpProtocolIpv6"`
	HopLimit int    `xml:"httpPutResponseHopLimit"`
	Tokens   string `xml:"httpTokens"`
	Tags     string `xml:"instanceMetadataTags"`
}

// MetadataOptionsOf returns the options that are in force on an instance.
func MetadataOptionsOf(i cloudsim.Instance) MetadataOptions { return detailOf(i).Metadata.inForce() }

// inForce adds EC2's defaults for an image and an account that have no preference.
func (m metadataInput) inForce() MetadataOptions {
	return MetadataOptions{
		State:    "applied",
		Endpoint: cmp.Or(m.HTTPEndpoint, "enabled"),
		IPv6:     cmp.Or(m.HTTPProtocolIPv6, "disabled"),
		HopLimit: *cmp.Or(m.HTTPPutResponseHopLimit, new(1)),
		Tokens:   cmp.Or(m.HTTPTokens, "optional"),
		Tags:     cmp.Or(m.InstanceMetadataTags, "disabled"),
	}
}

type modifyMetadataInput struct {
	metadataInput
	InstanceID string
}

type modifyMetadataReply struct {
	ID      string          `xml:"instanceId"`
	Options MetadataOptions `xml:"instanceMetadataOptions"`
}

// modifyMetadataOptions keeps the options that the request leaves out.
func (r region) modifyMetadataOptions(in modifyMetadataInput) (out modifyMetadataReply, _ *apiError) {
	if in.InstanceID == "" {
		return out, required("InstanceId")
	}
	s, err := r.instance(in.InstanceID)
	if err := cmp.Or(in.check(), r.checkInstancesUp(in.InstanceID), err); err != nil {
		return out, err
	}
	if state := s.State(r.model.Now()); state != cloudsim.Running && state != cloudsim.Stopped {
		return out, refuse("IncorrectInstanceState", "The instance '%s' is not in the running or stopped state.", s.ID)
	}
	err = r.editDetail(s.Instance, func(detail *launchDetail) *apiError {
		old := detail.Metadata
		detail.Metadata = metadataInput{
			HTTPEndpoint:            cmp.Or(in.HTTPEndpoint, old.HTTPEndpoint),
			HTTPProtocolIPv6:        cmp.Or(in.HTTPProtocolIPv6, old.HTTPProtocolIPv6),
			HTTPPutResponseHopLimit: cmp.Or(in.HTTPPutResponseHopLimit, old.HTTPPutResponseHopLimit),
			HTTPTokens:              cmp.Or(in.HTTPTokens, old.HTTPTokens),
			InstanceMetadataTags:    cmp.Or(in.InstanceMetadataTags, old.InstanceMetadataTags),
		}
		out = modifyMetadataReply{s.ID, detail.Metadata.inForce()}
		return nil
	})
	out.Options.State = "pending"
	return out, err
}
