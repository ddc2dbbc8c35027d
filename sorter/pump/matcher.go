package pump

import "github.com/simdc/deviceflow/sorter/match"

// A Matcher finds the flows of the messages from one origin. It is not safe for concurrent use.
type Matcher struct {
	pump      *Pump
	origin    Origin
	source    match.Message
	candidate match.Candidate
}

// NewMatcher returns a matcher for the messages from an origin.
func (p *Pump) NewMatcher(origin Origin) *Matcher {
	m := &Matcher{pump: p, origin: origin}
	m.source.StreamHeader = origin.Header
	m.candidate.Source = &m.source
	return m
}

// Taken says which flow has taken a message. It does not refer to the message's payload.
type Taken struct {
	// Route is nil if no flow takes the message.
	Route       *Route
	key, device []byte
}

// Match finds the flow of a message. The payload has no framing or compression, and the topic is nil outside MQTT.
// The only error is [ErrNameTooLong], after which the adapter must end the stream.
func (m *Matcher) Match(topic, payload []byte) (Taken, error) {
	routes := m.pump.routes.Load()
	if len(routes.routes) == 0 {
		return Taken{}, nil
	}
	c := &m.candidate
	c.Carrier, c.GRPC = m.origin.Carrier, m.origin.Carrier == match.Call
	c.Path, c.Query = m.origin.Path, m.origin.Query
	m.source.Topic, m.source.Payload = topic, payload
	defer m.forget()

	index := routes.rules.Find(c, topic)
	if index < 0 {
		return Taken{}, nil
	}
	taken := Taken{Route: routes.routes[index], device: m.origin.Sender}
	taken.Route.Gate.Flow.SetTaken(true)
	id := c.Value(taken.Route.Device)
	if len(id) > match.MaxName {
		return Taken{}, ErrNameTooLong
	}
	if len(id) > 0 {
		taken.device = m.pump.nameOf(id)
	}
	m.source.Device = taken.device
	if taken.key = c.Value(taken.Route.Key); len(taken.key) > match.MaxName {
		return Taken{}, ErrNameTooLong
	}
	return taken, nil
}

// forget drops all references to the last message.
func (m *Matcher) forget() {
	m.candidate.Reset()
	m.source.Topic, m.source.Payload = nil, nil
}

func (p *Pump) nameOf(id []byte) []byte {
	if p.NameOf == nil {
		return id
	}
	return p.NameOf(id)
}
