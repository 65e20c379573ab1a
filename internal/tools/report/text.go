package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Printable escapes whatever could move a terminal's cursor, change its state or
// reorder its text: control and format characters, line breaks and invalid UTF-8.
// Applying it twice changes nothing more.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		s = s[size:]
	}
	return b.String()
}

// Duration formats a length of time as kubectl formats an age: "90s", "5m", "3d2h".
func Duration(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

// reasonAsWords turns a reason into words: "WaitingForDNSRecord" is "Waiting for DNS record".
func reasonAsWords(reason string) string {
	runes := []rune(reason)
	lowerAt := func(n int) bool { return n >= 0 && n < len(runes) && unicode.IsLower(runes[n]) }
	var b strings.Builder
	for n, r := range runes {
		laterCapital := n > 0 && unicode.IsUpper(r)
		besideLower := lowerAt(n-1) || lowerAt(n+1)
		if laterCapital && besideLower {
			b.WriteByte(' ')
			if lowerAt(n + 1) {
				r = unicode.ToLower(r)
			}
		}
		b.WriteRune(r)
	}
	return b.String()
}
