package runner

import (
	"encoding/binary"
	"os"
	"slices"
)

const (
	// spoolRoom is how many bytes of bodies the virtual clock keeps in memory.
	spoolRoom  = 256 << 20
	spillBytes = 1 << 20 // written at once
	readAhead  = 64 << 10
)

// A spool keeps the bodies of shelved messages: the first in memory, and the rest in a file,
// so that a round may be larger than memory.
type spool struct {
	path string
	room int

	kept [][]byte
	used int // by kept

	file    *os.File // nil until it is needed
	written int64
	pending []byte // follows what is written

	read     []byte // from the file, at readFrom
	readFrom int64
	next     int64 // where the body that was last asked for ends
}

// A ticket is a body's offset in the file and its length, or its index in memory and zero.
type ticket [12]byte

func newTicket(place int64, length int) (t ticket) {
	binary.BigEndian.PutUint64(t[:], uint64(place))
	binary.BigEndian.PutUint32(t[8:], uint32(length))
	return t
}

// put takes ownership of body, which is not empty.
func (l *spool) put(body []byte) (ticket, error) {
	if l.used+len(body) <= l.room {
		l.kept, l.used = append(l.kept, body), l.used+len(body)
		return newTicket(int64(len(l.kept)-1), 0), nil
	}
	t := newTicket(l.written+int64(len(l.pending)), len(body))
	if l.pending = append(l.pending, body...); len(l.pending) < spillBytes {
		return t, nil
	}
	var err error
	if l.file == nil {
		if l.file, err = os.Create(l.path); err != nil {
			return t, err
		}
	}
	_, err = l.file.WriteAt(l.pending, l.written)
	l.written, l.pending = l.written+int64(len(l.pending)), l.pending[:0]
	return t, err
}

// get may be called once for each ticket. The body is valid until the next call of any method.
func (l *spool) get(t []byte) (body []byte, err error) {
	place, length := int64(binary.BigEndian.Uint64(t)), int(binary.BigEndian.Uint32(t[8:]))
	switch {
	case length == 0:
		body, l.kept[place] = l.kept[place], nil
		l.used -= len(body)
		return body, nil
	case place >= l.written:
		return l.pending[place-l.written:][:length], nil
	}
	end := place + int64(length)
	if place < l.readFrom || end > l.readFrom+int64(len(l.read)) {
		size := length
		if place == l.next { // schedules keep the order, and delays do not
			size = max(length, int(min(readAhead, l.written-place)))
		}
		l.read, l.readFrom = slices.Grow(l.read[:0], size)[:size], place
		if _, err := l.file.ReadAt(l.read, place); err != nil {
			l.read = nil
			return nil, err
		}
	}
	l.next = end
	return l.read[place-l.readFrom:][:length], nil
}

// clear makes all tickets void.
func (l *spool) clear() {
	clear(l.kept)
	l.kept, l.used, l.written, l.pending, l.read = l.kept[:0], 0, 0, l.pending[:0], l.read[:0]
}

func (l *spool) close() {
	if l.file != nil {
		_ = l.file.Close() // nothing in it is needed any more
	}
}
