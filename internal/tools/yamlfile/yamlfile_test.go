package yamlfile

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/test/testenv"
)

const (
	header    = "apiVersion: machine.openshift.io/v1beta1\nkind: Machine\n"
	jsonType  = `"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", `
	cleanYAML = header + "metadata:\n  name: a\n  annotations: {note: café 🙂}\n---\n" + header +
		"metadata:\n  name: b\n"
	bodyA = `"metadata": {"name": "a", "annotations": {"note": "caf\u00e9 🙂"}}}`
	bodyB = `"metadata": {"name": "b"}}`
	jsonA = "{" + jsonType + bodyA
	jsonB = "{" + jsonType + bodyB
)

func utf16Of(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func utf32Of(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, r := range text {
		out = order.AppendUint32(out, uint32(r))
	}
	return string(out)
}

func parse(t *testing.T, text string) []Object {
	t.Helper()
	objects, err := Parse("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestEveryFormReadsLikeACleanFile(t *testing.T) {
	crlf := strings.ReplaceAll(cleanYAML, "\n", "\r\n")
	for name, text := range map[string]string{
		"clean":               cleanYAML,
		"CRLF":                crlf,
		"CR":                  strings.ReplaceAll(cleanYAML, "\n", "\r"),
		"UTF-8 mark":          byteOrderMark + cleanYAML,
		"mark at a joint":     strings.Replace(cleanYAML, "---\n", "---\n"+byteOrderMark, 1),
		"PowerShell":          utf16Of(byteOrderMark+crlf, binary.LittleEndian),
		"UTF-16BE":            utf16Of(byteOrderMark+cleanYAML, binary.BigEndian),
		"empty documents":     "# note\n---\n---\n" + cleanYAML + "---\n# end\n",
		"concatenated JSON":   jsonA + "\n\t" + jsonB + "\n",
		"JSON between dashes": jsonA + "\n---\n" + jsonB,
		"JSON array":          "[" + jsonA + "," + jsonB + "]",
		"List":                `{"apiVersion": "v1", "items": [` + jsonA + "," + jsonB + `], "kind": "List"}`,
		"items without a kind": `{"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineList", "items": [{` +
			bodyA + ",{" + bodyB + "]}",
		"empty lists": "kind: List\nitems: []\n---\nkind: NodeList\nitems: null\n---\n" + cleanYAML,
		"anchors and merges": "kind: List\nitems:\n- &a\n  apiVersion: machine.openshift.io/v1beta1\n  kind: Machine\n" +
			"  metadata: {name: a, annotations: {note: café 🙂}}\n- <<: *a\n  metadata: {name: b}\n",
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, o := range parse(t, text) {
				var m machinev1.Machine
				if err := o.Decode(&m); err != nil {
					t.Fatal(err)
				}
				got = append(got, o.APIVersion+" "+o.Kind+" "+m.Name+" "+m.Annotations["note"])
			}
			want := []string{"machine.openshift.io/v1beta1 Machine a café 🙂", "machine.openshift.io/v1beta1 Machine b "}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnUnreadableEncodingIsRefusedEvenInAFolder(t *testing.T) {
	marked := utf16Of(byteOrderMark+header+"a: b", binary.LittleEndian)
	for name, c := range map[string]struct{ text, line, cause string }{
		"UTF-16LE, no mark":  {utf16Of(cleanYAML, binary.LittleEndian), "1", "UTF-16 without a byte-order mark"},
		"UTF-16BE, no mark":  {utf16Of(jsonA+jsonB, binary.BigEndian), "1", "UTF-16 without a byte-order mark"},
		"UTF-32LE":           {utf32Of(byteOrderMark+cleanYAML, binary.LittleEndian), "1", "UTF-32"},
		"UTF-32BE":           {utf32Of(byteOrderMark+cleanYAML, binary.BigEndian), "1", "UTF-32"},
		"UTF-32BE, no mark":  {utf32Of(cleanYAML, binary.BigEndian), "1", "UTF-32"},
		"Windows-1252":       {header + "a: caf\xe9\n", "3", "0xE9 is not UTF-8"},
		"1252 after a mark":  {byteOrderMark + header + "a: caf\xe9\n", "3", "0xE9 is not UTF-8"},
		"half a surrogate":   {marked + "\x3d\xd8c\x00", "3", "damaged character"},
		"half a UTF-16 unit": {marked + "c", "3", "damaged character"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			path := filepath.Join(folder, "a.yaml")
			if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
				t.Fatal(err)
			}
			for _, named := range []string{path, folder} {
				got := readAll("", named)
				if len(got) != 1 || !strings.HasPrefix(got[0], path+":"+c.line+": ") ||
					!strings.Contains(got[0], c.cause) || !strings.HasSuffix(got[0], "save the file as UTF-8") {
					t.Errorf("%s gave %q, want line %s and %q", named, got, c.line, c.cause)
				}
			}
		})
	}
}

func TestAReplacementCharacterInUTF8IsKept(t *testing.T) {
	if got := parse(t, header+"a: b\ufffd")[0].Field("a").Text; got != "b\ufffd" {
		t.Errorf("got %q", got)
	}
}

func TestScalarsMeanWhatTheyDoToKubectl(t *testing.T) {
	text := header + `values: [yes, "yes", Off, False, 0x1f, 0644, 1_000, 2.0, 1.5, 1e3, ~, "", 4.1.2, 2020-01-01T00:00:00Z, !!str 7, "a\"\n"]`
	got, _ := yaml.YAMLToJSON(parse(t, text)[0].JSON())
	want, _ := yaml.YAMLToJSON([]byte(text))
	if len(want) == 0 || string(got) != string(want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got := parse(t, "{"+jsonType+`"n": 4.0}`)[0].Field("n").Text; got != "4" {
		t.Errorf("4.0 is read as %s", got)
	}
}

func aliasBomb() string {
	text := header + "l0: &l0 [a, a, a, a, a, a, a, a, a, a]\n"
	for n := 1; n < 12; n++ {
		text += fmt.Sprintf("l%d: &l%[1]d [%s]\n", n, strings.Repeat(fmt.Sprintf("*l%d, ", n-1), 10))
	}
	return text
}

func TestAFaultNamesItsCauseAndLine(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, c := range []struct{ text, place, cause string }{
		{"# nothing\n", "f: ", "empty"},
		{"NAME  PHASE\na  Running\n", "f:1: ", "-o yaml"},
		{"\x1f\x8b\x08\x00\x00", "f: ", "archive"},
		{"metadata: {}\n", "f:1: ", "no kind"},
		{"\nkind: Machine\n", "f:2: ", "no apiVersion"},
		{"apiVersion: v1\nitems:\n- a: b\n", "f:1: ", "cut short"},
		{"kind: List\nitems: 3\n", "f:2: ", "needs a list"},
		{header + header, "f:3: ", "--- missing"},
		{header + "a: caf\xe9\n", "f:3: ", "0xE9 is not UTF-8"},
		{header + "a: \x1b[31m\n", "f:3: ", "U+001B"},
		{header + utf16Of("a: b\n", binary.LittleEndian), "f:3: ", "mixes UTF-16"},
		{header + "spec:\n\ta: b\n", "f:4: ", "not tabs"},
		{header + "spec:\n  a:\n    b: 1\n    c: 2\n   d: 3\n  e: 4\n", "f:7: ", "indentation"},
		{header + "a: \"b\nc: d\n", "f:3: ", "never closed"},
		{header + "spec:\n\u00a0\u00a0a: b\n", "f:4: ", "no-break space"},
		{"apiVersion:\u00a0v1\nkind: Node\n", "f:1: ", "no-break space"},
		{"```yaml\n" + header + "```\n", "f:1: ", "Markdown fence"},
		{header + "a: {{ .Values.a }}\n", "f:3: ", "render it"},
		{header + "a: b\nc: *nowhere\nd: e\n", "f:4: ", "unknown anchor"},
		{header + "a: &a [*a]\n", "f:3: ", "its own anchor"},
		{header + "a: .nan\n", "f:3: ", "quote it"},
		{"{\n" + jsonType + "\n}", "f:3: ", "trailing comma"},
		{"// note\n" + jsonA, "f:1: ", "comments"},
		{"{\"a\": 1\n\"b\": 2}", "f:2: ", "invalid JSON"},
		{"{\"a\": [\n1,", "f:2: ", "cut short"},
		{jsonA + "\n}", "f:2: ", "invalid JSON"},
		{header + "a: " + nested(MaxDepth), "f:3: ", "200 levels"},
		{header + "a: " + nested(50_000), "f:3: ", "200 levels"},
		{"{\"a\":\n" + nested(50_000) + "}", "f:2: ", "200 levels"},
		{header + "a: &a " + nested(150) + "\nb: " + strings.Replace(nested(150), "[]", "[*a]", 1), "f:4: ",
			"200 levels"},
		{aliasBomb(), "f:9: ", "aliases expand"},
		{header + "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 600) + "]", "f:4: ",
			"aliases expand"},
		{"[" + strings.Repeat("1,", MaxValues), "f: ", "lines or values"},
		{strings.Repeat("a: [1,1,1]\n", MaxValues/4) + strings.Repeat("b:\n", MaxValues/2), "f: ",
			"5000000 lines or values"},
		{header + "a: [" + strings.Repeat("1,", MaxValuesAtOnce) + "]", "f: ", "1500000 lines or values"},
		{header + strings.Repeat("a:\u2028", MaxValuesAtOnce), "f: ", "1500000 lines or values"},
		{`{"apiVersion": "v1", "kind": "NodeList", "items": [` + strings.Repeat("{},", MaxObjects) + "{}]}", "f:1: ",
			"100000 objects"},
		{jsonA + strings.Repeat(" null", MaxObjects), "f:", "100000 objects"},
	} {
		_, err := Parse("f", []byte(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), c.place) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.70q: got %v, want %s…%s", c.text, err, c.place, c.cause)
		}
	}
}

func TestDecodeNamesTheField(t *testing.T) {
	for text, want := range map[string]string{
		header + "metadata:\n  name: a\n  generation: x\n":       "f:5: Machine a: metadata.generation: want int64, got string",
		header + "status:\n  lastUpdated: today\n":               `f:4: Machine : lastUpdated: "today" is not a time`,
		header + "spec:\n  taints:\n  - key: a\n    key: b\n":    "f:6: Machine : spec.taints[0].key: duplicate key, first set on line 5",
		header + "metadata: {name: \"\\e[2J\\u009b\", uid: 1}\n": `f:3: Machine \x1b[2J\u009b: metadata.uid`,
		strings.Replace(header, "Machine", "machine", 1):         "did you mean Machine in",
		strings.Replace(header, "openshift", "opneshift",
			1): "did you mean Machine in machine.openshift.io/v1beta1",
		"{" + jsonType +
			"\n\"spec\": {\"a.b\": 1,\n\"a.b\": 2}}": "f:3: Machine : spec[a.b]: duplicate key",
		"{" + strings.Replace(jsonType, "Machine", "Ｍachine ", 1) + "\"a\":1}": "did you mean Machine",
		header + "a: [" + strings.Repeat("1,", MaxObjectValues) + "]":          "in one object",
		header + "a: " + strings.Repeat("x", MaxObjectBytes):                   "in one object",
	} {
		if err := parse(t, text)[0].Decode(&machinev1.Machine{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAPathLeadsToItsLine(t *testing.T) {
	for _, text := range []string{
		header + "spec:\n  a: 1\n  a.b/c: 2\n  list:\n  - x: 1\n  - x: 2\n    z: 3\n",
		"{\n" + jsonType +
			"\n\"spec\": {\n\"a\": 1,\n\"a.b/c\": 2,\n\"list\": [\n{\"x\": 1},\n{\"x\": 2,\n\"z\":\n3}]}}",
	} {
		o := parse(t, strings.ReplaceAll(text, "\n", "\r\n"))[0]
		for path, want := range map[string]int{
			"": 1, "spec.a": 4, "spec.a.b/c": 5, "spec[a.b/c]": 5, "spec.list[1]": 8, "spec.list.1.z": 9,
			"spec.list[0].absent": 7, "spec.ab": 3,
		} {
			if got := o.LineOf(path); got != want {
				t.Errorf("%q is on line %d, want %d, in %q", path, got, want, text)
			}
		}
	}
}

func TestALargeDumpReadsTheSameInPieces(t *testing.T) {
	item := "- kind: Machine\n  note: |\n    " + strings.Repeat("x", 1000) + "\n"
	items := strings.Repeat(item, pieceSize/len(item)+10)
	for name, c := range map[string]struct {
		text string
		cut  bool
	}{
		"two lists":        {strings.Repeat("apiVersion: v1\nitems:\n"+items+items+"kind: List\n---\n", 2), true},
		"a quote is cut":   {"a: \"\n" + items + "\"\n", false},
		"an alias crosses": {"items:\n- &a b\n" + items + "- *a\n", false},
		"a bare list":      {items, false},
	} {
		whole, err := (&converter{aliasedValues: MaxAliased, aliasedBytes: MaxBytes}).documents([]byte(c.text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if pieces, cut := parseInPieces([]byte(c.text)); cut != c.cut || cut && !cmp.Equal(whole, pieces) {
			t.Errorf("%s: cut is %v, want %v, with the same values and lines", name, cut, c.cut)
		}
	}
}

func readAll(stdin string, paths ...string) (got []string) {
	for o, err := range Read(paths, strings.NewReader(stdin)) {
		if err != nil {
			got = append(got, err.Error())
		} else {
			got = append(got, o.File+" "+o.Name())
		}
	}
	return got
}

func TestReadsFoldersFilesAndStandardInput(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"gather/ns/machines/a.YAML": utf16Of(byteOrderMark+header+"metadata: {name: a}\n", binary.LittleEndian),
		"gather/ns/machines/b.json": "{" + jsonType,
		"gather/ns/pods.yaml":       "\tnot: [yaml",
		"gather/ns/patch.yml":       "target: {kind: MachineSet}\n",
		"gather/ns/current.log":     header,
		"gather/.git/c.yaml":        header,
		"gather/nodes.yaml":         "apiVersion: v1\nkind: NodeList\nitems:\n- metadata: {name: node}\n",
		"empty/readme.md":           "",
		"huge.yaml":                 "",
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Truncate("huge.yaml", MaxBytes+1); err != nil {
		t.Fatal(err)
	}
	want := []string{
		"gather/nodes.yaml node",
		"gather/ns/machines/a.YAML a",
		"gather/ns/machines/b.json:1: invalid JSON: the file ends too soon; was it cut short?",
		"<stdin> b",
		"read empty: no .yaml, .yml or .json file in it holds Machine API objects or Nodes",
		`read \x1b[2J: no such file or directory`,
		"huge.yaml: the file is over the size limit of 256 MiB",
	}
	if diff := cmp.Diff(want, readAll(jsonB, "gather", "-", "empty", "\x1b[2J", "huge.yaml")); diff != "" {
		t.Error(diff)
	}
}

func TestUsersFilesReadAsKubectlReadsThem(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "corpus"), "*-*.*"))
	if len(files) == 0 {
		t.Fatal("the corpus is empty")
	}
	for _, name := range files {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		var theirs []byte
		for document := range strings.SplitSeq(string(data), "\n---") {
			converted, _ := yaml.YAMLToJSON([]byte(document))
			theirs = append(theirs, converted...)
		}
		for _, o := range parse(t, string(data)) {
			if sorted, err := yaml.YAMLToJSON(o.JSON()); err != nil ||
				!strings.Contains(string(theirs), string(sorted)) {
				t.Errorf("%s: %s reads differently (%v)", name, o.Name(), err)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{cleanYAML, jsonA + jsonB, header + "a: &a {b: 1}\nc: {<<: *a}\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := Parse("f", data)
		if err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
			t.Errorf("raw control character in %q", err)
		}
		for _, o := range objects {
			if !json.Valid(o.JSON()) {
				t.Errorf("not JSON: %q", o.JSON())
			}
		}
	})
}
