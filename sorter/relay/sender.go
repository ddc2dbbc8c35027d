package relay

import (
	"time"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/sorter/match"
)

// A Network knows the senders' names and links. It must be safe for concurrent use.
type Network interface {
	// Device returns the name that stands for a device, which may be its id, and the settings of its link.
	Device(id []byte) (name []byte, _ link.Settings)
	// Connection returns the settings of a link for a connection whose requests name no device. It is called once for each.
	Connection() link.Settings
	// Slows reports whether any sender may have a link.
	Slows() bool
}

// A Preset is what a flow knows of the requests that pass through beside its own.
type Preset struct {
	// Devices say where a request names its device. The first rule that finds a value counts.
	Devices []DeviceRule
	// Weights has the paths of the requests that carry the bulk of the flow's messages. Route.Bandwidth applies to them.
	Weights match.Paths
}

// A DeviceRule gives the field that names the device in the requests for some paths.
type DeviceRule struct {
	Paths  match.Paths
	Device *match.Locator
}

// firstBytesWait is how long a gRPC call may take to begin its body. After that, it is taken for a call in which the server
// speaks first.
const firstBytesWait = 250 * time.Millisecond

// passingDevice returns the id of the device that a request names when no flow takes it, or nil.
func (r *Request) passingDevice(routes *routeTable) []byte {
	if id := r.deviceAt(r.relay.Device); len(id) > 0 {
		return id
	}
	for _, route := range routes.presets {
		if route.Matcher.GRPC() != r.isGRPC() {
			continue
		}
		for _, rule := range route.Preset.Devices {
			if !rule.Paths.Fit(r.candidate.Path) {
				continue
			}
			if id := r.deviceAt(rule.Device); len(id) > 0 {
				return id
			}
		}
	}
	return r.Lines.Get(match.DeviceHeader)
}

// deviceAt returns a field's value. It does not wait for a body that the device may never send.
func (r *Request) deviceAt(field *match.Locator) []byte {
	if call, ok := r.device.(Call); ok && r.isGRPC() && field.InBody() && r.Body.Loaded() == 0 && !r.Body.Complete() {
		if _, arrived := call.AwaitBody(firstBytesWait); !arrived {
			return nil
		}
	}
	return r.candidate.Value(field)
}

// senderOf returns who sends the request, if the device that it names has this id.
func (r *Request) senderOf(id []byte) link.Sender {
	if len(id) == 0 {
		return link.Sender{Connection: r.peer.serial}
	}
	return link.Sender{Device: string(id)}
}
