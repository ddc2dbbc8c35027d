package relay

import (
	"errors"
	"io"
	"time"

	"github.com/simdc/deviceflow/internal/recording"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// Record begins to record the request as the device has sent it, and returns nil if the relay keeps no recording.
// The adapter of a call calls it before Start, and gives the take the body, most of which passes the relay by.
func (r *Request) Record() *recording.Take {
	if r.relay.Recording == nil || websocket.IsUpgrade(r.Upgrade) {
		return nil
	}
	method, target := r.Lines.Request()
	head := recording.Request{
		Time: time.Now().UTC(), Client: r.peer.ip, Call: r.isGRPC(), Method: string(method), Target: string(wire.OriginForm(target)),
	}
	for name, value := range r.Lines.Fields() {
		head.Headers = append(head.Headers, string(name)+": "+string(value))
	}
	r.take = r.relay.Recording.Begin(head)
	return r.take
}

// recordPlain records a plain request, and its body as that is read.
func (r *Request) recordPlain() {
	take := r.Record()
	switch {
	case take == nil:
	case r.Body.Complete() || r.Body.Size() == 0:
		data, _ := r.Body.InMemory()
		take.Add(data, true)
	default:
		r.Body.ReadThrough(func(rest io.Reader, size int64) io.Reader { return &recordedBody{take: take, in: rest, left: size} })
	}
}

// A recordedBody gives a take all that is read of a body.
type recordedBody struct {
	take *recording.Take
	in   io.Reader
	left int64 // bytes; negative if the size is unknown
}

func (b *recordedBody) Read(p []byte) (int, error) {
	n, err := b.in.Read(p)
	b.left -= int64(n)
	b.take.Add(p[:n], b.left == 0 || errors.Is(err, io.EOF))
	return n, err
}

// recordDevice tells the take which device has sent the request. The route is nil if the request passes through.
func (r *Request) recordDevice(routes *routeTable, route *Route) {
	if route != nil && len(r.message.Device) > 0 {
		r.take.Name(r.message.Device)
	} else {
		r.take.Name(r.passingDevice(routes))
	}
}
