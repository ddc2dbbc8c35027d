package task

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
)

// MaxVariants bounds how many tasks [Vary] makes.
const MaxVariants = 1000

// A Variant is one of several tasks that are compared.
type Variant struct {
	// Name says what sets the task apart from the others.
	Name string
	Task *Task
}

// Vary returns each variant once for each combination of the values in changes such as
// "strategy.dropout=0,0.3". Commas within brackets or quotes do not separate values.
func Vary(variants []Variant, changes ...string) (_ []Variant, err error) {
	for _, change := range changes {
		if variants, err = applyChange(variants, change); err != nil {
			return nil, err
		}
	}
	// The tasks are checked only now, because one change may need another.
	for _, v := range variants {
		fault, failed := errors.AsType[*strict.Error](v.Task.Check())
		if !failed {
			continue
		}
		name := v.Name
		if name == "" {
			name = strings.Join(changes, ", ")
		}
		return nil, fmt.Errorf("%s: %w", name, strict.At(fault.Path, fault.Err))
	}
	return variants, nil
}

// applyChange returns each variant once for each of a change's values.
func applyChange(variants []Variant, change string) ([]Variant, error) {
	key, list, found := strings.Cut(change, "=")
	key = strings.TrimSpace(key)
	if !found || key == "" {
		return nil, errors.New("give a key and its values, as in strategy.dropout=0,0.3 or fleet[0].devices=100,1000")
	}
	values := splitValues(list)
	if len(values)*len(variants) > MaxVariants {
		return nil, fmt.Errorf("there can be at most %d variants", MaxVariants)
	}

	path := strings.FieldsFunc(key, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	var all []Variant
	for _, base := range variants {
		for _, value := range values {
			changed, err := base.Task.with(path, value)
			if err != nil {
				return nil, fmt.Errorf("%s=%s: %w", key, value, err)
			}
			name := base.Name
			if len(values) > 1 { // A single value sets no variant apart.
				name = strings.TrimPrefix(name+", "+path[len(path)-1]+"="+value, ", ")
			}
			all = append(all, Variant{Name: name, Task: changed})
		}
	}
	return all, nil
}

// splitValues cuts a list at the commas that are outside brackets and quotes.
func splitValues(list string) (values []string) {
	var depth, start int
	var openQuote rune
	for i, r := range list {
		if openQuote != 0 {
			if r == openQuote {
				openQuote = 0
			}
			continue
		}
		switch r {
		case '"', '\'':
			openQuote = r
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		case ',':
			if depth == 0 {
				values = append(values, strings.TrimSpace(list[start:i]))
				start = i + 1
			}
		}
	}
	return append(values, strings.TrimSpace(list[start:]))
}

// with returns a copy of t that has another value at a path of keys and indices. The value is written into
// the task's own text, so it is read exactly as it would be in the file.
func (t *Task) with(path []string, value string) (*Task, error) {
	if value == "" || len(path) == 0 {
		return nil, errors.New("the key or a value is empty")
	}
	isBare := !strings.ContainsAny(value[:1], `{["'`) && value != "null"
	if isBare {
		value = strconv.Quote(value) // A formula may have commas, which would end a bare value.
	}
	text, err := t.textWith(path, value)
	if err != nil {
		return nil, err
	}

	changed := New()
	changed.Dir = t.Dir
	changed.source = t.source
	_, err = strict.Decode("", text, changed)
	if fault, ok := errors.AsType[*strict.Error](err); ok {
		return nil, strict.At(fault.Path, fault.Err) // The error's line is left out, since it is in no file.
	}
	changed.foldCase()
	return changed, err
}

// textWith writes t as JSON, with a piece of YAML at a path. The result is YAML.
func (t *Task) textWith(path []string, yaml string) ([]byte, error) {
	const placeholder, placeholderJSON = "\x00", `"\u0000"`
	text, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	if tree, err = replace(tree, path, placeholder); err != nil {
		return nil, err
	}
	if text, err = json.Marshal(tree); err != nil {
		return nil, err
	}
	text = bytes.ReplaceAll(text, []byte(":"+placeholderJSON), []byte(": "+placeholderJSON)) // YAML wants this space.
	return bytes.ReplaceAll(text, []byte(placeholderJSON), []byte(yaml)), nil
}

// replace returns a tree of decoded JSON with value at the end of path. It makes the keys that are missing on the way.
func replace(tree any, path []string, value any) (any, error) {
	if len(path) == 0 {
		return value, nil
	}
	switch node := tree.(type) {
	case []any:
		return replaceInList(node, path, value)
	case map[string]any:
		return replaceInMap(node, path, value)
	case nil:
		if _, err := strconv.Atoi(path[0]); err == nil {
			return replaceInList(nil, path, value)
		}
		return replaceInMap(map[string]any{}, path, value)
	default:
		return nil, fmt.Errorf("%v has no key %s; replace all of it, as in {%[2]s: ...}", tree, path[0])
	}
}

// replaceInList is replace for a path that begins with an index, or with * for all items.
func replaceInList(list []any, path []string, value any) (_ any, err error) {
	if path[0] == "*" {
		for i := range list {
			if list[i], err = replace(list[i], path[1:], value); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	index, err := strconv.Atoi(path[0])
	if err != nil || index < 0 || index >= len(list) {
		return nil, fmt.Errorf("%s is not an item of a list that has %d, counted from [0]", path[0], len(list))
	}
	list[index], err = replace(list[index], path[1:], value)
	return list, err
}

// replaceInMap is replace for a path that begins with a key. The key may be written in another case.
func replaceInMap(keys map[string]any, path []string, value any) (_ any, err error) {
	key := path[0]
	if _, exact := keys[key]; !exact && keys[strings.ToLower(key)] != nil {
		key = strings.ToLower(key)
	}
	keys[key], err = replace(keys[key], path[1:], value)
	return keys, err
}

// Repeat returns each variant n times: with its own seed, and with the seeds that follow it.
func Repeat(variants []Variant, n int) (all []Variant) {
	for _, v := range variants {
		for i := range int64(n) {
			repeat := *v.Task
			repeat.Seed += i
			all = append(all, Variant{Name: v.Name, Task: &repeat})
		}
	}
	return all
}
