package redis

import (
	"context"
	"slices"

	"github.com/simdc/deviceflow/shelf"
)

// Append implements [shelf.Log].
func (s *flowShelf) Append(ctx context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	if err := s.store.checkReachable(); err != nil {
		return shelf.Receipt{}, err
	}
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	s.appendSerial++
	keys := []string{s.receiptKey}
	args := []any{
		"append", s.appendSerial, s.store.Now().UnixMicro(),
		hex64(s.currentView().replica), s.store.appendedChannelPrefix(), s.flow, // for waking a dispatcher elsewhere
		len(b.Drafts),
	}
	for _, d := range b.Drafts {
		args = append(args, d.Count, d.Weight, d.Key, d.Ticket.String(), d.Data)
		keys = append(keys, s.bodyKeys(d.Bodies)...)
	}
	run := s.run
	if b.Durable {
		run = s.runDurably
	}
	reply, err := run(ctx, keys, args...).Slice()
	s.signalAppended() // Even after an error, the pages may be there.
	if err != nil {
		return shelf.Receipt{}, err
	}
	return parseReceipt(reply), nil
}

// parseReceipt reads the reply to an append: its serial number, the tail's two numbers, and then one text for each
// ticket that took over a key. That text has the ticket's origin and the previous owner's.
func parseReceipt(reply []any) shelf.Receipt {
	next, _ := reply[1].(int64)
	bytes, _ := reply[2].(int64)
	receipt := shelf.Receipt{Tail: shelf.Tail{Next: uint64(next), Bytes: bytes}}
	for _, pair := range reply[3:] {
		if receipt.Displaced == nil {
			receipt.Displaced = map[shelf.Origin]shelf.Origin{}
		}
		origins, _ := pair.(string)
		receipt.Displaced[parseOrigin(origins[:originDigits])] = parseOrigin(origins[originDigits:])
	}
	return receipt
}

// Appended implements [shelf.Log]. News of another process's appends comes through the dispatcher's inbox.
func (s *flowShelf) Appended() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.appended
}

func (s *flowShelf) signalAppended() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appended.Wake()
}

// wakeDispatcher signals an append to a flow's dispatcher, if this process knows the flow.
func (s *Store) wakeDispatcher(flow string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sh := s.shelves[flow]; sh != nil {
		sh.signalAppended()
	}
}

// wakeAllDispatchers is for when signals of appends may have been missed.
func (s *Store) wakeAllDispatchers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shelves {
		sh.signalAppended()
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
	v := s.currentView()
	fence := ""
	if v.fence != 0 {
		fence = hex64(v.fence)
	}
	prefetchBytes := 0
	if v.readerKeepsUp {
		prefetchBytes = maxPrefetch
	}
	args := append([]any{"pages", from + 1, limit, prefetchBytes, fence, v.version}, v.lastListedArgs()...)
	reply, err := s.run(ctx, nil, args...).StringSlice()
	if err != nil {
		return nil, err
	}
	pages, prefetched, err := parsePages(reply)
	if err != nil {
		prefetched = nil // Read will fetch the damaged page again, and report it.
	}
	if len(pages) > 0 {
		s.updateView(v.fence, func(v *view) {
			v.lastListed = pages[len(pages)-1]
			v.readerKeepsUp = false
			v.prefetched = prefetched
		})
	}
	return pages, nil
}

// Read implements [shelf.Log].
func (s *flowShelf) Read(ctx context.Context, from uint64, maxBytes int) ([]shelf.Message, error) {
	fence := s.currentView().fence
	var messages []shelf.Message
	s.updateView(fence, func(v *view) {
		if len(v.prefetched) > 0 && v.prefetched[0].Number == from && maxBytes >= maxPrefetch {
			messages = v.prefetched
			v.prefetched = nil
		}
	})
	if messages == nil {
		reply, err := s.run(ctx, nil, "read", from+1, maxBytes).StringSlice()
		if err != nil {
			return nil, err
		}
		_, messages, err = parsePages(reply)
		if err != nil {
			return nil, err
		}
	}
	if len(messages) > 0 {
		lastRead := messages[len(messages)-1].Page
		s.updateView(fence, func(v *view) { v.readerKeepsUp = lastRead.End >= v.lastListed.End })
	}
	return messages, nil
}

// parsePages reads the id, time and data of each page in a reply. The data may be empty. If some data is damaged,
// parsePages returns the error and no messages, but still all the pages.
func parsePages(reply []string) (pages []shelf.Page, messages []shelf.Message, err error) {
	for fields := range slices.Chunk(reply, 3) {
		page := parsePage(fields[0], fields[1])
		pages = append(pages, page)
		if data := fields[2]; data != "" && err == nil {
			messages, err = page.Decode(messages, []byte(data))
		}
	}
	return pages, messages, err
}
