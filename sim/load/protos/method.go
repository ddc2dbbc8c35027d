package protos

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A Method encodes the requests of one gRPC method, and decodes its answers. It is safe for concurrent use.
type Method struct {
	descriptor protoreflect.MethodDescriptor
	types      *dynamicpb.Types
}

func newMethod(descriptor protoreflect.MethodDescriptor, types *dynamicpb.Types) (*Method, error) {
	for _, message := range []protoreflect.MessageDescriptor{descriptor.Input(), descriptor.Output()} {
		if message.IsPlaceholder() {
			return nil, fmt.Errorf("the file that defines %s is missing; give it with --proto", message.FullName())
		}
	}
	return &Method{descriptor, types}, nil
}

// TakesStream reports whether a call may send more than one message.
func (m *Method) TakesStream() bool { return m.descriptor.IsStreamingClient() }

// Split returns the messages in a body. A stream's are JSON objects one after another, or the elements of an array.
func (m *Method) Split(body []byte) (messages []json.RawMessage, _ error) {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err := json.Unmarshal(body, &messages)
		return messages, err
	}
	for decoder := json.NewDecoder(bytes.NewReader(body)); ; {
		var message json.RawMessage
		if err := decoder.Decode(&message); errors.Is(err, io.EOF) {
			return messages, nil
		} else if err != nil {
			return nil, err
		}
		messages = append(messages, message)
	}
}

// Append appends the encoding of a request that is written in JSON.
func (m *Method) Append(dst, request []byte) ([]byte, error) {
	message := dynamicpb.NewMessage(m.descriptor.Input())
	if err := (protojson.UnmarshalOptions{Resolver: m.types}).Unmarshal(request, message); err != nil {
		cause := strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:"))
		if strings.Contains(cause, "invalid value for bytes") {
			cause += `; JSON has bytes in base64, as in "{{base64 .Device}}"`
		}
		return dst, fmt.Errorf("is not the JSON of %s: %.300s", m.descriptor.Input().FullName(), cause)
	}
	return proto.MarshalOptions{AllowPartial: true}.MarshalAppend(dst, message) // Unmarshal has checked the required fields.
}

// A BytesField is the place of a payload in a request.
type BytesField struct {
	// Path has the number of each field on the way, from the outside in.
	Path []protowire.Number
	// Alone says that the field is part of a oneof, so that setting it could erase another field.
	Alone bool
}

// UnknownField is a field that no message has, and that a service therefore skips.
var UnknownField = BytesField{Path: []protowire.Number{protowire.MaxValidNumber}}

// BytesField finds a field of the request by a path such as parameters.tensors. The empty path stands for the only field of bytes.
func (m *Method) BytesField(path string) (found BytesField, _ error) {
	message := m.descriptor.Input()
	if path == "" {
		candidates := bytesFields(message, maxPayloadDepth)
		switch len(candidates) {
		case 0:
			return found, fmt.Errorf("%s has no field of bytes for the payload", message.FullName())
		case 1:
			path = candidates[0]
		default:
			return found, fmt.Errorf("say which field takes the payload: %.200s", strings.Join(candidates, " or "))
		}
	}
	names := strings.Split(path, ".")
	for i, name := range names {
		field, err := fieldNamed(message, name)
		if err != nil {
			return found, err
		}
		message = field.Message()
		if last := i == len(names)-1; last && field.Kind() != protoreflect.BytesKind || !last && message == nil {
			return found, fmt.Errorf("%s is not a field of bytes", field.FullName())
		}
		found.Path = append(found.Path, field.Number())
		found.Alone = found.Alone || field.ContainingOneof() != nil && !field.ContainingOneof().IsSynthetic()
	}
	return found, nil
}

// maxPayloadDepth is how deep in a request a field of bytes is found without being named.
const maxPayloadDepth = 3

func bytesFields(message protoreflect.MessageDescriptor, depth int) (paths []string) {
	for i := range message.Fields().Len() {
		switch field := message.Fields().Get(i); {
		case field.Kind() == protoreflect.BytesKind:
			paths = append(paths, field.TextName())
		case depth > 1 && field.Kind() == protoreflect.MessageKind && !field.IsMap() && !isWellKnown(field.Message()):
			for _, inner := range bytesFields(field.Message(), depth-1) {
				paths = append(paths, field.TextName()+"."+inner)
			}
		}
	}
	return paths
}

// AppendPrefix appends the tags and lengths that put the next size bytes into the field.
func (f BytesField) AppendPrefix(dst []byte, size int) []byte {
	for i, number := range f.Path {
		length := size
		for inner := len(f.Path) - 1; inner > i; inner-- {
			length = protowire.SizeTag(f.Path[inner]) + protowire.SizeBytes(length)
		}
		dst = protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.BytesType), uint64(length))
	}
	return dst
}
