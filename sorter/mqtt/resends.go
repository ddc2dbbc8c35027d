package mqtt

import "slices"

// maxFates is how many of a client's latest messages a resend is recognized for, besides those in the queue.
const maxFates = 1024

// resends is what a session knows of its messages at QoS 1 and 2, which a device sends again until they are acknowledged.
// The session's lock guards it.
type resends struct {
	// queued has the messages that are in the queue, by packet id.
	queued map[uint16]*message
	// fates has the messages that have left the queue, the oldest first.
	fates []fate
	// madeUp has the packet ids whose PUBREC the proxy has made up. It must answer their PUBREL too.
	madeUp map[uint16]bool
}

// A fate says what is to be done with a message if it comes again.
type fate struct {
	digest uint32
	id     uint16
	// action is forward if the message may have reached the broker, and acknowledge if it must not reach it (again).
	// It is zero if the message was abandoned, so that a resend counts as a new message.
	action action
}

// fateOf returns the fate of the last message with this packet id, if it had this digest, and otherwise nil.
func (r *resends) fateOf(id uint16, digest uint32) *fate {
	for i := len(r.fates) - 1; i >= 0; i-- {
		if f := &r.fates[i]; f.id == id {
			if f.digest != digest {
				return nil
			}
			return f
		}
	}
	return nil
}

// enqueue notes that a message with a packet id joins the queue.
func (r *resends) enqueue(m *message) {
	if r.queued == nil {
		r.queued = map[uint16]*message{}
	}
	r.queued[m.id] = m
}

// dequeue notes that a message leaves the queue, and what is to be done if it comes again.
func (r *resends) dequeue(m *message, next action) {
	if m.id == 0 {
		return
	}
	if r.queued[m.id] == m {
		delete(r.queued, m.id)
	}
	if len(r.fates) == maxFates+maxFates/2 {
		r.fates = slices.Delete(r.fates, 0, maxFates/2)
	}
	r.fates = append(r.fates, fate{digest: m.digest, id: m.id, action: next})
}

// knows reports whether a publish repeats a message that is in the queue, or that has had its fate.
func (s *session) knows(p *publish) bool {
	digest := p.digest()
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.queued[p.id]; m != nil {
		return m.digest == digest && !m.abandoned.Load()
	}
	f := s.fateOf(p.id, digest)
	return f != nil && f.action != 0
}

// resend deals with a repeat of a message that the session knows. If the first one is still queued, this one takes its place.
func (s *session) resend(m *message) {
	s.mu.Lock()
	first := s.queued[m.id]
	if first != nil {
		first.from, first.packet = m.from, m.packet
		first.epoch.Store(m.epoch.Load())
	} else if f := s.fateOf(m.id, m.digest); f != nil && f.action == acknowledge {
		m.action = acknowledge
	} else {
		s.enqueue(m)
	}
	s.mu.Unlock()
	if first == nil {
		if m.action == repeat {
			s.closeGaps()
		}
		s.stream.Pass(m, int64(len(m.packet)))
	}
}

// cancelRepeat is called at a device's PUBREL, which overtakes the queue. The broker then forgets the packet id, and would take
// a resend that is still queued for a second message.
func (s *session) cancelRepeat(id uint16, from *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.queued[id]; m != nil && m.action == repeat && m.from == from {
		m.abandoned.Store(true)
		delete(s.queued, id)
	}
}

// decideRepeat gives a repeat whose turn has come its real action. It reports false if nothing is to be done.
func (s *session) decideRepeat(m *message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.abandoned.Load() {
		return false
	}
	m.action = forward
	if f := s.fateOf(m.id, m.digest); f != nil && f.action == acknowledge {
		m.action = acknowledge
		s.dequeue(m, acknowledge)
	}
	return true
}

// closeGaps is called before a publish joins the end of the queue. Devices send again in order, so the places that are still
// kept for resends belong to later messages, which must not overtake this one.
func (s *session) closeGaps() {
	if !s.keepsPlaces.Load() {
		return
	}
	s.keepsPlaces.Store(false)
	s.abandonStale(true)

	// A message that has had its verdict stays in the queue until its turn, and is then left to its resend.
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, m := range s.queued {
		switch {
		case !m.resumable || !s.isStale(m) || m.abandoned.Load():
		case m.action == repeat: // Its first copy has left the fate.
			delete(s.queued, id)
		default:
			s.dequeue(m, forward)
		}
	}
}

// markAnswered notes that the broker is done with a message, so that a resend of it would be a second message.
func (s *session) markAnswered(id uint16, digest uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.fateOf(id, digest); f != nil {
		f.action = acknowledge
	}
}

// claimRelease reports whether the proxy has made up the PUBREC for a packet id, and forgets that.
func (s *session) claimRelease(id uint16) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	madeUp := s.madeUp[id]
	delete(s.madeUp, id)
	return madeUp
}

// rememberedBytes returns about how much memory the session's knowledge of messages takes.
func (s *session) rememberedBytes() int {
	const entryBytes = 8
	s.mu.Lock()
	defer s.mu.Unlock()
	return entryBytes * (cap(s.fates) + len(s.madeUp) + len(s.queued))
}
