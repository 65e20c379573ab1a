package template

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/launchrecord"
)

// A Field is one place in which a Machine differs from its template.
type Field struct {
	// Path is spelt as in the manifests: providerSpec.ami.id, providerSpec.tags[name=team].value, metadata.labels[team],
	// spec.metadata.labels[team], taints[dedicated:NoSchedule] or lifecycleHooks.preDrain[name=quorum].
	Path string `json:"path"`
	// Old is the Machine's value and New the template's. A field that is not set has "", and an empty text has two
	// quotes. Long values are cut short, and whatever may be a secret is hidden.
	Old string `json:"old,omitempty"`
	New string `json:"new,omitempty"`
}

// Change words the two values, as in "ami-1 -> ami-2".
func (f Field) Change() string {
	shown := func(value string) string {
		if value == "" {
			return "(not set)"
		}
		return value
	}
	return shown(f.Old) + " -> " + shown(f.New)
}

func (f Field) String() string { return f.Path + ": " + f.Change() }

// These limits keep a message within a few lines, whatever the template holds.
const (
	maxPathsListed = 5
	maxPathShown   = 120
	maxValueShown  = 200
)

// ListPaths names the first few fields, for a message.
func ListPaths(fields []Field) string {
	var paths []string
	for _, f := range fields[:min(len(fields), maxPathsListed)] {
		paths = append(paths, shorten(f.Path, maxPathShown))
	}
	if more := len(fields) - len(paths); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(paths, ", "), more)
	}
	return strings.Join(paths, ", ")
}

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}

// AnnotationField describes an annotation that the template's owner wants on its Machines, and that holds no secret.
func AnnotationField(key, have, want string) Field {
	return Field{"metadata.annotations[" + key + "]", shorten(have, maxValueShown), shorten(want, maxValueShown)}
}

// Fields returns every field that makes Compare find a difference, given the same arguments. It returns none exactly
// when Compare finds none.
func (t *Template) Fields(m *machinev1.Machine, launched json.RawMessage, tolerate Tolerance) (fields []Field) {
	origin := ReadAnnotation[Origin](m, Annotation)
	if !tolerate.ProviderSpec && t.providerSpecDiffers(m, origin, tolerate.Variants, launched) {
		fields = slices.Clone(t.providerSpecFields(m, launched, tolerate))
	}
	if origin.Rest == t.origin.Rest {
		return fields
	}
	if t.clusterDiffers(m) {
		const label = machinev1.MachineClusterIDLabel
		fields = append(fields, Field{"metadata.labels[" + label + "]", m.Labels[label], t.view.ClusterID})
	}
	have, want := m.Spec.LifecycleHooks, t.in.Spec.Spec.LifecycleHooks
	fields = append(fields, hookFields("lifecycleHooks.preDrain", have.PreDrain, want.PreDrain)...)
	fields = append(fields, hookFields("lifecycleHooks.preTerminate", have.PreTerminate, want.PreTerminate)...)
	if !tolerate.Metadata {
		fields = append(fields, t.metadataFields(metadataOf(m), t.upToDateMetadata(m, tolerate.Applied))...)
	}
	return fields
}

func (t *Template) providerSpecFields(m *machinev1.Machine, launched json.RawMessage, tolerate Tolerance) []Field {
	if tolerate.BootImage && t.imageless() != nil {
		l := t.imageless()
		own := l.erase(launched)
		managed := l.managed || own.managed
		if managed && !l.matchesLaunch(m, tolerate.Variants, own.providerSpec) {
			return l.fieldsOfLaunch(m, tolerate.Variants, own.providerSpec)
		}
	}
	return t.fieldsOfLaunch(m, tolerate.Variants, launched)
}

// fieldsOfLaunch makes the comparisons that matchesLaunch makes, and returns the fields of the one that comes nearest
// to a match. So neither a tolerated variant nor a default is named.
func (t *Template) fieldsOfLaunch(m *machinev1.Machine, variants []Variant, launched json.RawMessage) []Field {
	providerSpecs := []json.RawMessage{launched}
	if record, _ := launchrecord.OwnedBy(m); len(record.Defaults) > 0 {
		providerSpecs = append(providerSpecs, record.Defaults.Apply(launched))
	}
	var nearest []Field
	for _, v := range append(slices.Clip(variants), Variant{}) {
		for _, providerSpec := range providerSpecs {
			nearest = fewer(nearest, t.fieldsOfVariant(v, providerSpec))
		}
	}
	if len(nearest) == 0 {
		// The difference does not survive decoding, as when a key occurs twice.
		return []Field{{Path: providerSpecPath}}
	}
	return nearest
}

// fewer returns the shorter list that is not empty, and the first of two that are as long.
func fewer(a, b []Field) []Field {
	shorter := len(b) > 0 && len(b) < len(a)
	if len(a) == 0 || shorter {
		return b
	}
	return a
}

// fieldsOfVariant returns nil for a variant that cannot work.
func (t *Template) fieldsOfVariant(v Variant, providerSpec json.RawMessage) []Field {
	key := comparison{v, string(providerSpec)}
	nearest, cached := t.differing[key]
	if cached {
		return nearest
	}
	for _, want := range t.admittedForms(v) {
		nearest = fewer(nearest, diffTrees(providerSpec, respell(want, providerSpec, t.canonical), t.redactor()))
	}
	t.differing[key] = nearest
	return nearest
}

// admittedForms returns the distinct providerSpecs that a Machine with the variant may be stored with.
func (t *Template) admittedForms(v Variant) (forms []json.RawMessage) {
	want, err := t.Vary(v)
	switch {
	case err != nil:
		return nil
	case t.varier == nil:
		return []json.RawMessage{want}
	}
	for form := range cloud.AdmittedForms(t.varier, t.viewWith(want)) {
		if !slices.ContainsFunc(forms, func(other json.RawMessage) bool { return slices.Equal(form, other) }) {
			forms = append(forms, form)
		}
	}
	return forms
}

func (t *Template) canonical(providerSpec json.RawMessage) string {
	if t.varier == nil {
		return string(providerSpec)
	}
	return t.varier.Canonical(t.viewWith(providerSpec))
}

func hookFields(path string, have, want []machinev1.LifecycleHook) (fields []Field) {
	for _, hook := range want {
		if slices.Contains(have, hook) {
			continue
		}
		field := Field{Path: path + "[name=" + hook.Name + "]", New: "owner " + shorten(hook.Owner, maxValueShown)}
		if n := slices.IndexFunc(have, func(h machinev1.LifecycleHook) bool { return h.Name == hook.Name }); n >= 0 {
			field.Old = "owner " + shorten(have[n].Owner, maxValueShown)
		}
		fields = append(fields, field)
	}
	return fields
}

func (t *Template) metadataFields(have, want metadata) []Field {
	return slices.Concat(
		t.mapFields("metadata.labels", have.labels, want.labels),
		t.mapFields("metadata.annotations", have.annotations, want.annotations),
		t.mapFields("spec.metadata.labels", have.nodeLabels, want.nodeLabels),
		t.mapFields("spec.metadata.annotations", have.nodeAnnotations, want.nodeAnnotations),
		t.mapFields("taints", taintValues(have.taints), taintValues(want.taints)),
	)
}

func (t *Template) mapFields(path string, have, want map[string]string) (fields []Field) {
	if maps.Equal(have, want) {
		return nil
	}
	shown := func(key, value string, found bool) string {
		if !found {
			return ""
		}
		return showValue(t.redactor().Value(key, value))
	}
	for _, key := range keysOf(have, want) {
		old, had := have[key]
		if next, has := want[key]; had != has || old != next {
			fields = append(fields, Field{path + "[" + key + "]", shown(key, old, had), shown(key, next, has)})
		}
	}
	return fields
}

// keysOf returns the keys that either map has, sorted.
func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
