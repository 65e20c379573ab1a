package azure

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/cloud"
)

const (
	clusterTagPrefix = "kubernetes.io_cluster."
	// Early versions of the original wrote this prefix, and their VMs still run.
	oldClusterTagPrefix = "kubernetes.io-cluster-"
	owned               = "owned"

	// maxUserTags leaves room for the ownership tags within Azure's limit of 50.
	maxUserTags = 45
)

// tags are a resource's tags. Azure ignores the case of their keys.
type tags map[string]*string

func (t tags) get(key string) string {
	for k, value := range t {
		if strings.EqualFold(k, key) {
			return of(value)
		}
	}
	return ""
}

func (t tags) set(key, value string) {
	maps.DeleteFunc(t, func(k string, _ *string) bool { return strings.EqualFold(k, key) })
	t[key] = &value
}

// clusters returns the IDs of the clusters that own the resource, in order.
func (t tags) clusters() []string {
	var ids []string
	for key, value := range t {
		for _, prefix := range []string{clusterTagPrefix, oldClusterTagPrefix} {
			if of(value) == owned && hasPrefixFold(key, prefix) {
				ids = append(ids, key[len(prefix):])
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// userTags are the Infrastructure's tags, overridden by the spec's.
func (c *config) userTags() tags {
	t := tags{}
	for _, tag := range of(c.Platform.Status.Azure).ResourceTags {
		t.set(tag.Key, tag.Value)
	}
	for key, value := range c.spec.Tags {
		t.set(key, value)
	}
	return t
}

// ownershipTags returns the tags that Muster puts on everything that it creates for the Machine.
func (c *config) ownershipTags() tags {
	t := tags{cloud.OwnerTag: &c.Owner}
	for _, cluster := range c.clusterNames() {
		t.set(clusterTagPrefix+cluster, owned)
	}
	return t
}

func (c *config) tags() tags {
	t := c.userTags()
	for key, value := range c.ownershipTags() {
		t.set(key, *value)
	}
	return t
}

func (c *config) validateTags() {
	seen := map[string]bool{}
	ownership := c.ownershipTags()
	for _, key := range slices.Sorted(maps.Keys(c.spec.Tags)) {
		path, value, folded := "tags["+key+"]", c.spec.Tags[key], strings.ToLower(key)
		badKey := key == "" || utf8.RuneCountInString(key) > 512 || strings.ContainsAny(key, `<>%&\?/`)
		c.refuseIf(badKey, path, `a key has 1 to 512 characters, and none of <>%%&\?/`)
		c.refuseIf(utf8.RuneCountInString(value) > 256, path, "a value has at most 256 characters")
		c.refuseIf(seen[folded], path, "differs from another key only in case, which Azure ignores")
		ours := ownership.get(key)
		overridden := ours != "" && ours != value
		c.warnIgnoredIf(folded == cloud.TokenTag || overridden, path, "(Muster sets this tag)")
		seen[folded] = true
	}
	c.refuseIf(len(c.userTags()) > maxUserTags, "tags", "there are more than %d, counting those from Infrastructure",
		maxUserTags)
}

// inCluster reports whether the tags name the Machine's cluster.
func (c *config) inCluster(t tags) bool {
	return slices.ContainsFunc(t.clusters(), func(id string) bool { return slices.Contains(c.clusterNames(), id) })
}

// inherited reports whether the original could have created a resource with these tags for this
// Machine. Early versions of the original tagged no side resource at all.
func (c *config) inherited(t tags) bool {
	if !c.Adopted || t.get(cloud.OwnerTag) != "" {
		return false
	}
	return len(t.clusters()) == 0 || c.inCluster(t)
}

func (c *config) owns(t tags) bool { return c.Owner != "" && t.get(cloud.OwnerTag) == c.Owner }
