package local

import (
	"bytes"
	"context"
	"maps"

	"github.com/simdc/deviceflow/shelf"
)

// A tail is the end of a log, as it is stored.
type tail struct {
	// next is the number that the next message will get.
	next uint64
	// appendedWeight is the weight of all the messages that were ever appended.
	appendedWeight int64
	// lastArrival is the time of the last page, in Unix nanoseconds.
	lastArrival uint64
}

func (t tail) encode() []byte {
	return appendNumbers(nil, t.next, uint64(t.appendedWeight), t.lastArrival)
}

func decodeTail(value []byte) tail {
	return tail{next: numberAt(value, 0), appendedWeight: int64(numberAt(value, 1)), lastArrival: numberAt(value, 2)}
}

// Append implements [shelf.Log]. Nothing in memory changes until the engine has taken the write.
func (s *flowShelf) Append(_ context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	if err := s.engine.Check(); err != nil {
		s.deleteBodiesOf(b)
		return shelf.Receipt{}, err
	}
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if s.removed {
		s.deleteBodiesOf(b)
		return shelf.Receipt{}, shelf.ErrRemoved
	}

	t := s.tail
	t.lastArrival = max(t.lastArrival, toNanos(s.store.Now()))
	ops := make([]Op, 0, len(b.Drafts)+1)
	pages := make([]cachedPage, 0, len(b.Drafts))
	newOwners := map[string]keyOwner{}
	var displaced map[shelf.Origin]shelf.Origin
	for _, d := range b.Drafts {
		if d.Key != "" {
			if old, live := s.ownerOf(d.Key, newOwners); live {
				// The ticket takes over the key, and gets no page of its own.
				if displaced == nil {
					displaced = map[shelf.Origin]shelf.Origin{}
				}
				displaced[d.Ticket] = old.ticket
				newOwners[d.Key] = keyOwner{number: old.number, ticket: d.Ticket}
				continue
			}
			newOwners[d.Key] = keyOwner{number: t.next, ticket: d.Ticket}
		}
		page := shelf.Page{First: t.next, End: t.next + uint64(d.Count), At: fromNanos(t.lastArrival)}
		pages = append(pages, cachedPage{Page: page, data: d.Data})
		ops = append(ops, Op{Key: s.prefix.pageKey(page), Value: d.Data})
		for _, origin := range d.Bodies {
			ops = append(ops, Op{Key: s.prefix.bodyKey(origin), Value: []byte{}})
		}
		t.next = page.End
		t.appendedWeight += d.Weight
	}
	ops = append(ops, Op{Key: s.prefix.key(tailTag), Value: t.encode()})
	if err := s.engine.Write(ops, b.Durable); err != nil {
		return shelf.Receipt{}, err
	}
	maps.Copy(s.keyOwners, newOwners)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail = t
	for _, p := range pages {
		s.cache.add(p)
	}
	s.appended.Wake()
	return shelf.Receipt{Tail: s.tailLocked(), Displaced: displaced}, nil
}

// Appended implements [shelf.Log].
func (s *flowShelf) Appended() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.appended
}

// Tail implements [shelf.Log].
func (s *flowShelf) Tail(context.Context) (shelf.Tail, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tailLocked(), nil
}

// tailLocked is Tail for a caller that holds mu.
func (s *flowShelf) tailLocked() shelf.Tail {
	return shelf.Tail{Next: s.tail.next, Bytes: s.tail.appendedWeight - s.freedWeight}
}

// Pages implements [shelf.Log]. It asks the engine only if the cache cannot answer.
func (s *flowShelf) Pages(_ context.Context, from uint64, limit int) (pages []shelf.Page, err error) {
	s.mu.Lock()
	cached := s.cache.pagesFrom(from)
	for _, p := range cached[:min(limit, len(cached))] {
		pages = append(pages, p.Page)
	}
	s.mu.Unlock()
	if len(pages) > 0 {
		return pages, nil
	}
	err = s.scanLog(from, func(p shelf.Page, _ []byte) bool {
		pages = append(pages, p)
		return len(pages) < limit
	})
	return pages, err
}

// Read implements [shelf.Log]. It asks the engine only if the cache cannot answer.
func (s *flowShelf) Read(_ context.Context, from uint64, maxBytes int) (messages []shelf.Message, err error) {
	s.mu.Lock()
	pages := s.cache.take(from, maxBytes)
	s.cache.readerKeepsUp = len(s.cache.pagesFrom(from)) > 0
	s.mu.Unlock()
	if len(pages) == 0 {
		err := s.scanLog(from, func(p shelf.Page, data []byte) bool {
			pages = append(pages, cachedPage{Page: p, data: bytes.Clone(data)})
			maxBytes -= len(data)
			return maxBytes > 0
		})
		if err != nil {
			return nil, err
		}
	}
	for _, p := range pages {
		messages, err = p.Decode(messages, p.data)
		if err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// scanLog visits the pages that end after the number from. It stops at the tail, because an engine may show a
// page before its sync has succeeded.
func (s *flowShelf) scanLog(from uint64, visit func(shelf.Page, []byte) bool) error {
	s.mu.Lock()
	next := s.tail.next
	s.mu.Unlock()
	if from >= next {
		return nil
	}
	return s.engine.Scan(s.prefix.key(pageTag, from+1), s.prefix.key(pageTag, next+1), func(key, data []byte) bool {
		return visit(s.prefix.parsePageKey(key), data)
	})
}
