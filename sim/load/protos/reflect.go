package protos

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// ErrUnimplemented is what a [Caller] returns if the server does not have the method.
var ErrUnimplemented = errors.New("the server does not offer reflection")

// A Caller sends one encoded message to a method, and returns the answer's.
type Caller func(path string, request []byte) (answer []byte, _ error)

// The two versions of reflection have the same messages. Many servers offer only one.
const (
	reflectionPath    = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
	oldReflectionPath = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
)

// These are the numbers of fields in those messages, whose generated code would bring all of grpc-go into the binary.
const (
	askFileByName     = 3
	askFileWithSymbol = 4
	answerFiles       = 4
	answerError       = 7
	filesDescriptor   = 1
	errorMessage      = 2
)

// maxReflected limits how many files a server may name.
const maxReflected = 1000

// Reflect asks a server for the file that defines a service, and for that file's imports.
func Reflect(service string, call Caller) (*Schema, error) {
	path := reflectionPath
	files, err := askForFiles(call, path, askFileWithSymbol, service)
	if errors.Is(err, ErrUnimplemented) {
		path = oldReflectionPath
		files, err = askForFiles(call, path, askFileWithSymbol, service)
	}
	if err != nil {
		return nil, err
	}

	had := map[string]bool{}
	for next, noted := 0, 0; next < len(files); next++ {
		for ; noted < len(files); noted++ {
			had[files[noted].GetName()] = true
		}
		for _, name := range files[next].GetDependency() {
			if len(had) > maxReflected {
				return nil, fmt.Errorf("the server's reflection names over %d files", maxReflected)
			}
			if !had[name] {
				had[name] = true
				files = append(files, askForImport(call, path, name)...)
			}
		}
	}
	return newSchema(files)
}

// askForImport returns nothing for a file that the server lacks. That is an error only if a method turns out to need the file.
func askForImport(call Caller, path, name string) []*descriptorpb.FileDescriptorProto {
	if standard, err := protoregistry.GlobalFiles.FindFileByPath(name); err == nil && standard.Package() == "google.protobuf" {
		return []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(standard)}
	}
	files, _ := askForFiles(call, path, askFileByName, name)
	return files
}

func askForFiles(call Caller, path string, question protowire.Number, name string) (files []*descriptorpb.FileDescriptorProto, _ error) {
	answer, err := call(path, protowire.AppendString(protowire.AppendTag(nil, question, protowire.BytesType), name))
	if err != nil {
		return nil, err
	}
	for _, encoded := range bytesIn(answer, answerFiles, filesDescriptor) {
		file := new(descriptorpb.FileDescriptorProto)
		if err := proto.Unmarshal(encoded, file); err != nil {
			return nil, fmt.Errorf("the server's reflection gives a malformed file: %w", err)
		}
		files = append(files, file)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the server's reflection does not know %.100s: %.200q", name, bytesIn(answer, answerError, errorMessage))
	}
	return files, nil
}

// bytesIn returns the values that an encoded message has at a path of fields. It stops at the first malformed field.
func bytesIn(message []byte, path ...protowire.Number) (values [][]byte) {
	if len(path) == 0 {
		return [][]byte{message}
	}
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if number == path[0] && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagSize:])
			values = append(values, bytesIn(value, path[1:]...)...)
		}
		message = message[size:]
	}
	return values
}
