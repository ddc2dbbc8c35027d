package redis

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/redis/internal/batch"
)

// A call is a command that may share its round trip with the commands of other flows.
type call struct {
	// script is nil for a plain command, which is all in args.
	script *redis.Script
	keys   []string
	args   []any
	// size is about how many bytes the call and its reply have, if that can be many.
	size int
	// alone gives the call a round trip of its own.
	alone bool

	// reply and confirmed are the result. The latter counts Redis's replicas that have the call's writes.
	reply     *redis.Cmd
	confirmed int
}

// A target says where a pipeline goes, and what it waits for. The zero target leaves the routing to go-redis, which
// splits a pipeline between a Cluster's nodes, and waits for no replica.
type target struct {
	node *redis.Client
	// replicas is how many of the node's replicas must confirm the writes.
	replicas int
}

// do sends a call, and returns its reply with the error translated. Once the call has begun, only callTimeout ends it.
func (s *Store) do(ctx context.Context, c *call) *redis.Cmd { return s.doAt(ctx, target{}, c) }

// doAt is do for a given target. Each target has a batcher of its own, so a slow replica delays only the calls that need it.
func (s *Store) doAt(ctx context.Context, to target, c *call) *redis.Cmd {
	if err := ctx.Err(); err != nil {
		return redis.NewCmdResult(nil, err)
	}
	if err := s.checkReachable(); err != nil {
		return redis.NewCmdResult(nil, err)
	}
	if c.alone {
		s.sendCalls(to, []*call{c})
	} else {
		s.batcherFor(to).Do(c, c.size)
	}
	c.reply.SetErr(s.translateError(c.reply.Err()))
	return c.reply
}

func (s *Store) batcherFor(to target) *batch.Batcher[*call] {
	found, known := s.pipelines.Load(to)
	if !known {
		found, _ = s.pipelines.LoadOrStore(to, newBatcher(func(calls []*call) { s.sendCalls(to, calls) }))
	}
	return found.(*batch.Batcher[*call])
}

// newBatcher returns a batcher whose batches do not keep Redis from its other clients for long.
// The automatic pipelining of go-redis would do the same job, but it measured slower.
func newBatcher[T any](send func([]T)) *batch.Batcher[T] {
	return &batch.Batcher[T]{Send: send, MaxItems: 256, MaxBytes: shelf.MaxBatch}
}

// sendCalls sends calls as one pipeline. Those whose scripts Redis does not know go again, with their source.
func (s *Store) sendCalls(to target, calls []*call) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	s.sendPipeline(ctx, to, calls, (*redis.Script).EvalSha)

	knowsScript := func(c *call) bool { return c.reply.Err() == nil || !redis.HasErrorPrefix(c.reply.Err(), "NOSCRIPT") }
	if unknown := slices.DeleteFunc(slices.Clone(calls), knowsScript); len(unknown) > 0 {
		s.sendPipeline(ctx, to, unknown, (*redis.Script).Eval)
	}
}

// An evalFunc is one of the methods by which go-redis sends a script.
type evalFunc func(*redis.Script, context.Context, redis.Scripter, []string, ...any) *redis.Cmd

func (s *Store) sendPipeline(ctx context.Context, to target, calls []*call, eval evalFunc) {
	var client redis.Cmdable = s.client
	if to.node != nil {
		client = to.node
	}
	pipeline := client.Pipeline()
	for _, c := range calls {
		if c.script == nil {
			c.reply = pipeline.Do(ctx, c.args...)
		} else {
			c.reply = eval(c.script, ctx, pipeline, c.keys, c.args...)
		}
	}
	// WAIT covers the writes of its own connection, and all that the master took before them, such as a body's chunks.
	wait := redis.NewCmdResult(int64(0), nil)
	if to.replicas > 0 {
		wait = pipeline.Do(ctx, "WAIT", to.replicas, replicaTimeout.Milliseconds())
	}

	_, err := pipeline.Exec(ctx)
	if err != nil && to.node != nil {
		s.reloadCluster(ctx) // A shelf may have moved to another master.
	}
	confirmed, _ := wait.Int()
	for _, c := range calls {
		c.confirmed = confirmed
		if c.reply.Err() != nil {
			continue
		}
		if unanswered := c.reply.Val() == nil; unanswered {
			c.reply.SetErr(err)
		} else {
			c.reply.SetErr(wait.Err())
		}
	}
}
