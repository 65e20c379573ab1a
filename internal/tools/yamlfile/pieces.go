package yamlfile

import (
	"bytes"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// The YAML library holds a whole document, at some twenty times its size, and a
// dump is one document with a long unindented list. So a large file is cut between
// the items of such a list, and each later piece is given a key to hang from.
const (
	pieceSize = 256 << 10
	itemStart = "\n- "
	pieceKey  = "continued:\n"
)

// parseInPieces reports false unless the result is sure to be that of parsing the
// whole. A cut inside quotes or brackets fails the piece before it, and so does
// any alias, which could reach across a cut.
func parseInPieces(text []byte) ([]Value, bool) {
	pieces := cut(text)
	if len(pieces) < 2 || bytes.Contains(text, []byte("\n<<")) {
		return nil, false
	}
	parsed := make([][]Value, len(pieces))
	var group errgroup.Group
	// The pieces that are parsed together stay within the limit for one.
	largest := 1
	for _, piece := range pieces {
		largest = max(largest, countValues(piece))
	}
	if largest > MaxValuesAtOnce {
		return nil, false
	}
	group.SetLimit(min(runtime.GOMAXPROCS(0), MaxValuesAtOnce/largest))
	lines := 0
	for n, piece := range pieces {
		c := converter{linesBefore: lines}
		lines += bytes.Count(piece, newline)
		group.Go(func() error {
			if n > 0 {
				piece = slices.Concat([]byte(pieceKey), piece)
				c.linesBefore--
			}
			var err *Error
			if parsed[n], err = c.documents(piece); err != nil {
				return err
			}
			return nil
		})
	}
	if group.Wait() != nil {
		return nil, false
	}
	return join(parsed)
}

func cut(text []byte) [][]byte {
	var pieces [][]byte
	for len(text) > pieceSize {
		n := bytes.Index(text[pieceSize:], []byte(itemStart))
		if n < 0 {
			break
		}
		end := pieceSize + n + len(newline)
		pieces, text = append(pieces, text[:end]), text[end:]
	}
	return append(pieces, text)
}

// join continues the last list of each piece with the first of the next.
func join(pieces [][]Value) ([]Value, bool) {
	documents := pieces[0]
	for _, piece := range pieces[1:] {
		if len(documents) == 0 {
			return nil, false
		}
		document := &documents[len(documents)-1]
		if document.Type != Map || len(document.Children) == 0 {
			return nil, false
		}
		list, fields := &document.Children[len(document.Children)-1], piece[0].Children
		if list.Type != List {
			return nil, false
		}
		list.Children = append(list.Children, fields[0].Children...)
		document.Children = append(document.Children, fields[1:]...)
		documents = append(documents, piece[1:]...)
	}
	return documents, true
}
