package protos

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// AnswerJSON returns an encoded answer as JSON. Its fields have their names from the .proto file, and are there even if they
// are zero. As everywhere in protobuf's JSON, a number of 64 bits is a string.
func (m *Method) AnswerJSON(encoded []byte) ([]byte, error) {
	message := dynamicpb.NewMessage(m.descriptor.Output())
	if err := (proto.UnmarshalOptions{Resolver: m.types}).Unmarshal(encoded, message); err != nil {
		return nil, fmt.Errorf("the answer is not a %s", m.descriptor.Output().FullName())
	}
	return protojson.MarshalOptions{Resolver: m.types, UseProtoNames: true, EmitUnpopulated: true}.Marshal(message)
}

// AnswerValue turns the result of AnswerJSON into maps and slices, for an expression. There every number is a number, and a field
// also has its name in JSON.
func (m *Method) AnswerValue(answer []byte) any {
	return messageValue(m.descriptor.Output(), gjson.ParseBytes(answer))
}

func messageValue(message protoreflect.MessageDescriptor, object gjson.Result) any {
	if isWellKnown(message) || !object.IsObject() {
		return object.Value()
	}
	values := map[string]any{}
	for name, value := range object.ForEach {
		if field := message.Fields().ByTextName(name.Str); field != nil {
			values[name.Str] = fieldValue(field, value)
			values[field.JSONName()] = values[name.Str]
		}
	}
	return values
}

func fieldValue(field protoreflect.FieldDescriptor, value gjson.Result) any {
	switch {
	case field.IsMap():
		values := map[string]any{}
		for key, element := range value.ForEach {
			values[key.Str] = singleValue(field.MapValue(), element)
		}
		return values
	case field.IsList():
		values := []any{}
		for _, element := range value.ForEach {
			values = append(values, singleValue(field, element))
		}
		return values
	}
	return singleValue(field, value)
}

func singleValue(field protoreflect.FieldDescriptor, value gjson.Result) any {
	switch kind := field.Kind(); {
	case field.Message() != nil:
		return messageValue(field.Message(), value)
	case value.Type != gjson.String || kind == protoreflect.StringKind || kind == protoreflect.BytesKind || kind == protoreflect.EnumKind:
		return value.Value()
	}
	if whole, err := strconv.ParseInt(value.Str, 10, 64); err == nil {
		return whole
	}
	return value.Float()
}

// AnswerPath checks a path such as header.clusterId against the answer's type, and returns it with the names that AnswerJSON uses.
func (m *Method) AnswerPath(path string) (string, error) {
	names := strings.Split(path, ".")
	message := m.descriptor.Output()
	for i := 0; i < len(names) && message != nil && !isWellKnown(message); i++ {
		field, err := fieldNamed(message, names[i])
		if err != nil {
			return "", err
		}
		names[i], message = field.TextName(), field.Message()
		if field.IsMap() {
			message = field.MapValue().Message()
		}
		if field.IsMap() || field.IsList() {
			i++ // A key or an index comes next.
		}
	}
	return strings.Join(names, "."), nil
}
