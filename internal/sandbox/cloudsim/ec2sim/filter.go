package ec2sim

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

const maxFilterValues = 200

type filter struct {
	Name  string
	Value []string
}

type filters []filter

// check refuses filters that the action does not have. Every action has the tag filters.
func (fs filters) check(known ...string) *apiError {
	values := 0
	for _, f := range fs {
		if !strings.HasPrefix(f.Name, "tag:") && f.Name != "tag-key" && !slices.Contains(known, f.Name) {
			return refuse("InvalidParameterValue", "The filter '%s' is invalid", f.Name)
		}
		values += len(f.Value)
	}
	if values > maxFilterValues {
		return refuse("FilterLimitExceeded", "The maximum number of filter values specified on a single call is %d",
			maxFilterValues)
	}
	return nil
}

// values returns what the filters of those names ask for.
func (fs filters) values(names ...string) []string {
	var out []string
	for _, f := range fs {
		if slices.Contains(names, f.Name) {
			out = append(out, f.Value...)
		}
	}
	return out
}

// askOnlyForMissing reports whether some filter asks only for what does not exist.
func (fs filters) askOnlyForMissing() bool {
	return slices.ContainsFunc(fs, func(f filter) bool {
		return !slices.ContainsFunc(f.Value, func(v string) bool { return !namedMissing(v) })
	})
}

// match reports whether every filter accepts a resource.
func (fs filters) match(attributes, tags map[string]string) bool {
	for _, f := range fs {
		if !f.match(attributes, tags) {
			return false
		}
	}
	return true
}

func (f filter) match(attributes, tags map[string]string) bool {
	if f.Name == "tag-key" {
		for key := range tags {
			if f.accepts(key) {
				return true
			}
		}
		return false
	}
	value, ok := attributes[f.Name]
	if key, isTag := strings.CutPrefix(f.Name, "tag:"); isTag {
		value, ok = tags[key]
	}
	return ok && f.accepts(value)
}

func (f filter) accepts(value string) bool {
	return slices.ContainsFunc(f.Value, func(pattern string) bool { return glob(pattern, value) })
}

var globToken = regexp.MustCompile(`(?s)\\.|.`)

// glob matches with the wildcards * and ?, which a backslash escapes.
func glob(pattern, value string) bool {
	if !strings.ContainsAny(pattern, `*?\`) {
		return pattern == value
	}
	expr := globToken.ReplaceAllStringFunc(pattern, func(token string) string {
		if token == "*" || token == "?" {
			return "." + token
		}
		return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
	})
	matched, _ := regexp.MatchString("^(?s:"+expr+")$", value) // an unreadable pattern matches nothing
	return matched
}

// search holds the parameters that EC2's Describe actions share.
type search struct {
	Filter     filters
	MaxResults *int
	NextToken  string
}

// page returns the next page of items, in order of their IDs. The page token is the last ID returned, so
// an item that comes or goes between pages makes the list skip or repeat no other item.
func page[T any](s search, limit int, items []T, id func(T) string) ([]T, string, *apiError) {
	after, err := base64.RawURLEncoding.DecodeString(s.NextToken)
	if err != nil {
		return nil, "", refuse("InvalidPaginationToken", "The pagination token is not valid.")
	}
	items = slices.DeleteFunc(items, func(item T) bool { return id(item) <= string(after) })
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(id(a), id(b)) })
	switch {
	case s.MaxResults == nil:
		return items, "", nil
	case *s.MaxResults < 5 || *s.MaxResults > limit:
		return nil, "", refuse("InvalidParameterValue",
			"Value ( %d ) for parameter maxResults is invalid. Expecting a value from 5 to %d.", *s.MaxResults, limit)
	case len(items) <= *s.MaxResults:
		return items, "", nil
	}
	items = items[:*s.MaxResults]
	return items, base64.RawURLEncoding.EncodeToString([]byte(id(items[len(items)-1]))), nil
}
