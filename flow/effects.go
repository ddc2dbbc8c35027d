package flow

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/strategy"
)

// Effects say what new settings would do to a flow, if they were put now.
type Effects struct {
	// Keys are the keys of the flow that would change.
	Keys []string `json:"keys"`
	// Waiting says that the change would reach messages that the flow has already.
	Waiting bool `json:"waiting"`
	// Sentences say which messages each part of the change would reach.
	Sentences []string `json:"sentences"`
}

// The keys of a flow, by the messages that a change to them reaches. All others reach only later ones.
var (
	strategyKeys  = []string{"seed", "strategy"}
	roundKeys     = []string{"round"}
	upstreamKeys  = []string{"upstream", "upstream_host", "upstream_tls"}
	immediateKeys = []string{"drop_reply", "limits", "max_attempts", "max_rate", "order", "retry"}
)

// Effects says what [Proxy.Put] would do to the flow that has f's id. It changes nothing.
func (p *Proxy) Effects(ctx context.Context, f Flow) (Effects, error) {
	running, err := p.catalog.snapshot().find(f.ID)
	if err != nil {
		return Effects{}, err
	}
	next, err := p.catalog.compiler().CompileNew(p.withStoredFiles(f))
	if err != nil {
		return Effects{}, &ConfigError{Err: err}
	}
	status, err := p.status(ctx, running, 0)
	if err != nil {
		return Effects{}, err
	}

	c := settingsChange{status: status, from: running.settings().Compiled, to: next}
	c.Keys = changedKeys(status.Config, next.Given)
	c.Sentences = []string{}
	if status.Error != "" {
		c.say(1, "The flow has stopped, so it is not known how many messages the change would reach.")
		return c.Effects, nil
	}
	c.describe()
	return c.Effects, nil
}

// changedKeys returns the sorted keys in which two flows differ.
func changedKeys(a, b Flow) []string {
	before, after := encodeByKey(a), encodeByKey(b)
	all := maps.Clone(before)
	maps.Copy(all, after)
	maps.DeleteFunc(all, func(key string, _ json.RawMessage) bool { return bytes.Equal(before[key], after[key]) })
	return append([]string{}, slices.Sorted(maps.Keys(all))...)
}

func encodeByKey(f Flow) (values map[string]json.RawMessage) {
	data, _ := json.Marshal(f) // JSON refuses only NaN, which a flow that compiled cannot have.
	_ = json.Unmarshal(data, &values)
	return values
}

// A settingsChange works out the Effects of giving a running flow new settings.
type settingsChange struct {
	Effects
	status   Status
	from, to *config.Compiled
}

// say adds a sentence about a part of the change that reaches so many of the flow's messages.
func (c *settingsChange) say(reached uint64, format string, args ...any) {
	c.Waiting = c.Waiting || reached > 0
	c.Sentences = append(c.Sentences, fmt.Sprintf(format, args...))
}

// changed returns those of some keys that change.
func (c *settingsChange) changed(keys []string) []string {
	return slices.DeleteFunc(slices.Clone(c.Keys), func(key string) bool { return !slices.Contains(keys, key) })
}

func (c *settingsChange) describe() {
	if len(c.changed(strategyKeys)) > 0 {
		c.describeStrategy()
	}
	if len(c.changed(roundKeys)) > 0 {
		c.describeRound()
	}
	if c.from.Address != c.to.Address {
		c.describeUpstream()
	} else if len(c.changed(upstreamKeys)) > 0 {
		c.say(0, "Messages go to %s, as they do now.", strings.Join(c.to.Address.URLs(), ", "))
	}
	if keys := c.changed(immediateKeys); len(keys) > 0 {
		c.say(c.status.Shelved, "The change to %s holds at once, also for the %s.",
			english.WordSeries(keys, "and"), countOf(c.status.Shelved, "waiting message"))
	}
	described := slices.Concat(strategyKeys, roundKeys, upstreamKeys, immediateKeys)
	if keys := slices.DeleteFunc(slices.Clone(c.Keys), func(key string) bool { return slices.Contains(described, key) }); len(keys) > 0 {
		c.say(0, "The change to %s holds only for what comes later.", english.WordSeries(keys, "and"))
	}
	if c.status.Draining {
		c.say(0, "The flow takes requests again.")
	}
}

// describeStrategy follows the rule of [dispatcher.Core.Configure].
func (c *settingsChange) describeStrategy() {
	s, next := c.status, c.to.Dispatch.Strategy
	reached := s.Unscheduled
	if c.from.Dispatch.Strategy.Paced() && next.Paced() {
		reached = s.Shelved - min(s.Shelved, s.Delayed+s.Queued+s.Retrying)
	}
	if reached == 0 {
		c.say(0, "The new strategy holds for the messages that come later.")
	} else {
		c.say(reached, "The new strategy takes over %s%s.", countOf(reached, "waiting message"), c.describeDrops(reached))
	}
	if others := s.Shelved - min(s.Shelved, reached); others > 0 {
		c.say(0, "The old strategy stays for the %s that it has scheduled already.", countOf(others, "message"))
	}
}

// describeDrops ends a sentence with how many of n messages the new strategy would drop.
func (c *settingsChange) describeDrops(n uint64) string {
	next := c.to.Dispatch.Strategy
	if !next.Drops() {
		return ""
	}
	dropped := next.Plan(int(n), time.Now(), 0, strategy.NewDice(c.to.Dispatch.Seed, c.to.ID)).Dropped
	return fmt.Sprintf(", and would drop about %s of them", humanize.Comma(int64(dropped)))
}

func (c *settingsChange) describeRound() {
	open, rule := c.status.RoundMessages, c.to.Round
	switch {
	case rule.Messages > 0 && open >= uint64(rule.Messages):
		c.say(open, "The open round has %s, so it closes at once.", countOf(open, "message"))
	case rule == strategy.Round{}:
		c.say(0, "The open round no longer closes by itself.")
	default:
		c.say(c.status.Unscheduled, "The open round, which has %s, will close %s.", countOf(open, "message"), rule.Describe())
	}
}

func (c *settingsChange) describeUpstream() {
	s := c.status
	to := strings.Join(c.to.Address.URLs(), ", ")
	if c.from.Each == config.EachMessage {
		c.say(0, "New connections go to %s. Those that are open keep their upstream, and so do their messages.", to)
		return
	}
	if s.Shelved == 0 {
		c.say(0, "Messages go to %s from now on.", to)
	} else {
		c.say(s.Shelved, "The %s will go to %s, whether their rounds have closed or not.", countOf(s.Shelved, "waiting message"), to)
	}
	if s.Shelved > 0 && c.from.Address.GRPC() != c.to.Address.GRPC() {
		c.say(s.Shelved, "They will fail, because that upstream does not speak their protocol.")
	}
	if s.FailedKept > 0 {
		c.say(0, "A failed message that is sent again goes there too.")
	}
}

// countOf words a number of things, as in "1,200 messages".
func countOf(n uint64, thing string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), thing, "")
}
