package main

import (
	"encoding/json"

	"github.com/goccy/go-yaml"
)

// asYAML goes by way of JSON as a whole: the library garbles a list that one field's MarshalJSON gives it.
func asYAML(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var tree any
	if err := yaml.UnmarshalWithOptions(text, &tree, yaml.UseOrderedMap()); err != nil {
		return nil, err
	}
	return yaml.MarshalWithOptions(tree, yaml.IndentSequence(true))
}
