// Package protos turns JSON into the messages of a gRPC method, and its answers back into JSON. It learns the types from
// .proto files, or from the server's reflection.
//
// It serves the deviceflow command, and its names may change in any release.
package protos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/simdc/deviceflow/internal/strict"
)

// maxFile limits a .proto file or a set of descriptors, in bytes.
const maxFile = 16 << 20

// setExtensions mark a file that `protoc --descriptor_set_out` or `buf build` has written.
var setExtensions = []string{".protoset", ".binpb", ".pb", ".desc"}

// Compile reads .proto files or sets of descriptors, and returns them with their imports as one encoded FileDescriptorSet.
// An import is looked for in importPaths, and then in the file's own folder and each folder above it.
func Compile(ctx context.Context, paths, importPaths []string) (set []byte, _ error) {
	for _, path := range paths {
		part, err := strict.ReadFile(path, maxFile, "a .proto file")
		switch {
		case err != nil:
		case !slices.Contains(setExtensions, filepath.Ext(path)):
			part, err = compileFile(ctx, path, importPaths)
		case proto.Unmarshal(part, new(descriptorpb.FileDescriptorSet)) != nil:
			err = &strict.Error{File: path, Err: errors.New("is not a set of descriptors; the name of a source file must end in .proto")}
		}
		if err != nil {
			return nil, err
		}
		set = append(set, part...) // Encoded sets merge when they are joined.
	}
	return set, nil
}

func compileFile(ctx context.Context, path string, importPaths []string) ([]byte, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	folders := slices.Clone(importPaths)
	for folder := absolute; folder != filepath.Dir(folder); {
		folder = filepath.Dir(folder)
		folders = append(folders, folder)
	}
	resolver := &protocompile.SourceResolver{Accessor: func(name string) (io.ReadCloser, error) {
		if name == path {
			return openSource(path)
		}
		for _, folder := range folders {
			if source, err := openSource(filepath.Join(folder, name)); !errors.Is(err, fs.ErrNotExist) {
				return source, err
			}
		}
		return nil, fmt.Errorf("cannot find the import %q; name its folder with --import-path", name)
	}}
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}).Compile(ctx, path)
	if fault, ok := errors.AsType[reporter.ErrorWithPos](err); ok {
		return nil, &strict.Error{File: fault.GetPosition().Filename, Line: fault.GetPosition().Line, Err: fault.Unwrap()}
	}
	if err != nil {
		return nil, &strict.Error{File: path, Err: err}
	}
	var set descriptorpb.FileDescriptorSet
	addWithImports(&set, files[0])
	return proto.Marshal(&set)
}

func openSource(path string) (io.ReadCloser, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	data, err := strict.ReadFile(path, maxFile, "a .proto file")
	return io.NopCloser(bytes.NewReader(data)), err
}

func addWithImports(set *descriptorpb.FileDescriptorSet, file protoreflect.FileDescriptor) {
	if slices.ContainsFunc(set.GetFile(), func(f *descriptorpb.FileDescriptorProto) bool { return f.GetName() == file.Path() }) {
		return
	}
	for i := range file.Imports().Len() {
		addWithImports(set, file.Imports().Get(i).FileDescriptor)
	}
	set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
}
