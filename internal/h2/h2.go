// Package h2 is HTTP/2 at the level of frames, for both sides of the proxy. The frames and the header compression are
// x/net's. This package adds the streams, flow control, and the limits that a hostile or dead peer makes necessary.
// Package net/http is not used, because it needs goroutines for each stream, hides flow control, and drops some trailers.
//
// A connection has one goroutine that reads, and one more while it has something to write. A [Stream] has none, and none of
// its methods waits. Its [Watcher] is woken when anything changes, and then moves what it can. This relays one direction:
//
//	from.Receive(&m)
//	n, _ := to.Send(&m)
//	from.Consume(n)
//
// A peer may send a stream more bytes only as they are consumed, so the rest of a body waits at the peer. The window of the
// connection is refilled at once, so a stream that nobody consumes holds up no other.
package h2

import (
	"errors"
	"fmt"
	"math"

	"golang.org/x/net/http2"
)

// MaxStreams is how many streams a client may have open on one connection.
const MaxStreams = 2046

// These sizes are in bytes.
const (
	// InitialWindow is how much of a body the peer may send before any is consumed. It is the protocol's default.
	InitialWindow = 65_535
	// While a stream's bytes are consumed as fast as they come, its window grows to what fullRate, in bytes a second, brings in a
	// round trip, but to between nearWindow and farWindow. More than that would only push bytes out of the processor's cache.
	nearWindow = 256 << 10
	farWindow  = 1 << 20
	fullRate   = 125e6
	// connectionWindow is so large that it never holds the peer back.
	connectionWindow = 1 << 30
	// maxCredit is the largest window that the protocol allows.
	maxCredit = math.MaxInt32

	// frameSize and tableSize are the protocol's defaults, which both directions keep.
	frameSize = 16 << 10
	tableSize = 4 << 10
)

var (
	// ErrRefused means that the server has turned a stream away unprocessed, so that its request may be sent again.
	ErrRefused = errors.New("the server turned the request away")
	// ErrHTTP1 means that a server has answered the preface in HTTP/1.
	ErrHTTP1 = errors.New("the server answers in HTTP/1")
	// ErrSilent means that a server has not answered a ping.
	ErrSilent = errors.New("the connection has gone silent")
	// ErrClosed means that this side has closed or reset the stream.
	ErrClosed = errors.New("the stream is closed")
)

// A ResetError means that the peer has reset a stream.
type ResetError struct{ Code http2.ErrCode }

func (e ResetError) Error() string { return fmt.Sprintf("the stream was reset (%v)", e.Code) }

// A Violation is a fault of the peer's that ends the connection. The peer gets the reason in a GOAWAY frame.
type Violation struct {
	code   http2.ErrCode
	reason string
}

func (v Violation) Error() string { return fmt.Sprintf("%s (%v)", v.reason, v.code) }

func protocolViolation(reason string) error { return Violation{http2.ErrCodeProtocol, reason} }
