package redis

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

// This file has the forms in which the log and the index keep messages, each with a CRC-32C of its own.

const crcSize = 4

// A storedPage is a page, with what Redis keeps for it.
type storedPage struct {
	shelf.Page
	weight int64
	// data is nil if it has not been fetched.
	data []byte
	// sums is from sumMessages. It is empty if the page has format 1, or if its data never left this process.
	sums string
}

// sumMessages returns the CRC and then the length, as a varint, of each message in a draft's data.
func sumMessages(data []byte) (sums []byte) {
	var m shelf.Message
	for len(data) > 0 {
		rest, _ := m.Decode(data) // After an error there is no rest, and the reader reports the damage.
		encoded := data[:len(data)-len(rest)]
		sums = binary.BigEndian.AppendUint32(sums, chunk.Checksum(encoded))
		sums = binary.AppendUvarint(sums, uint64(len(encoded)))
		data = rest
	}
	return sums
}

// decode appends the page's messages to dst. Each that cannot be read gets a Damage, which names the key.
func (p storedPage) decode(dst []shelf.Message, key string) []shelf.Message {
	dst = slices.Grow(dst, int(p.End-p.First))
	reader := pageReader{data: p.data, sums: []byte(p.sums), hasSums: p.sums != ""}
	firstDamaged, damagedWeight := -1, p.weight
	for number := p.First; number < p.End; number++ {
		m := shelf.Message{Number: number, Page: p.Page}
		if err := reader.next(&m); err != nil {
			m = shelf.Message{Number: number, Page: p.Page, Damage: damageIn(key, err)}
			if firstDamaged < 0 {
				firstDamaged = len(dst)
			}
		}
		damagedWeight -= m.Weight()
		dst = append(dst, m)
	}
	// Only the sum of the damaged messages' weights is known, so one of them has it all.
	if firstDamaged >= 0 {
		dst[firstDamaged].Size = max(damagedWeight, 0)
	}
	return dst
}

func damageIn(key string, cause error) error {
	return fmt.Errorf("the message is damaged in Redis, under the key %s: %w", key, cause)
}

var (
	errMissing  = errors.New("it is missing or cut short")
	errChecksum = errors.New("its checksum does not match")
)

// A pageReader has what is left of a page's data and sums.
type pageReader struct {
	data, sums []byte
	hasSums    bool
}

func (r *pageReader) next(m *shelf.Message) (err error) {
	if len(r.data) == 0 {
		return errMissing
	}
	if !r.hasSums {
		r.data, err = m.Decode(r.data)
		return err
	}

	length, lengthSize := binary.Uvarint(r.sums[min(crcSize, len(r.sums)):])
	if lengthSize <= 0 || length > uint64(len(r.data)) {
		r.data = nil
		return errMissing
	}
	sum, encoded := binary.BigEndian.Uint32(r.sums), r.data[:length]
	r.sums, r.data = r.sums[crcSize+lengthSize:], r.data[length:]
	if chunk.Checksum(encoded) != sum {
		return errChecksum
	}
	_, err = m.Decode(encoded)
	return err
}

// An entry of the index has a header, and then a message and its CRC. The header has the byte indexedMarker, eight bytes for
// the time of the message's arrival in Unix nanoseconds, eight for its weight, and a CRC of those. A damaged
// message has only the header. An entry of format 1 has the time and the message alone, and no time begins with the marker.
const (
	indexedMarker     = 0x82
	indexedHeaderSize = 1 + 8 + 8 + crcSize
)

func encodeIndexed(m *shelf.Message) []byte {
	stored := binary.BigEndian.AppendUint64([]byte{indexedMarker}, uint64(m.Page.At.UnixNano()))
	stored = binary.BigEndian.AppendUint64(stored, uint64(m.Weight()))
	stored = binary.BigEndian.AppendUint32(stored, chunk.Checksum(stored))
	if m.Damage != nil {
		return stored
	}
	stored = m.Encode(stored)
	return binary.BigEndian.AppendUint32(stored, chunk.Checksum(stored[indexedHeaderSize:]))
}

// decodeIndexed reads an entry of the index, which is under key. If it cannot, the message has a Damage.
func decodeIndexed(number uint64, stored []byte, key string) shelf.Message {
	m := shelf.Message{Number: number, Page: shelf.Page{At: time.Unix(0, 0)}}
	weight, err := readIndexed(&m, stored)
	if err != nil {
		return shelf.Message{Number: number, Page: m.Page, Size: weight, Damage: damageIn(key, err)}
	}
	return m
}

// readIndexed fills m from an entry of the index. It returns the message's weight if the entry's header has that.
func readIndexed(m *shelf.Message, stored []byte) (weight int64, err error) {
	if len(stored) < indexedHeaderSize {
		return 0, errMissing
	}
	if isFormat1 := stored[0] < 0x80; isFormat1 {
		m.Page.At = time.Unix(0, int64(binary.BigEndian.Uint64(stored)))
		rest, err := m.Decode(stored[8:])
		if err == nil && len(rest) > 0 {
			err = errChecksum // This is an entry of format 2 whose marker is damaged.
		}
		return 0, err
	}

	header, err := stripChecksum(stored[:indexedHeaderSize])
	if err != nil {
		return 0, err
	}
	m.Page.At = time.Unix(0, int64(binary.BigEndian.Uint64(header[1:])))
	encoded, err := stripChecksum(stored[indexedHeaderSize:])
	if err == nil {
		_, err = m.Decode(encoded)
	}
	return int64(binary.BigEndian.Uint64(header[9:])), err
}

// stripChecksum verifies data that ends with its own CRC, and returns the part before that.
func stripChecksum(data []byte) ([]byte, error) {
	end := len(data) - crcSize
	if end < 0 {
		return nil, errMissing
	}
	if chunk.Checksum(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return nil, errChecksum
	}
	return data[:end], nil
}
