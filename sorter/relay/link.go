package relay

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/match"
)

// errDeviceLeft means that a device left while its request crossed a link.
var errDeviceLeft = errors.New("the device has left")

// Link returns the request's stream on its sender's link, or nil if the sender has no link.
//
// The relay sends the request's head over the link, and all that is read through Body. The adapter sends the bytes that it
// forwards by itself, and every answer.
func (r *Request) Link() *link.Stream { return r.link }

// joinLink finds the request's sender, gives a message its device's name, and opens the link if the sender has one.
// The route is nil if the request passes through.
func (r *Request) joinLink(routes *routeTable, route *Route) {
	network := r.relay.Network
	var id []byte
	switch {
	case route != nil:
		id = r.message.Device
	case network.Slows():
		id = r.passingDevice(routes)
	default:
		return
	}
	if len(id) > match.MaxName {
		id = nil // a flow refuses such a request
	}

	var settings link.Settings
	if len(id) == 0 {
		r.peer.chooseLink.Do(func() { r.peer.link = network.Connection() })
		settings = r.peer.link
	} else {
		r.message.Device, settings = network.Device(id)
	}
	if settings == (link.Settings{}) || r.Body.Err() != nil {
		return
	}

	r.link = r.relay.Links.Open(r.senderOf(id), settings)
	if route == nil && r.mayStream(routes) {
		r.uplink = &r.link.Up
		r.uplink.Send(int64(len(r.Lines)), nil)
	} else {
		r.startUpload()
	}
}

// mayStream reports whether the upstream may act on each part of a plain body that passes through. No part may then reach it
// ahead of the link, as it would through a [link.Reader].
func (r *Request) mayStream(routes *routeTable) bool {
	return !r.isGRPC() && r.Body.Size() == wire.Chunked && !slices.ContainsFunc(routes.presets, r.carriesWeights)
}

// startUpload puts what has arrived of the request on the link, and makes the rest of the body follow it.
func (r *Request) startUpload() {
	up := &r.link.Up
	up.Send(int64(len(r.Lines))+r.Body.Loaded(), nil)
	r.Body.ReadThrough(func(rest io.Reader, size int64) io.Reader { return link.NewReader(up, rest, size) })

	// The rest of a body queues behind these bytes. Waiting for them now would make it pay the latency again.
	if r.Body.Complete() {
		r.awaitCrossing(up)
	}
}

// awaitCrossing is [Request.AwaitLink] for an upload. It leaves any error in the request's Body.
func (r *Request) awaitCrossing(t *link.Transfer) {
	if r.Body.Err() == nil {
		r.Body.Fail(r.AwaitLink(t))
	}
}

// AwaitLink waits until a transfer's bytes have crossed. It fails if the device leaves or the link closes before then.
func (r *Request) AwaitLink(t *link.Transfer) error {
	for {
		pause, cancel := context.WithTimeout(context.Background(), gate.WatchInterval)
		err := t.Wait(pause)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if !r.device.Present() {
			return errDeviceLeft
		}
	}
}

// leaveLink ends the request's use of its link.
func (r *Request) leaveLink() {
	if r.link != nil {
		r.link.Close()
		r.link, r.uplink = nil, nil
	}
}
