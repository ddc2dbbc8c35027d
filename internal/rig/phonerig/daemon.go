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
	protocolVersion = 0x01000001 // from which checksums are not looked at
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

// A link is the daemon's side of one connection from the adb server.
type link struct {
	phone   *Phone
	conn    net.Conn
	writing sync.Mutex
	streams map[uint32]*stream // owned by serve
	lastID  uint32
}

func (l *link) read() (packet, error) {
	var head [24]byte
	if _, err := io.ReadFull(l.conn, head[:]); err != nil {
		return packet{}, err
	}
	word := func(i int) uint32 { return binary.LittleEndian.Uint32(head[4*i:]) }
	if word(3) > 1<<20 {
		return packet{}, fmt.Errorf("a payload of %d bytes", word(3))
	}
	p := packet{string(head[:4]), word(1), word(2), make([]byte, word(3))}
	_, err := io.ReadFull(l.conn, p.payload)
	return p, err
}

// send ignores errors, since serve will meet them too.
func (l *link) send(p packet) {
	l.phone.waitWhileHung()
	var sum uint32
	for _, b := range p.payload {
		sum += uint32(b)
	}
	head, _ := binary.Append([]byte(p.command), binary.LittleEndian,
		[]uint32{p.arg0, p.arg1, uint32(len(p.payload)), sum, ^binary.LittleEndian.Uint32([]byte(p.command))})
	l.writing.Lock()
	defer l.writing.Unlock()
	_, _ = l.conn.Write(append(head, p.payload...))
}

func (l *link) serve() {
	defer func() {
		_ = l.conn.Close()
		for _, s := range l.streams {
			s.end()
		}
	}()
	for {
		p, err := l.read()
		if err != nil {
			return
		}
		l.phone.waitWhileHung()
		switch s := l.streams[p.arg1]; {
		case p.command == "CNXN" || p.command == "AUTH":
			l.greet(p)
		case p.command == "OPEN":
			l.open(p)
		case s == nil:
		case p.command == "OKAY":
			s.acknowledged <- struct{}{}
		case p.command == "WRTE":
			l.phone.count(s.service, len(p.payload))
			s.received <- p.payload
		case p.command == "CLSE":
			delete(l.streams, p.arg1)
			s.end()
		}
	}
}

// greet answers the handshake. An unauthorized phone refuses every signature, and then shows its prompt for ever.
func (l *link) greet(p packet) {
	profile := l.phone.Profile
	switch {
	case !profile.Unauthorized:
		features := "shell_v2,cmd"
		if profile.old() {
			features = ""
		}
		l.send(packet{"CNXN", protocolVersion, maxPayload,
			fmt.Appendf(nil, "device::ro.product.name=simulated;ro.product.model=%s;ro.product.device=simulated;features=%s", profile.Model, features)})
	case p.arg0 != authPublicKey:
		l.send(packet{"AUTH", authToken, 0, make([]byte, 20)})
	}
}

func (l *link) open(p packet) {
	l.lastID++
	s := &stream{
		link: l, ours: l.lastID, theirs: p.arg0, service: strings.TrimRight(string(p.payload), "\x00"),
		received: make(chan []byte, 1), acknowledged: make(chan struct{}, 1), ended: make(chan struct{}),
	}
	s.end = sync.OnceFunc(func() { close(s.ended) })
	name, command, _ := strings.Cut(s.service, ":")
	if name != "sync" && !strings.HasPrefix(name, "shell") {
		l.send(packet{"CLSE", 0, s.theirs, nil})
		return
	}
	l.streams[s.ours] = s
	l.send(packet{"OKAY", s.ours, s.theirs, nil})
	l.phone.work.Go(func() {
		if name == "sync" {
			l.phone.sync(s)
		} else {
			l.phone.shell(s, command, strings.Contains(name, ",v2"))
		}
		s.end()
		l.send(packet{"CLSE", s.ours, s.theirs, nil})
	})
}

// A stream is one service on a link. Each side sends a packet only when its last was acknowledged.
type stream struct {
	link         *link
	ours, theirs uint32
	service      string

	received     chan []byte
	unread       []byte
	acknowledged chan struct{}
	writing      sync.Mutex
	ended        chan struct{}
	end          func()
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		select {
		case s.unread = <-s.received:
			s.link.send(packet{"OKAY", s.ours, s.theirs, nil})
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
	s.link.send(packet{"WRTE", s.ours, s.theirs, p})
	select {
	case <-s.acknowledged:
		return len(p), nil
	case <-s.ended:
		return 0, io.ErrClosedPipe
	}
}
