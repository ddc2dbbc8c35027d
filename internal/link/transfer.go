package link

import (
	"context"
	"errors"
	"math"
	"time"
)

// ErrClosed means that a stream was closed, or its table stopped, while a call waited for the link.
var ErrClosed = errors.New("the link has closed")

const (
	// pieceTime is how long a piece of the suggested size takes. Shorter pieces would be smoother, and cost more wake-ups.
	pieceTime = 40 * time.Millisecond
	minPiece  = 256
	maxPiece  = 256 << 10

	// slack is for how long a caller that keeps a window of bytes on their way can be held up without idling the link.
	slack     = 120 * time.Millisecond
	maxWindow = 32 << 20
	// unlimitedWindow is the window of a direction that has no rate. It is about the most that TCP keeps in flight.
	unlimitedWindow = 4 << 20
)

// A Transfer is one direction of a [Stream]. It is safe for concurrent use, but only one goroutine at a time may wait.
type Transfer struct {
	direction *direction
	open      context.Context
	// progress gets a signal when a piece has crossed.
	progress chan struct{}

	// direction.mu guards the other fields.

	// queue has the pieces that have yet to leave. The first of them is leaving.
	queue []piece
	// finish is the value of direction.served at which the first piece will have left.
	finish float64
	// index is the transfer's place in direction.active, while queue is not empty.
	index int
	// pieces and bytes count what has been sent and has not yet crossed.
	pieces int
	bytes  int64
	// countedUntil is the time up to which the transfer's waiting has been counted.
	countedUntil time.Time
	closed       bool
}

// A piece is the bytes of one call of Send.
type piece struct {
	size    int64
	crossed func()
}

func (t *Transfer) init(open context.Context, d *direction) {
	t.direction = d
	t.open = open
	t.progress = make(chan struct{}, 1)
}

// Send puts size bytes on the link, behind the transfer's earlier ones, and returns at once. The caller keeps the bytes,
// and passes them on when crossed is called. A size of zero stands for an event, such as the end of a stream, which must
// keep its place and takes only the latency.
//
// The callbacks of a transfer run in order, one at a time, with no lock held, and never inside Send. They must not block.
// A nil callback is skipped.
func (t *Transfer) Send(size int64, crossed func()) { t.direction.add(t, piece{size, crossed}) }

// Rate returns the link's rate in this direction, in bytes a second. It is infinite if there is no limit.
func (t *Transfer) Rate() float64 { return t.direction.rate }

// PieceSize returns the most bytes to give to one call of Send, if they are to arrive smoothly. A larger piece takes
// the right time too, and holds up no other stream.
func (t *Transfer) PieceSize() int {
	return int(min(max(t.Rate()*pieceTime.Seconds(), minPiece), maxPiece))
}

// Window returns how many bytes the caller must be ready to have on their way, if the link is never to be idle.
func (t *Transfer) Window() int64 {
	if math.IsInf(t.Rate(), 1) {
		return unlimitedWindow
	}
	return int64(min(max(t.Rate()*(t.direction.delay+slack).Seconds(), 2*minPiece), maxWindow))
}

// Backlog returns how many bytes have been sent and have not yet crossed.
func (t *Transfer) Backlog() int64 {
	t.direction.mu.Lock()
	defer t.direction.mu.Unlock()
	return t.bytes
}

// Wait returns when all the bytes that have been sent have crossed. Its error is ErrClosed, or that of ctx.
func (t *Transfer) Wait(ctx context.Context) error { return t.waitForBacklog(ctx, 0) }

func (t *Transfer) waitForBacklog(ctx context.Context, limit int64) error {
	for {
		backlog := t.Backlog()
		// This check comes second, because closing empties the backlog.
		if t.open.Err() != nil {
			return ErrClosed
		}
		if backlog <= limit {
			return nil
		}
		select {
		case <-t.progress:
		case <-t.open.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
