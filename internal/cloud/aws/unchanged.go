package aws

import (
	"bytes"
	"crypto/sha256"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// A fingerprint identifies the exact text that describes one instance.
type fingerprint [sha256.Size]byte

// An unchangedFilter is an HTTP client that removes, from the answers of DescribeInstances, the
// instances whose XML is exactly as it was in the last list. Decoding XML is most of the cost of a
// list, and most instances do not change. Any XML that the filter does not understand is passed to the
// SDK as it is.
type unchangedFilter struct {
	next  ec2.HTTPClient
	known func(fingerprint) bool

	// unchanged lists the instances that were removed. changed has the others, by ID.
	unchanged []fingerprint
	changed   map[string]fingerprint
	// page is reused, because the SDK finishes with one page before it asks for the next.
	page bytes.Buffer
}

func (u *unchangedFilter) install(o *ec2.Options) {
	u.next = o.HTTPClient
	o.HTTPClient = u
}

func (u *unchangedFilter) Do(r *http.Request) (*http.Response, error) {
	response, err := u.next.Do(r)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	u.page.Reset()
	_, err = u.page.ReadFrom(response.Body)
	_ = response.Body.Close() // The body has been read to its end, or has failed.
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(u.removeKnown(u.page.Bytes())))
	response.ContentLength = -1
	return response, nil
}

var (
	instancesBegin     = []byte("<instancesSet>")
	itemBegin, itemEnd = []byte("<item>"), []byte("</item>")
	idBegin            = []byte("<instanceId>")
)

// removeKnown returns the page without the known instances. It overwrites the page's own memory.
func (u *unchangedFilter) removeKnown(page []byte) []byte {
	// In a comment or a CDATA section, text can look like a tag, so a page that has one is left alone.
	if bytes.Contains(page, []byte("<!")) {
		return page
	}
	kept, rest := page[:0], page
	for {
		at := bytes.Index(rest, instancesBegin)
		if at < 0 {
			return append(kept, rest...)
		}
		at += len(instancesBegin)
		kept, rest = append(kept, rest[:at]...), rest[at:]
		for item, after := cutItem(rest); item != nil; item, after = cutItem(rest) {
			if f := fingerprint(sha256.Sum256(item)); u.known(f) {
				u.unchanged = append(u.unchanged, f)
			} else {
				_, id, _ := bytes.Cut(item, idBegin)
				id, _, _ = bytes.Cut(id, []byte("<"))
				u.changed[string(id)] = f
				kept = append(kept, item...)
			}
			rest = after
		}
	}
}

// cutItem returns the whole <item> that text begins with, or nil.
func cutItem(text []byte) (item, rest []byte) {
	text = bytes.TrimLeft(text, " \t\r\n")
	if !bytes.HasPrefix(text, itemBegin) {
		return nil, nil
	}
	for end, depth := 0, 0; ; {
		n := bytes.Index(text[end:], itemEnd)
		if n < 0 {
			return nil, nil
		}
		inside := text[end : end+n]
		if bytes.Contains(inside, []byte("<item ")) {
			return nil, nil
		}
		depth += bytes.Count(inside, itemBegin) - 1
		end += n + len(itemEnd)
		if depth == 0 {
			return text[:end], text[end:]
		}
	}
}
