package local

import (
	"context"
	"maps"

	"github.com/simdc/deviceflow/shelf"
)

// A tail is the end of a log.
type tail struct {
	// next is the number that the next message will get.
	next uint64
	// appendedWeight is the weight of all the messages that were ever appended.
	appendedWeight int64
	// lastArrival is the time of the last page, in Unix nanoseconds.
	lastArrival uint64
}

// Append implements [shelf.Log]. Readers see the pages only once they are on the disk. Meanwhile, other appends go ahead.
func (s *flowShelf) Append(_ context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	w, err := s.write(b)
	if err != nil {
		s.deleteBodiesOf(b)
		return shelf.Receipt{}, err
	}
	if err := w.lastDurable.Sync(); err != nil {
		return shelf.Receipt{}, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if w.generation != s.generation {
		return shelf.Receipt{}, shelf.ErrRemoved
	}
	if w.tail.next > s.tail.next {
		s.tail = w.tail
		if s.watcher != nil {
			s.watcher(s.tail.next)
		}
	}
	return shelf.Receipt{Tail: s.tailLocked(), Displaced: w.displaced}, nil
}

// A writtenBatch is a batch that the engine has taken, and that readers do not see yet.
type writtenBatch struct {
	tail       tail
	generation uint64
	displaced  map[shelf.Origin]shelf.Origin
	// lastDurable is the batch's write or, if that need not be durable, the shelf's last write that must be.
	lastDurable Pending
}

// write numbers a batch's messages, and hands it to the engine. After an error, nothing has changed.
func (s *flowShelf) write(b *shelf.Batch) (writtenBatch, error) {
	if err := s.engine.Check(); err != nil {
		return writtenBatch{}, err
	}
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if s.removed {
		return writtenBatch{}, shelf.ErrRemoved
	}

	t := s.written
	t.lastArrival = max(t.lastArrival, toNanos(s.store.Now()))
	ops := make([]Op, 0, len(b.Drafts))
	pages := make([]cachedPage, 0, len(b.Drafts))
	var keys keyChanges
	for _, d := range b.Drafts {
		if d.Key != "" && keys.takeOver(s.keyOwners, d, t.next) {
			continue // The ticket gets no page of its own.
		}
		page := shelf.Page{First: t.next, End: t.next + uint64(d.Count), At: fromNanos(t.lastArrival)}
		t.next = page.End
		t.appendedWeight += d.Weight
		op, err := s.prefix.pageOp(page, d.Data, t)
		if err != nil {
			return writtenBatch{}, err
		}
		ops = append(ops, op)
		pages = append(pages, cachedPage{Page: page, data: d.Data})
		for _, origin := range d.Bodies {
			if _, current := s.uploads[origin.String()]; !current {
				return writtenBatch{}, shelf.ErrRemoved // The body went with an earlier flow of this name.
			}
			ops = append(ops, Op{Key: s.prefix.body(origin).uploadKey()})
		}
	}
	pending, err := s.engine.Write(ops)
	if err != nil {
		return writtenBatch{}, err
	}

	s.written = t
	if b.Durable {
		s.lastDurable = pending
	}
	maps.Copy(s.keyOwners, keys.owners)
	for _, d := range b.Drafts {
		for _, origin := range d.Bodies {
			delete(s.uploads, origin.String())
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range pages {
		s.cache.add(p)
	}
	return writtenBatch{tail: t, generation: s.generation, displaced: keys.displaced, lastDurable: s.lastDurable}, nil
}

// Watch implements [shelf.Log].
func (s *flowShelf) Watch(appended func(next uint64)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watcher = appended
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
	next := s.tail.next
	cached := s.cache.pagesIn(from, next)
	for _, p := range cached[:min(limit, len(cached))] {
		pages = append(pages, p.Page)
	}
	s.mu.Unlock()
	if len(pages) > 0 || from >= next {
		return pages, nil
	}
	keys := s.pageKeys(from, next)
	err = s.engine.Scan(keys.From, keys.To, func(key, _ []byte) bool {
		pages = append(pages, s.prefix.parsePageKey(key))
		return len(pages) < limit
	})
	return pages, err
}

// Read implements [shelf.Log]. It asks the engine only if the cache cannot answer.
func (s *flowShelf) Read(_ context.Context, from uint64, maxBytes int) (messages []shelf.Message, err error) {
	s.mu.Lock()
	next := s.tail.next
	cached := s.cache.take(from, next, maxBytes)
	s.cache.readerKeepsUp = len(s.cache.pagesIn(from, next)) > 0
	s.mu.Unlock()
	for _, p := range cached {
		if messages, err = p.Decode(messages, p.data); err != nil {
			return nil, err
		}
	}
	if len(cached) > 0 || from >= next {
		return messages, nil
	}

	items, _, err := s.engine.Load([]Range{s.pageKeys(from, next)}, maxBytes, nil)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		if messages, err = s.prefix.decodePage(messages, item); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// pageKeys returns the range of the pages that end after the number from, and not after the number upTo.
func (s *flowShelf) pageKeys(from, upTo uint64) Range {
	return Range{From: s.prefix.key(pageTag, from+1), To: s.prefix.key(pageTag, upTo+1)}
}
