package gcp

import (
	"regexp"

	"github.com/muster/muster/internal/cloud"
)

// fieldHints map Compute Engine's message to the providerSpec field at fault. Compute Engine uses the
// same few codes for all bad parameters, so only its text tells which one it means. The first match
// wins.
var fieldHints = []struct {
	pattern *regexp.Regexp
	field   string
}{
	{regexp.MustCompile(`'resource\.(disks\[\d+\])\.initializeParams\.sourceImage'`), "$1.image"},
	{regexp.MustCompile(`'resource\.(disks\[\d+\])\.initializeParams\.diskType'`), "$1.type"},
	{regexp.MustCompile(`'resource\.(disks\[\d+\])\.initializeParams\.diskSizeGb'`), "$1.sizeGb"},
	{regexp.MustCompile(`'resource\.(networkInterfaces\[\d+\]\.(?:sub)?network)'`), "$1"},
	{regexp.MustCompile(`'resource\.scheduling\.onHostMaintenance'`), "onHostMaintenance"},
	{regexp.MustCompile(`'resource\.(machineType|disks|networkInterfaces|labels|tags|serviceAccounts` +
		`|shieldedInstanceConfig)`), "$1"},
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

// blameSpec classifies the error of a request that was built from the providerSpec. If the request can
// never succeed, the result is Invalid. Any other error is returned unchanged.
func blameSpec(err error) error {
	if !badParameter(err) {
		return err
	}
	message := cloudMessage(err)
	for _, hint := range fieldHints {
		if at := hint.pattern.FindStringSubmatchIndex(message); at != nil {
			return cloud.InvalidField(string(hint.pattern.ExpandString(nil, hint.field, message, at)), "%v", err)
		}
	}
	if isNotFound(err) {
		// Nothing shows that the missing resource is one that the spec names.
		return err
	}
	return cloud.Errorf(cloud.Invalid, "providerSpec.value: %v", err)
}
