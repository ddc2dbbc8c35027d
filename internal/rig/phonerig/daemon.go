package phonerig

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
)

const (
	protocolVersion = 0x01000001 // From this version on, checksums are not checked.
	maxPayload      = 256 << 10
	authToken       = 1
	authPublicKey   = 3
)

// A packet is a header of six little-endian words, and a payload.
type packet struct {
	command    string
	arg0, arg1 uint32
	payload    []byte
}

// A transport is the daemon's side of one connection from the adb server.
type transport struct {
	phone   *Phone
	conn    net.Conn
	writing sync.Mutex
	streams map[uint32]*stream // owned by serve
	lastID  uint32
}

func (t *transport) read() (packet, error) {
	var head [24]byte
	if _, err := io.ReadFull(t.conn, head[:]); err != nil {
		return packet{}, err
	}
	word := func(i int) uint32 { return binary.LittleEndian.Uint32(head[4*i:]) }
	if word(3) > 1<<20 {
		return packet{}, fmt.Errorf("a payload of %d bytes", word(3))
	}
	p := packet{command: string(head[:4]), arg0: word(1), arg1: word(2), payload: make([]byte, word(3))}
	_, err := io.ReadFull(t.conn, p.payload)
	return p, err
}

// send ignores errors, since serve will meet them too.
func (t *transport) send(p packet) {
	t.phone.waitWhileHung()
	var sum uint32
	for _, b := range p.payload {
		sum += uint32(b)
	}
	head, _ := binary.Append([]byte(p.command), binary.LittleEndian,
		[]uint32{p.arg0, p.arg1, uint32(len(p.payload)), sum, ^binary.LittleEndian.Uint32([]byte(p.command))})
	t.writing.Lock()
	defer t.writing.Unlock()
	_, _ = t.conn.Write(append(head, p.payload...))
}

// serve handles packets until the connection ends.
func (t *transport) serve() {
	defer func() {
		_ = t.conn.Close()
		for _, s := range t.streams {
			s.end()
		}
	}()
	for {
		p, err := t.read()
		if err != nil {
			return
		}
		t.phone.waitWhileHung()
		t.handle(p)
	}
}

func (t *transport) handle(p packet) {
	switch p.command {
	case "CNXN", "AUTH":
		t.greet(p)
		return
	case "OPEN":
		t.open(p)
		return
	}
	s := t.streams[p.arg1]
	if s == nil {
		return
	}
	switch p.command {
	case "OKAY":
		s.acknowledged <- struct{}{}
	case "WRTE":
		t.phone.countReceived(s.service, len(p.payload))
		s.received <- p.payload
	case "CLSE":
		delete(t.streams, p.arg1)
		s.end()
	}
}

// greet answers the handshake. An unauthorized phone refuses every signature, and then shows its prompt for ever.
func (t *transport) greet(p packet) {
	profile := t.phone.Profile
	switch {
	case !profile.Unauthorized:
		features := "shell_v2,cmd"
		if profile.old() {
			features = ""
		}
		const banner = "device::ro.product.name=simulated;ro.product.model=%s;ro.product.device=simulated;features=%s"
		t.send(packet{command: "CNXN", arg0: protocolVersion, arg1: maxPayload, payload: fmt.Appendf(nil, banner, profile.Model, features)})
	case p.arg0 != authPublicKey:
		t.send(packet{command: "AUTH", arg0: authToken, payload: make([]byte, 20)})
	}
}

// open starts the service that a packet asks for, or refuses any but sync and shell.
func (t *transport) open(p packet) {
	t.lastID++
	s := &stream{
		transport: t, ours: t.lastID, theirs: p.arg0, service: strings.TrimRight(string(p.payload), "\x00"),
		received: make(chan []byte, 1), acknowledged: make(chan struct{}, 1), ended: make(chan struct{}),
	}
	s.end = sync.OnceFunc(func() { close(s.ended) })
	name, command, _ := strings.Cut(s.service, ":")
	if name != "sync" && !strings.HasPrefix(name, "shell") {
		t.send(packet{command: "CLSE", arg1: s.theirs})
		return
	}
	t.streams[s.ours] = s
	s.send("OKAY", nil)
	t.phone.work.Go(func() {
		if name == "sync" {
			t.phone.sync(s)
		} else {
			t.phone.shell(s, command, strings.Contains(name, ",v2"))
		}
		s.end()
		s.send("CLSE", nil)
	})
}

// A stream is one service on a transport. Each side sends a packet only when its last was acknowledged.
type stream struct {
	transport *transport
	// ours and theirs are the ids that the daemon and the server have given the stream.
	ours, theirs uint32
	service      string

	received     chan []byte
	unread       []byte
	acknowledged chan struct{}
	writing      sync.Mutex
	ended        chan struct{}
	end          func()
}

func (s *stream) send(command string, payload []byte) {
	s.transport.send(packet{command: command, arg0: s.ours, arg1: s.theirs, payload: payload})
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		select {
		case s.unread = <-s.received:
			s.send("OKAY", nil)
		case <-s.ended:
			return 0, io.EOF
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// Write sends p as one packet, so it must fit in one.
func (s *stream) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.send("WRTE", p)
	select {
	case <-s.acknowledged:
		return len(p), nil
	case <-s.ended:
		return 0, io.ErrClosedPipe
	}
}
