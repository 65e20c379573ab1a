package newset

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/mapi"
)

// A Copy is a new set made from an existing one.
type Copy struct {
	// Manifest is untyped, so that it keeps the fields that Muster does not know.
	Manifest *unstructured.Unstructured
	// Notes tell the user what differs from the source, and what to look at before applying the copy.
	Notes []string

	name   string
	source machinev1.MachineSet
	// machineLabels and selector are the copy's.
	machineLabels map[string]string
	selector      metav1.LabelSelector
}

// Copy returns a copy of source such that neither set selects the other's Machines. others are the sets around it,
// as far as they are known.
func (r Request) Copy(source *unstructured.Unstructured, others []*machinev1.MachineSet) (*Copy, error) {
	if err := r.checkName(); err != nil {
		return nil, err
	}
	c := &Copy{Manifest: source.DeepCopy(), name: r.Name}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(source.Object, &c.source); err != nil {
		return nil, fmt.Errorf("read MachineSet %s: %w", source.GetName(), err)
	}
	others = slices.DeleteFunc(slices.Clone(others), func(other *machinev1.MachineSet) bool {
		return other.Namespace != c.source.Namespace || other.Name == c.source.Name
	})
	taken := slices.ContainsFunc(others, func(other *machinev1.MachineSet) bool { return other.Name == r.Name })
	switch {
	case taken || r.Name == c.source.Name:
		return nil, fmt.Errorf("there is a MachineSet %s already, so choose another name", r.Name)
	case r.Name == c.source.Spec.Template.Labels[mapi.SetLabel]:
		return nil, fmt.Errorf("the Machines of %s have the label %s=%s, so choose another name",
			c.source.Name, mapi.SetLabel, r.Name)
	case c.source.Spec.Template.Spec.ProviderSpec.Value == nil:
		return nil, fmt.Errorf("MachineSet %s has no spec.template.spec.providerSpec.value to copy", c.source.Name)
	}

	if err := c.separate(); err != nil {
		return nil, err
	}
	if err := c.write(r.Replicas); err != nil {
		return nil, err
	}
	c.noteMentions("spec", c.Manifest.Object["spec"])
	c.noteOverlaps(others)
	manifest, err := json.Marshal(c.Manifest.Object)
	if err != nil {
		return nil, err
	}
	return c, r.checkNameInCloud(manifest)
}

func (c *Copy) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}

// write turns the source's manifest into the copy's.
func (c *Copy) write(replicas *int32) error {
	selector, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&c.selector)
	if err != nil {
		return err
	}
	c.Manifest.SetGroupVersionKind(machinev1.GroupVersion.WithKind("MachineSet"))
	c.removeState()
	template := c.source.Spec.Template
	err = errors.Join(
		c.set(c.name, "metadata", "name"),
		c.set(selector, "spec", "selector"),
		c.setStrings(c.renamed("label", c.withoutOwnership(c.source.Labels)), "metadata", "labels"),
		c.setStrings(c.setAnnotations(), "metadata", "annotations"),
		c.setStrings(c.machineLabels, "spec", "template", "metadata", "labels"),
		c.setStrings(withoutRecords(template.Annotations), "spec", "template", "metadata", "annotations"),
		c.setStrings(c.renamed("Node label", template.Spec.Labels), "spec", "template", "spec", "metadata", "labels"),
	)
	if replicas != nil {
		return errors.Join(err, c.set(int64(*replicas), "spec", "replicas"))
	}
	c.note("The copy has replicas: %d, as %s has. --replicas changes that.", mapi.Replicas(&c.source), c.source.Name)
	return err
}

// set stores a JSON value in the manifest. A null on the way counts as absent, as it does for the API server.
func (c *Copy) set(value any, path ...string) error {
	for n := 1; n < len(path); n++ {
		if parent, _, _ := unstructured.NestedFieldNoCopy(c.Manifest.Object, path[:n]...); parent == nil {
			unstructured.RemoveNestedField(c.Manifest.Object, path[:n]...)
		}
	}
	return unstructured.SetNestedField(c.Manifest.Object, value, path...)
}

// setStrings stores labels or annotations in the manifest, or removes their field if there are none.
func (c *Copy) setStrings(values map[string]string, path ...string) error {
	if len(values) == 0 {
		unstructured.RemoveNestedField(c.Manifest.Object, path...)
		return nil
	}
	object := map[string]any{}
	for key, value := range values {
		object[key] = value
	}
	return c.set(object, path...)
}

// noteMentions points out the values below path that are still the source's name, such as a taint's or a tag's.
// Only the user knows whether they mean the set. Labels are skipped, because those that mean it are renamed.
func (c *Copy) noteMentions(path string, value any) {
	switch value := value.(type) {
	case string:
		if c.namesSource(value) {
			c.note("%s is still %q.", path, value)
		}
	case []any:
		for n, item := range value {
			c.noteMentions(fmt.Sprintf("%s[%d]", path, n), item)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key != "metadata" && key != "selector" {
				c.noteMentions(path+"."+key, value[key])
			}
		}
	}
}
