package sorter

import (
	"errors"
	"io"

	"github.com/simdc/deviceflow/internal/wire"
)

// A search is what has been found in a request's body, so that no work is done twice however many
// flows look at it.
type search struct {
	values map[string][]byte // by Locator.text; nil for a field that is absent

	// unpacked has as much of a packed payload as the searches so far have needed.
	unpacked *body
	failed   bool // the payload cannot be unpacked
}

func (s *search) release() {
	if s.unpacked != nil {
		s.unpacked.release()
	}
	clear(s.values)
	s.unpacked, s.failed = nil, false
}

// searchStep is how many bytes a search reads between its checks that it is still wanted.
const searchStep = 1 << 20

// errSearchStopped means that the device left, or the sorter began to stop, while a body was searched.
var errSearchStopped = errors.New("the search of the body was broken off")

// A searchReader reads a payload for a search. It leaves any error in the request's body.
type searchReader struct {
	request *request
	in      io.Reader
	read    int64
}

func (s *searchReader) Read(p []byte) (int, error) {
	r := s.request
	n, err := s.in.Read(p)
	before := s.read
	s.read += int64(n)
	switch {
	case s.read > r.sorter.MaxBody:
		r.body.err = wire.ErrBodyTooLarge
	case before/searchStep != s.read/searchStep && (r.sorter.closing.Load() || !r.device.present()):
		r.body.err = errSearchStopped
	}
	if r.body.err != nil {
		return 0, r.body.err
	}
	return n, err
}

// An unpackedReader reads a request's unpacked payload from its start, and has more unpacked as it goes.
type unpackedReader struct {
	request *request
	offset  int64
}

func (u *unpackedReader) Read(p []byte) (int, error) {
	const step = 64 << 10
	r, b := u.request, u.request.search.unpacked
	if u.offset == b.loaded {
		if err := b.load(u.offset + step); err != nil {
			r.body.err = err
			return 0, err
		}
	}
	n, err := b.peek().ReadAt(p, u.offset)
	u.offset += int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

// An unpacker ends a payload where its packing turns out to be broken. That is the upstream's to refuse.
type unpacker struct {
	request *request
	in      io.Reader
}

func (u unpacker) Read(p []byte) (int, error) {
	n, err := u.in.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		u.request.warnUnsearchable(err)
		return n, io.EOF
	}
	return n, err
}
