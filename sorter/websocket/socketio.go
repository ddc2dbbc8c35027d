package websocket

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/simdc/deviceflow/sorter/pump"
)

// Socket.IO has its own heartbeats and sign-in, and sends an event's binary arguments as messages of their own. Losing any one
// of those would break the connection. So flows take only events, and each event together with its attachments.

// speaksSocketIO reports whether the query of a handshake is that of Engine.IO, which Socket.IO travels in.
func speaksSocketIO(query []byte) bool {
	values, _ := url.ParseQuery(string(query)) // after an error, values still has the pairs that are well formed
	return values.Has("EIO") && values.Get("transport") == "websocket"
}

// maxPacketStart is how many bytes of a packet are searched for the name of its event.
const maxPacketStart = 1 << 10

// packetStart matches the type of a packet, its number of attachments, its namespace and id, and then an event's name.
var packetStart = regexp.MustCompile(`^4([2356])(?:(\d{1,9})-)?(?:/[^,]*,)?\d*(?:\[\s*("(?:[^"\\]|\\.)*")\s*,?)?`)

// A packet is what the start of a text message says.
type packet struct {
	heartbeat   bool
	attachments int
	// event is the name of an event as JSON, or nil. Its arguments begin at the offset arguments.
	event     []byte
	arguments int
}

func parsePacket(start []byte) (p packet) {
	p.heartbeat = len(start) > 0 && (start[0] == '2' || start[0] == '3')
	parts := packetStart.FindSubmatch(start)
	if parts == nil {
		return p
	}
	p.attachments, _ = strconv.Atoi(string(parts[2])) // zero if there are none
	if kind := string(parts[1]); kind == "2" || kind == "5" {
		p.event, p.arguments = parts[3], len(parts[0])
	}
	return p
}

// isOneOf reports whether the packet is an event with one of these names.
func (p packet) isOneOf(names ...string) bool {
	var name string
	return len(names) > 0 && json.Unmarshal(p.event, &name) == nil && slices.Contains(names, name)
}

// partsWait is how long the next part of an event is waited for. Parts that come later still share the event's fate, but do
// not count towards its size.
const partsWait = 500 * time.Millisecond

// events gathers the messages of a Socket.IO connection that must have one fate.
type events struct {
	*relay

	// mu guards the other fields against the timer.
	mu sync.Mutex
	// gathered has the messages that are not yet queued, which have size bytes.
	gathered [][]byte
	size     int64
	// taken says which flow has taken them. They are late if they are parts of an event that has been queued already.
	taken pump.Taken
	late  bool
	// attachments is how many binary messages are still to come, and parts names the events that may follow those.
	attachments int
	parts       []string

	// waiting is set while the timer may queue what has been gathered.
	waiting bool
	timer   *time.Timer
}

// arriving says that a message has begun.
func (e *events) arriving() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiting = false
}

func (e *events) take(m *message) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	p, err := e.read(m)
	switch {
	case err != nil:
		return err
	case p.heartbeat:
		frames := m.seal()
		e.feeder.Forget(frames)
		_ = e.Send([][]byte{frames}) // carryDown sees it too if the server has gone
	default:
		if err := e.gather(m, p); err != nil {
			return err
		}
	}

	switch {
	case e.attachments > 0 || len(e.gathered) == 0:
	case len(e.parts) == 0:
		e.queue()
	default:
		e.awaitPart()
	}
	return nil
}

// read returns the zero packet for a binary message.
func (e *events) read(m *message) (packet, error) {
	if !m.text {
		return packet{}, nil
	}
	reader := newInflater()
	defer reader.release()
	start, err := io.ReadAll(io.LimitReader(reader.open(m), maxPacketStart))
	if err != nil {
		return packet{}, fmt.Errorf("%w: %w", pump.ErrUndecodable, err)
	}
	return parsePacket(start), nil
}

func (e *events) gather(m *message, p packet) (err error) {
	switch {
	case !m.text && e.attachments > 0:
		e.attachments--
	case p.isOneOf(e.parts...):
		e.attachments = p.attachments
		if p.isOneOf(e.parts[len(e.parts)-1]) {
			e.parts = nil
		}
	default:
		e.queue()
		if e.taken, err = e.match(m, p); err != nil {
			return err
		}
		e.late, e.attachments, e.parts = false, p.attachments, nil
		if e.taken.Route != nil {
			e.parts = e.taken.Route.Parts
		}
	}
	e.size += m.size
	if e.size > e.MaxMessage {
		return pump.ErrTooLarge
	}
	e.gathered = append(e.gathered, m.seal())
	return nil
}

// match shows flows an event as the object {"event": name, "data": first argument}. The search for a field stops at whatever
// follows that argument.
func (e *events) match(m *message, p packet) (pump.Taken, error) {
	if p.event == nil {
		return pump.Taken{}, nil
	}
	reader := newInflater()
	defer reader.release()
	return e.feeder.MatchEncoded(func() (io.Reader, error) {
		arguments := reader.open(m)
		_, err := io.CopyN(io.Discard, arguments, int64(p.arguments))
		return io.MultiReader(bytes.NewReader(fmt.Appendf(nil, `{"event":%s,"data":`, p.event)), arguments), err
	}, e.MaxMessage+maxPacketStart)
}

// awaitPart has what is gathered queued, unless another message begins soon. The caller holds mu.
func (e *events) awaitPart() {
	e.waiting = true
	if e.timer != nil {
		e.timer.Reset(partsWait)
		return
	}
	e.timer = time.AfterFunc(partsWait, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.waiting {
			e.queue()
		}
	})
}

// queue hands what has been gathered to the pump. The caller holds mu.
func (e *events) queue() {
	switch {
	case len(e.gathered) == 0:
		return
	case e.late:
		e.feeder.Follow(e.gathered...)
	default:
		e.feeder.Queue(e.taken, e.gathered...)
	}
	e.gathered, e.size, e.late = nil, 0, true
}

// finish queues what is left when the device sends no more.
func (e *events) finish() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queue()
}
