//go:build linux

package soak

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// An outcome is what a device knows after one try.
type outcome int

const (
	cutShort outcome = iota // the proxy never had the whole request
	unknown                 // the device left, or was told to come back
	broken                  // the connection ended before the answer did
	acknowledged
	echoed   // by the upstream
	toldBusy // likewise
	dropped
	unreachable
	confirmed // by MQTT's acknowledgement, or by a stream's clean end with no echo
	entrusted // to the proxy, by an MQTT client that expects no acknowledgement and does not hang up
	outcomes
)

// A message is all that is known of one message, without asking the proxy.
type message struct {
	number, device, size int
	kind                 *kind
	unwanted             bool // the upstream refuses it for good, or breaks off its stream
	began                time.Time

	// Guarded by ledger.mu.
	tries    [outcomes]int
	ended    time.Time // its last try
	id       string
	arrivals int // whole, at the upstream
	taken    int // arrivals that got a final answer
}

func (m *message) String() string {
	return fmt.Sprintf("message %d of %s (device %d, %d bytes)", m.number, m.kind.id, m.device, m.size)
}

// noise fills the bodies, each from its own offset, so that a part in the wrong place or message shows.
var noise = func() string {
	bytes := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes) // it never fails
	return string(bytes)
}()

func (m *message) body() string {
	return strconv.Itoa(m.number) + " " + noise[m.number%(1<<20):][:m.size]
}

// A ledger is kept by the devices and the upstream of one site. It is safe for concurrent use.
type ledger struct {
	link link

	mu           sync.Mutex
	messages     []*message
	byID         map[string]*message
	made, served map[*kind]int
	acks         map[string]uint64   // by flow
	latest       map[client]*message // the last that arrived for the first time
	disturbances []time.Time         // restarts, outages of Redis, and moments at which a proxy said that it could not serve
	breaks       []breakage
	faults       []string
}

// A client is a sender of MQTT.
type client struct {
	kind   *kind
	device int
}

// A breakage is the end of a stream, or the failure to open one, for which its sender gave no cause.
type breakage struct {
	kind *kind
	at   time.Time
	err  error
}

func newLedger(link link) *ledger {
	return &ledger{
		link: link, byID: map[string]*message{}, made: map[*kind]int{}, served: map[*kind]int{},
		acks: map[string]uint64{}, latest: map[client]*message{},
	}
}

func (l *ledger) newMessage(k *kind, device int) *message {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.made[k]++
	m := &message{number: len(l.messages), device: device, size: rand.IntN(300), kind: k, began: time.Now()}
	switch {
	case k.reply == ack:
		m.unwanted = l.made[k]%200 == 10
	case k.protocol == webSocket, k.protocol == grpcStream:
		m.unwanted = restless(device) && oneIn(50)
	}
	switch { // by count, so that the shortest run has each
	case l.made[k]%1000 == 4:
		m.size = 2<<20 + rand.IntN(1<<20)
	case l.made[k]%6 == 0:
		m.size = 33_000
	}
	l.messages = append(l.messages, m)
	return m
}

func (l *ledger) recordOutcome(m *message, o outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m.tries[o]++
	m.ended = time.Now()
	if o == acknowledged {
		l.acks[m.kind.id]++
	}
	if o == acknowledged || o == echoed {
		l.served[m.kind]++
	}
}

func (l *ledger) recordBreak(k *kind, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.breaks = append(l.breaks, breakage{k, time.Now(), err})
}

// recordID records an id that the proxy has given a message. A message must have only one id, and an id only one message.
func (l *ledger) recordID(m *message, id string) {
	l.mu.Lock()
	before, other := m.id, l.byID[id]
	m.id, l.byID[id] = id, m
	l.mu.Unlock()
	switch {
	case id == "" || before != "" && before != id:
		l.fault("%v has the ids %q and %q", m, before, id)
	case other != nil && other != m:
		l.fault("%v and %v have the id %s", m, other, id)
	}
}

// arrived records a message at the upstream. It returns nil if no device sent it like that.
func (l *ledger) arrived(path, id, body string) (m *message) {
	digits, _, _ := strings.Cut(body, " ")
	l.mu.Lock()
	if number, err := strconv.ParseUint(digits, 10, 31); err == nil && int(number) < len(l.messages) {
		m = l.messages[number]
		m.arrivals++
	}
	l.mu.Unlock()
	if m == nil || path != m.kind.path() || body != m.body() {
		l.fault("%v reached %s as %d bytes that no device sent there: %.40q", m, path, len(body), body)
		return nil
	}
	if took, least := time.Since(m.began), l.link.crossing(m.size); took < least {
		l.fault("%v arrived after %v, and its link takes %v", m, took, least)
	}
	if m.kind.reply != pass && !m.kind.inStream() {
		l.recordID(m, id)
	}
	return m
}

// published records a message at the broker's subscriber. A client's messages must first arrive in order, whatever its connections do.
func (l *ledger) published(topic, payload string) {
	m := l.arrived(topic, "", payload)
	if m == nil {
		return
	}
	l.mu.Lock()
	from := client{m.kind, m.device}
	before, first := l.latest[from], m.arrivals == 1
	if first {
		l.latest[from] = m
		l.served[m.kind]++
	}
	l.mu.Unlock()
	if first && before != nil && before.number > m.number {
		l.fault("%v was overtaken by %v", m, before)
	}
}

func (l *ledger) taken(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m.taken++
}

func (l *ledger) disturb() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.disturbances = append(l.disturbances, time.Now())
}

func (l *ledger) acknowledged() map[string]uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.acks)
}

func (l *ledger) everyKindServed() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, k := range kinds {
		if l.served[k] == 0 {
			return fmt.Errorf("no message of %s has been served", k.id)
		}
	}
	return nil
}

func (l *ledger) fault(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults = append(l.faults, time.Now().Format(time.TimeOnly+" ")+fmt.Sprintf(format, args...))
}

func (l *ledger) reportFaults(t *testing.T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.faults); n > 0 {
		t.Errorf("%d faults, beginning with:\n%s", n, strings.Join(l.faults[:min(n, 20)], "\n"))
	}
}
