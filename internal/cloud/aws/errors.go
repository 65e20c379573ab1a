package aws

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/muster/muster/internal/cloud"
)

// An apiError is a classified error that remembers AWS's code.
type apiError struct {
	code       string
	classified *cloud.Error
}

func (e *apiError) Error() string { return e.classified.Message }

func (e *apiError) Unwrap() error { return e.classified }

// codeOf returns AWS's code for an error, or "" when AWS gave none.
func codeOf(err error) string {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e.code
	}
	return ""
}

// denied reports whether valid credentials lack a permission.
func denied(err error) bool {
	return codeOf(err) == "UnauthorizedOperation" || codeOf(err) == "AccessDenied"
}

// classes holds the codes whose meaning their HTTP status does not give. EC2
// reports throttling and shortages as server errors, yet both are definite.
var classes = map[string]cloud.Class{
	"RequestLimitExceeded":         cloud.Throttled,
	"RequestResourceCountExceeded": cloud.Throttled,
	"RequestThrottled":             cloud.Throttled,
	"Throttling":                   cloud.Throttled,
	"ThrottlingException":          cloud.Throttled,

	"AuthFailure":           cloud.Unauthorised,
	"Blocked":               cloud.Unauthorised,
	"ExpiredToken":          cloud.Unauthorised,
	"OptInRequired":         cloud.Unauthorised,
	"PendingVerification":   cloud.Unauthorised,
	"RequestExpired":        cloud.Unauthorised,
	"UnauthorizedOperation": cloud.Unauthorised,

	"InsufficientAddressCapacity":          cloud.NoCapacity,
	"InsufficientCapacity":                 cloud.NoCapacity,
	"InsufficientCapacityOnHost":           cloud.NoCapacity,
	"InsufficientFreeAddressesInSubnet":    cloud.NoCapacity,
	"InsufficientHostCapacity":             cloud.NoCapacity,
	"InsufficientInstanceCapacity":         cloud.NoCapacity,
	"InsufficientReservedInstanceCapacity": cloud.NoCapacity,
	"InsufficientVolumeCapacity":           cloud.NoCapacity,
	"ReservationCapacityExceeded":          cloud.NoCapacity,
	"SpotMaxPriceTooLow":                   cloud.NoCapacity,
	"UnfulfillableCapacity":                cloud.NoCapacity,
	// Mostly a type that the zone does not offer.
	"Unsupported": cloud.NoCapacity,

	"MaxSpotInstanceCountExceeded": cloud.Quota,

	"IdempotentParameterMismatch":  cloud.Unknown,
	"IdempotentInstanceTerminated": cloud.Unknown,
	"RequestTimeout":               cloud.Unknown,
}

// noCode is the SDK's code for an answer that did not come from AWS.
const noCode = "UnknownError"

func classOf(code string, status int) cloud.Class {
	if class, ok := classes[code]; ok {
		return class
	}
	switch {
	case status == http.StatusTooManyRequests:
		return cloud.Throttled
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return cloud.Unauthorised
	case code == noCode || (status != http.StatusBadRequest && status != http.StatusNotFound):
		return cloud.Unknown
	case strings.HasSuffix(code, "LimitExceeded"):
		return cloud.Quota
	}
	return cloud.Blocked
}

// changeable matches the parts of AWS's messages that differ between two
// identical failures: a blob, a request ID, a time, a string to sign.
var changeable = regexp.MustCompile(
	`(?s)\s*(Encoded authorization failure message:|\(Service:|\(?Request ?I[Dd]:|: \d{8}T\d{6}Z|: current date/time|\n).*`,
)

// classify never returns Invalid: only a caller that knows the spec may, through blame.
func classify(action string, err error) error {
	answer, isAPI := errors.AsType[smithy.APIError](err)
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if !isAPI || !answered {
		return cloud.TransportError(action, err)
	}
	code, status := answer.ErrorCode(), response.HTTPStatusCode()
	e := cloud.Errorf(classOf(code, status), "%s: %s: %s", action, code,
		changeable.ReplaceAllString(answer.ErrorMessage(), ""))
	if code == noCode {
		e.Message = action + ": HTTP status " + strconv.Itoa(status)
	}
	if ms, err := strconv.ParseUint(response.Response.Header.Get("X-Amz-Retry-After"), 10, 32); err == nil {
		e.RetryAfter = time.Duration(ms) * time.Millisecond
	}
	return &apiError{code: code, classified: e}
}

// credentialsError is never Unknown: without credentials, nothing was sent. It is
// not Unauthorised when STS gave no verdict on them.
func credentialsError(err error) error {
	// The SDK does not wrap this error.
	if strings.Contains(err.Error(), "unable to read file") {
		return cloud.Errorf(cloud.Unauthorised, "cannot read the web identity token file")
	}
	if _, late := errors.AsType[*aws.RequestCanceledError](err); late {
		return cloud.Errorf(cloud.Blocked, "get AWS credentials: no answer in time")
	}
	if op, ok := errors.AsType[*smithy.OperationError](err); ok && op.ServiceID == "STS" {
		refusal := classify(op.OperationName, err)
		e := cloud.Classify(refusal)
		switch code := codeOf(refusal); {
		case code == "" || code == "IDPCommunicationError" || e.Class == cloud.Unknown:
			e.Class = cloud.Blocked
		case e.Class != cloud.Throttled:
			e.Class = cloud.Unauthorised
		}
		return e
	}
	return cloud.Errorf(cloud.Unauthorised,
		"no AWS credentials could be obtained; name a credentialsSecret, or check the controller's own identity")
}
