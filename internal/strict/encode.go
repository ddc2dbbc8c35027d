package strict

import (
	"encoding/json"

	"github.com/goccy/go-yaml"
)

// Encode returns value as YAML that Decode reads. It goes by way of JSON as a whole, because the library
// garbles a list that one field's MarshalJSON gives it.
func Encode(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	parsing.Lock()
	defer parsing.Unlock()
	var tree any
	if err := yaml.UnmarshalWithOptions(text, &tree, yaml.UseOrderedMap()); err != nil {
		return nil, err
	}
	return yaml.MarshalWithOptions(tree, yaml.IndentSequence(true))
}
