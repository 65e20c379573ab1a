package aws

import (
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cloud"
)

// fileKey is the key under which a Secret has a shared-config file.
const fileKey = "credentials"

// These are the settings of a profile. A Secret without a file has the first three as its own keys.
const (
	accessKeyKey    = "aws_access_key_id"
	secretKeyKey    = "aws_secret_access_key"
	sessionTokenKey = "aws_session_token"
	roleKey         = "role_arn"
	tokenFileKey    = "web_identity_token_file"
	sourceKey       = "source_profile"
	sessionNameKey  = "role_session_name"
	externalIDKey   = "external_id"
	durationKey     = "duration_seconds"
)

// allowedSettings is an allow-list, so that a Secret's author gains nothing from a setting that a
// later SDK adds. The last three have no effect on the identity.
var allowedSettings = []string{
	accessKeyKey, secretKeyKey, sessionTokenKey,
	roleKey, tokenFileKey, sourceKey, sessionNameKey, externalIDKey, durationKey,
	"sts_regional_endpoints", "region", "output",
}

var (
	sectionLine = regexp.MustCompile(`^\[\s*(?:profile\s+)?([^\]]*?)\s*\]$`)
	// settingLine matches only names that cannot be a misplaced credential, because errors quote the name.
	settingLine = regexp.MustCompile(`^((?i:[a-z][a-z0-9]*(?:_[a-z0-9]+)+)|[a-z]{1,12})\s*[=:]\s*(.*)$`)
	comment     = regexp.MustCompile(`(^|\s)[#;].*`)
)

type (
	profile  map[string]string
	profiles map[string]profile
)

// badSecret returns an error about the credentials Secret. Callers must not pass it a credential.
func badSecret(format string, args ...any) error {
	return cloud.Errorf(cloud.Unauthorised, "the credentials Secret: "+format, args...)
}

// profilesOf reads either layout of a credentials Secret. The file takes priority.
func profilesOf(secret map[string][]byte) (profiles, error) {
	if file := secret[fileKey]; len(file) > 0 {
		return parseProfiles(string(file))
	}
	if len(secret[accessKeyKey]) == 0 && len(secret[secretKeyKey]) == 0 {
		return nil, badSecret("it needs the key %s, or the keys %s and %s", fileKey, accessKeyKey, secretKeyKey)
	}
	keys := profile{}
	for _, key := range []string{accessKeyKey, secretKeyKey, sessionTokenKey} {
		keys[key] = strings.TrimSpace(string(secret[key]))
	}
	return profiles{"default": keys}, nil
}

func parseProfiles(file string) (profiles, error) {
	all := profiles{}
	var current profile
	for n, line := range strings.Split(file, "\n") {
		line = strings.TrimSpace(comment.ReplaceAllString(line, ""))
		section, setting := sectionLine.FindStringSubmatch(line), settingLine.FindStringSubmatch(line)
		switch {
		case line == "":
		case section != nil:
			if all[section[1]] == nil {
				all[section[1]] = profile{}
			}
			current = all[section[1]]
		case setting == nil || current == nil:
			return nil, badSecret("line %d of %s is neither a [profile] nor a setting within one", n+1, fileKey)
		case !slices.Contains(allowedSettings, strings.ToLower(setting[1])):
			return nil, badSecret("line %d of %s: %s is not allowed", n+1, fileKey, setting[1])
		default:
			current[strings.ToLower(setting[1])] = strings.Trim(setting[2], `"'`)
		}
	}
	return all, nil
}
