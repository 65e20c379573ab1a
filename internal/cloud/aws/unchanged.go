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

// A sieve takes out of DescribeInstances' answers the instances that read exactly as they
// did before. Decoding XML is most of the cost of a list, and a settled fleet's is the
// same each time. Whatever the sieve does not understand goes to the SDK as it came.
type sieve struct {
	next  ec2.HTTPClient
	known func(fingerprint) bool

	// held are the instances that were taken out; passed, by ID, those that were not.
	held   []fingerprint
	passed map[string]fingerprint
	// page is reused, for the SDK has finished with one before it asks for the next.
	page bytes.Buffer
}

func (s *sieve) install(o *ec2.Options) { s.next, o.HTTPClient = o.HTTPClient, s }

func (s *sieve) Do(r *http.Request) (*http.Response, error) {
	response, err := s.next.Do(r)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	s.page.Reset()
	_, err = s.page.ReadFrom(response.Body)
	_ = response.Body.Close() // it has been read to its end, or has failed
	if err != nil {
		return nil, err
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(s.sift(s.page.Bytes()))), -1
	return response, nil
}

var (
	instancesBegin     = []byte("<instancesSet>")
	itemBegin, itemEnd = []byte("<item>"), []byte("</item>")
	idBegin            = []byte("<instanceId>")
)

// sift returns the page without the known instances, in the page's own memory.
func (s *sieve) sift(page []byte) []byte {
	// Only in a comment or a CDATA section can what looks like a tag be text.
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
			if f := fingerprint(sha256.Sum256(item)); s.known(f) {
				s.held = append(s.held, f)
			} else {
				_, id, _ := bytes.Cut(item, idBegin)
				id, _, _ = bytes.Cut(id, []byte("<"))
				s.passed[string(id)] = f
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
		depth, end = depth+bytes.Count(inside, itemBegin)-1, end+n+len(itemEnd)
		if depth == 0 {
			return text[:end], text[end:]
		}
	}
}
