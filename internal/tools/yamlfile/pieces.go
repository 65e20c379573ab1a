package yamlfile

import (
	"bytes"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// The YAML library keeps a whole document in memory, at about twenty times the size of its text, and the output of
// "kubectl get -o yaml" is one document with a long, unindented list. To save memory, a large file is cut between
// the items of such a list. Each piece after the first gets pieceKey in front, which makes it a document of its own.
const (
	pieceSize = 256 << 10
	itemStart = "\n- "
	pieceKey  = "continued:\n"
)

// parseInPieces returns false unless its result is sure to equal that of parsing the whole text. A cut inside quotes
// or brackets makes the piece before the cut fail to parse. A piece with an alias fails too, because the anchor
// could be in another piece.
func parseInPieces(text []byte) ([]Value, bool) {
	pieces := cut(text)
	if len(pieces) < 2 || bytes.Contains(text, []byte("\n<<")) {
		return nil, false
	}
	parsed := make([][]Value, len(pieces))
	var group errgroup.Group
	// The pieces that are parsed at the same time must together stay within MaxValuesAtOnce.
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
		pieces = append(pieces, text[:end])
		text = text[end:]
	}
	return append(pieces, text)
}

// join appends the first list of each piece to the last list of the piece before. It returns false if a piece
// does not end in a list.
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
		list := &document.Children[len(document.Children)-1]
		if list.Type != List {
			return nil, false
		}
		fields := piece[0].Children
		list.Children = append(list.Children, fields[0].Children...)
		document.Children = append(document.Children, fields[1:]...)
		documents = append(documents, piece[1:]...)
	}
	return documents, true
}
