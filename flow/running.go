package flow

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/relay"
)

// A runningFlow is a flow as this replica runs it. It lasts from when the flow enters the catalog until it is
// removed, through all changes of its settings. It is the [dispatcher.Sender] of its own dispatcher.
type runningFlow struct {
	id       string
	services *services
	log      *slog.Logger

	shelf    shelf.Shelf
	appender *shelf.Appender
	// held is what the sorter knows of the flow's requests on this replica.
	held relay.FlowState
	// deliveries counts the stored messages that are on their way to the upstream.
	deliveries atomic.Int64

	current atomic.Pointer[settings]
	// owned is nil unless this replica runs the flow's dispatcher.
	owned atomic.Pointer[ownedFlow]

	// The supervisor uses the next two fields while it holds the catalog's lock.

	// blockedSince is when this replica first found that another had not let go of the flow.
	blockedSince time.Time
	// retryAt is when to read a damaged state again.
	retryAt time.Time
}

// settings are a flow's stored record, with all that is derived from it. They are replaced, and never changed.
type settings struct {
	*config.Compiled
	record record
	// encoded is the record as the store has it.
	encoded []byte
	etag    string
	summary string
	route   *relay.Route

	// unreadable means that the record is damaged. Then only the flow's id and record.Stopped are known.
	unreadable bool
}

func (f *runningFlow) settings() *settings { return f.current.Load() }

func (s *settings) takesRequests() bool { return !s.record.Draining && !s.unreadable }

func (f *runningFlow) openShelf(ctx context.Context) (err error) {
	if f.shelf, err = f.services.store.Shelf(ctx, f.id); err != nil {
		return err
	}
	f.appender, err = shelf.NewAppender(ctx, f.shelf, 0) // The limit is set with the flow's settings.
	return err
}

// configure puts a record's settings in force.
func (f *runningFlow) configure(compiled *config.Compiled, r record, encoded []byte) {
	stopped := r.Stopped != ""
	f.appender.SetLimit(int64(compiled.Limits.ShelvedBytes))
	f.current.Store(&settings{
		Compiled: compiled,
		record:   r,
		encoded:  encoded,
		etag:     etagOf(r),
		summary:  compiled.Dispatch.Strategy.Describe(),
		route:    f.newRoute(compiled, stopped),
	})
	if owned := f.owned.Load(); owned != nil {
		owned.Configure(f.services.dispatchConfig(compiled))
	}
	if stopped {
		f.rejectHeld()
	}
}

// dispatchConfig returns the settings of a flow's dispatcher.
func (s *services) dispatchConfig(c *config.Compiled) dispatcher.Config {
	settings := c.Dispatch
	if s.profileOf != nil {
		settings.ProfileOf = s.profileOf
	}
	return settings
}

func (f *runningFlow) newRoute(c *config.Compiled, stopped bool) *relay.Route {
	return &relay.Route{
		Flow:         f.id,
		Matcher:      c.Matcher,
		Key:          c.KeyLocator,
		Device:       c.DeviceLocator,
		Appender:     f.appender,
		State:        &f.held,
		Messages:     f.newMessageRoute(c, stopped),
		Upstream:     f.services.pools.get(c.Address),
		Bandwidth:    c.Dispatch.Strategy.Bandwidth(),
		Preset:       c.Passing,
		Stopped:      stopped,
		AckReply:     c.OnAck,
		Hold:         c.Reply == Hold,
		DropReply:    c.OnDrop,
		ResendPause:  time.Duration(c.ResendPause),
		MaxHold:      time.Duration(c.MaxHold),
		NoMaxHold:    c.NoMaxHold,
		MaxHeld:      c.Limits.Held,
		MaxHeldBytes: int64(c.Limits.ShelvedBytes),
	}
}

// newMessageRoute returns nil unless the flow takes messages inside streams.
func (f *runningFlow) newMessageRoute(c *config.Compiled, stopped bool) *pump.Route {
	if c.Messages == nil {
		return nil
	}
	return &pump.Route{
		Rule:         *c.Messages,
		Flow:         f.id,
		Gate:         gate.Route{Flow: &f.held.Flow, Appender: f.appender, MaxHeld: c.Limits.Held},
		MaxHeldBytes: int64(c.Limits.ShelvedBytes),
		Stopped:      stopped,
	}
}

// rejectHeld answers 503 to the requests that this replica holds for the flow.
func (f *runningFlow) rejectHeld() { f.services.sorter.Reject(&f.held) }

// close stops a flow that has left the catalog.
func (f *runningFlow) close() {
	if owned := f.owned.Load(); owned != nil {
		owned.stop()
	}
	f.rejectHeld()
	f.services.metrics.forget(f.id)
	f.services.store.Forget(f.id)
}

// Send implements [dispatcher.Sender]. A stored message is delivered from here. The request of a ticket is still on
// its device's connection, so the replica that has that connection is given a verdict instead.
func (f *runningFlow) Send(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	m := job.Message
	switch {
	case m.Kind != shelf.Ticket || m.Damage != nil:
		f.services.scheduler.Go(func() { done(job, f.deliver(m)) })
	case len(m.Key) > 0:
		f.services.scheduler.Go(func() { f.resolveKeyed(job, done) })
	default:
		f.resolve(m.Origin, job, done)
	}
}

// appendMessageID appends the id by which the upstream can tell a repeat of a message.
func (f *runningFlow) appendMessageID(dst []byte, m *shelf.Message) []byte {
	return m.AppendID(dst, f.services.idSalt+f.id)
}
