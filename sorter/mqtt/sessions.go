package mqtt

import (
	"container/list"
	"sync"

	"github.com/simdc/deviceflow/sorter/pump"
)

const (
	// maxRetiredBytes bounds the memory of the sessions that have no connection. The oldest are forgotten first.
	maxRetiredBytes = 64 << 20
	// sessionBytes is about how much memory a session takes besides its names and fates.
	sessionBytes = 640
)

// sessions has the sessions of the clients that are connected, and of those that may come back with resends.
type sessions struct {
	pump *pump.Pump

	mu       sync.Mutex
	byClient map[client]*session
	// retired has the sessions that have no connection, the oldest first.
	retired      list.List
	retiredBytes int
}

// A retirement is a session's place in [sessions.retired]. It is zero while the session is in use.
type retirement struct {
	place *list.Element
	bytes int
}

// join returns a client's session for a new connection, which must call leave at its end.
func (all *sessions) join(c client) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byClient[c]
	if s == nil {
		s = &session{client: c}
		s.settled.L = &s.mu
		s.stream = pump.Open[*message](all.pump, s)
	}
	if c.id != "" {
		if all.byClient == nil {
			all.byClient = map[client]*session{}
		}
		all.byClient[c] = s
	}
	all.recall(s)
	s.users++
	return s
}

func (all *sessions) leave(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s.users--
	if s.users > 0 || s.client.id == "" {
		return
	}
	bytes := s.rememberedBytes()
	if bytes == 0 {
		delete(all.byClient, s.client)
		return
	}
	s.retired = retirement{place: all.retired.PushBack(s), bytes: bytes + sessionBytes + len(s.client.id) + len(s.client.user)}
	all.retiredBytes += s.retired.bytes
	for all.retiredBytes > maxRetiredBytes {
		oldest := all.retired.Front().Value.(*session)
		all.recall(oldest)
		delete(all.byClient, oldest.client)
	}
}

// recall takes a session out of retirement, if it is in it. The caller holds mu.
func (all *sessions) recall(s *session) {
	if s.retired.place != nil {
		all.retired.Remove(s.retired.place)
		all.retiredBytes -= s.retired.bytes
		s.retired = retirement{}
	}
}
