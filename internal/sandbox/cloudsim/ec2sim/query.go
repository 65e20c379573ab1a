package ec2sim

import (
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// maxList is the longest list that any action takes.
const maxList = 1000

// decode fills a struct from parameters such as "Filter.1.Value.2", and refuses a parameter that the
// struct has no field for. Fields are named as on the wire, ignoring case. The tag `enum` lists the values
// that a field accepts.
func decode(form url.Values, into any) *apiError {
	for _, key := range slices.Sorted(maps.Keys(form)) {
		if key == "Action" || key == "Version" {
			continue
		}
		field, enum, ok := locate(reflect.ValueOf(into), strings.Split(key, "."))
		if !ok {
			return refuse("UnknownParameter", "The parameter %s is not recognized", key)
		}
		value := form.Get(key)
		allowed := enum == "" || slices.Contains(strings.Fields(enum), value)
		if !allowed || !assign(field, value) {
			return invalidValue(key, value)
		}
	}
	return nil
}

// locate returns the scalar at path, growing lists and pointers on the way.
func locate(v reflect.Value, path []string) (field reflect.Value, enum string, ok bool) {
	for _, step := range path {
		v = allocated(v)
		switch v.Kind() {
		case reflect.Struct:
			f, found := v.Type().FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, step) })
			if !found || !f.IsExported() {
				return v, "", false
			}
			v, enum = v.FieldByIndex(f.Index), f.Tag.Get("enum")
		case reflect.Slice:
			n, err := strconv.Atoi(step)
			if err != nil || n < 1 || n > maxList {
				return v, "", false
			}
			for v.Len() < n {
				v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			}
			v = v.Index(n - 1)
		default:
			return v, "", false
		}
	}
	v = allocated(v)
	return v, enum, v.Kind() != reflect.Struct && v.Kind() != reflect.Slice
}

func allocated(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	if v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return v.Elem()
}

func assign(v reflect.Value, text string) bool {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(text == "true")
		return text == "true" || text == "false"
	case reflect.Int:
		n, err := strconv.ParseInt(text, 10, 32)
		v.SetInt(n)
		return err == nil
	default:
		v.SetString(text)
		return true
	}
}

// members is a list as the services other than EC2 write it: "Names.member.1".
type members[T any] struct {
	Member []T `xml:"member"`
}
