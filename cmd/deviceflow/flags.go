package main

import (
	"errors"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
)

// mappingStart matches the start of a YAML mapping, with or without braces.
var mappingStart = regexp.MustCompile(`^(\{|\w+:)`)

// decodeFlag reads a flag whose text has a file's syntax: one value, or keys and values with or without braces.
// It points *into at a new T, unless the text is empty.
func decodeFlag[T any, P interface {
	*T
	strict.Shorthander
}](name, text string, into *P) error {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	*into = new(T)
	if !mappingStart.MatchString(text) {
		(*into).Shorthand(text)
		return nil
	}
	if text[0] != '{' {
		text = "{" + text + "}"
	}
	_, err := strict.Decode("", []byte(text), *into)
	if fault, ok := errors.AsType[*strict.Error](err); ok {
		fault.Line = 0 // A flag has no lines.
		return usagef("--%s: %w", name, fault)
	}
	return err
}

// sizeValue lets a flag take a size with a unit.
type sizeValue struct{ *flow.Size }

func (s sizeValue) Set(text string) error { return s.UnmarshalText([]byte(text)) }
func (sizeValue) Type() string            { return "size" }

// addMaxFile adds the flag --max-file, and returns where its value is kept.
func addMaxFile(set *pflag.FlagSet) *flow.Size {
	limit := flow.DefaultMaxFile
	set.Var(sizeValue{&limit}, "max-file", "limit on the size of the flow file")
	return &limit
}
