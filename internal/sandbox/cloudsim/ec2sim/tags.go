package ec2sim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxTags = 50

type tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

type tagSpecification struct {
	ResourceType string
	Tag          []tag
}

func tagList(tags map[string]string) []tag {
	var list []tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, tag{key, tags[key]})
	}
	return list
}

// withTags returns a copy of old with list added.
func withTags(old map[string]string, list []tag) (map[string]string, *apiError) {
	tags := map[string]string{}
	for _, t := range list {
		_, repeated := tags[t.Key]
		switch {
		case repeated:
			return nil, refuse("InvalidParameterValue", "Duplicate tag key '%s' specified.", t.Key)
		case strings.HasPrefix(t.Key, "aws:"):
			return nil, refuse("InvalidParameterValue", "Tag keys starting with 'aws:' are reserved for internal use")
		case t.Key == "" || utf8.RuneCountInString(t.Key) > 128 || utf8.RuneCountInString(t.Value) > 256:
			return nil, refuse("InvalidParameterValue", "Tag '%s' has a key or value of invalid length", t.Key)
		}
		tags[t.Key] = t.Value
	}
	for key, value := range old {
		if _, replaced := tags[key]; !replaced {
			tags[key] = value
		}
	}
	if len(tags) > maxTags {
		return nil, refuse("TagLimitExceeded", "The maximum number of tags for a resource has been reached.")
	}
	return tags, nil
}

// tagsAtCreation checks the tag specifications of an action that creates the resource types in creates, and
// returns the tags for the first of those types.
func tagsAtCreation(specs []tagSpecification, creates ...string) (map[string]string, *apiError) {
	var own map[string]string
	for _, spec := range specs {
		if !slices.Contains(creates, spec.ResourceType) {
			return nil, refuse("InvalidParameterValue",
				"'%s' is not a valid taggable resource type for this operation.", spec.ResourceType)
		}
		tags, err := withTags(nil, spec.Tag)
		if err != nil {
			return nil, err
		}
		if spec.ResourceType == creates[0] {
			own = tags
		}
	}
	return own, nil
}

// tagsFor returns the tags that a launch gives to the resources of one type.
func (in runInput) tagsFor(resourceType string) (tags map[string]string) {
	for _, spec := range in.TagSpecification {
		if spec.ResourceType == resourceType {
			tags, _ = withTags(nil, spec.Tag) // checked already
		}
	}
	return tags
}

type createTagsInput struct {
	ResourceID []string
	Tag        []tag
}

type doneReply struct {
	Return bool `xml:"return"`
}

func (r region) createTags(in createTagsInput) (doneReply, *apiError) {
	if len(in.ResourceID) == 0 || len(in.Tag) == 0 {
		return doneReply{}, required("resourceIdSet and tagSet")
	}
	return r.editTags(in.ResourceID, func(old map[string]string) (map[string]string, *apiError) {
		return withTags(old, in.Tag)
	})
}

type deleteTagsInput struct {
	ResourceID []string
	Tag        []struct {
		Key   string
		Value *string
	}
}

// deleteTags removes a tag whatever its value is, unless the request gives a value. A request that names
// no tag removes them all.
func (r region) deleteTags(in deleteTagsInput) (doneReply, *apiError) {
	if len(in.ResourceID) == 0 {
		return doneReply{}, required("resourceIdSet")
	}
	return r.editTags(in.ResourceID, func(old map[string]string) (map[string]string, *apiError) {
		if len(in.Tag) == 0 {
			return nil, nil
		}
		tags := maps.Clone(old)
		for _, t := range in.Tag {
			if t.Value == nil || *t.Value == tags[t.Key] {
				delete(tags, t.Key)
			}
		}
		return tags, nil
	})
}

// A tagEdit returns a resource's new tags, and leaves the old ones as they are.
type tagEdit func(old map[string]string) (map[string]string, *apiError)

func (r region) editTags(ids []string, edit tagEdit) (doneReply, *apiError) {
	if err := r.checkInstancesUp(ids...); err != nil {
		return doneReply{}, err
	}
	var failed *apiError
	for _, id := range ids {
		switch {
		case strings.HasPrefix(id, hostIDs.prefix):
			failed = cmp.Or(failed, r.tagHost(id, edit))
		case strings.HasPrefix(id, volumeIDs.prefix):
			failed = cmp.Or(failed, r.tagVolume(id, edit))
		case strings.HasPrefix(id, interfaceIDs.prefix):
			failed = cmp.Or(failed, r.tagInterface(id, edit))
		default:
			failed = cmp.Or(failed, r.tagInstance(id, edit))
		}
	}
	return doneReply{true}, failed
}

func (r region) tagInstance(id string, edit tagEdit) *apiError {
	i, err := r.instance(id)
	if err != nil {
		return err
	}
	tags, err := edit(i.Tags)
	if err != nil {
		return err
	}
	removed := slices.DeleteFunc(slices.Collect(maps.Keys(i.Tags)), func(key string) bool {
		_, kept := tags[key]
		return kept
	})
	if r.model.Tag(id, tags) != nil || r.model.Untag(id, removed...) != nil {
		return instanceIDs.absent(id)
	}
	return nil
}

func (r region) tagHost(id string, edit tagEdit) *apiError {
	h, err := r.host(id)
	if err != nil {
		return err
	}
	h.tags, err = edit(h.tags)
	if err == nil {
		r.putHost(h)
	}
	return err
}
