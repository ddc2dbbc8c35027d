package local

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// flowShelf implements [shelf.Shelf]. Appends and commits each run one at a time, but beside each
// other and beside reads, so that none waits for another's sync. Locks are taken in field order.
type flowShelf struct {
	store  *Store
	engine Engine
	flow   string
	prefix prefix

	committing sync.Mutex
	owner      shelf.ReplicaID
	fence      shelf.Fence // not stored: the engine admits one process, and its fences die with it
	version    uint64

	appending sync.Mutex
	removed   bool
	places    map[string]place // of tickets with a live key; not stored, like their connections

	mu       sync.Mutex
	tail     tail
	freed    int64
	recent   recent
	appended notify.Signal
}

type tail struct {
	next   uint64
	weight int64  // ever appended
	at     uint64 // of the last page
}

// A place is where a keyed ticket stands in the log, and who holds it now.
type place struct {
	number uint64
	ticket shelf.Origin
}

func (s *flowShelf) load() error {
	s.places, s.tail, s.version, s.freed = map[string]place{}, tail{}, 0, 0
	return s.engine.Scan(s.prefix.key(stateTag), s.prefix.end(), func(key, value []byte) bool {
		if key[len(s.prefix)] == stateTag {
			s.version, s.freed = field(value, 0), int64(field(value, 1))
		} else {
			s.tail = tail{next: field(value, 0), weight: int64(field(value, 1)), at: field(value, 2)}
		}
		return true
	})
}

func (s *flowShelf) remove(upTo uint64) error {
	for _, mu := range []*sync.Mutex{&s.committing, &s.appending, &s.mu} {
		mu.Lock()
		defer mu.Unlock()
	}
	if s.tail.next > upTo {
		return shelf.ErrStale
	}
	// The numbers will be used again, so the span that was reported dead must be withdrawn first.
	s.engine.Reclaim(Garbage{From: []byte(s.prefix), To: s.prefix.end(), Size: s.tail.weight - s.freed})
	if err := s.engine.Write([]Op{{Key: []byte(s.prefix), End: s.prefix.end()}}, true); err != nil {
		return err
	}
	s.owner, s.removed = 0, true
	s.recent.forget(s.tail.next)
	s.fence++
	if err := s.load(); err != nil {
		return err
	}
	return sweepBodies(s.engine, s.flow)
}

func (s *flowShelf) isRemoved() bool {
	s.appending.Lock()
	defer s.appending.Unlock()
	return s.removed
}

func (s *flowShelf) Append(_ context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	if err := s.engine.Check(); err != nil {
		return shelf.Receipt{}, s.refuse(b, err)
	}
	s.appending.Lock()
	defer s.appending.Unlock()
	if s.removed {
		return shelf.Receipt{}, s.refuse(b, shelf.ErrRemoved)
	}

	t := s.tail
	t.at = max(t.at, nanos(s.store.Now()))
	ops, pages := make([]Op, 0, len(b.Drafts)+1), make([]recentPage, 0, len(b.Drafts))
	places, displaced := map[string]place{}, map[shelf.Origin]shelf.Origin(nil)
	for _, d := range b.Drafts {
		if d.Key != "" {
			if old := cmp.Or(places[d.Key], s.places[d.Key]); old != (place{}) {
				if displaced == nil {
					displaced = map[shelf.Origin]shelf.Origin{}
				}
				displaced[d.Ticket], places[d.Key] = old.ticket, place{old.number, d.Ticket}
				continue
			}
			places[d.Key] = place{t.next, d.Ticket}
		}
		page := shelf.Page{First: t.next, End: t.next + uint64(d.Count), At: instant(t.at)}
		ops, pages = append(ops, Op{Key: s.prefix.pageKey(page), Value: d.Data}), append(pages, recentPage{page, d.Data})
		for _, o := range d.Bodies {
			ops = append(ops, Op{Key: s.prefix.bodyKey(o), Value: []byte{}})
		}
		t.next, t.weight = page.End, t.weight+d.Weight
	}
	ops = append(ops, Op{Key: s.prefix.key(tailTag), Value: pack(nil, t.next, uint64(t.weight), t.at)})
	if err := s.engine.Write(ops, b.Durable); err != nil {
		return shelf.Receipt{}, err
	}
	maps.Copy(s.places, places)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail = t
	for _, p := range pages {
		s.recent.add(p)
	}
	s.appended.Wake()
	return shelf.Receipt{Tail: s.publicTail(), Displaced: displaced}, nil
}

func (s *flowShelf) ClaimKey(_ context.Context, ticket *shelf.Message, expected shelf.Origin) (shelf.Origin, error) {
	s.appending.Lock()
	defer s.appending.Unlock()
	p, live := s.places[string(ticket.Key)]
	if !live || p.number != ticket.Number {
		return expected, nil
	}
	if p.ticket == expected {
		delete(s.places, string(ticket.Key))
	}
	return p.ticket, nil
}

func (s *flowShelf) Appended() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.appended
}

func (s *flowShelf) Tail(context.Context) (shelf.Tail, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.publicTail(), nil
}

// publicTail needs mu held.
func (s *flowShelf) publicTail() shelf.Tail {
	return shelf.Tail{Next: s.tail.next, Bytes: s.tail.weight - s.freed}
}

func (s *flowShelf) Pages(_ context.Context, from uint64, limit int) (pages []shelf.Page, err error) {
	s.mu.Lock()
	known := s.recent.from(from)
	for _, p := range known[:min(limit, len(known))] {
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

func (s *flowShelf) Read(_ context.Context, from uint64, maxBytes int) (messages []shelf.Message, err error) {
	s.mu.Lock()
	pages := s.recent.take(from, maxBytes)
	s.recent.following = len(s.recent.from(from)) > 0
	s.mu.Unlock()
	if len(pages) == 0 {
		err = s.scanLog(from, func(p shelf.Page, data []byte) bool {
			pages, maxBytes = append(pages, recentPage{p, bytes.Clone(data)}), maxBytes-len(data)
			return maxBytes > 0
		})
	}
	for i := 0; i < len(pages) && err == nil; i++ {
		messages, err = pages[i].Decode(messages, pages[i].data)
	}
	return messages, err
}

// scanLog visits the pages that end after from. It stops at the tail, because an engine may show a
// page before its sync has succeeded.
func (s *flowShelf) scanLog(from uint64, visit func(shelf.Page, []byte) bool) error {
	s.mu.Lock()
	next := s.tail.next
	s.mu.Unlock()
	if from >= next {
		return nil
	}
	return s.engine.Scan(s.prefix.key(pageTag, from+1), s.prefix.key(pageTag, next+1), func(key, data []byte) bool {
		return visit(s.prefix.page(key), data)
	})
}
