package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/sdkutil"
)

const defaultTokenFile = sdkutil.OpenShiftTokenDir + "/token"

// tokenDirectories are where OpenShift and Azure's workload identity webhook
// project tokens. A Secret can name no other file.
var tokenDirectories = []string{sdkutil.OpenShiftTokenDir, "/var/run/secrets/azure/tokens"}

// An identity is a service principal with either a client secret or a token file.
type identity struct {
	subscription, tenant, client string
	secret, tokenFile            string
	region, group                string
}

// readIdentity reads a credentials Secret, which may be nil. The controller's
// environment supplies what it leaves out.
func (p provider) readIdentity(secret map[string][]byte) (identity, error) {
	key := func(name string) string { return strings.TrimSpace(string(secret[name])) }
	var lacking []string
	required := func(name string) string {
		variable := strings.ToUpper(name)
		value := cmp.Or(key(name), p.getenv(variable))
		if value == "" {
			lacking = append(lacking, name)
		}
		return value
	}
	who := identity{
		subscription: required("azure_subscription_id"),
		tenant:       required("azure_tenant_id"),
		client:       required("azure_client_id"),
		secret:       key("azure_client_secret"),
		region:       key("azure_region"),
		group:        key("azure_resourcegroup"),
	}
	switch names := strings.Join(lacking, ", "); {
	case names != "" && secret == nil:
		return who, fmt.Errorf("there is no credentialsSecret, and the controller's environment lacks %s",
			strings.ToUpper(names))
	case names != "":
		return who, fmt.Errorf("the credentials Secret lacks %s", names)
	}

	file, ownFile := key("azure_federated_token_file"), p.getenv("AZURE_FEDERATED_TOKEN_FILE")
	ownClient := p.getenv("AZURE_CLIENT_ID")
	ownSecretApplies := ownClient == "" || ownClient == who.client
	if who.secret == "" && file == "" && ownSecretApplies {
		who.secret = p.getenv("AZURE_CLIENT_SECRET")
	}
	if who.secret != "" {
		return who, nil
	}
	who.tokenFile = cmp.Or(file, ownFile, defaultTokenFile)
	if file != "" && file != ownFile && !sdkutil.InTokenDir(file, tokenDirectories) {
		return who, fmt.Errorf("azure_federated_token_file must be in %s", strings.Join(tokenDirectories, " or "))
	}
	if _, err := os.Stat(who.tokenFile); err != nil {
		return who, fmt.Errorf("there is no azure_client_secret, and no token for workload identity: %w", err)
	}
	return who, nil
}

// credential never falls back on another identity, and never asks the metadata service.
func (who identity) credential(options azcore.ClientOptions) (azcore.TokenCredential, error) {
	options.Transport = errorRecorder{options.Transport}
	var inner azcore.TokenCredential
	var err error
	if who.secret != "" {
		inner, err = azidentity.NewClientSecretCredential(who.tenant, who.client, who.secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
	} else {
		inner, err = azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: true,
			TenantID: who.tenant, ClientID: who.client, TokenFilePath: who.tokenFile,
		})
	}
	return signIn{inner}, err
}

// errorRecorder passes a transport error to signIn through the request's context, because azidentity
// reduces the error to text.
type errorRecorder struct{ policy.Transporter }

type transportErrorKey struct{}

func (t errorRecorder) Do(r *http.Request) (*http.Response, error) {
	response, err := t.Transporter.Do(r)
	if recorded, ok := r.Context().Value(transportErrorKey{}).(*error); ok {
		*recorded = err
	}
	return response, err
}

// signIn classifies a failure to get a token. The class is never Unknown, because the call that needed
// the token was not sent.
type signIn struct{ azcore.TokenCredential }

var entraCode = regexp.MustCompile(`AADSTS\d+`)

func (s signIn) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	const call = "sign in to Microsoft Entra ID"
	var transportErr error
	token, err := s.TokenCredential.GetToken(context.WithValue(ctx, transportErrorKey{}, &transportErr), options)
	if err == nil {
		return token, nil
	}
	if cause := cmp.Or(transportErr, ctx.Err()); cause != nil {
		return token, blocked("%v", sdkutil.TransportError(call, cause))
	}
	failed, _ := errors.AsType[*azidentity.AuthenticationFailedError](err)
	response := of(failed).RawResponse
	if response == nil {
		return token, cloud.Errorf(cloud.Unauthorised, "%s: %s", call, stableMessage(err.Error()))
	}
	class := cloud.Unauthorised
	if response.StatusCode == http.StatusTooManyRequests {
		class = cloud.Throttled
	} else if response.StatusCode >= http.StatusInternalServerError {
		class = cloud.Blocked
	}
	// Only the code is kept: the description may quote the assertion.
	body, _ := runtime.Payload(response)
	return token, cloud.Errorf(class, "%s: refused with %s", call,
		cmp.Or(string(entraCode.Find(body)), response.Status))
}
