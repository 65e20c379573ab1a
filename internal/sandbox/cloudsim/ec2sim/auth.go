package ec2sim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// An access key is one of these prefixes and the account's name, encoded.
const (
	longTermPrefix  = "AKIA"
	temporaryPrefix = "ASIA"
)

// webIdentityAction is the one action that is not signed.
const webIdentityAction = "AssumeRoleWithWebIdentity"

var (
	keyEncoding   = base32.StdEncoding.WithPadding(base32.NoPadding)
	authorization = regexp.MustCompile(
		`^AWS4-HMAC-SHA256 Credential=(AKIA|ASIA)(\w+)/\d{8}/([^/]+)/[^,]+, ?SignedHeaders=([^,]+), ?Signature=(\w+)$`,
	)
	roleARN = regexp.MustCompile(`^arn:aws:iam::([^:]+):role/(.+)$`)
)

func awsAccount(name string) cloudsim.Account {
	return cloudsim.Account{Cloud: cloudsim.AWS, Name: name}
}

func (sim *simulator) keys(prefix, account string) aws.Credentials {
	return region{model: sim.model, account: awsAccount(account)}.keys(prefix)
}

func (r region) keys(prefix string) aws.Credentials {
	keys := aws.Credentials{
		AccessKeyID:     prefix + keyEncoding.EncodeToString([]byte(r.account.Name)),
		SecretAccessKey: r.model.Secret(r.account),
	}
	if prefix == temporaryPrefix {
		keys.SessionToken = digest("session", keys.SecretAccessKey)
	}
	return keys
}

// WebIdentity returns a role in the named account, and a token that may assume it.
func WebIdentity(model *cloudsim.Model, account string) (role, token string) {
	return "arn:aws:iam::" + account + ":role/muster", digest("web-identity", model.Secret(awsAccount(account)))
}

// authenticate returns the account and region that a request is signed for.
func (sim *simulator) authenticate(r *http.Request, body []byte, form url.Values, api api) (region, bool) {
	if form.Get("Action") == webIdentityAction {
		role := roleARN.FindStringSubmatch(form.Get("RoleArn"))
		if role == nil {
			return region{}, false
		}
		return region{model: sim.model, account: awsAccount(role[1])}, true
	}
	fields := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if fields == nil {
		return region{}, false
	}
	prefix, encodedName, regionName, headers, signature := fields[1], fields[2], fields[3], fields[4], fields[5]
	name, err := keyEncoding.DecodeString(encodedName)
	if err != nil {
		return region{}, false
	}
	where := region{model: sim.model, account: awsAccount(string(name)), name: regionName}
	keys := where.keys(prefix)
	want, ok := sign(r, body, strings.Split(headers, ";"), keys, api.service, regionName)
	return where, ok && hmac.Equal([]byte(signature), []byte(want)) &&
		r.Header.Get("X-Amz-Security-Token") == keys.SessionToken
}

// sign returns the signature that r would carry if keys had signed those headers. The request's age is not
// checked, because the model's clock need not be the caller's.
func sign(r *http.Request, body []byte, headers []string, keys aws.Credentials, service, region string) (string, bool) {
	at, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	if err != nil {
		return "", false
	}
	again := r.Clone(r.Context())
	again.Header, again.ContentLength = http.Header{}, 0
	for _, name := range headers {
		switch name {
		case "host":
		case "content-length":
			again.ContentLength = r.ContentLength
		default:
			again.Header[http.CanonicalHeaderKey(name)] = r.Header.Values(name)
		}
	}
	sum := sha256.Sum256(body)
	if v4.NewSigner().SignHTTP(r.Context(), keys, again, hex.EncodeToString(sum[:]), service, region, at) != nil {
		return "", false
	}
	_, signature, ok := strings.Cut(again.Header.Get("Authorization"), "Signature=")
	return signature, ok
}

type roleInput struct {
	RoleARN         string
	RoleSessionName string
	DurationSeconds int
}

type assumeRoleInput struct {
	roleInput
	ExternalID string
}

type webIdentityInput struct {
	roleInput
	WebIdentityToken string
}

type sessionReply struct {
	AccessKeyID     string    `xml:"Credentials>AccessKeyId"`
	SecretAccessKey string    `xml:"Credentials>SecretAccessKey"`
	SessionToken    string    `xml:"Credentials>SessionToken"`
	Expiration      time.Time `xml:"Credentials>Expiration"`
}

// assumeRole lets any account assume a role in any other.
func (r region) assumeRole(in assumeRoleInput) (sessionReply, *apiError) {
	return r.session(in.roleInput)
}

func (r region) assumeRoleWithWebIdentity(in webIdentityInput) (sessionReply, *apiError) {
	if _, token := WebIdentity(r.model, r.account.Name); !hmac.Equal([]byte(in.WebIdentityToken), []byte(token)) {
		return sessionReply{}, refuse("InvalidIdentityToken", "Couldn't verify the signature of the web identity token")
	}
	return r.session(in.roleInput)
}

func (r region) session(in roleInput) (sessionReply, *apiError) {
	role := roleARN.FindStringSubmatch(in.RoleARN)
	switch {
	case role == nil || in.RoleSessionName == "":
		return sessionReply{}, refuse("ValidationError", "A role ARN and a session name are required")
	case namedMissing(role[2]):
		return sessionReply{}, &apiError{http.StatusForbidden, "AccessDenied", "Not authorized to assume " + in.RoleARN}
	}
	r.account = awsAccount(role[1])
	keys := r.keys(temporaryPrefix)
	// The caller compares the expiry with its own clock, not with the model's.
	return sessionReply{keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, time.Now().Add(time.Hour).UTC()}, nil
}
