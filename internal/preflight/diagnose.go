package preflight

import (
	"errors"
	"strings"

	"github.com/muster/muster/internal/cloud"
)

// routeFaults tell the failures to reach a cloud apart, by the words of sdkutil.TransportError. A cloud.Error keeps
// only its message, because it is stored. The first that matches counts.
var routeFaults = []struct{ words, advice string }{
	{"through the proxy", "The proxy is out of reach, or refuses the endpoint. Check its address, CA and password, " +
		"and what it allows, or add the endpoint to noProxy."},
	{"cannot resolve", "The name is not in DNS. Check the region, any custom endpoint and the resolver, and whether " +
		"this network needs a proxy."},
	{"failed to verify certificate", "The certificate is not trusted. If a proxy or a private endpoint has its own " +
		"CA, add that CA to the cluster's trusted bundle."},
	{"cannot reach the endpoint", noConnection},
	{"no answer in time", noConnection},
	{"no readable answer", noConnection},
}

const noConnection = "Check the firewall and any NetworkPolicy, and whether this network needs a proxy."

// diagnose says what kind of fault kept an account from being read.
func diagnose(err error, inPod bool) (_ Check, advice string) {
	for _, fault := range routeFaults {
		if strings.Contains(err.Error(), fault.words) {
			return CloudUnreachable, fault.advice
		}
	}
	switch {
	case errors.Is(err, errSilent):
		return CloudUnreachable, noConnection
	case cloud.Classify(err).Class != cloud.Unauthorised:
		return CloudUnreadable, "Run preflight again. If the failure stays, see the cloud's status page and quotas."
	}
	advice = "Check that the credentials are current and may list instances and, for a token, that the cloud trusts " +
		"this ServiceAccount."
	if !inPod {
		advice += " A token file exists only in Muster's pod, so run preflight there."
	}
	return CredentialsRefused, advice
}
