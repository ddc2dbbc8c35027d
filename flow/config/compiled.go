package config

import (
	"cmp"
	"regexp"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/relay"
	"github.com/simdc/deviceflow/strategy"
)

// A Compiled is a checked Flow, in the forms that the sorter and the dispatcher use. It does not change once it is made.
type Compiled struct {
	// Flow has its defaults filled in.
	Flow
	// Given is the flow without defaults, but with what its preset filled in. This is what is stored.
	Given  Flow
	Extras PresetExtras

	Address  upstream.Address
	Dispatch dispatcher.Config
	Retries  RetryPolicy

	Matcher                   *match.Matcher
	KeyLocator, DeviceLocator *match.Locator
	// OnAck and OnDrop are the compiled AckReply and DropReply.
	OnAck, OnDrop *relay.Reply
	// Messages is nil unless the flow takes messages inside streams.
	Messages *pump.Rule
	// Routine and NoMaxHold are the compiled paths of Extras.
	Routine, NoMaxHold match.Paths
	// Passing is nil unless the flow has a preset.
	Passing *relay.Preset

	// Coverage finds out whether the strategy's availability lists any device that comes. It is nil if there is no such table.
	Coverage *profile.Coverage
	// fleet is nil if the Config has neither a network nor profiles.
	fleet *profile.Fleet
}

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// compile compiles a flow whose preset has been applied, and whose files have been read.
func (c *Compiler) compile(f Flow, extras PresetExtras) (_ *Compiled, err error) {
	if !validID.MatchString(f.ID) {
		return nil, strict.Errorf("id", "must be 1 to 64 letters, digits, dots, dashes and underscores, beginning with a letter or digit")
	}
	out := &Compiled{Flow: f, Given: f, Extras: extras, fleet: c.Fleet}
	out.Reply = f.Reply.orDefault()
	if out.Address, err = c.Address(f.Upstream, f.UpstreamHost, f.UpstreamTLS); err != nil {
		return nil, err
	}
	s, err := strategy.Compile(f.Strategy, int(c.Limits.Expression))
	if err != nil {
		return nil, strict.At("strategy", err)
	}
	if c.usesDevices(out, s) {
		out.Device = cmp.Or(f.Device, c.defaultDevice())
	}
	if err := out.compileSorting(); err != nil {
		return nil, err
	}
	if err := f.Round.Check(s); err != nil {
		return nil, strict.At("round", err)
	}
	if err := out.Limits.fill(c.quotasFor(out)); err != nil {
		return nil, strict.At("limits", err)
	}
	if err := out.compileReplies(); err != nil {
		return nil, err
	}
	if inRange := f.MaxRate >= 1e-6 && f.MaxRate <= 1e9; f.MaxRate != 0 && !inRange {
		return nil, strict.Errorf("max_rate", "must be a positive number of messages a second, not %v", f.MaxRate)
	}
	out.Dispatch = out.dispatcherConfig(s)
	if f.Strategy.Availability != nil {
		out.Coverage = new(profile.Coverage)
	}
	if out.Coverage != nil || out.fleet != nil {
		out.Dispatch.ProfileOf = out.profileOf
	}
	return out, nil
}

func (f *Compiled) dispatcherConfig(s *strategy.Strategy) dispatcher.Config {
	order, _ := f.Order.forDispatcher() // The order has been checked.
	return dispatcher.Config{
		Strategy:    s,
		Round:       f.Round,
		Seed:        f.seed(),
		Order:       order,
		MaxRate:     f.MaxRate,
		MaxAttempts: f.MaxAttempts,
		NoResends:   f.Preset != "" || f.Each == EachMessage,
		MaxBytes:    int64(f.Limits.ShelvedBytes),
		MaxInFlight: f.Limits.Connections,
		Repeats:     cmp.Or(f.Limits.Repeats, 8*min(f.Limits.Connections, 1<<24)),
	}
}

func (o Order) forDispatcher() (_ dispatcher.Order, known bool) {
	switch o.orDefault() {
	case BySender:
		return dispatcher.BySender, true
	case ByFlow:
		return dispatcher.ByFlow, true
	case Unordered:
		return dispatcher.Unordered, true
	}
	return 0, false
}

// compileSorting compiles the settings that say which requests the flow takes, and what it reads from them.
func (f *Compiled) compileSorting() (err error) {
	if f.Each, err = eachOf(f.Flow, f.Address); err != nil {
		return err
	}
	if f.Matcher, err = f.Match.Compile(); err != nil {
		return strict.At("match", err)
	}
	if f.Address.GRPC() {
		f.Matcher.ForGRPC()
	}
	key := cmp.Or(f.Key, sorter.Field{Header: "Idempotency-Key"})
	if f.KeyLocator, err = key.Compile(); err != nil {
		return strict.At("key", err)
	}
	if f.Routine, err = match.CompilePaths(f.Extras.Routine); err != nil {
		return strict.At("routine", err)
	}
	if f.NoMaxHold, err = match.CompilePaths(f.Extras.NoMaxHold); err != nil {
		return strict.At("no_max_hold", err)
	}
	if f.DeviceLocator, err = compileDevice(f.Device); err != nil {
		return err
	}
	if f.Each == EachMessage {
		err = f.compileMessages()
	} else if f.Extras.Streams != nil {
		err = f.compileStreams()
	}
	if err != nil || f.Preset == "" {
		return err
	}
	return f.compilePassing()
}

// compileReplies compiles the settings that say how devices are answered, and when a delivery is retried.
func (f *Compiled) compileReplies() (err error) {
	if err := f.checkReplyKeys(); err != nil || f.Each == EachMessage {
		return err
	}
	grpc := f.Address.GRPC()
	if f.OnAck, err = f.AckReply.compileAck(grpc); err != nil {
		return strict.At("ack_reply", err)
	}
	if f.OnDrop, err = f.DropReply.compileDrop(grpc); err != nil {
		return strict.At("drop_reply", err)
	}
	f.Retries, err = f.Retry.compile(grpc)
	return strict.At("retry", err)
}

// checkReplyKeys refuses the keys that would have no effect with the flow's kind of reply.
func (f *Compiled) checkReplyKeys() error {
	const neverRetried = "needs `reply: ack`: a held request is never retried"
	_, knownOrder := f.Order.forDispatcher()
	hold, ack := f.Reply == Hold, f.Reply == Ack
	switch {
	case !hold && !ack:
		return strict.Errorf("reply", "must be hold or ack, not %q", f.Reply)
	case !knownOrder:
		return strict.Errorf("order", "must be sender, flow or none, not %q", f.Order)
	case hold && f.Order != "" && f.Order.orDefault() != Unordered:
		return strict.Errorf("order", "needs `reply: ack`: a held device sets its own order, by waiting for each answer")
	case f.MaxAttempts < 0:
		return strict.Errorf("max_attempts", "must be 1 or more, not %d", f.MaxAttempts)
	case hold && f.MaxAttempts > 0:
		return strict.Errorf("max_attempts", neverRetried)
	case hold && f.Retry.Statuses != nil:
		return strict.Errorf("retry", neverRetried)
	case hold && f.AckReply != nil:
		return strict.Errorf("ack_reply", "needs `reply: ack`: a held request gets the upstream's answer")
	case ack && f.DropReply != nil:
		return strict.Errorf("drop_reply", "needs `reply: hold`: with ack, the device has had its answer before the drop")
	case f.MaxHold < 0, ack && f.MaxHold > 0:
		return strict.Errorf("max_hold", "must be positive, and needs `reply: hold`")
	case f.ResendPause < 0, ack && f.ResendPause > 0:
		return strict.Errorf("resend_pause", "must be positive, and needs `reply: hold`")
	}
	return nil
}
