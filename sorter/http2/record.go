package http2

import "github.com/simdc/deviceflow/internal/h2"

// beginRecording gives the relay's recording, if it has one, what has come of a call. The stream adds the rest as it comes.
func (c *call) beginRecording() {
	if take := c.request.Record(); take != nil {
		c.Lock()
		defer c.Unlock()
		c.take = take
		c.record(&c.in)
	}
}

// receiveRecorded is receive for a stream that has a take. The caller holds the lock.
func (s *stream) receiveRecorded() error {
	var more h2.Message
	err := s.h2.Receive(&more)
	s.record(&more)
	s.in.Append(&more)
	return err
}

// record adds a message's body to the take, and leaves it in the message.
func (s *stream) record(m *h2.Message) {
	data := m.Body.Take(nil, m.Body.Len())
	_, _ = m.Body.Write(data)
	s.take.Add(data, m.Ended)
}
