package protos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/simdc/deviceflow/internal/strict"
)

// A Schema has the services and messages of some files.
type Schema struct{ files *protoregistry.Files }

// Load reads an encoded FileDescriptorSet, such as [Compile] returns.
func Load(encoded []byte) (*Schema, error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(encoded, &set); err != nil {
		return nil, err
	}
	return newSchema(set.GetFile())
}

func newSchema(files []*descriptorpb.FileDescriptorProto) (*Schema, error) {
	// Servers often lack the files that only define options, and a method needs none of those.
	registry, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&descriptorpb.FileDescriptorSet{File: distinct(files)})
	return &Schema{registry}, err
}

// distinct leaves out repeated files. A file that was both given and imported has two names, and keeps the one that imports use.
func distinct(files []*descriptorpb.FileDescriptorProto) (kept []*descriptorpb.FileDescriptorProto) {
	imported := map[string]bool{}
	for _, file := range files {
		for _, name := range file.GetDependency() {
			imported[name] = true
		}
	}
	for _, file := range files {
		switch i := slices.IndexFunc(kept, func(k *descriptorpb.FileDescriptorProto) bool { return sameFile(k, file) }); {
		case i < 0:
			kept = append(kept, file)
		case imported[file.GetName()]:
			kept[i] = file
		}
	}
	return kept
}

func sameFile(a, b *descriptorpb.FileDescriptorProto) bool {
	if a.GetName() == b.GetName() {
		return true
	}
	if a.GetPackage() != b.GetPackage() {
		return false
	}
	renamed := proto.CloneOf(b)
	renamed.Name = a.Name
	return proto.Equal(a, renamed)
}

// Method returns the method that a call's path names, as in /package.Service/Method.
func (s *Schema) Method(path string) (*Method, error) {
	path = strings.TrimPrefix(path, "/")
	var known []string
	for file := range s.files.RangeFiles {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := service.Methods().Get(j)
				known = append(known, string(service.FullName())+"/"+string(method.Name()))
				if known[len(known)-1] == path {
					return newMethod(method, dynamicpb.NewTypes(s.files))
				}
			}
		}
	}
	if len(known) == 0 {
		return nil, errors.New("the .proto files define no service")
	}
	slices.Sort(known)
	return nil, fmt.Errorf("there is no method %.100s; did you mean %s?", path, strict.Nearest(path, known))
}

// fieldNamed returns a message's field by its name in the .proto file or in JSON.
func fieldNamed(message protoreflect.MessageDescriptor, name string) (protoreflect.FieldDescriptor, error) {
	var known []string
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.TextName() == name || field.JSONName() == name {
			return field, nil
		}
		known = append(known, field.TextName())
	}
	if len(known) == 0 {
		return nil, fmt.Errorf("%s has no fields", message.FullName())
	}
	return nil, fmt.Errorf("%s has no field %.40q; it has %.200s", message.FullName(), name, strings.Join(known, ", "))
}

// isWellKnown reports whether a message may have a JSON form of its own, as a timestamp does.
func isWellKnown(message protoreflect.MessageDescriptor) bool {
	return message.FullName().Parent() == "google.protobuf"
}
