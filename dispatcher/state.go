package dispatcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

// stateFormat is the version of the stored state. Format 2 added rates and delays, format 3 the senders' queues,
// and format 4 the options of traces. Earlier formats are read as they are.
const stateFormat = 4

// traceOptionsFormat is the first format whose traces are read as they are today.
const traceOptionsFormat = 4

// state is what each commit stores, as JSON. Its size does not grow with the number of messages.
//
// The state does not say which messages are in flight. A message stays in the log or the index until its outcome
// is committed, so after a crash the messages that were in flight are simply due again.
type state struct {
	Format int `json:"format"`

	// Live has the numbers of the messages that are still in the log, and all numbers that are yet to be given out.
	Live ranges `json:"live"`
	// Backlog is the open round, as the cutter sees it.
	Backlog strategy.Backlog `json:"backlog"`
	// CloseRule says when the open round closes. It is stored so that a restart can tell whether it has changed.
	CloseRule strategy.Round `json:"closing,omitzero"`
	// CloseRequests are the closes and flushes that have yet to take effect, oldest first.
	CloseRequests []closeRequest `json:"marks,omitempty"`
	// Rounds are the rounds that have begun to release messages and have not ended, oldest first.
	Rounds []*round `json:"rounds,omitempty"`
	// Periods are the strategies of those rounds, oldest first. The last period is in force for new rounds.
	Periods []*period `json:"rules"`

	// PausedAt is zero unless the flow is paused.
	PausedAt time.Time `json:"paused,omitzero"`
	// FlushedAt is the time of the last flush, which applies to the messages numbered below FlushUpTo.
	FlushedAt time.Time `json:"flushed,omitzero"`
	FlushUpTo uint64    `json:"flush_up_to,omitempty"`
	// FlushedSincePause says that the last flush came after the last pause, and so overrides it.
	FlushedSincePause bool `json:"flushed_since_pause,omitempty"`
	// FlushingIndex says that the index may still have delayed messages to which the last flush applies.
	FlushingIndex bool `json:"sweeping,omitempty"`

	Fates fateCounts `json:"fates"`
	// Deferred counts the messages in the index that will be sent, which is all but the failed ones.
	Deferred uint64 `json:"deferred"`
	// Delayed counts the deferred messages that wait out a delay before their first attempt.
	Delayed uint64 `json:"delayed,omitempty"`
	// Queued counts the deferred messages that wait in a sender's queue before their first attempt.
	Queued uint64 `json:"queued,omitempty"`
	// Heads counts the deferred messages that hold back their sender's later messages.
	Heads uint64 `json:"heads,omitempty"`
	// Kept counts the failed messages in the index.
	Kept uint64 `json:"kept"`
	// KeptBytes is the weight of the kept messages. It leaves out any that failed under format 1 or 2.
	KeptBytes int64 `json:"kept_bytes,omitempty"`

	Answers answerCounts `json:"answers,omitzero"`
}

// fateCounts counts messages by their Fate. Under Retry it counts attempts, so a message may be there many times.
type fateCounts [Abandoned + 1]uint64

func (s *state) paused() bool { return !s.PausedAt.IsZero() }

// restore sets the core's state from data, which the last commit stored, or which is nil for a new flow.
// The arguments current and fill are for [period.compile].
func (c *Core) restore(data []byte, current *strategy.Strategy, fill func(*strategy.File) error) error {
	s := &c.state
	*s = state{Format: stateFormat, Live: allNumbers()}
	if data == nil {
		return nil
	}
	if err := json.Unmarshal(data, s); err != nil {
		return err
	}
	if s.Format < 1 || s.Format > stateFormat {
		return fmt.Errorf("it has format %d, and this version reads up to %d", s.Format, stateFormat)
	}
	if !s.valid() {
		return errors.New("it is damaged")
	}
	for _, p := range s.Periods {
		if s.Format < traceOptionsFormat {
			p.keepTraceReadings()
		}
		if err := p.compile(current, fill); err != nil {
			return err
		}
	}
	s.Format = stateFormat
	for _, r := range s.Rounds {
		c.buildSchedule(r)
		r.next = r.First
		r.live = s.Live.count(r.First, r.End)
	}
	c.rebuildDueRounds()
	return nil
}
