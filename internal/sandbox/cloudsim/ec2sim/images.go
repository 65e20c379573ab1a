package ec2sim

import "cmp"

// rootDevice is the root device of every image.
const rootDevice = "/dev/xvda"

// buildDates are the builds of an image that is searched for by name.
var buildDates = []string{"2025-03-01T00:00:00.000Z", "2025-09-01T00:00:00.000Z", "2025-06-01T00:00:00.000Z"}

type imagesInput struct {
	search
	ImageID []string
}

type imageXML struct {
	ID         string         `xml:"imageId"`
	State      string         `xml:"imageState"`
	Created    string         `xml:"creationDate"`
	RootDevice string         `xml:"rootDeviceName"`
	Mapping    imageDeviceXML `xml:"blockDeviceMapping>item"`
}

type imageDeviceXML struct {
	Name string `xml:"deviceName"`
	GiB  int    `xml:"ebs>volumeSize"`
}

func renderImage(id, created string) imageXML {
	return imageXML{id, "available", created, rootDevice, imageDeviceXML{rootDevice, imageGiB}}
}

type imagesReply struct {
	Images    []imageXML `xml:"imagesSet>item"`
	NextToken string     `xml:"nextToken,omitempty"`
}

func (r region) describeImages(in imagesInput) (out imagesReply, err *apiError) {
	known := in.Filter.check("architecture", "description", "is-public", "name", "owner-alias", "owner-id",
		"root-device-type", "state", "virtualization-type")
	if err := cmp.Or(known, imageIDs.check(in.ImageID...)); err != nil {
		return out, err
	}
	for _, id := range in.ImageID {
		out.Images = append(out.Images, renderImage(id, buildDates[0]))
	}
	if len(in.ImageID) == 0 {
		for _, name := range namesIn(in.Filter, "name", "tag:Name") {
			for _, date := range buildDates {
				out.Images = append(out.Images, renderImage(r.idFor("ami", name, date), date))
			}
		}
	}
	out.Images, out.NextToken, err = page(in.search, 1000, out.Images, func(i imageXML) string { return i.ID })
	return out, err
}
