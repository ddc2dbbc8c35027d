package strict

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// assign stores n in v, which must be settable.
func assign(n *node, v reflect.Value) error {
	if n.kind == null { // as in encoding/json
		if k := v.Kind(); k == reflect.Pointer || k == reflect.Slice || k == reflect.Map {
			v.SetZero()
		}
		return nil
	}
	if u, ok := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr()); ok {
		switch {
		case n.kind == scalar:
			return u.UnmarshalText([]byte(n.text))
		case v.Kind() != reflect.Slice:
			return mismatch(n, "a single value")
		}
	}
	if s, ok := reflect.TypeAssert[Shorthander](v.Addr()); ok && n.kind == scalar {
		s.Shorthand(n.text)
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		return assign(n, pointee(v))
	case reflect.Struct:
		return assignStruct(n, v)
	case reflect.Map:
		return assignMap(n, v)
	case reflect.Slice:
		return assignSlice(n, v)
	}
	return assignScalar(n, v)
}

// assignElement stores a member of a list or map, where an empty value has no default to fall back on.
func assignElement(n *node, v reflect.Value) error {
	if n.kind == null {
		return mismatch(n, "a value")
	}
	return assign(n, v)
}

func assignSlice(n *node, v reflect.Value) error {
	items := n.asList()
	if n.kind == mapping || n.kind == scalar && takesKeys(v.Type().Elem()) {
		return mismatch(n, "a list (start each item with a dash)")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := assignElement(item, v.Index(i)); err != nil {
			return At(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

func assignMap(n *node, v reflect.Value) error {
	if n.kind != mapping {
		return mismatch(n, "keys and values")
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	seen := keyLines{}
	for _, e := range n.entries {
		if err := seen.add(e.key, e.line); err != nil {
			return err
		}
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := assign(&node{kind: scalar, text: e.key}, key); err != nil {
			return At(clip(e.key), err)
		}
		if err := assignElement(e.value, value); err != nil {
			return At(clip(e.key), err)
		}
		v.SetMapIndex(key, value)
	}
	return nil
}

func assignStruct(n *node, v reflect.Value) error {
	if n.kind != mapping {
		return mismatch(n, "keys and values")
	}
	fields, seen := fieldsOf(v.Type()), keyLines{}
	for _, e := range n.entries {
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.key, e.key) })
		if i < 0 {
			return unknownKey(e, fields)
		}
		if err := seen.add(fields[i].key, e.line); err != nil {
			return err
		}
		target := v
		for _, step := range fields[i].index {
			target = pointee(target).Field(step)
		}
		if err := assign(e.value, target); err != nil {
			return At(fields[i].key, err)
		}
	}
	return nil
}

// asList lets a lone value stand for a list of one.
func (n *node) asList() []*node {
	if n.kind == list {
		return n.items
	}
	return []*node{n}
}

// takesKeys reports whether a type is a struct that is given as keys and values, and not as text.
func takesKeys(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// pointee returns what v points at, making it if need be, or v itself if it is no pointer.
func pointee(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return reflect.Indirect(v)
}

// keyLines holds the line of each key met so far in one mapping.
type keyLines map[string]int

func (k keyLines) add(key string, line int) error {
	if first, ok := k[key]; ok {
		return errorOnLine(line, "key %q is given twice, first on line %d", clip(key), first)
	}
	k[key] = line
	return nil
}

func unknownKey(e entry, fields []field) error {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	var hint string
	if likely := Likely(e.key, keys); likely != "" {
		hint = fmt.Sprintf("; did you mean %q?", likely)
	}
	return errorOnLine(e.line, "unknown key %q%s (known here: %s)", clip(e.key), hint, strings.Join(keys, ", "))
}

func mismatch(got *node, want string) error {
	return errorOnLine(got.line, "expected %s, not %v", want, got)
}

// A field is a key of a struct, with the path of indexes that leads to it through embedded structs.
type field struct {
	key   string
	index []int
}

var fieldCache sync.Map // reflect.Type to []field

// fieldsOf lists the keys of a struct as encoding/json names them, its own before those it embeds.
func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" {
			continue
		}
		key, _, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer && f.IsExported() {
			inner = inner.Elem()
		}
		switch {
		case f.Anonymous && key == "" && inner.Kind() == reflect.Struct:
			for _, promoted := range fieldsOf(inner) {
				fields = append(fields, field{promoted.key, slices.Concat(f.Index, promoted.index)})
			}
		case f.IsExported():
			fields = append(fields, field{cmp.Or(key, f.Name), f.Index})
		}
	}
	slices.SortStableFunc(fields, func(a, b field) int { return len(a.index) - len(b.index) })
	fieldCache.Store(t, fields)
	return fields
}

// A Shorthander is a struct that a file may also give as a single value.
type Shorthander interface{ Shorthand(text string) }
