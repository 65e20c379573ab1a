package gcp

import (
	"regexp"

	"github.com/muster/muster/internal/cloud"
)

// culprits lead from the cloud's wording to a field of the providerSpec. The
// first match wins.
var culprits = []struct {
	says  *regexp.Regexp
	field string
}{
	{regexp.MustCompile(`'resource\.(disks\[\d+\])\.initializeParams\.sourceImage'`), "$1.image"},
	{regexp.MustCompile(`'resource\.(disks\[\d+\])\.initializeParams\.diskType'`), "$1.type"},
	{regexp.MustCompile(`'resource\.(disks\[\d+\])\.initializeParams\.diskSizeGb'`), "$1.sizeGb"},
	{regexp.MustCompile(`'resource\.(networkInterfaces\[\d+\]\.(?:sub)?network)'`), "$1"},
	{regexp.MustCompile(`'resource\.scheduling\.onHostMaintenance'`), "onHostMaintenance"},
	{
		regexp.MustCompile(
			`'resource\.(machineType|disks|networkInterfaces|labels|tags|serviceAccounts|shieldedInstanceConfig)`,
		),
		"$1",
	},
	{regexp.MustCompile(`'resource\.metadata`), "gcpMetadata"},
	{regexp.MustCompile(`'resource\.confidential`), "confidentialCompute"},
	{regexp.MustCompile(`'resource\.params`), "resourceManagerTags"},
	{regexp.MustCompile(`'resource\.guestAccelerators|/acceleratorTypes/`), "gpus"},
	{regexp.MustCompile(`/machineTypes/`), "machineType"},
	{regexp.MustCompile(`/(images|diskTypes)/`), "disks"},
	{regexp.MustCompile(`/(sub)?networks/`), "networkInterfaces"},
	{regexp.MustCompile(`field 'zone'`), "zone"},
	{regexp.MustCompile(`resource 'projects/[^/']+' was not found`), "projectID"},
}

// blameSpec turns the refusal of a request that was built from the providerSpec
// into Invalid when it can never pass, and returns any other error as it is.
func blameSpec(err error) error {
	if !badParameter(err) {
		return err
	}
	message := err.Error()
	for _, c := range culprits {
		if at := c.says.FindStringSubmatchIndex(message); at != nil {
			return cloud.InvalidField(string(c.says.ExpandString(nil, c.field, message, at)), "%s", message)
		}
	}
	if absent(err) {
		// Nothing says that what is missing is something that the spec names.
		return err
	}
	return cloud.Errorf(cloud.Invalid, "providerSpec.value: %s", message)
}
