package relay

import (
	"context"
	"errors"
	"io"

	"github.com/simdc/deviceflow/internal/link"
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
	if settings != (link.Settings{}) && r.Body.Err() == nil {
		r.link = r.relay.Links.Open(r.senderOf(id), settings)
		r.startUpload()
	}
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

// awaitCrossing waits until a transfer's bytes have crossed, or the device has left. It leaves any error in the request's Body.
func (r *Request) awaitCrossing(t *link.Transfer) {
	for r.Body.Err() == nil {
		pause, cancel := context.WithTimeout(context.Background(), gate.WatchInterval)
		err := t.Wait(pause)
		cancel()
		switch {
		case err == nil:
			return
		case errors.Is(err, link.ErrClosed):
			r.Body.Fail(err)
		case !r.device.Present():
			r.Body.Fail(errDeviceLeft)
		}
	}
}

// leaveLink ends the request's use of its link.
func (r *Request) leaveLink() {
	if r.link != nil {
		r.link.Close()
		r.link = nil
	}
}
