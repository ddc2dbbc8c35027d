package operator

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/simdc/deviceflow/sim/tensor"
)

// versionKey is the key of a model's version in the metadata of its file.
const versionKey = "version"

// NewDenseModel stores a model whose values are written by a function.
func NewDenseModel(files *tensor.Folder, version int, layout tensor.Layout, writeValues func(io.Writer) error) (*Model, error) {
	header, err := layout.Header(map[string]string{versionKey: strconv.Itoa(version)})
	if err != nil {
		return nil, err
	}
	file, err := files.CreateWith(header, writeValues)
	if err != nil {
		return nil, err
	}
	return &Model{Version: version, Tensors: file}, nil
}

// copyModel checks tensors that came from outside, and stores them as a model.
func copyModel(files *tensor.Folder, version int, r *tensor.Reader) (*Model, error) {
	if err := checkModel(r); err != nil {
		return nil, err
	}
	return NewDenseModel(files, version, r.Layout, r.WriteValues)
}

func checkModel(r *tensor.Reader) error {
	if r.Layout.Len() == 0 {
		return errors.New("it has no weights")
	}
	return r.Check(r.Layout)
}

// ReadDenseModel stores and checks a model as [Model.WriteTo] writes it: as safetensors, with its version in the metadata.
func ReadDenseModel(files *tensor.Folder, r io.Reader) (*Model, error) {
	file, err := files.Copy(r)
	if err != nil {
		return nil, err
	}
	version, err := strconv.ParseUint(file.Metadata[versionKey], 10, 31)
	if err != nil {
		return nil, fmt.Errorf(`its metadata must have a whole number as %q, as in {"version": "3"}`, versionKey)
	}
	return &Model{Version: int(version), Tensors: file}, file.Read(checkModel)
}

// file names a dense model in a question.
func (m *Model) file() *modelFile { return &modelFile{Version: m.Version, Path: m.Tensors.Path} }
