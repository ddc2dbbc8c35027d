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
	"github.com/simdc/deviceflow/sim/tensor"
)

// The paths of the protocol, which docs/cloud.md describes.
const (
	ModelPath  = "/v1/model"
	UpdatePath = "/v1/update"
	StatusPath = "/v1/status"
)

// MaxMessage bounds a message, in bytes. The values of a dense model do not count.
const MaxMessage = 128 << 20

// A Message is what a device sends after its turn.
type Message struct {
	Task    string `json:"task_id"`
	Round   int    `json:"round"`
	Device  string `json:"device"`
	Grade   string `json:"grade"`
	Version int    `json:"version"` // of the model that the device began from
	operator.Update
	Data json.RawMessage `json:"data,omitempty"`
	// Reference makes this a notice. It names the whole message in shared storage.
	Reference string `json:"reference,omitempty"`
	// Tensors is the update to a dense model.
	Tensors *tensor.Reader `json:"-"`
}

// A Format is a way to write messages.
type Format string

// The formats. Binary is a third of the size, and many times as fast to write and read.
const (
	JSON   Format = "json"
	Binary Format = "binary"
	// Safetensors is the format of all messages about a dense model.
	Safetensors Format = "safetensors"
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

// Encode returns the message in a format. In Safetensors, the values of m.Tensors must follow what it returns.
func (m *Message) Encode(f Format) ([]byte, error) {
	if f == Safetensors {
		return m.encodeTensors()
	}
	if f == JSON {
		plain := *m
		if len(m.Indices) == 0 { // write [] and not null
			plain.Indices, plain.Deltas = []uint32{}, []float32{}
		}
		return json.Marshal(&plain)
	}
	return m.encodeBinary(), nil
}

// encodeBinary writes magic, four counts, the indices, the deltas, and five fields that each follow their length.
// Every number has 32 bits, in little-endian order.
func (m *Message) encodeBinary() []byte {
	size := len(magic) + 9*4 + len(m.Task) + len(m.Device) + len(m.Grade) + len(m.Reference) + len(m.Data) + 8*len(m.Indices)
	out := append(make([]byte, 0, size), magic...)
	put := binary.LittleEndian.AppendUint32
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
	return append(put(out, uint32(len(m.Data))), m.Data...)
}

// Decode reads a message of any format. It reuses m's memory, and m.Data and m.Tensors may refer to body.
func (m *Message) Decode(body []byte) error {
	if tensor.Sniff(body) {
		return m.decodeTensors(bytes.NewReader(body), int64(len(body)))
	}
	m.Tensors = nil
	rest, isBinary := bytes.CutPrefix(body, []byte(magic))
	if !isBinary {
		*m = Message{}
		if err := operator.DecodeJSON(body, m); err != nil {
			return fmt.Errorf("the body is no message: %w", err)
		}
		return nil
	}
	return m.decodeBinary(rest)
}

// decodeBinary reads what encodeBinary wrote after magic.
func (m *Message) decodeBinary(data []byte) error {
	r := reader{rest: data}
	m.Round = r.number()
	m.Version = r.number()
	m.Samples = r.number()
	count := int64(r.number())
	indices := r.take(4 * count)
	deltas := r.take(4 * count)
	for _, text := range [...]*string{&m.Task, &m.Device, &m.Grade, &m.Reference} {
		field := r.take(int64(r.number()))
		if *text != string(field) { // a string that is the same as in the last message is not allocated again
			*text = string(field)
		}
	}
	m.Data = r.take(int64(r.number()))
	if r.short || len(r.rest) > 0 {
		return errors.New("the binary message is not as long as it says")
	}
	m.Indices = slices.Grow(m.Indices[:0], int(count))[:count]
	m.Deltas = slices.Grow(m.Deltas[:0], int(count))[:count]
	for i := range m.Indices {
		m.Indices[i] = binary.LittleEndian.Uint32(indices[4*i:])
		m.Deltas[i] = math.Float32frombits(binary.LittleEndian.Uint32(deltas[4*i:]))
	}
	return nil
}

// A reader takes fields from the front of a binary message. Reading past the end gives zero values, and sets short.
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
