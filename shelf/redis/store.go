// Package redis is the store that several proxies share: a single Redis, one that Sentinel watches,
// or a Cluster. It needs Redis 6.2 or later.
//
// The keys of format 1, after the prefix and a colon. Those of a flow share a hash tag, and so a node.
//
//	format           the format
//	living           sorted set: each holder, by the end of its lease
//	queue:HOLDER     list: the notes to a holder that cannot subscribe, because Redis is full
//	records:SET      hash: a set of records
//	blob:NAME        hash: the chunks of a large value that belongs to no message
//	{FLOW}:meta      hash: the tail, the owner and its fence, and the last commit
//	{FLOW}:log       stream: the pages, each under the id END-COUNT
//	{FLOW}:pages     stream: their times and sizes, under the same ids
//	{FLOW}:due       sorted set: the slots of the due-time index
//	{FLOW}:entries   hash: its messages and notes
//	{FLOW}:places    hash: the tickets that have a live key
//	{FLOW}:body:ID   hash: the chunks of a large body
//	{FLOW}:bodies    set: the keys of the bodies that messages have claimed
//
// Each writer's last receipt is under {FLOW}:last:WRITER for a while, so that an append can be repeated.
package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/simdc/deviceflow/shelf"
)

const (
	storeFormat = "1"
	// callTimeout bounds a command with all its retries.
	callTimeout = 3 * time.Second
)

var (
	//go:embed lua/shelf.lua
	shelfSource string
	//go:embed lua/store.lua
	storeSource string

	shelfScript, storeScript = redis.NewScript(shelfSource), redis.NewScript(storeSource)
)

// Silence stops go-redis from printing to standard error, in the whole process.
// The store logs what an operator needs to know.
func Silence() { logging.Disable() }

// Store implements [shelf.SharedStore].
type Store struct {
	options *Options
	client  redis.UniversalClient
	log     *slog.Logger

	opened time.Time
	offset atomic.Int64 // from opened, by this machine's monotonic clock, to Redis's time in nanoseconds
	health health

	inspector inspector
	sentinels []*redis.SentinelClient // empty unless the address names Sentinels

	copies   sync.Map // by set, the *recordSet that was last read, if it is large
	versions versions

	mu      sync.Mutex
	shelves map[string]*flowShelf
	inboxes map[shelf.ReplicaID]*inbox

	closing    context.Context
	close      context.CancelFunc
	background sync.WaitGroup
}

var _ shelf.SharedStore = (*Store)(nil)

// Open connects to Redis. Once open, the store outlasts Redis going away and coming back.
func Open(ctx context.Context, o *Options, log *slog.Logger) (*Store, error) {
	s := &Store{
		options: o, log: log, opened: time.Now(), sentinels: newSentinels(o),
		shelves: map[string]*flowShelf{}, inboxes: map[shelf.ReplicaID]*inbox{},
	}
	s.inspector.init()
	options := o.client
	options.OnConnect = s.noteConnection
	s.client = redis.NewUniversalClient(&options)
	s.closing, s.close = context.WithCancel(context.WithoutCancel(ctx))
	s.client.AddHook(guard{s})
	s.hideEmptyShards()
	format, err := s.run(ctx, storeScript, []string{s.key("format")}, "format", storeFormat).Text()
	if err == nil && format != storeFormat {
		err = fmt.Errorf("it has format %s, and this version reads %s", format, storeFormat)
	}
	if err == nil {
		err = s.review(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the shelf in %v: %w", o, err), s.Close())
	}
	s.background.Go(s.watch)
	return s, nil
}

// Close implements [shelf.Store].
func (s *Store) Close() error {
	s.close()
	err := s.client.Close()
	for _, sentinel := range s.sentinels {
		err = errors.Join(err, sentinel.Close())
	}
	s.background.Wait()
	return err
}

func (s *Store) key(name string) string { return s.options.prefix + ":" + name }

// run runs one operation of a script, and words its refusals as the contract does.
func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	cmd := script.Run(ctx, s.client, keys, args...)
	cmd.SetErr(s.translate(cmd.Err()))
	return cmd
}

func (s *Store) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.HasErrorPrefix(err, "STALE"):
		return shelf.ErrStale
	case redis.HasErrorPrefix(err, "OWNED"):
		return shelf.ErrOwned
	case redis.HasErrorPrefix(err, "REMOVED"):
		return shelf.ErrRemoved
	case strings.Contains(err.Error(), "WRONGTYPE"): // older servers put it after a script's name
		return fmt.Errorf("%w: a key in Redis has the wrong type", shelf.ErrDamaged)
	case isFull(err.Error()):
		s.health.refused.Store(new(time.Now()))
		return errFull
	}
	return err
}

// hex64 writes a number so that text order is number order. Lua's own numbers have only 53 bits.
func hex64[T ~uint64 | ~int64](n T) string { return fmt.Sprintf("%016x", uint64(n)) }

func fromHex64(text string) uint64 {
	n, _ := strconv.ParseUint(text, 16, 64) // hex64 wrote it
	return n
}
