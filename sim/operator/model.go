package operator

import (
	"fmt"

	"github.com/go-json-experiment/json"
)

// MaxModelSize is the most weights that a model may have.
const MaxModelSize = 1 << 26

// A Model is one version of the global weights.
type Model struct {
	Version int // how many aggregations made it
	Weights []float32
}

// Logit returns the sum of a row's weights.
func (m *Model) Logit(row []uint32) (sum float64) {
	for _, feature := range row {
		sum += float64(m.Weights[feature])
	}
	return sum
}

// sparseModel is a model in JSON. The weights that it leaves out are zero.
type sparseModel struct {
	Version int      `json:"version"`
	Size    int      `json:"size"`
	Indices []uint32 `json:"indices"`
	Values  Floats   `json:"values"`
}

// MarshalJSON implements [json.Marshaler]. It loses nothing.
func (m *Model) MarshalJSON() ([]byte, error) {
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
