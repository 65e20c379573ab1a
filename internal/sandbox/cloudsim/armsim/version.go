package armsim

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// apiVersions has some of the versions in which Azure serves each type, from the one that OpenShift's own
// controller uses to the SDK's default. Versions are dates, so they compare as text.
var apiVersions = map[string][]string{
	vmType:   {"2024-03-01", "2024-07-01", "2024-11-01", "2025-04-01", "2025-11-01", "2026-04-01"},
	setType:  {"2021-11-01", "2024-03-01", "2026-04-01"},
	diskType: {"2021-08-01", "2023-10-02", "2026-03-02"},
	skuType:  {"2021-07-01"},

	permissionType:       {"2015-07-01", "2022-04-01"},
	groupType:            {"2021-04-01"},
	identityType:         {"2018-11-30", "2023-01-31"},
	encryptionSetType:    {"2021-08-01", "2023-10-02"},
	reservationGroupType: {"2021-11-01", "2024-03-01"},
	imageType:            {"2021-11-01", "2024-03-01"},
	galleryImageType:     {"2021-10-01", "2023-07-03"},
	galleryVersionType:   {"2021-10-01", "2023-07-03"},
	marketplaceType:      {"2021-11-01", "2024-03-01"},
}

var networkVersions = []string{"2021-02-01", "2023-09-01", "2025-03-01"}

// newestSovereign is the last date whose versions a sovereign cloud serves.
const newestSovereign = "2024-12-31"

// trustedLaunchByDefault is the first version in which a VM without a security type may get Secure Boot and a
// vTPM. That depends on the subscription, and here it always does.
const trustedLaunchByDefault = "2025-11-01"

// newFields has, for each type, the first version of some fields that the oldest version lacks.
var newFields = map[string]map[string]string{
	vmType: {
		"placement": "2024-11-01",
		"properties.storageProfile.alignRegionalDisksToVMZone":                "2024-11-01",
		"properties.storageProfile.osDisk.diffDiskSettings.enableFullCaching": "2025-04-01",
	},
	nicType: {"properties.auxiliaryMode": "2021-08-01"},
}

func (q *request) version() string { return q.url.Query().Get("api-version") }

// checkVersion refuses a version that the cloud lacks, and a field that is newer than the version.
func (sim *simulator) checkVersion(r route, q *request) *reply {
	known := apiVersions[r.kind]
	switch {
	case r.action == "Operations_Get":
		// An operation is read in the version of the request that started it.
		return nil
	case known == nil:
		known = networkVersions
	}
	known = slices.DeleteFunc(slices.Clone(known), func(v string) bool {
		return sim.options.Sovereign && v > newestSovereign
	})
	if !slices.Contains(known, q.version()) {
		return fail(http.StatusBadRequest, "NoRegisteredProviderFound",
			"No registered resource provider found for API version '%s' and type '%s'. "+
				"The supported api-versions are '%s'.", q.version(), r.kind, strings.Join(known, ", "))
	}
	for path, first := range newFields[r.kind] {
		if r.verb == put && q.version() < first && hasField(q.body, path) {
			return fail(http.StatusBadRequest, "BadRequest", "Could not find member '%s' on the object.", path)
		}
	}
	return nil
}

func hasField(value json.RawMessage, path string) bool {
	for key := range strings.SplitSeq(path, ".") {
		value = decodeStored[map[string]json.RawMessage](value)[key]
	}
	return value != nil
}
