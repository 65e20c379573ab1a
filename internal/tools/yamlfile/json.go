package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// jsonStart tells JSON from YAML's flow style, whose keys are seldom quoted.
var jsonStart = regexp.MustCompile(`\A[\s\[]*(\{\s*"|\{?\s*/[/*])`)

// isJSON reports whether the text is for the JSON parser. JSON documents with --- between them are parsed as YAML.
func isJSON(text []byte) bool {
	return jsonStart.Match(text) && !bytes.Contains(text, []byte("\n---"))
}

// parseJSON reads one or more JSON values that follow each other.
func parseJSON(text []byte) ([]Value, *Error) {
	p := jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.decoder.UseNumber()
	var documents []Value
	for len(bytes.TrimLeft(text[p.offset:], " \t\n")) > 0 {
		if len(documents) == MaxObjects {
			return nil, tooManyObjects(p.line)
		}
		document, err := p.value(0)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

type jsonParser struct {
	text    []byte
	decoder *json.Decoder
	// offset and line are where the last token ended.
	offset, line int
}

func (p *jsonParser) token() (json.Token, *Error) {
	token, err := p.decoder.Token()
	end := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:end], newline)
	p.offset = end
	if err == nil {
		return token, nil
	}
	rest := bytes.TrimLeft(p.text[end:], " \t\n")
	line := lineAt(p.text, len(p.text)-len(rest))
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errorAt(p.line, "invalid JSON: the file ends too soon; was it cut short?")
	case bytes.HasPrefix(rest, []byte("/")) || bytes.HasPrefix(rest, []byte("#")):
		return nil, errorAt(line, "invalid JSON: comments are not allowed")
	case bytes.HasSuffix(bytes.TrimSpace(p.text[:end]), []byte(",")) && bytes.IndexAny(rest, "]}") == 0:
		return nil, errorAt(line, "invalid JSON: a trailing comma comes before this %c", rest[0])
	}
	return nil, errorAt(line, "invalid JSON: %v", err)
}

func (p *jsonParser) value(depth int) (Value, *Error) {
	token, err := p.token()
	v := Value{Line: int32(p.line)}
	switch t := token.(type) {
	case string:
		v.Type, v.Text = String, t
	case json.Number:
		v.Type, v.Text = Number, plainNumber(t)
	case bool:
		v.Type, v.Text = Bool, strconv.FormatBool(t)
	case json.Delim:
		v.Type = List
		if t == '{' {
			v.Type = Map
		}
		err = p.children(&v, depth+1)
	}
	return v, err
}

// plainNumber writes 4.0 as 4, as kubectl does before it sends a file.
func plainNumber(n json.Number) string {
	if strings.ContainsAny(n.String(), ".eE") {
		if f, err := n.Float64(); err == nil {
			text, _ := json.Marshal(f) // Only infinities and NaN fail, and Float64 returned neither.
			return string(text)
		}
	}
	return n.String()
}

// children reads a list's items or an object's fields into v, and then the closing bracket.
func (p *jsonParser) children(v *Value, depth int) *Error {
	if depth > MaxDepth {
		return tooDeep(p.line)
	}
	for p.decoder.More() {
		var key Value
		if v.Type == Map {
			var err *Error
			if key, err = p.value(depth); err != nil {
				return err
			}
		}
		child, err := p.value(depth)
		if err != nil {
			return err
		}
		if v.Type == Map {
			child.Key, child.Line = key.Text, key.Line
		}
		v.Children = append(v.Children, child)
	}
	_, err := p.token()
	return err
}
