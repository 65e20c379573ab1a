package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func parseYAML(text []byte) ([]Value, *Error) {
	if documents, ok := parseInPieces(text); ok {
		return documents, nil
	}
	if countValues(text) > MaxValuesAtOnce {
		return nil, errorAt(0, "the file is over the limit of %d lines or values for YAML other than "+
			"a well-formed list as kubectl saves it; split it", MaxValuesAtOnce)
	}
	c := converter{aliasedValues: MaxAliased, aliasedBytes: MaxBytes}
	return c.documents(text)
}

// A converter turns the YAML library's nodes into Values, with the meaning that kubectl gives them.
type converter struct {
	// linesBefore is added to every line number, for a piece that starts in the middle of a file.
	linesBefore int
	// aliasedValues and aliasedBytes are what remains of the limits on the expansion of aliases.
	aliasedValues, aliasedBytes int

	anchors map[*yaml.Node]Value
}

func (c *converter) documents(text []byte) ([]Value, *Error) {
	c.anchors = map[*yaml.Node]Value{}
	var documents []Value
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(text, err)
		}
		document, err := c.value(node.Content[0], 0)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

func (c *converter) value(node *yaml.Node, depth int) (v Value, err *Error) {
	switch {
	case node.Kind == yaml.AliasNode:
		v, err = c.alias(node, depth)
	case node.Kind == yaml.ScalarNode:
		v, err = scalar(node)
	case depth >= MaxDepth:
		err = tooDeep(node.Line)
	case node.Kind == yaml.SequenceNode:
		v, err = c.sequence(node, depth+1)
	default:
		v, err = c.mapping(node, depth+1)
	}
	v.Line = int32(node.Line + c.linesBefore)
	if node.Anchor != "" {
		c.anchors[node] = v
	}
	return v, err
}

// alias returns the anchor's value without copying it. The value still counts against the limits as a copy would,
// because whoever reads the object expands it.
func (c *converter) alias(node *yaml.Node, depth int) (Value, *Error) {
	v, complete := c.anchors[node.Alias]
	if !complete {
		return v, errorAt(node.Line, "alias *%s is inside its own anchor", node.Value)
	}
	return v, c.countAliased(v, node.Line, depth)
}

func (c *converter) countAliased(v Value, line, depth int) *Error {
	c.aliasedValues--
	c.aliasedBytes -= len(v.Key) + len(v.Text)
	switch {
	case c.aliasedValues < 0 || c.aliasedBytes < 0:
		return errorAt(line, "aliases expand past the limit of %d values or %d MiB", MaxAliased, MaxBytes>>20)
	case depth > MaxDepth:
		return tooDeep(line)
	}
	for _, child := range v.Children {
		if err := c.countAliased(child, line, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) sequence(node *yaml.Node, depth int) (Value, *Error) {
	v := Value{Type: List, Children: make([]Value, len(node.Content))}
	for n, item := range node.Content {
		var err *Error
		if v.Children[n], err = c.value(item, depth); err != nil {
			return v, err
		}
	}
	return v, nil
}

func (c *converter) mapping(node *yaml.Node, depth int) (Value, *Error) {
	v := Value{Type: Map, Children: make([]Value, 0, len(node.Content)/2)}
	var merged []Value
	for pair := range slices.Chunk(node.Content, 2) {
		key, err := c.key(pair[0], depth)
		if err != nil {
			return v, err
		}
		child, err := c.value(pair[1], depth)
		switch {
		case err != nil:
			return v, err
		case pair[0].Tag != "!!merge":
			child.Key, child.Line = key.Text, key.Line
			v.Children = append(v.Children, child)
		case child.Type == List:
			merged = append(merged, child.Children...)
		default:
			merged = append(merged, child)
		}
	}
	return merge(v, merged)
}

func (c *converter) key(node *yaml.Node, depth int) (Value, *Error) {
	key, err := c.value(node, depth)
	switch {
	case err != nil:
		return key, err
	case key.Type == Map || key.Type == List:
		return key, errorAt(node.Line, "%s stands where a key should; if this is a template, render it first", key.Type)
	case strings.Contains(key.Text, noBreakSpace):
		return key, errorAt(node.Line, noBreakSpaceAdvice)
	}
	return key, nil
}

// merge applies YAML's merge key, "<<". The map's own fields win over those of any source, and an earlier source
// wins over a later one.
func merge(v Value, sources []Value) (Value, *Error) {
	if len(sources) == 0 {
		return v, nil
	}
	has := map[string]bool{}
	for _, field := range v.Children {
		has[field.Key] = true
	}
	for _, source := range sources {
		if source.Type != Map {
			return v, errorAt(int(source.Line), "<< merges objects, and this is %s", source.Type)
		}
		for _, field := range source.Children {
			if !has[field.Key] {
				has[field.Key] = true
				v.Children = append(v.Children, field)
			}
		}
	}
	return v, nil
}

// booleans has the spellings of true and false in YAML 1.1, which is the version that Kubernetes reads.
var booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
	"true": true, "True": true, "TRUE": true, "false": false, "False": false, "FALSE": false,
}

func scalar(node *yaml.Node) (Value, *Error) {
	// Style is 0 for a scalar with neither quotes nor a tag.
	mayBeBool := node.Style == 0 || node.Tag == "!!bool"
	if truth, ok := booleans[node.Value]; ok && mayBeBool {
		return Value{Type: Bool, Text: strconv.FormatBool(truth)}, nil
	}
	switch node.Tag {
	case "!!null":
		return Value{}, nil
	case "!!int", "!!float":
		var number any
		if node.Decode(&number) == nil {
			if text, err := json.Marshal(number); err == nil {
				return Value{Type: Number, Text: string(text)}, nil
			}
		}
		return Value{}, errorAt(node.Line, "%s is not a number that JSON can hold; quote it", node.Value)
	}
	return Value{Type: String, Text: node.Value}, nil
}
