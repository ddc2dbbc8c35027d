package aggregator

import (
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/simdc/deviceflow/sim/tensor"
)

// encodeTensors returns the header of a safetensors file, whose metadata has the message's fields as text.
func (m *Message) encodeTensors() ([]byte, error) {
	metadata := map[string]string{
		"task_id": m.Task, "device": m.Device, "grade": m.Grade,
		"round": strconv.Itoa(m.Round), "version": strconv.Itoa(m.Version), "samples": strconv.Itoa(m.Samples),
	}
	if m.Data != nil {
		metadata["data"] = string(m.Data)
	}
	if m.Reference != "" {
		metadata["reference"] = m.Reference
	}
	var layout tensor.Layout
	if m.Tensors != nil {
		layout = m.Tensors.Layout
	}
	return layout.Header(metadata)
}

// decodeTensors reads the header of a safetensors file. The message goes on referring to body.
func (m *Message) decodeTensors(body io.ReaderAt, size int64) error {
	r, err := tensor.NewReader(body, size)
	if err != nil {
		return fmt.Errorf("the body is no message: %w", err)
	}
	text := r.Metadata
	*m = Message{Task: text["task_id"], Device: text["device"], Grade: text["grade"], Reference: text["reference"], Tensors: r}
	if data, ok := text["data"]; ok {
		m.Data = []byte(data)
	}
	numbers := [...]*int{&m.Round, &m.Version, &m.Samples}
	for i, key := range [...]string{"round", "version", "samples"} {
		if *numbers[i], err = strconv.Atoi(text[key]); err != nil {
			return fmt.Errorf("the metadata must have a whole number as %q, not %.40q", key, text[key])
		}
	}
	return nil
}

// CheckTensors says why the message cannot be added to a dense model.
func (m *Message) CheckTensors(model tensor.Layout) error {
	if m.Samples < 1 || m.Samples > math.MaxInt32 {
		return fmt.Errorf("samples must be from 1 to %d, not %d", math.MaxInt32, m.Samples)
	}
	return m.Tensors.Check(model)
}
