package lint

import (
	"encoding/json"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

var cachedCRDSchemas = sync.OnceValues(crdSchemas)

// WithCRDDefaults returns an object as the API server would store it: with the defaults of its kind's CRD, and with
// sorted keys. The API server's own library for that is not used, because it links CEL.
func WithCRDDefaults(kind string, object []byte) ([]byte, error) {
	schemas, err := cachedCRDSchemas()
	if err != nil {
		return nil, err
	}
	var root map[string]any
	if err := utiljson.Unmarshal(object, &root); err != nil {
		return nil, err
	}
	addDefaults(root, schemas[kind])
	return json.Marshal(root)
}

func addDefaults(value any, s schema.Structural) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range s.Properties {
			if value[key] == nil && field.Default.Object != nil {
				value[key] = field.Default.DeepCopy().Object
			}
			addDefaults(value[key], field)
		}
	case []any:
		for _, item := range value {
			if s.Items != nil {
				addDefaults(item, *s.Items)
			}
		}
	}
}
