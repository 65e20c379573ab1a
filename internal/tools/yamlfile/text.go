package yamlfile

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

var newline = []byte("\n")

// normalise returns the file as UTF-8 with Unix line ends and no byte-order marks.
func normalise(data []byte) []byte {
	if wide := wideEncoding(data); wide != nil {
		data, _ = wide.NewDecoder().Bytes(data) // these decoders replace what they cannot read
	}
	// Files that were joined together have a mark at each joint.
	for _, swap := range [][2]string{{byteOrderMark, ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}} {
		if bytes.Contains(data, []byte(swap[0])) {
			data = bytes.ReplaceAll(data, []byte(swap[0]), []byte(swap[1]))
		}
	}
	return data
}

// wideEncoding returns nil for a file that is neither UTF-16 nor UTF-32. Without a
// mark the zeros tell, because YAML and JSON begin with an ASCII character.
func wideEncoding(data []byte) encoding.Encoding {
	if len(data) < 4 {
		return nil
	}
	switch first := string(data[:2]); {
	case first == "\x00\x00" && data[3] != 0:
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case data[0] != 0 && string(data[2:4]) == "\x00\x00":
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case first == "\xfe\xff" || data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case first == "\xff\xfe" || data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return nil
}

// checkText refuses what is not text.
func checkText(text []byte) *Error {
	if isArchive(text) {
		return errorAt(0, "the file is an archive; unpack it and name the folder")
	}
	for at := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c == 0:
			return errorAt(lineAt(text, at), "NUL character: the file is binary, or mixes UTF-16 with UTF-8")
		case c < ' ' && c != '\n' && c != '\t':
			return errorAt(lineAt(text, at),
				"control character %U is not allowed; was the text copied from a terminal?", c)
		case c >= utf8.RuneSelf:
			_, size := utf8.DecodeRune(text[at:])
			if size == 1 {
				return errorAt(lineAt(text, at), "byte 0x%X is not UTF-8; save the file as UTF-8 or UTF-16", c)
			}
			at += size - 1
		}
	}
	return nil
}

func isArchive(data []byte) bool {
	const gzip, zip, tar, tarOffset = "\x1f\x8b", "PK\x03\x04", "ustar\x00", 257
	return bytes.HasPrefix(data, []byte(gzip)) || bytes.HasPrefix(data, []byte(zip)) ||
		len(data) > tarOffset && bytes.HasPrefix(data[tarOffset:], []byte(tar))
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], newline) }
