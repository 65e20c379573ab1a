package lint

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/cloud/providers"
	"github.com/muster/muster/internal/tools/yamlfile"
)

// withUnknownKeys adds keys to the set's providerSpec. They are too long to be copied
// on the stack, so that work which is done on a key for each other key shows as allocations.
func withUnknownKeys(n int) string {
	var text strings.Builder
	text.WriteString(set)
	for key := range n {
		fmt.Fprintf(&text, "          k%039d: 1\n", key)
	}
	return text.String()
}

func TestWorkIsLinearInUnknownKeys(t *testing.T) {
	allocations := func(keys int) float64 {
		text := withUnknownKeys(keys)
		return testing.AllocsPerRun(1, func() {
			if r := run(t, text, "-"); len(r.Findings) != keys || r.Findings[keys-1].Line != 23+keys {
				t.Fatalf("%d keys draw %d findings, or the last has the wrong line", keys, len(r.Findings))
			}
		})
	}
	if few, many := allocations(500), allocations(4000); many > 9*few {
		t.Errorf("8 times the keys take %.0f times the allocations", many/few)
	}
}

func BenchmarkUnknownKeys(b *testing.B) {
	for _, keys := range []int{5000, 10000, 20000} {
		text := withUnknownKeys(keys)
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			for b.Loop() {
				if _, err := Run(yamlfile.Read([]string{"-"}, strings.NewReader(text)),
					providers.All(func(string) string { return "" })); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestAReportIsBoundedWhateverTheFile(t *testing.T) {
	emptyItems := func(n int) string { return set + "      taints: [" + strings.Repeat("null,", n) + "]\n" }
	r := run(t, emptyItems(yamlfile.MaxObjectValues), "-")
	if len(r.Findings) != 1 || !strings.Contains(r.Findings[0].Message, "over the limit") {
		t.Errorf("an object over the limit draws %d findings", len(r.Findings))
	}

	mistyped := set + "      taints: [" + strings.Repeat("1,", maxFindings/2+1) + "]\n---\n"
	r = run(t, strings.Repeat(mistyped, 3), "-")
	if last := r.Findings[len(r.Findings)-1]; len(r.Findings) != maxFindings+1 ||
		last.Severity != cloud.SeverityError || !strings.Contains(last.Message, "stopped") {
		t.Errorf("there are %d findings, and the last is %s", len(r.Findings), last)
	}

	long := strings.Repeat("x", 100_000)
	r = run(t, strings.Replace(set, "name: a", "name: "+long, 1)+"? "+long+"\n: {"+strings.Repeat("a: 1,", 1000)+"}\n",
		"-")
	if size := len(r.Text()); size > 5*len(long) {
		t.Errorf("a long name and a long key make a report of %d bytes", size)
	}
}
