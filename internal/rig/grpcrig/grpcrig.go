// Package grpcrig puts grpc-go on both sides of the proxy, as a [Client] and a recording [Server] that
// share no code with it. Messages are strings of raw bytes, so there is no generated code.
package grpcrig

import (
	"strings"

	_ "google.golang.org/grpc/encoding/gzip" // for both sides
	"google.golang.org/protobuf/encoding/protowire"
)

const maxMessage = 1 << 30

// raw is the codec that leaves a message's bytes as they are.
type raw struct{}

func (raw) Name() string                  { return "proto" }
func (raw) Marshal(v any) ([]byte, error) { return []byte(v.(string)), nil }

func (raw) Unmarshal(data []byte, v any) error {
	*v.(*string) = string(data)
	return nil
}

// Field encodes a protobuf field that holds text, bytes, or a message of further fields.
func Field(number protowire.Number, content ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(content, "")))
}

// Varint encodes a protobuf field of the type uint64.
func Varint(number protowire.Number, value uint64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value))
}

// Fixed64 encodes a protobuf field of the type fixed64 or double.
func Fixed64(number protowire.Number, value uint64) string {
	return string(protowire.AppendFixed64(protowire.AppendTag(nil, number, protowire.Fixed64Type), value))
}

// Fixed32 encodes a protobuf field of the type fixed32 or float.
func Fixed32(number protowire.Number, value uint32) string {
	return string(protowire.AppendFixed32(protowire.AppendTag(nil, number, protowire.Fixed32Type), value))
}

// Find returns the content of the first [Field] at a path of numbers, or "" if there is none.
func Find(message string, path ...protowire.Number) string {
	if len(path) == 0 {
		return message
	}
	rest := []byte(message)
	for {
		number, kind, size := protowire.ConsumeField(rest)
		if size < 0 {
			return ""
		}
		if number == path[0] && kind == protowire.BytesType {
			content, _ := protowire.ConsumeString(rest[protowire.SizeTag(number):])
			return Find(content, path[1:]...)
		}
		rest = rest[size:]
	}
}
