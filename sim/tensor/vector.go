package tensor

import (
	"encoding/binary"
	"io"
	"slices"
)

func vectorLayout(name string, values []float32) Layout {
	return NewLayout(Info{Name: name, Type: F32, Shape: []int64{int64(len(values))}})
}

// CreateVector adds a file that has one tensor of one dimension.
func (f *Folder) CreateVector(name string, values []float32) (*File, error) {
	header, err := vectorLayout(name, values).Header(nil)
	if err != nil {
		return nil, err
	}
	return f.CreateWith(header, func(w io.Writer) error {
		var data []byte
		for chunk := range slices.Chunk(values, chunkBytes/4) {
			data, _ = binary.Append(data[:0], littleEndian, chunk) // It fails only for values of other types.
			if _, err := w.Write(data); err != nil {
				return err
			}
		}
		return nil
	})
}

// ReadVector reads what [Folder.CreateVector] wrote under the same name, from as many values.
func (f *File) ReadVector(name string, into []float32) error {
	return f.Read(func(r *Reader) error {
		tensors, err := r.Layout.Match(vectorLayout(name, into))
		if err != nil {
			return err
		}
		return r.eachChunk(&tensors[0], func(first int, data []byte) error {
			_, err := binary.Decode(data, littleEndian, into[first:][:len(data)/4])
			return err
		})
	})
}
