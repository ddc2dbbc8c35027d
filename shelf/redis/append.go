package redis

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/redis/internal/batch"
)

// A writer makes appends safe to repeat. Redis keeps the result of the writer's last append under key, with that append's
// serial number, and gives it again to an append that is sent twice. So a writer serves one append at a time.
type writer struct {
	key    string
	serial uint64
}

func newWriter(keyPrefix string) *writer { return &writer{key: keyPrefix + "last:" + rand.Text()} }

// An appendMerger puts the appends of many flows into one call of lua/append.lua, which costs Redis less than a call for each.
type appendMerger struct {
	// Tickets have a batcher of their own, because they do not wait for Redis's replicas.
	durable, tickets *batch.Batcher[*appendRequest]
	// writers has the writers that are not in use.
	writers chan *writer
	// forbidden says that the server lets a script use only one hash slot. Each flow's append is then a call of its own.
	forbidden atomic.Bool
}

// An appendRequest is one shelf's part of an append.
type appendRequest struct {
	shelf *flowShelf
	batch *shelf.Batch
	// fence and version are from the shelf's view, for Redis to confirm.
	fence   shelf.Fence
	version uint64

	// receipt or err is the result.
	receipt []any
	err     error
}

func (m *appendMerger) init(s *Store) {
	m.writers = make(chan *writer, 2*batch.MaxSenders)
	for range cap(m.writers) {
		m.writers <- newWriter(s.key(""))
	}
	send := func(requests []*appendRequest) {
		w := <-m.writers
		s.sendAppends(context.Background(), &call{alone: true}, w, requests)
		m.writers <- w
	}
	m.durable, m.tickets = newBatcher(send), newBatcher(send)
	m.forbidden.Store(s.options.client.IsClusterMode)
}

// try sends a request together with others, and reports whether the server allows that.
func (m *appendMerger) try(r *appendRequest, size int) bool {
	if m.forbidden.Load() {
		return false
	}
	if r.batch.Durable {
		m.durable.Do(r, size)
	} else {
		m.tickets.Do(r, size)
	}
	// A Cluster with one shard, or behind a proxy, passes for a single server until now.
	if r.err != nil && strings.Contains(r.err.Error(), "CROSSSLOT") {
		m.forbidden.Store(true)
		return false
	}
	return true
}

// Append implements [shelf.Log].
func (s *flowShelf) Append(ctx context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	if err := s.store.checkReachable(); err != nil {
		return shelf.Receipt{}, err
	}
	s.appendMu.Lock()
	defer s.appendMu.Unlock()

	v := s.currentView()
	r := &appendRequest{shelf: s, batch: b, fence: v.fence, version: v.version}
	size := 0
	for _, d := range b.Drafts {
		size += len(d.Data)
	}
	if merged := s.store.merger.try(r, size); !merged {
		s.store.sendAppends(ctx, &call{size: size}, s.writer, []*appendRequest{r})
	}
	if r.err != nil {
		s.signalUnknownPages() // Even after an error, the pages may be there.
		return shelf.Receipt{}, r.err
	}
	receipt := parseReceipt(r.receipt)
	s.recordAppend(r.fence, b, receipt)
	return receipt.Receipt, nil
}

// sendAppends completes c as an append, sends it, and gives each request its result. All are durable, or none is.
func (s *Store) sendAppends(ctx context.Context, c *call, w *writer, requests []*appendRequest) {
	const usualKeys, usualArgs = 3, 7 // for each request
	w.serial++
	c.script = appendScript
	c.keys = append(make([]string, 0, 1+usualKeys*len(requests)), w.key)
	c.args = append(make([]any, 0, 4+usualArgs*len(requests)), "append", w.serial, s.Now().UnixMicro(), s.appendedChannelPrefix())
	for _, r := range requests {
		r.addTo(c)
	}

	do := s.do
	if requests[0].batch.Durable {
		do = s.doDurably
	}
	results, err := do(ctx, c).Slice()
	for i, r := range requests {
		r.err = err
		if err != nil {
			continue
		}
		switch result := results[i].(type) {
		case []any:
			r.receipt = result
		case string:
			r.err = s.translateError(errors.New(result))
		}
	}
}

// addTo adds the request's keys and arguments to a call, in the order in which lua/append.lua reads them.
func (r *appendRequest) addTo(c *call) {
	keys := &r.shelf.keys
	var bodyKeys []string
	for _, d := range r.batch.Drafts {
		bodyKeys = append(bodyKeys, keys.ofBodies(d.Bodies)...)
	}
	c.keys = append(c.keys, keys.meta, keys.log, keys.pages)
	if len(bodyKeys) > 0 {
		c.keys = append(c.keys, keys.bodies, keys.garbage)
		c.keys = append(c.keys, bodyKeys...)
	}

	headerIndex := len(c.args)
	c.args = append(c.args, nil)
	for _, d := range r.batch.Drafts {
		c.args = append(c.args, d.Count, len(d.Data), d.Weight, d.Data, sumMessages(d.Data), d.Key)
		if d.Key != "" {
			c.keys = append(c.keys, keys.keyOwners)
			c.args = append(c.args, d.Ticket.String())
		}
	}

	// One binary argument costs Redis less than six that are text.
	header := make([]byte, 0, 4*4+8+hexDigits)
	for _, n := range [...]int{len(c.keys), len(c.args), len(bodyKeys), len(r.batch.Drafts)} {
		header = binary.BigEndian.AppendUint32(header, uint32(n))
	}
	header = binary.BigEndian.AppendUint64(header, r.version)
	c.args[headerIndex] = append(header, hex64(r.fence)...)
}

// An appendReceipt is what Redis says of one shelf's append.
type appendReceipt struct {
	shelf.Receipt
	// at is the time of the new pages.
	at time.Time
	// previousAt is the time of the page before them in Unix microseconds, or zero if there was none.
	// It is negative if Redis did not confirm the appender's view.
	previousAt int64
}

// parseReceipt reads the tail's two numbers and the two times. Then comes one text for each ticket that took over a key,
// which has the ticket's origin and the previous owner's.
func parseReceipt(reply []any) appendReceipt {
	number := func(i int) int64 {
		n, _ := reply[i].(int64)
		return n
	}
	receipt := appendReceipt{at: time.UnixMicro(number(2)), previousAt: number(3)}
	receipt.Tail = shelf.Tail{Next: uint64(number(0)), Bytes: number(1)}
	for _, pair := range reply[4:] {
		if receipt.Displaced == nil {
			receipt.Displaced = map[shelf.Origin]shelf.Origin{}
		}
		origins, _ := pair.(string)
		receipt.Displaced[parseOrigin(origins[:originDigits])] = parseOrigin(origins[originDigits:])
	}
	return receipt
}
