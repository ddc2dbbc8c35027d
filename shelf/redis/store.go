// Package redis is the store that several proxies share: a single Redis, one that Sentinel watches,
// or a Cluster. It needs Redis 6.2 or later.
//
// Two things are called replicas here. A [shelf.ReplicaID] names one of the proxies that share the store.
// Redis's own replicas are copies of a master, which durable writes wait for.
//
// These are the keys of format 2, each after the prefix and a colon. A flow's keys share a hash tag, and so a node.
//
//	format           the format
//	bodies           the id of the folder or bucket that has the large bodies, and its location as it was first given
//	sweeps           sorted set: the flows that may have bodies to delete, by the time until which they stay listed
//	living           sorted set: each member, by the end of its lease
//	queue:REPLICA    list: the posts to a member that cannot subscribe, because Redis is full
//	records:SET      hash: a set of records
//	blob:NAME        hash: the chunks of a large value that belongs to no message, and their checksums
//	{FLOW}:meta      hash: the tail, the owner and its fence, the last commit, and a generation that each removal changes
//	{FLOW}:log       stream: the pages and their messages' checksums, each under the id END-COUNT
//	{FLOW}:pages     stream: the pages' times, sizes and weights, under the same ids
//	{FLOW}:due       sorted set: the slots of the index
//	{FLOW}:entries   hash: the index's messages, and the dispatcher's notes on them
//	{FLOW}:places    hash: the owner of each live key of a ticket
//	{FLOW}:body:ID   hash: a large body's checksums, and its chunks or the name of its file
//	{FLOW}:bodies    set: the keys of the bodies that messages have claimed
//	{FLOW}:removed   set: the keys of the bodies that the flow had when it was removed
//	{FLOW}:garbage   sorted set: the files that no message has, by the time from which they may be deleted
//
// Format 1 had no checksums and no files. What it stored is read as it is.
//
// Each writer's last result is under last:WRITER or {FLOW}:last:WRITER for a while, so that an append can be repeated.
// Each member listens on two channels: notes:REPLICA for posts, and appended:REPLICA for the names of flows that have grown.
package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/simdc/deviceflow/shelf"
)

// callTimeout bounds a command with all its retries.
const callTimeout = 3 * time.Second

var (
	//go:embed lua/common.lua
	commonSource string
	//go:embed lua/append.lua
	appendSource string
	//go:embed lua/bodies.lua
	bodiesSource string
	//go:embed lua/shelf.lua
	shelfSource string
	//go:embed lua/records.lua
	recordsSource string
	//go:embed lua/members.lua
	membersSource string
	//go:embed lua/store.lua
	storeSource string

	appendScript  = redis.NewScript(commonSource + appendSource)
	bodiesScript  = redis.NewScript(commonSource + bodiesSource)
	shelfScript   = redis.NewScript(commonSource + shelfSource)
	recordsScript = redis.NewScript(recordsSource)
	membersScript = redis.NewScript(membersSource)
	storeScript   = redis.NewScript(storeSource)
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
	// clockOffset is Redis's time at the instant opened, in Unix nanoseconds, as well as the probes can tell.
	clockOffset atomic.Int64
	health      health

	inspector inspector
	// sentinels is empty unless the address names Sentinels.
	sentinels []*redis.SentinelClient

	// pipelines has a *batch.Batcher[*call] for each target.
	pipelines sync.Map
	merger    appendMerger

	external externalBodies
	sweeper  sweeper

	// cachedSets has the *recordSet that was last read of each large set, by the name of the set.
	cachedSets sync.Map
	versions   versions

	mu      sync.Mutex
	shelves map[string]*flowShelf
	inboxes map[shelf.ReplicaID]*inbox
	// shelfCount is the length of shelves, for those who do not hold mu.
	shelfCount atomic.Int64

	// closing ends when Close is called, which stops the goroutines in background.
	closing      context.Context
	beginClosing context.CancelFunc
	background   sync.WaitGroup
}

var _ shelf.SharedStore = (*Store)(nil)

// Open connects to Redis. Once open, the store outlasts Redis going away and coming back.
func Open(ctx context.Context, o *Options, log *slog.Logger) (*Store, error) {
	s := &Store{
		options: o, log: log, opened: time.Now(), sentinels: newSentinels(o),
		shelves: map[string]*flowShelf{}, inboxes: map[shelf.ReplicaID]*inbox{},
	}
	s.inspector.init()
	s.merger.init(s)
	s.sweeper.init(s)
	options := o.client
	options.OnConnect = s.onConnect
	s.client = redis.NewUniversalClient(&options)
	s.closing, s.beginClosing = context.WithCancel(context.WithoutCancel(ctx))
	s.client.AddHook(callGuard{s})
	s.hideEmptyShards()
	err := s.checkFormat(ctx)
	if err == nil {
		err = s.updateHealth(ctx)
	}
	if err == nil {
		err = s.external.open(ctx, s)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the shelf in %v: %w", o, err), s.Close())
	}
	s.background.Go(s.watchHealth)
	s.background.Go(s.external.watch)
	s.background.Go(s.sweeper.run)
	return s, nil
}

// Close implements [shelf.Store].
func (s *Store) Close() error {
	s.beginClosing()
	err := s.client.Close()
	for _, sentinel := range s.sentinels {
		err = errors.Join(err, sentinel.Close())
	}
	s.background.Wait()
	return errors.Join(err, s.external.close())
}

func (s *Store) key(name string) string { return s.options.prefix + ":" + name }

// run runs one operation of a script, and translates its error. Unlike do, it never waits behind the calls of flows.
func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	cmd := script.Run(ctx, s.client, keys, args...)
	cmd.SetErr(s.translateError(cmd.Err()))
	return cmd
}

// translateError turns the errors of Redis and of the scripts into those of package shelf. If the error says that
// Redis is full, it also records that for Check.
func (s *Store) translateError(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.HasErrorPrefix(err, "STALE"):
		return shelf.ErrStale
	case redis.HasErrorPrefix(err, "OWNED"):
		return shelf.ErrOwned
	case strings.HasPrefix(err.Error(), "REMOVED"):
		return shelf.ErrRemoved
	case strings.Contains(err.Error(), "WRONGTYPE"): // Older servers put this after a script's name.
		return fmt.Errorf("%w: a key in Redis has the wrong type", shelf.ErrDamaged)
	case isFull(err.Error()):
		s.health.lastFull.Store(new(time.Now()))
		return errFull
	}
	return err
}
