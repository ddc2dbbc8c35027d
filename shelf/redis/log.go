package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// flowShelf implements [shelf.Shelf].
type flowShelf struct {
	store *Store
	flow  string
	base  string   // begins each of its keys
	keys  []string // in the order of lua/shelf.lua

	appending  sync.Mutex // Redis remembers one receipt for each writer
	receiptKey string
	serial     uint64

	mu       sync.Mutex
	appended notify.Signal
	view     view
}

// A view is what this process's dispatcher believes of the shelf. Redis is asked to confirm it,
// since a crash or a failover may have taken back writes that the dispatcher has seen.
type view struct {
	holder  shelf.ReplicaID
	fence   shelf.Fence // zero if this process does not dispatch the shelf
	version uint64
	seen    shelf.Page // the last that Pages listed

	// If the dispatcher read all that was listed, the next listing brings small pages along, in ahead.
	// That saves a script for each message when many flows share the traffic.
	following bool
	ahead     []shelf.Message
}

// maxAhead is how many bytes of pages a listing may bring along.
const maxAhead = 16 << 10

func (s *Store) shelf(flow string) *flowShelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shelves[flow] == nil {
		sh := &flowShelf{store: s, flow: flow, base: s.key("{" + flow + "}:")}
		for _, name := range []string{"meta", "log", "pages", "due", "entries", "places", "bodies"} {
			sh.keys = append(sh.keys, sh.base+name)
		}
		sh.receiptKey = sh.base + "last:" + rand.Text()
		s.shelves[flow] = sh
	}
	return s.shelves[flow]
}

func (s *flowShelf) meta() string { return s.keys[0] }

func (s *flowShelf) run(ctx context.Context, moreKeys []string, args ...any) *redis.Cmd {
	return s.store.run(ctx, shelfScript, slices.Concat(s.keys, moreKeys), args...)
}

// Shelf implements [shelf.Store].
func (s *Store) Shelf(ctx context.Context, flow string) (shelf.Shelf, error) {
	sh := s.shelf(flow)
	if err := s.translate(s.client.HDel(ctx, sh.meta(), "removed").Err()); !errors.Is(err, shelf.ErrDamaged) {
		return sh, err
	}
	return sh, nil // each use of it reports the damage, and it can still be removed
}

// Remove implements [shelf.Store].
func (s *Store) Remove(ctx context.Context, flow string, upTo uint64) error {
	sh := s.shelf(flow)
	sh.updateView(sh.currentView().fence, func(v *view) { v.ahead = nil })
	bodies, err := sh.run(ctx, nil, "remove", upTo).StringSlice()
	if err != nil || len(bodies) == 0 {
		return err
	}
	return s.client.Unlink(ctx, append(bodies, sh.base+"bodies")...).Err()
}

// Forget implements [shelf.Store].
func (s *Store) Forget(flow string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.shelves, flow)
}

func (s *flowShelf) Append(ctx context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	if err := s.store.reachable(); err != nil {
		return shelf.Receipt{}, err
	}
	s.appending.Lock()
	defer s.appending.Unlock()
	s.serial++
	keys := []string{s.receiptKey}
	args := []any{"append", s.serial, s.store.Now().UnixMicro(), hex64(s.currentView().holder), s.store.appendedChannels(), s.flow, len(b.Drafts)}
	for _, d := range b.Drafts {
		args = append(args, d.Count, d.Weight, d.Key, d.Ticket.String(), d.Data)
		keys = append(keys, s.bodyKeys(d.Bodies)...)
	}
	run := s.run
	if b.Durable {
		run = s.runDurably
	}
	reply, err := run(ctx, keys, args...).Slice()
	s.signal() // even after an error, the pages may be there
	if err != nil {
		return shelf.Receipt{}, err
	}

	next, _ := reply[1].(int64)
	bytes, _ := reply[2].(int64)
	receipt := shelf.Receipt{Tail: shelf.Tail{Next: uint64(next), Bytes: bytes}}
	for _, pair := range reply[3:] {
		if receipt.Displaced == nil {
			receipt.Displaced = map[shelf.Origin]shelf.Origin{}
		}
		origins, _ := pair.(string)
		receipt.Displaced[parseOrigin(origins[:32])] = parseOrigin(origins[32:])
	}
	return receipt, nil
}

func parseOrigin(text string) shelf.Origin {
	return shelf.Origin{Replica: shelf.ReplicaID(fromHex64(text[:16])), Serial: fromHex64(text[16:])}
}

func (s *flowShelf) ClaimKey(ctx context.Context, ticket *shelf.Message, expected shelf.Origin) (shelf.Origin, error) {
	holder, err := s.run(ctx, nil, "redeem", ticket.Key, ticket.Number, expected.String()).Text()
	if err != nil {
		return shelf.Origin{}, err
	}
	return parseOrigin(holder), nil
}

func (s *flowShelf) Appended() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.appended
}

func (s *flowShelf) signal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appended.Wake()
}

// signal wakes a flow's dispatcher, if this process knows the flow.
func (s *Store) signal(flow string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sh := s.shelves[flow]; sh != nil {
		sh.signal()
	}
}

// signalAll wakes every dispatcher, for when signals may have been missed.
func (s *Store) signalAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shelves {
		sh.signal()
	}
}

func (s *flowShelf) Tail(ctx context.Context) (shelf.Tail, error) {
	var tail struct {
		Next  uint64 `redis:"next"`
		Bytes int64  `redis:"bytes"`
	}
	err := s.readMeta(ctx, &tail, "next", "bytes")
	return shelf.Tail(tail), err
}

// readMeta reads some fields of the meta hash into a struct.
func (s *flowShelf) readMeta(ctx context.Context, into any, fields ...string) error {
	reply := s.store.client.HMGet(ctx, s.meta(), fields...)
	if reply.Err() != nil {
		return s.store.translate(reply.Err())
	}
	if err := reply.Scan(into); err != nil {
		return fmt.Errorf("%w: %s: %w", shelf.ErrDamaged, s.meta(), err)
	}
	return nil
}

func (s *flowShelf) Pages(ctx context.Context, from uint64, limit int) (pages []shelf.Page, err error) {
	v, fence, room := s.currentView(), "", 0
	if v.fence != 0 {
		fence = hex64(v.fence)
	}
	if v.following {
		room = maxAhead
	}
	reply, err := s.run(ctx, nil, append([]any{"pages", from + 1, limit, room, fence, v.version}, v.seenArgs()...)...).StringSlice()
	pages, ahead, damage := parsePages(reply)
	if damage != nil {
		ahead = nil // Read will report it
	}
	if len(pages) > 0 {
		s.updateView(v.fence, func(v *view) { v.seen, v.following, v.ahead = pages[len(pages)-1], false, ahead })
	}
	return pages, err
}

func (s *flowShelf) Read(ctx context.Context, from uint64, maxBytes int) (messages []shelf.Message, err error) {
	fence := s.currentView().fence
	s.updateView(fence, func(v *view) {
		if len(v.ahead) > 0 && v.ahead[0].Number == from && maxBytes >= maxAhead {
			messages, v.ahead = v.ahead, nil
		}
	})
	if messages == nil {
		reply, runErr := s.run(ctx, nil, "read", from+1, maxBytes).StringSlice()
		_, messages, err = parsePages(reply)
		err = cmp.Or(runErr, err)
	}
	if len(messages) > 0 {
		s.updateView(fence, func(v *view) { v.following = messages[len(messages)-1].Page.End >= v.seen.End })
	}
	return messages, err
}

// parsePages reads the id, time and data of each page. The data may be empty.
func parsePages(reply []string) (pages []shelf.Page, messages []shelf.Message, err error) {
	for fields := range slices.Chunk(reply, 3) {
		page := parsePage(fields[0], fields[1])
		pages = append(pages, page)
		if fields[2] != "" && err == nil {
			messages, err = page.Decode(messages, []byte(fields[2]))
		}
	}
	return pages, messages, err
}

func pageID(p shelf.Page) string {
	return strconv.FormatUint(p.End, 10) + "-" + strconv.FormatUint(p.End-p.First, 10)
}

// parsePage reads what only the append script writes, so it expects no faults.
func parsePage(id, micros string) shelf.Page {
	endText, countText, _ := strings.Cut(id, "-")
	end, _ := strconv.ParseUint(endText, 10, 64)
	count, _ := strconv.ParseUint(countText, 10, 64)
	at, _ := strconv.ParseInt(micros, 10, 64)
	return shelf.Page{First: end - count, End: end, At: time.UnixMicro(at)}
}
