package launchrecord

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/cloud"
)

const (
	// maxCount is more than any cloud launches in one call.
	maxCount = 1000
	// maxAbandoned bounds the record. An instance of a batch that it has forgotten is
	// still the Machine's by its mark, and is adopted or reported as a duplicate.
	maxAbandoned = 4
)

// Token returns a Machine's nth token, as a UUID. Deriving it keeps decisions
// pure, and lets an instance of any closed intent be recognised without a list.
func Token(uid types.UID, n int) string { return uuidOf(string(uid) + "/" + strconv.Itoa(n)) }

// BatchToken returns the token for one request, shared by the Machines that would
// have used those tokens alone, in order of position.
func BatchToken(digest string, tokens []string) string {
	return uuidOf(digest + "/" + strings.Join(tokens, "/"))
}

func uuidOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	sum[6] = sum[6]&0x0f | 0x40
	sum[8] = sum[8]&0x3f | 0x80
	h := hex.EncodeToString(sum[:16])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}

// Shared reports whether the launch is a batch's.
func (l Launch) Shared() bool { return l.Count > 1 }

// Abandon notes that the launch is given up, although an instance of it may yet show.
func (i *Intent) Abandon() {
	if i.Launch.Shared() {
		recent := i.Abandoned[max(len(i.Abandoned)+1-maxAbandoned, 0):]
		i.Abandoned = append(slices.Clone(recent), i.Launch.Token)
	}
}

// Closes reports whether token belongs to an intent of this Machine that was closed.
func (i Intent) Closes(token string) bool {
	if token == "" || token == i.Launch.Token {
		return false
	}
	for n := i.Number; n > 0; n-- {
		if Token(i.Machine.UID, n) == token {
			return true
		}
	}
	return slices.Contains(i.Abandoned, token)
}

// Describes reports whether r is the request that the launch was decided for.
func (l Launch) Describes(r cloud.Request) bool {
	if l.Shared() {
		r = r.Anonymous()
	}
	digest, err := Digest(r)
	return err == nil && digest == l.Digest
}

// Digest fingerprints everything that a launch is built from, user data included.
func Digest(r cloud.Request) (string, error) {
	// These describe the Machine's past, and no launch depends on them.
	r.Machine.Adopted, r.Machine.Host = false, ""
	sum := sha256.New()
	if err := json.NewEncoder(sum).Encode(r); err != nil {
		return "", fmt.Errorf("fingerprint the launch request: %w", err)
	}
	return hex.EncodeToString(sum.Sum(nil)[:16]), nil
}
