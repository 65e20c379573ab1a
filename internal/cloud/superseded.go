package cloud

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strings"
)

// Each function in this file has a replacement, and remains only until its last caller uses that.

// KindOf is superseded by Providers.KindOf.
func KindOf(raw json.RawMessage) string {
	var head struct {
		Kind         string          `json:"kind"`
		InstanceType json.RawMessage `json:"instanceType"`
		VMSize       json.RawMessage `json:"vmSize"`
		MachineType  json.RawMessage `json:"machineType"`
	}
	if json.Unmarshal(raw, &head) != nil {
		return ""
	}
	meant := func(cloud string, sizing json.RawMessage) bool {
		if head.Kind == "" {
			return sizing != nil
		}
		return strings.HasPrefix(strings.ToLower(head.Kind), cloud)
	}
	switch {
	case meant("aws", head.InstanceType):
		return "AWSMachineProviderConfig"
	case meant("azure", head.VMSize):
		return "AzureMachineProviderSpec"
	case meant("gcp", head.MachineType):
		return "GCPMachineProviderSpec"
	}
	return head.Kind
}

// Misspelt is superseded by Providers.Misspelt.
func Misspelt(a Admitter, c Candidate) Findings {
	return keyFinder{instanceTypeFields: []string{"instanceType", "machineType", "vmSize"}}.misspelt(a, c)
}

// Decode is superseded by Read.
func Decode[T any](raw json.RawMessage) (spec *T, warnings []string, err error) {
	spec, found := Read[T](raw)
	return spec, found.Texts(SeverityWarning), found.Err()
}

// Form is superseded by sdkutil.Canonical.
func Form[T any](spec T) string {
	text, _ := json.Marshal(spec) // The spec was decoded from JSON.
	return string(text)
}

// UnreadableForm is superseded by sdkutil.CanonicalUnreadable and, for comparing, by SameJSON.
func UnreadableForm(raw json.RawMessage) string { return "unreadable " + Form(decodeTree(raw)) }

// TransportError is superseded by sdkutil.TransportError.
func TransportError(call string, err error) *Error {
	op, isNet := errors.AsType[*net.OpError](err)
	cert, isCert := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isNet && slices.Contains([]string{"dial", "proxyconnect"}, op.Op):
		cause := op.Err.Error()
		if dns, ok := errors.AsType[*net.DNSError](err); ok {
			cause = "cannot resolve " + dns.Name
		}
		return Errorf(Blocked, "%s: cannot reach the endpoint: %s", call, cause)
	case isCert:
		return Errorf(Blocked, "%s: %v", call, cert)
	case errors.Is(err, context.DeadlineExceeded):
		return Errorf(Unknown, "%s: no answer in time", call)
	}
	return Errorf(Unknown, "%s: no readable answer", call)
}
