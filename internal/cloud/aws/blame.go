package aws

import (
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

// fieldsByCode names the field at fault for codes that start with the key.
var fieldsByCode = map[string]string{
	"InvalidAMIID.NotFound":        "ami",
	"InvalidAMIID.Malformed":       "ami",
	"InvalidBlockDeviceMapping":    "blockDevices",
	"InvalidCapacityReservationId": "capacityReservationId",
	"InvalidGroup.NotFound":        "securityGroups",
	"InvalidGroupId.":              "securityGroups",
	"InvalidHostConfiguration":     "placement.host",
	"InvalidHostID.":               "placement.host",
	"InvalidHostId.":               "placement.host",
	"InvalidInstanceType":          "instanceType",
	"InvalidKeyPair.":              "keyName",
	"InvalidPlacementGroup.":       "placementGroupName",
	"InvalidSubnetID.":             "subnet",
	"InvalidSubnetId.":             "subnet",
}

// fieldsByWord names the field behind a general parameter error. The first match wins.
var fieldsByWord = []struct{ word, field string }{
	{"iaminstanceprofile", "iamInstanceProfile"},
	{"security group", "securityGroups"},
	{"volume", "blockDevices"}, {"snapshot", "blockDevices"}, {"kms", "blockDevices"}, {"device name", "blockDevices"},
	{"sev-snp", "cpuOptions"},
	{"placement group", "placementGroupName"},
	{"capacity reservation", "capacityReservationId"},
	{"instancetype", "instanceType"}, {"instance type", "instanceType"},
	{"subnet", "subnet"},
	{"availability zone", "placement.availabilityZone"},
	{"tenancy", "placement.tenancy"},
	{"price", "spotMarketOptions"},
	{"tag", "tags"},
}

// faultyField returns the field that AWS blames for a refusal, and whether it
// blames the request at all. The field is "" when its words point to none.
func faultyField(err error) (field string, blamed bool) {
	code := codeOf(err)
	if code == "" || cloud.Classify(err).Class != cloud.Blocked {
		return "", false
	}
	for prefix, field := range fieldsByCode {
		if strings.HasPrefix(code, prefix) {
			return field, true
		}
	}
	if !strings.HasPrefix(code, "InvalidParameter") && code != "MissingParameter" && code != "UnsupportedOperation" {
		return "", false
	}
	message := strings.ToLower(err.Error())
	for _, hint := range fieldsByWord {
		if strings.Contains(message, hint.word) {
			return hint.field, true
		}
	}
	return "", true
}

// blame makes err Invalid if AWS rejected a look-up of that field's value.
func blame(field string, err error) error {
	if _, blamed := faultyField(err); blamed {
		return cloud.InvalidField(field, "%v", err)
	}
	return err
}

// explain names the field behind a refusal, which is Invalid unless it can pass.
func (l launch) explain(err error) error {
	field, blamed := faultyField(err)
	switch {
	case !blamed:
		return err
	case l.count() > 1 && (field == "" || field == "tags" || strings.Contains(strings.ToLower(err.Error()), "count")):
		// The fault may be the batch's, and not the spec's. A lone launch will tell.
		return err
	case field == "":
		return cloud.Errorf(cloud.Invalid, "providerSpec.value: %v", err)
	case l.mayPass(field, codeOf(err)):
		return sdkutil.WaitFor(field, "%v", err)
	}
	return cloud.InvalidField(field, "%v", err)
}

// mayPass reports whether a later launch of the same spec could escape the refusal.
func (l launch) mayPass(field, code string) bool {
	searched := func(ref machinev1.AWSResourceReference) bool {
		// What a search found has gone since, and the next search will find something else.
		return idOf(ref) == "" && strings.HasSuffix(code, ".NotFound")
	}
	switch field {
	case "iamInstanceProfile":
		// EC2 learns of a new profile only some time after IAM has created it.
		return true
	case "placement.host":
		return l.dynamicHost()
	case "ami":
		return searched(l.AMI)
	case "subnet":
		return searched(l.Subnet)
	case "securityGroups":
		return slices.ContainsFunc(l.SecurityGroups, searched)
	}
	return false
}
