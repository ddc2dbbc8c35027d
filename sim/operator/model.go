package operator

import (
	"fmt"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/simdc/deviceflow/sim/tensor"
)

// MaxModelSize is the most weights that a model may have.
const MaxModelSize = 1 << 26

// A Model is one version of the global weights. A sparse model has Weights, and a dense one Tensors.
type Model struct {
	Version int // how many aggregations made it
	Weights []float32
	Tensors *tensor.File
}

// Dense reports whether m, which may be nil, is named tensors.
func (m *Model) Dense() bool { return m != nil && m.Tensors != nil }

// Size returns the bytes that a device downloads. Those of a sparse model are an index and a value for each weight that is not zero.
func (m *Model) Size() (bytes int64) {
	if m.Dense() {
		return m.Tensors.Size
	}
	for _, weight := range m.Weights {
		if weight != 0 {
			bytes += 8
		}
	}
	return bytes
}

// WriteTo writes the model as users get it: a dense one as safetensors, and any other as a line of JSON. A nil model is null.
func (m *Model) WriteTo(w io.Writer) (int64, error) {
	if m.Dense() {
		return m.Tensors.WriteTo(w)
	}
	text, err := json.Marshal(m)
	if err != nil {
		return 0, err
	}
	n, err := w.Write(append(text, '\n'))
	return int64(n), err
}

// Logit returns the sum of a row's weights.
func (m *Model) Logit(row []uint32) (sum float64) {
	for _, feature := range row {
		sum += float64(m.Weights[feature])
	}
	return sum
}

// sparseModel is a sparse model in JSON. The weights that it leaves out are zero.
type sparseModel struct {
	Version int      `json:"version"`
	Size    int      `json:"size"`
	Indices []uint32 `json:"indices"`
	Values  Floats   `json:"values"`
}

// MarshalJSON implements [json.Marshaler]. It loses nothing of a sparse model, and gives only the file of a dense one.
func (m *Model) MarshalJSON() ([]byte, error) {
	if m.Dense() {
		return json.Marshal(m.file())
	}
	s := sparseModel{Version: m.Version, Size: len(m.Weights), Indices: []uint32{}, Values: Floats{}}
	for i, weight := range m.Weights {
		if weight != 0 {
			s.Indices, s.Values = append(s.Indices, uint32(i)), append(s.Values, weight)
		}
	}
	return json.Marshal(s)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Model) UnmarshalJSON(data []byte) error {
	var s sparseModel
	if err := json.Unmarshal(data, &s, decoding); err != nil {
		return err
	}
	switch {
	case s.Size < 1 || s.Size > MaxModelSize:
		return fmt.Errorf("a model's size is from 1 to %d, not %d", MaxModelSize, s.Size)
	case len(s.Indices) != len(s.Values):
		return fmt.Errorf("the model has %d indices and %d values", len(s.Indices), len(s.Values))
	}
	*m = Model{Version: s.Version, Weights: make([]float32, s.Size)}
	for i, index := range s.Indices {
		if int64(index) >= int64(s.Size) {
			return outsideModel(index, s.Size)
		}
		m.Weights[index] = s.Values[i]
	}
	return nil
}
