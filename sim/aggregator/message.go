package aggregator

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/simdc/deviceflow/sim/operator"
)

// The paths of the protocol, which docs/cloud.md describes.
const (
	ModelPath  = "/v1/model"
	UpdatePath = "/v1/update"
	StatusPath = "/v1/status"
)

// MaxMessage bounds a message, in bytes.
const MaxMessage = 128 << 20

// A Message is what a device sends after its turn.
type Message struct {
	Task    string `json:"task_id"`
	Round   int    `json:"round"`
	Device  string `json:"device"`
	Grade   string `json:"grade"`
	Version int    `json:"version"` // of the model that it began from
	operator.Update
	Data json.RawMessage `json:"data,omitempty"`
	// Reference makes this a notice. It names the whole message in shared storage.
	Reference string `json:"reference,omitempty"`
}

// A Format is a way to write messages.
type Format string

// The formats. Binary is a third of the size, and many times as fast to write and read.
const (
	JSON   Format = "json"
	Binary Format = "binary"
)

// ContentType returns the media type of the format.
func (f Format) ContentType() string {
	if f == JSON {
		return "application/json"
	}
	return "application/octet-stream"
}

// magic begins a binary message. Its last byte is the format's version.
const magic = "DFU1"

// Encode returns the message in a format.
func (m *Message) Encode(f Format) ([]byte, error) {
	if f == JSON {
		plain := *m
		if len(m.Indices) == 0 {
			plain.Indices, plain.Deltas = []uint32{}, []float32{}
		}
		return json.Marshal(&plain)
	}
	size := len(magic) + 9*4 + len(m.Task) + len(m.Device) + len(m.Grade) + len(m.Reference) + len(m.Data) + 8*len(m.Indices)
	out, put := append(make([]byte, 0, size), magic...), binary.LittleEndian.AppendUint32
	for _, n := range [...]int{m.Round, m.Version, m.Samples, len(m.Indices)} {
		out = put(out, uint32(n))
	}
	for _, index := range m.Indices {
		out = put(out, index)
	}
	for _, delta := range m.Deltas {
		out = put(out, math.Float32bits(delta))
	}
	for _, text := range [...]string{m.Task, m.Device, m.Grade, m.Reference} {
		out = append(put(out, uint32(len(text))), text...)
	}
	return append(put(out, uint32(len(m.Data))), m.Data...), nil
}

// Decode reads a message of either format. It reuses m's memory, and m.Data may refer to body.
func (m *Message) Decode(body []byte) error {
	rest, isBinary := bytes.CutPrefix(body, []byte(magic))
	if !isBinary {
		*m = Message{}
		if err := operator.DecodeJSON(body, m); err != nil {
			return fmt.Errorf("the body is no message: %w", err)
		}
		return nil
	}
	r := reader{rest: rest}
	m.Round, m.Version, m.Samples = r.number(), r.number(), r.number()
	count := int64(r.number())
	indices, deltas := r.take(4*count), r.take(4*count)
	for _, text := range [...]*string{&m.Task, &m.Device, &m.Grade, &m.Reference} {
		if read := r.take(int64(r.number())); *text != string(read) {
			*text = string(read)
		}
	}
	if m.Data = r.take(int64(r.number())); r.short || len(r.rest) > 0 {
		return errors.New("the binary message is not as long as it says")
	}
	m.Indices, m.Deltas = slices.Grow(m.Indices[:0], int(count))[:count], slices.Grow(m.Deltas[:0], int(count))[:count]
	for i := range m.Indices {
		m.Indices[i] = binary.LittleEndian.Uint32(indices[4*i:])
		m.Deltas[i] = math.Float32frombits(binary.LittleEndian.Uint32(deltas[4*i:]))
	}
	return nil
}

type reader struct {
	rest  []byte
	short bool
}

func (r *reader) take(n int64) (taken []byte) {
	if n < 0 || n > int64(len(r.rest)) {
		r.short = true
	} else if n > 0 {
		taken, r.rest = r.rest[:n], r.rest[n:]
	}
	return taken
}

func (r *reader) number() int {
	if b := r.take(4); b != nil {
		return int(binary.LittleEndian.Uint32(b))
	}
	return 0
}
