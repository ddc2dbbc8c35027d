package redis

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// maxPrefetch is how many bytes of pages a listing may bring along.
	maxPrefetch = 16 << 10
	// maxScriptedRead is how many bytes of pages a read takes through its script. Lua copies and hashes all that it
	// touches, which for more bytes costs Redis more than a second round trip does.
	maxScriptedRead = 64 << 10
)

// Watch implements [shelf.Log]. News of another process's appends comes through the dispatcher's inbox.
func (s *flowShelf) Watch(appended func(next uint64)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watcher = appended
}

// signal tells the dispatcher that the log reaches to next. The caller holds mu.
func (s *flowShelf) signal(next uint64) {
	if s.watcher != nil {
		s.watcher(next)
	}
}

// signalUnknownPages tells the dispatcher that the log may have pages of which only Redis knows.
func (s *flowShelf) signalUnknownPages() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view.incomplete = true
	s.signal(math.MaxUint64)
}

// wakeDispatchers signals appends to those of some flows that this process knows. Each line of flows names one.
func (s *Store) wakeDispatchers(flows string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for flow := range strings.SplitSeq(flows, "\n") {
		if sh := s.shelves[flow]; sh != nil {
			sh.signalUnknownPages()
		}
	}
}

// wakeAllDispatchers is for when signals of appends may have been missed.
func (s *Store) wakeAllDispatchers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shelves {
		sh.signalUnknownPages()
	}
}

// Tail implements [shelf.Log].
func (s *flowShelf) Tail(ctx context.Context) (shelf.Tail, error) {
	var tail struct {
		Next  uint64 `redis:"next"`
		Bytes int64  `redis:"bytes"`
	}
	err := s.readMeta(ctx, &tail, "next", "bytes")
	return shelf.Tail(tail), err
}

// Pages implements [shelf.Log]. For the shelf's dispatcher, it fails with ErrStale if Redis does not confirm the view.
func (s *flowShelf) Pages(ctx context.Context, from uint64, limit int) ([]shelf.Page, error) {
	pages, v := s.listOwnPages(from, limit)
	if len(pages) > 0 {
		return pages, nil
	}

	fence := ""
	if v.fence != 0 {
		fence = hex64(v.fence)
	}
	prefetchBytes := 0
	if v.readerKeepsUp {
		prefetchBytes = maxPrefetch
	}
	args := append([]any{"pages", from + 1, limit, prefetchBytes, fence, v.version}, v.lastListedArgs()...)
	listed, err := s.fetchPages(ctx, prefetchBytes, args...)
	s.updateView(v.fence, func(v *view) {
		v.recordListing(listed, s.store.cacheShare())
		v.incomplete = v.incomplete || err != nil || len(listed) == limit
	})
	for _, p := range listed {
		pages = append(pages, p.Page)
	}
	return pages, err
}

// Read implements [shelf.Log].
func (s *flowShelf) Read(ctx context.Context, from uint64, maxBytes int) ([]shelf.Message, error) {
	fence := s.currentView().fence
	var pages []storedPage
	s.updateView(fence, func(v *view) { pages = v.takeUnread(from, maxBytes) })
	if len(pages) == 0 {
		var err error
		if pages, err = s.readPages(ctx, from, maxBytes); err != nil || len(pages) == 0 {
			return nil, err
		}
	}

	s.updateView(fence, func(v *view) {
		v.hasRead = true
		v.readerKeepsUp = pages[len(pages)-1].End >= v.lastListed.End
	})
	var messages []shelf.Message
	for _, p := range pages {
		messages = p.decode(messages, s.keys.log)
	}
	return messages, nil
}

// readPages fetches pages with their data.
func (s *flowShelf) readPages(ctx context.Context, from uint64, maxBytes int) ([]storedPage, error) {
	pages, err := s.fetchPages(ctx, maxScriptedRead, "read", from+1, maxBytes, maxScriptedRead)
	first := slices.IndexFunc(pages, func(p storedPage) bool { return p.data == nil })
	if first < 0 {
		return pages, err
	}

	rest := pages[first:]
	entries, err := s.store.client.XRange(ctx, s.keys.log, pageID(rest[0].Page), pageID(rest[len(rest)-1].Page)).Result()
	if err != nil {
		return nil, s.store.translateError(err)
	}
	for i := range rest {
		if i >= len(entries) || entries[i].ID != pageID(rest[i].Page) {
			// Only an atomic read can tell a page that has just been freed from one that is lost.
			return s.fetchPages(ctx, maxBytes, "read", from+1, maxBytes, math.MaxInt32)
		}
		data, _ := entries[i].Values["d"].(string)
		rest[i].data = []byte(data)
		rest[i].sums, _ = entries[i].Values["sums"].(string)
	}
	return pages, nil
}

// fetchPages runs an operation that describes pages, in a reply of about size bytes.
func (s *flowShelf) fetchPages(ctx context.Context, size int, args ...any) ([]storedPage, error) {
	reply, err := s.store.do(ctx, &call{script: shelfScript, keys: s.keys.forShelfScript, args: args, size: size}).Slice()
	if err != nil {
		return nil, err
	}
	var pages []storedPage
	for fields := range slices.Chunk(reply, 5) {
		text := func(i int) string {
			field, _ := fields[i].(string)
			return field
		}
		p := storedPage{Page: parsePage(text(0), text(1)), sums: text(4)}
		p.weight, _ = strconv.ParseInt(text(2), 10, 64)
		if hasData := fields[3] != nil; hasData {
			p.data = []byte(text(3))
		}
		pages = append(pages, p)
	}
	return pages, nil
}
