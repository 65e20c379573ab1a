package report

import (
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster/muster/internal/mapi/printable"
)

// Printable escapes whatever could disturb a terminal. See printable.Escape.
func Printable(s string) string { return printable.Escape(s) }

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
