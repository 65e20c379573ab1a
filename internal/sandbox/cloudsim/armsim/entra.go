package armsim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// tenant holds one application per account, whose client ID is the account's name.
const tenant = "7e4a47d0-0000-4000-8000-5a4db0c5a4db"

// FederatedToken returns the projected token that the account's application trusts.
func FederatedToken(model *cloudsim.Model, name string) string { return sign(model, name, "federated") }

func sign(model *cloudsim.Model, name, purpose string) string {
	mac := hmac.New(sha256.New, []byte(model.Secret(account(name))))
	mac.Write([]byte(purpose))
	return hex.EncodeToString([]byte(name)) + "." + hex.EncodeToString(mac.Sum(nil))
}

func equal(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

func (sim *simulator) authenticate(r *http.Request) (cloudsim.Account, bool) {
	token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	encodedName, _, _ := strings.Cut(token, ".")
	name, err := hex.DecodeString(encodedName)
	return account(string(name)), isBearer && err == nil && equal(token, sign(sim.model, string(name), "access"))
}

func (sim *simulator) serveEntra(r *http.Request) *reply {
	asked, endpoint, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	authority := "https://" + r.Host + "/" + tenant
	switch {
	case asked != tenant:
		return entraError(http.StatusBadRequest, "invalid_tenant", "AADSTS90002: Tenant '"+asked+"' not found.")
	case endpoint == "v2.0/.well-known/openid-configuration":
		return ok(map[string]string{
			"issuer":                 authority + "/v2.0",
			"authorization_endpoint": authority + "/oauth2/v2.0/authorize",
			"token_endpoint":         authority + "/oauth2/v2.0/token",
		})
	case endpoint == "oauth2/v2.0/token" && r.Method == http.MethodPost:
		return sim.issueToken(r)
	}
	return &reply{status: http.StatusNotFound}
}

func (sim *simulator) issueToken(r *http.Request) *reply {
	client, assertion := r.PostFormValue("client_id"), r.PostFormValue("client_assertion")
	switch {
	case r.PostFormValue("grant_type") != "client_credentials":
		return entraError(http.StatusBadRequest, "unsupported_grant_type",
			"AADSTS70003: The app requested an unsupported grant type.")
	case !strings.Contains(r.PostFormValue("scope"), "/.default"):
		return entraError(http.StatusBadRequest, "invalid_scope",
			"AADSTS1002012: The provided value for scope is not valid.")
	case assertion != "" && !equal(assertion, FederatedToken(sim.model, client)):
		return entraError(http.StatusUnauthorized, "invalid_client",
			"AADSTS700211: No matching federated identity record found for presented assertion.")
	case assertion == "" && !equal(r.PostFormValue("client_secret"), sim.model.Secret(account(client))):
		return entraError(http.StatusUnauthorized, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
	}
	return ok(struct {
		Type      string `json:"token_type"`
		ExpiresIn int    `json:"expires_in"`
		Token     string `json:"access_token"`
	}{"Bearer", 3599, sign(sim.model, client, "access")})
}

func entraError(status int, code, description string) *reply {
	return &reply{status: status, body: map[string]string{
		"error":             code,
		"error_description": description + " Trace ID: " + guid(description),
	}}
}
