package target

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/template"
)

// An mqttSender publishes a message. The broker's acknowledgement is the answer.
type mqttSender struct {
	endpoint        *endpoint
	topic, clientID *template.Text
	user            *template.Text // nil if the URL has none
	body            *template.Text
	qos             byte
	retain          bool
	connect         func(context.Context, net.Conn, login) (publisher, Answer)
}

// A login is what a client says when it connects.
type login struct{ clientID, user, password string }

// A message is one publish.
type message struct {
	topic   string
	payload []byte
	qos     byte
	retain  bool
}

// A publisher is a connected client, in one version of MQTT. It is safe for concurrent use.
type publisher interface {
	publish(context.Context, message) Answer
	connected() bool
	disconnect()
}

func (c *compilation) mqtt() (_ *mqttSender, err error) {
	topic, query, _ := strings.Cut(c.url.target[1:], "?")
	if topic == "" {
		return nil, strict.Errorf("url", "needs a topic, as in mqtt://127.0.0.1:1883/fleet/{{.Device}}/update")
	}
	if strings.Contains(c.URL, "#") && !strings.Contains(c.url.target, "#") {
		return nil, strict.Errorf("url", "a topic to publish to cannot have the wildcard #")
	}
	s := &mqttSender{qos: 1, connect: connectMQTT5}
	clientID, err := s.readOptions(query)
	if err != nil {
		return nil, strict.At("url", err)
	}
	s.endpoint = c.endpoint(clientID)
	if s.topic, err = c.parse("url", "topic", topic, template.URL); err != nil {
		return nil, err
	}
	if s.clientID, err = c.parse("url", "client_id", clientID, template.Plain); err != nil {
		return nil, err
	}
	if !s.clientID.Varies() && c.Devices > 1 {
		return nil, strict.Errorf("url", "devices with one client_id would throw each other out; put {{.Device}} in it")
	}
	if s.user, err = c.user(); err != nil {
		return nil, err
	}
	s.body, err = c.body()
	return s, err
}

// readOptions reads the URL's query, and returns the source of the client's id.
func (s *mqttSender) readOptions(query string) (clientID string, _ error) {
	clientID = "{{.Device}}"
	for option := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		switch name, value, _ := strings.Cut(option, "="); {
		case name == "client_id" && value != "":
			clientID = value
		case name == "qos" && (value == "0" || value == "1" || value == "2"):
			s.qos = value[0] - '0'
		case name == "retain" && (value == "true" || value == "false"):
			s.retain = value == "true"
		case name == "version" && (value == "3" || value == "3.1.1"):
			s.connect = connectMQTT3
		case option != "version=5":
			return "", fmt.Errorf("%.40q is no option; there are qos=0, 1 or 2, retain=true, version=5 or 3.1.1, and client_id=ID", option)
		}
	}
	return clientID, nil
}

func (s *mqttSender) Build(a *Attempt) error {
	text, err := s.topic.Render(&a.scratch, &a.Values)
	if err != nil {
		return strict.At("url", err)
	}
	a.topic, err = url.PathUnescape(string(text))
	isText := err == nil && a.topic != "" && len(a.topic) <= math.MaxUint16 && utf8.ValidString(a.topic)
	if !isText || strings.ContainsAny(a.topic, "+#\x00") {
		return strict.Errorf("url", "%.100q is no topic to publish to: it must be text without + and #, and with %% as %%25", text)
	}
	if text, err = s.clientID.Render(&a.scratch, &a.Values); err != nil {
		return strict.At("url", err)
	}
	a.login = login{clientID: string(text)}
	if s.user != nil {
		if a.login.user, a.login.password, err = a.credentials(s.user); err != nil {
			return err
		}
	}
	return a.renderBody(s.body)
}

func (s *mqttSender) Send(a *Attempt) {
	device := a.Client.Device
	ctx, cancel := context.WithTimeout(device.open, a.Timeout)
	defer cancel()
	client, conn, refusal := lookUp(device, s.endpoint, func() *broker { return new(broker) }).session(ctx, device, s, a.login)
	if client == nil {
		a.Answer = refusal
		return
	}
	payload := a.body
	if s.body.Varies() {
		payload = bytes.Clone(payload) // The client may still have the payload after a time-out.
	}
	defer closeOnEnd(ctx, conn)()
	a.Answer = client.publish(ctx, message{topic: a.topic, payload: payload, qos: s.qos, retain: s.retain})
}

// A broker has one device's session with an MQTT server. The device's visits share it, since a second one would end the first.
type broker struct {
	// mu is held while connecting.
	mu     sync.Mutex
	client publisher // nil if there is none
	conn   net.Conn
}

// session returns a connected client, or else the answer that says why there is none.
func (b *broker) session(ctx context.Context, device *Connections, s *mqttSender, as login) (publisher, net.Conn, Answer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client != nil && b.client.connected() {
		return b.client, b.conn, Answer{}
	}
	b.end()
	conn, err := device.dial(ctx, s.endpoint)
	if err != nil {
		return nil, nil, unanswered(ctx, err)
	}
	defer closeOnEnd(ctx, conn)()
	client, refusal := s.connect(ctx, conn, as)
	if client == nil {
		_ = conn.Close() // The client may have closed it already.
		return nil, nil, refusal
	}
	b.client, b.conn = client, conn
	return client, conn, Answer{}
}

func (b *broker) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end()
}

func (b *broker) end() {
	if b.client == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	closeOnEnd(ctx, b.conn)
	b.client.disconnect()
	cancel()
	b.client, b.conn = nil, nil
}

var errBrokerLeft = errors.New("the broker closed the connection")
