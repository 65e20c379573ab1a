// Package spelling guesses which name a misspelt name was meant to be. Admission, lint
// and the CLI share it, so that they make the same suggestions.
package spelling

import "strings"

// Nearest returns the first of the names that is most like key, and the number of edits
// between the two. It returns "" if no name is much like key.
func Nearest(key string, names []string) (best string, edits int) {
	const (
		// minAffix is the shortest name that can match as the start or the end of another.
		minAffix = 4
		// unlike is the distance from which two names have nothing to do with each other.
		unlike = 4
	)
	edits = unlike
	for _, name := range names {
		d := Distance(key, name)
		short, long := strings.ToLower(key), strings.ToLower(name)
		if len(short) > len(long) {
			short, long = long, short
		}
		isAffix := strings.HasPrefix(long, short) || strings.HasSuffix(long, short)
		switch {
		case d <= max(1, len(long)/4) && d < unlike:
		case isAffix && len(short) >= minAffix:
			// A name that was cut short, or lengthened, counts as the weakest match.
			d = unlike - 1
		default:
			continue
		}
		if d < edits {
			best, edits = name, d
		}
	}
	return best, edits
}

// Distance counts the letters added, dropped, changed or swapped between two names,
// whatever their case. Names of very different lengths get a lower bound.
func Distance(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	if gap := max(len(a)-len(b), len(b)-len(a)); gap > 8 {
		return gap
	}
	// Each row needs only the two before it.
	rows := make([]int, 3*(len(b)+1))
	older, last, row := rows[:len(b)+1], rows[len(b)+1:2*(len(b)+1)], rows[2*(len(b)+1):]
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, last, row = last, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = 1 + min(last[j], row[j-1], last[j-1])
			if a[i-1] == b[j-1] {
				row[j] = min(row[j], last[j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
