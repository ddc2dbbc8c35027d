package mqtt

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/sorter/pump"
)

// A splitter cuts a stream of bytes into packets. It copies only the packets that arrive in several reads, and counts
// their bytes in the pump.
type splitter struct {
	pump *pump.Pump
	// maxBody bounds what follows a packet's fixed header, and limit names that bound.
	maxBody int
	limit   string
	// passesPublishes makes next return the parts of a PUBLISH as they arrive.
	passesPublishes bool

	// partial has the start of a packet.
	partial []byte
	// left is how many bytes are yet to come of a PUBLISH that is being returned in parts.
	left int
}

// A piece is a packet, or a part of a PUBLISH.
type piece struct {
	data  []byte
	whole bool
	// owned says that data is not the caller's input, and so may be kept.
	owned bool
}

// inPacket reports whether the bytes so far end inside a packet.
func (s *splitter) inPacket() bool { return len(s.partial) > 0 || s.left > 0 }

// next returns the next piece, which is empty if more bytes must come first, and the rest of data.
func (s *splitter) next(data []byte) (_ piece, rest []byte, err error) {
	if s.left > 0 {
		n := min(s.left, len(data))
		s.left -= n
		return piece{data: data[:n]}, data[n:], nil
	}
	if len(s.partial) == 0 {
		header, size, err := readHeader(data)
		if err == nil && size > 0 && size <= len(data) && size-header <= s.maxBody {
			return piece{data: data[:size], whole: true}, data[size:], nil
		}
	}
	return s.gather(data)
}

// gather is next for a packet that is not all in data, or that is at fault.
func (s *splitter) gather(data []byte) (_ piece, rest []byte, err error) {
	header, size, err := readHeader(s.partial)
	for ; size == 0 && err == nil; header, size, err = readHeader(s.partial) {
		if len(data) == 0 {
			return piece{}, nil, nil
		}
		if err := s.keep(data[:1], 1); err != nil {
			return piece{}, nil, err
		}
		data = data[1:]
	}
	switch {
	case err != nil:
		return piece{}, nil, err
	case size-header > s.maxBody:
		text := fmt.Sprintf("a packet is over %s (%s)", humanize.IBytes(uint64(s.maxBody)), s.limit)
		return piece{}, nil, fault{codeTooLarge, text}
	case s.passesPublishes && typeOf(s.partial) == typePublish:
		s.left = size - header
		return piece{data: s.take()}, data, nil
	}

	n := min(size-len(s.partial), len(data))
	if err := s.keep(data[:n], size); err != nil || len(s.partial) < size {
		return piece{}, nil, err
	}
	return piece{data: s.take(), whole: true, owned: true}, data[n:], nil
}

// keep adds to the partial packet, which has at least size bytes in all. Memory grows with the bytes that have really come,
// and not with the size that the peer has announced.
func (s *splitter) keep(data []byte, size int) error {
	const minRoom = 4 << 10
	if s.pump.Reserve(int64(len(data))) != nil {
		return errNoRoom
	}
	if needed := len(s.partial) + len(data); needed > cap(s.partial) && size >= needed {
		s.partial = append(make([]byte, 0, min(size, max(4*needed, minRoom))), s.partial...)
	}
	s.partial = append(s.partial, data...)
	return nil
}

// take returns the partial packet, and forgets it.
func (s *splitter) take() []byte {
	data := s.partial
	s.partial = nil
	s.pump.Release(int64(len(data)))
	return data
}
