package websocket

import (
	"bufio"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/sorter/pump"
)

const (
	// lingerTime is how long a peer has to read what it was last sent, and to hang up, once the connection is ending.
	lingerTime = 2 * time.Second
	// closeTime is how long the server has to work through the device's last messages, and to answer its Close frame.
	closeTime = 20 * time.Second
)

// A Conn is a [Socket] that can be ended in each of TCP's ways.
type Conn interface {
	Socket
	CloseWrite()
	Reset()
	// Broken reports, without reading, whether the connection has been reset or aborted.
	Broken() bool
}

// Options are the settings of one [Relay].
type Options struct {
	Pump   *pump.Pump
	Origin pump.Origin
	// Link is nil unless the sender has one.
	Link *link.Stream
	// MaxMessage is in bytes.
	MaxMessage int64
	// Compressed says that the handshake has agreed on permessage-deflate, as [LimitAnswer] leaves it.
	Compressed bool
	// Warn is called with a fault of either peer's.
	Warn func(error)
}

// Relay feeds a device's messages to the pump, and passes on the server's. The messages that are forwarded keep their frames.
// Relay returns when the connection has ended and no message is held any more. The caller closes both sockets.
func Relay(device, server Conn, o Options) {
	r := &relay{Options: o, device: device, server: server}
	r.feeder = o.Pump.NewFeeder(o.Origin, r)
	var running sync.WaitGroup
	running.Go(r.carryDown)

	var from Socket = device
	if o.Link != nil {
		from = overLink(device, &o.Link.Up, &running)
	}
	in := &frameReader{socket: from, state: r.state(ws.StateServerSide), patient: true}
	r.carryUp(in)
	_, _ = io.Copy(io.Discard, in) // closing over unread bytes could wipe out the Close frame; carryDown ends this
	running.Wait()
}

// A relay joins a device's WebSocket to the server's. It is the [pump.Outlet] of the device's messages.
//
// Its two directions end in a fixed order. The upward one ends by making the server hang up. The downward one ends when the
// server has, and then makes the device hang up.
type relay struct {
	Options
	device, server Conn
	feeder         *pump.Feeder

	// sending orders the writes to the server.
	sending sync.Mutex
	// farewell is the device's Close frame, once that has come and until it is sent.
	farewell atomic.Pointer[ws.Frame]
	// fault is what the device is to be told at the end, if anything.
	fault atomic.Pointer[Fault]
	// serverClosed says that the server has sent its Close frame, and over that no message can reach it any more.
	serverClosed, over atomic.Bool
}

func (r *relay) state(side ws.State) ws.State {
	if r.Compressed {
		return side.Set(ws.StateExtended)
	}
	return side
}

// carryUp reads the device's messages, and returns when the last one has had its fate.
func (r *relay) carryUp(in *frameReader) {
	up := newUplink(r, in)
	err := up.run()
	if err != nil {
		r.feeder.Abandon()
	}
	up.finish()
	if err == nil {
		r.feeder.End()
	}
	r.feeder.Close()

	if err != nil {
		r.Fail(err)
		return
	}
	if r.serverClosed.Load() {
		r.End() // this Close frame is a reply, and is due even though messages were abandoned
	}
	time.AfterFunc(closeTime, r.server.Abort)
}

func (r *relay) Send(messages [][]byte) error {
	r.sending.Lock()
	defer r.sending.Unlock()
	if len(messages) == 1 {
		_, err := r.server.Write(messages[0])
		return err
	}
	out := bufio.NewWriterSize(r.server, 16<<10)
	for _, m := range messages {
		_, _ = out.Write(m) // Flush returns the error
	}
	return out.Flush()
}

func (r *relay) sendControl(f ws.Frame) {
	_ = r.Send([][]byte{appendFrame(nil, masked(f.Header), f.Payload)}) // carryDown sees it too if the server has gone
}

func (*relay) Frame(payload []byte) []byte {
	return appendFrame(nil, masked(ws.NewBinaryFrame(payload).Header), payload)
}

func (r *relay) End() {
	if f := r.farewell.Swap(nil); f != nil {
		r.sendControl(*f)
	}
}

func (r *relay) Fail(err error) {
	if r.over.Swap(true) {
		return
	}
	if errors.Is(err, pump.ErrReset) {
		r.device.Reset()
	}
	r.noteFault(err)
	time.AfterFunc(lingerTime, r.server.Abort)
	r.server.CloseWrite()
}

// noteFault keeps and logs an error that the device is to be told of.
func (r *relay) noteFault(err error) {
	fault, isFault := errors.AsType[Fault](err)
	switch {
	case isFault:
	case errors.Is(err, pump.ErrRejected):
		r.fault.Store(&Fault{ws.StatusGoingAway, err.Error()})
		return
	case errors.Is(err, pump.ErrTooLarge), errors.Is(err, pump.ErrNoRoom):
		fault = Fault{ws.StatusMessageTooBig, err.Error()}
	case errors.Is(err, pump.ErrUndecodable):
		fault = Fault{ws.StatusInvalidFramePayloadData, err.Error()}
	case errors.Is(err, pump.ErrNameTooLong):
		fault = Fault{ws.StatusPolicyViolation, err.Error()}
	default:
		return // a connection has broken
	}
	r.fault.Store(&fault)
	r.Warn(fault)
}
