package pump

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/simdc/deviceflow/sorter/match"
)

// These errors mean that a message cannot be read. Their texts are for adapters to show to the device.
var (
	ErrTooLarge    = errors.New("a message is too large (limits.body)")
	ErrUndecodable = errors.New("a message cannot be decompressed")
)

// MatchEncoded is [Matcher.Match] for a payload that has to be decompressed or joined first. It calls decode only if a flow
// looks inside the message, and keeps little of the result in memory. The decoded payload may have up to limit bytes. If decode
// returns nil and no error, the message has no fields.
func (m *Matcher) MatchEncoded(decode func() (io.Reader, error), limit int64) (Taken, error) {
	source := &encoded{Message: &m.source, decode: decode, limit: limit}
	m.candidate.Source = source
	taken, err := m.Match(nil, nil)
	m.candidate.Source = &m.source
	return taken, cmp.Or(source.err, err)
}

// An encoded is the [match.Source] of a payload that is decoded while it is read.
type encoded struct {
	*match.Message
	decode func() (io.Reader, error)
	limit  int64

	// in is the reader that was opened last, and read how many bytes it has given.
	in   io.Reader
	read int64
	err  error
}

func (*encoded) Prefix(int) []byte     { return nil }
func (*encoded) Whole() ([]byte, bool) { return nil, false }

func (e *encoded) Open() (payload io.Reader, maxSize int64) {
	in, err := e.decode()
	if errors.Is(err, io.EOF) { // an adapter would take that for the orderly end of its stream
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		e.err = fmt.Errorf("%w: %w", ErrUndecodable, err)
	}
	if err != nil || in == nil {
		return nil, 0
	}
	e.in, e.read = in, 0
	return e, math.MaxInt64
}

func (e *encoded) Read(p []byte) (int, error) {
	n, err := e.in.Read(p)
	e.read += int64(n)
	switch {
	case e.read > e.limit:
		e.err = ErrTooLarge
		return 0, e.err
	case err != nil && !errors.Is(err, io.EOF):
		e.err = fmt.Errorf("%w: %w", ErrUndecodable, err)
	}
	return n, err
}

func (e *encoded) Digest() []byte {
	payload, _ := e.Open()
	if payload == nil {
		return nil
	}
	hash := sha256.New()
	_, _ = io.Copy(hash, payload) // Read keeps the error
	return (&match.Message{Device: e.Device, Payload: hash.Sum(nil)}).Digest()
}
