package task

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
)

// MaxVariants bounds how many tasks [Vary] makes.
const MaxVariants = 1000

// A Variant is a task, and what sets it apart from those beside it.
type Variant struct {
	Name string
	Task *Task
}

// Vary returns each variant once for each combination of the values in changes such as
// "strategy.dropout=0,0.3". Commas within brackets or quotes do not part values.
func Vary(variants []Variant, changes ...string) (_ []Variant, err error) {
	for _, change := range changes {
		if variants, err = vary(variants, change); err != nil {
			return nil, err
		}
	}
	// Only now are they checked, because one change may need another.
	for _, v := range variants {
		if e, ok := errors.AsType[*strict.Error](v.Task.Check()); ok {
			return nil, fmt.Errorf("%s: %w", cmp.Or(v.Name, strings.Join(changes, ", ")), strict.At(e.Path, e.Err))
		}
	}
	return variants, nil
}

func vary(variants []Variant, change string) (all []Variant, err error) {
	key, list, ok := strings.Cut(change, "=")
	if key = strings.TrimSpace(key); !ok || key == "" {
		return nil, errors.New("give a key and its values, as in strategy.dropout=0,0.3 or fleet[0].devices=100,1000")
	}
	values := splitValues(list)
	if len(values)*len(variants) > MaxVariants {
		return nil, fmt.Errorf("there can be at most %d variants", MaxVariants)
	}
	steps := strings.FieldsFunc(key, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	for _, base := range variants {
		for _, value := range values {
			v := Variant{Name: base.Name}
			if v.Task, err = base.Task.with(steps, value); err != nil {
				return nil, fmt.Errorf("%s=%s: %w", key, value, err)
			}
			if len(values) > 1 {
				v.Name = strings.TrimPrefix(v.Name+", "+steps[len(steps)-1]+"="+value, ", ")
			}
			all = append(all, v)
		}
	}
	return all, nil
}

func splitValues(list string) (values []string) {
	depth, start, quote := 0, 0, rune(0)
	for i, r := range list {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
		case r == '"' || r == '\'':
			quote = r
		case strings.ContainsRune("([{", r):
			depth++
		case strings.ContainsRune(")]}", r):
			depth--
		case r == ',' && depth == 0:
			values, start = append(values, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return append(values, strings.TrimSpace(list[start:]))
}

// with returns a copy of t that has another value at one place. The value is written into
// the task's own text, so it is read exactly as it would be in the file.
func (t *Task) with(steps []string, value string) (*Task, error) {
	if value == "" || len(steps) == 0 {
		return nil, errors.New("the key or a value is empty")
	}
	if !strings.ContainsAny(value[:1], `{["'`) && value != "null" {
		value = strconv.Quote(value)
	}
	const hole = "\x00"
	text, err := json.Marshal(t)
	var tree any
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err = decoder.Decode(&tree)
	}
	if err == nil {
		tree, err = replace(tree, steps, hole)
	}
	if err != nil {
		return nil, err
	}
	text, _ = json.Marshal(tree) // it came from JSON
	text = bytes.ReplaceAll(text, []byte(`:"\u0000"`), []byte(`: "\u0000"`))
	changed := New()
	changed.Dir, changed.source = t.Dir, t.source
	_, err = strict.Decode("", bytes.ReplaceAll(text, []byte(`"\u0000"`), []byte(value)), changed)
	if e, ok := errors.AsType[*strict.Error](err); ok {
		return nil, strict.At(e.Path, e.Err) // its line is in no file
	}
	changed.foldCase()
	return changed, err
}

// replace returns tree with value at the end of steps, and makes the keys that are missing on the way.
func replace(tree any, steps []string, value any) (_ any, err error) {
	if len(steps) == 0 {
		return value, nil
	}
	index, notNumber := strconv.Atoi(steps[0])
	list, isList := tree.([]any)
	if isList && steps[0] == "*" {
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = replace(list[i], steps[1:], value)
		}
		return list, err
	}
	if isList || notNumber == nil && tree == nil {
		if notNumber != nil || index < 0 || index >= len(list) {
			return nil, fmt.Errorf("%s is not an item of a list that has %d, counted from [0]", steps[0], len(list))
		}
		list[index], err = replace(list[index], steps[1:], value)
		return list, err
	}
	keys, isMap := tree.(map[string]any)
	if !isMap && tree != nil {
		return nil, fmt.Errorf("%v has no key %s; replace all of it, as in {%[2]s: ...}", tree, steps[0])
	} else if !isMap {
		keys = map[string]any{}
	}
	key := steps[0]
	if _, exact := keys[key]; !exact && keys[strings.ToLower(key)] != nil {
		key = strings.ToLower(key)
	}
	keys[key], err = replace(keys[key], steps[1:], value)
	return keys, err
}

// Repeat returns each variant n times, with its own seed and those that follow it.
func Repeat(variants []Variant, n int) (all []Variant) {
	for _, v := range variants {
		for i := range int64(n) {
			again := *v.Task
			again.Seed += i
			all = append(all, Variant{v.Name, &again})
		}
	}
	return all
}
