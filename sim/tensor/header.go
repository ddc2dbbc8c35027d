// Package tensor reads, checks, adds and writes named dense tensors in the safetensors format.
// It works through them in chunks, so that no update is ever in memory whole.
//
// It serves the deviceflow command, and its names may change in any release.
package tensor

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
)

const (
	// MaxHeader bounds the JSON of a header, in bytes, as the format does.
	MaxHeader = 100_000_000
	// MaxValues bounds the numbers in all tensors of a file.
	MaxValues = 1<<31 - 1
	// MaxFile is the size of the largest file within those bounds.
	MaxFile = lengthBytes + MaxHeader + 8*MaxValues

	// lengthBytes is the size of the number that begins a file, which is the length of the header's JSON.
	lengthBytes = 8
	metadataKey = "__metadata__"
)

// An Info describes one tensor.
type Info struct {
	Name  string
	Type  Type
	Shape []int64
	// offset is where the values begin, in bytes after the header.
	offset int64
}

// Len returns the number of values.
func (t *Info) Len() int {
	n := int64(1)
	for _, extent := range t.Shape {
		n *= extent
	}
	return int(n)
}

func (t *Info) bytes() int64 { return int64(t.Len()) * int64(t.Type.size()) }

// A Layout lists tensors in the order of their values, which lie end to end.
type Layout []Info

// NewLayout lays tensors out in the given order.
func NewLayout(tensors ...Info) Layout {
	var offset int64
	for i := range tensors {
		tensors[i].offset = offset
		offset += tensors[i].bytes()
	}
	return tensors
}

// Len returns the number of values in all tensors.
func (l Layout) Len() (n int) {
	for i := range l {
		n += l[i].Len()
	}
	return n
}

// Bytes returns the size of all values.
func (l Layout) Bytes() int64 {
	if len(l) == 0 {
		return 0
	}
	last := &l[len(l)-1]
	return last.offset + last.bytes()
}

// Match returns the tensors of l in the order of the model's. It fails unless names, shapes and types are the same in both.
func (l Layout) Match(model Layout) ([]Info, error) {
	matched := []Info(l)
	if !slices.EqualFunc(l, model, func(a, b Info) bool { return a.Name == b.Name }) {
		var err error
		if matched, err = l.inOrderOf(model); err != nil {
			return nil, err
		}
	}
	for i, want := range model {
		switch got := matched[i]; {
		case !slices.Equal(got.Shape, want.Shape):
			return nil, fmt.Errorf("tensor %.80q has shape %v, and the model's has %v", got.Name, got.Shape, want.Shape)
		case got.Type != want.Type:
			return nil, fmt.Errorf("tensor %.80q has type %s, and the model's has %s", got.Name, got.Type, want.Type)
		}
	}
	return matched, nil
}

func (l Layout) inOrderOf(model Layout) ([]Info, error) {
	places := make(map[string]int, len(model))
	for i, t := range model {
		places[t.Name] = i
	}
	ordered := make([]Info, len(model))
	for _, t := range l {
		place, known := places[t.Name]
		if !known {
			return nil, fmt.Errorf("the model has no tensor named %.80q", t.Name)
		}
		ordered[place] = t
	}
	for i, t := range ordered {
		if t.Type == "" {
			return nil, fmt.Errorf("the model's tensor named %.80q is missing", model[i].Name)
		}
	}
	return ordered, nil
}

// An entry is a tensor in a header's JSON.
type entry struct {
	Type    Type     `json:"dtype"`
	Shape   []int64  `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

type headerJSON struct {
	Metadata map[string]string `json:"__metadata__,omitempty"`
	Tensors  map[string]entry  `json:",embed"`
}

// Header returns all that comes before the values in a file. The same layout and metadata always give the same bytes.
func (l Layout) Header(metadata map[string]string) ([]byte, error) {
	h := headerJSON{Metadata: metadata, Tensors: make(map[string]entry, len(l))}
	for _, t := range l {
		h.Tensors[t.Name] = entry{t.Type, t.Shape, [2]int64{t.offset, t.offset + t.bytes()}}
	}
	text, err := json.Marshal(h, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&7)...) // Readers that map the file want aligned values.
	if len(text) > MaxHeader {
		return nil, fmt.Errorf("the header has %d bytes, and the limit is %d", len(text), MaxHeader)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}

// SniffBytes is how many bytes [Sniff] needs.
const SniffBytes = lengthBytes + 1

// Sniff reports whether data begins as a safetensors file does, and as no JSON text does.
func Sniff(data []byte) bool {
	return len(data) >= SniffBytes && binary.LittleEndian.Uint64(data) <= MaxHeader && data[lengthBytes] == '{'
}

// readHeader reads the header of a file of size bytes, and checks that the values fill the rest.
func readHeader(r io.ReaderAt, size int64) (layout Layout, metadata map[string]string, err error) {
	first := make([]byte, min(SniffBytes, size))
	if _, err := r.ReadAt(first, 0); err != nil && size > 0 {
		return nil, nil, err
	}
	if !Sniff(first) {
		return nil, nil, fmt.Errorf("it is not in the safetensors format: it begins with %q", first)
	}
	length := int64(binary.LittleEndian.Uint64(first))
	if lengthBytes+length > size {
		return nil, nil, errors.New("it ends within its header")
	}
	text := make([]byte, length)
	if _, err := r.ReadAt(text, lengthBytes); err != nil {
		return nil, nil, err
	}
	var h headerJSON
	if err := json.Unmarshal(text, &h); err != nil {
		return nil, nil, fmt.Errorf("its header is malformed: %w", err)
	}
	if layout, err = h.layout(); err != nil {
		return nil, nil, err
	}
	if left := size - lengthBytes - length; left != layout.Bytes() {
		return nil, nil, fmt.Errorf("its header describes %d bytes of values, and %d follow", layout.Bytes(), left)
	}
	return layout, h.Metadata, nil
}

func (h *headerJSON) layout() (Layout, error) {
	layout := make(Layout, 0, len(h.Tensors))
	for name, e := range h.Tensors {
		layout = append(layout, Info{Name: name, Type: e.Type, Shape: e.Shape, offset: e.Offsets[0]})
	}
	slices.SortFunc(layout, func(a, b Info) int {
		if a.offset != b.offset {
			return cmp.Compare(a.offset, b.offset)
		}
		return cmp.Or(cmp.Compare(h.Tensors[a.Name].Offsets[1], h.Tensors[b.Name].Offsets[1]), cmp.Compare(a.Name, b.Name))
	})
	var values, offset int64
	for _, t := range layout {
		if t.Type.size() == 0 {
			return nil, fmt.Errorf("tensor %.80q has type %.20q, which is none of %s", t.Name, string(t.Type), typeNames)
		}
		if !fits(t.Shape, MaxValues-values) {
			return nil, fmt.Errorf("tensor %.80q has an impossible shape, or there are over %d values in all", t.Name, MaxValues)
		}
		if h.Tensors[t.Name].Offsets != [2]int64{offset, offset + t.bytes()} {
			return nil, fmt.Errorf("the data_offsets of tensor %.80q do not fit its shape, or leave a gap or an overlap", t.Name)
		}
		values += int64(t.Len())
		offset += t.bytes()
	}
	return layout, nil
}

// fits reports whether a shape has no negative extent, and at most room values.
func fits(shape []int64, room int64) bool {
	n := int64(1)
	for _, extent := range shape {
		if extent < 0 || extent > MaxValues || n*extent > MaxValues {
			return false
		}
		n *= extent
	}
	return n <= room
}
