package yamlfile

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	byteOrderMark  = "\ufeff"
	encodingAdvice = "save the file as UTF-8"
)

var newline = []byte("\n")

// decode returns a file's text with Unix line ends. A file is UTF-8 unless its byte-order mark says UTF-16.
// UTF-8 passes through unchanged, so that checkText can name an invalid byte.
func decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // These decoders never fail.
	// Files that were concatenated have a byte-order mark where each one began.
	for _, swap := range [][2]string{{byteOrderMark, ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}} {
		if bytes.Contains(text, []byte(swap[0])) {
			text = bytes.ReplaceAll(text, []byte(swap[0]), []byte(swap[1]))
		}
	}
	return text
}

// checkText refuses a file that is not text, or that decode could not read. wasUTF8 says whether the file was
// valid UTF-8 before decode.
func checkText(text []byte, wasUTF8 bool) *Error {
	if isArchive(text) {
		return errorAt(0, "the file is an archive; unpack it and name the folder")
	}
	for at := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c == 0:
			return errorAt(lineAt(text, at), "NUL character: the file is binary, is UTF-32, is UTF-16 without "+
				"a byte-order mark, or mixes UTF-16 with UTF-8; %s", encodingAdvice)
		case c < ' ' && c != '\n' && c != '\t':
			return errorAt(lineAt(text, at),
				"control character %U is not allowed; was the text copied from a terminal?", c)
		case c >= utf8.RuneSelf:
			_, size := utf8.DecodeRune(text[at:])
			if size == 1 {
				return errorAt(lineAt(text, at), "byte 0x%X is not UTF-8; %s", c, encodingAdvice)
			}
			at += size - 1
		}
	}
	// The UTF-16 decoder reports no error: it writes U+FFFD in place of what it cannot read.
	if at := bytes.IndexRune(text, utf8.RuneError); at >= 0 && !wasUTF8 {
		return errorAt(lineAt(text, at), "the UTF-16 text has a damaged character; retype it, and %s", encodingAdvice)
	}
	return nil
}

func isArchive(data []byte) bool {
	const gzip, zip = "\x1f\x8b", "PK\x03\x04"
	const tar, tarOffset = "ustar\x00", 257
	isTar := len(data) > tarOffset && bytes.HasPrefix(data[tarOffset:], []byte(tar))
	return isTar || bytes.HasPrefix(data, []byte(gzip)) || bytes.HasPrefix(data, []byte(zip))
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], newline) }
