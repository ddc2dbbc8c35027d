package dispatcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

// stateFormat 2 added rates and delays, and 3 the senders' queues. Earlier formats are read as they are.
const stateFormat = 3

// state is what a dispatcher stores with each commit. It names no message as in flight: whatever
// is live and due is sent, so after a crash those messages are simply due again.
type state struct {
	Format int `json:"format"`

	Live    ranges           `json:"live"` // numbers that are in the log, or yet to come
	Backlog strategy.Backlog `json:"backlog"`
	Closing strategy.Round   `json:"closing,omitzero"` // the open round's rule
	Marks   []mark           `json:"marks,omitempty"`
	Rounds  []*round         `json:"rounds,omitempty"` // with live messages or still open; ascending
	Rules   []*rule          `json:"rules"`            // of those rounds; the last is in force

	Paused            time.Time `json:"paused,omitzero"`
	Flushed           time.Time `json:"flushed,omitzero"`
	FlushUpTo         uint64    `json:"flush_up_to,omitempty"`
	FlushedSincePause bool      `json:"flushed_since_pause,omitempty"`
	Sweeping          bool      `json:"sweeping,omitempty"` // the index may have delayed messages that were flushed

	Fates     tally  `json:"fates"`
	Deferred  uint64 `json:"deferred"`             // messages in the index that will fall due
	Delayed   uint64 `json:"delayed,omitempty"`    // deferred messages that wait out a delay before they first leave
	Queued    uint64 `json:"queued,omitempty"`     // deferred messages that wait for their sender before they first leave
	Heads     uint64 `json:"heads,omitempty"`      // deferred messages that hold back their sender's later ones
	Kept      uint64 `json:"kept"`                 // failed messages in the index
	KeptBytes int64  `json:"kept_bytes,omitempty"` // their weight, less that of any which failed under format 1 or 2

	Answers answerCounts `json:"answers,omitzero"`
}

// A tally counts outcomes by Fate. Its count of Shelved is that of attempts which led to a retry.
type tally [Abandoned + 1]uint64

// A rule is a strategy and seed, in force from one round on.
type rule struct {
	Since int             `json:"since"`
	Seed  int64           `json:"seed"`
	Spec  json.RawMessage `json:"strategy"`
	Began time.Time       `json:"began,omitzero"` // its first cut, plus the pauses since
	Pace  strategy.Pace   `json:"pace,omitempty"`

	strategy *strategy.Strategy
}

// origin returns when the rule's t is 0.
func (r *rule) origin() time.Time { return r.strategy.Origin(r.Began) }

// paceFrom keeps a rate from making up for the time before now.
func (r *rule) paceFrom(now time.Time) {
	if r.strategy.Paced() && !r.Began.IsZero() {
		r.Pace = r.strategy.Open(r.Pace, r.origin(), now)
	}
}

// restore reads the state of the last commit. The strategy given is one that need not be compiled again.
func (c *Core) restore(data []byte, known *strategy.Strategy, fill func(*strategy.File) error) (err error) {
	c.state = state{Format: stateFormat, Live: allNumbers()}
	if data == nil {
		return nil
	}
	if err := json.Unmarshal(data, &c.state); err != nil {
		return err
	}
	if c.state.Format < 1 || c.state.Format > stateFormat {
		return fmt.Errorf("it has format %d, and this version reads up to %d", c.state.Format, stateFormat)
	}
	if !c.state.sound() {
		return errors.New("it is damaged")
	}
	c.state.Format = stateFormat
	for _, r := range c.state.Rules {
		r.strategy = known
		if string(r.Spec) == string(specOf(known)) {
			continue
		}
		var spec strategy.Spec
		if err := json.Unmarshal(r.Spec, &spec); err != nil {
			return err
		}
		if spec, err = spec.WithFiles(fill); err != nil {
			return err
		}
		if r.strategy, err = strategy.Compile(spec, math.MaxInt32); err != nil {
			return err
		}
	}
	for _, r := range c.state.Rounds {
		c.plan(r)
		r.next, r.left = r.First, c.state.Live.count(r.First, r.End)
	}
	c.requeue()
	return nil
}

func specOf(s *strategy.Strategy) json.RawMessage {
	data, _ := json.Marshal(s.Spec()) // a spec that compiled has no NaN, the only thing JSON refuses
	return data
}

// ruleOf returns the index of the rule under which a round was or will be cut.
func (s *state) ruleOf(round int) int {
	i := len(s.Rules) - 1
	for s.Rules[i].Since > round {
		i--
	}
	return i
}

// changes is what has happened since the last commit.
type changes struct {
	dirty    bool
	moves    []shelf.Move
	pages    map[uint64]shelf.Page // that a message has left, by End
	bodies   []shelf.Origin
	freed    int64
	unstored unstored
	seen     uint64 // Backlog.End at the last commit
}

// unstored counts attempts whose outcomes wait for a commit. A delivery gives up its slot at once, so
// that a slow sync does not stall a schedule. A message that is to be moved keeps its slot, because
// it stays in memory and makes the commit larger.
type unstored struct {
	all, moved int
	// These are no attempts, but must also be stored before more can be done.
	delayed, flushes int
	delayedBytes     int64
}

func (u unstored) plus(v unstored) unstored {
	return unstored{u.all + v.all, u.moved + v.moved, u.delayed + v.delayed, u.flushes + v.flushes, u.delayedBytes + v.delayedBytes}
}

// Dirty reports whether there is anything to commit.
func (c *Core) Dirty() bool { return c.changes.dirty }

// Changes returns all that has changed as a commit, which lacks only its fence. Once that is stored,
// call Committed. Other methods may be called in between, but not Changes.
func (c *Core) Changes() (*shelf.Commit, error) {
	s := &c.state
	oldest := s.Backlog.Round
	if len(s.Rounds) > 0 {
		oldest = s.Rounds[0].Index
	}
	s.Rules = s.Rules[s.ruleOf(oldest):]
	data, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}

	commit := &shelf.Commit{
		Version: c.version + 1,
		State:   data,
		Moves:   c.changes.moves,
		Bodies:  c.changes.bodies,
		Freed:   c.changes.freed,
		Floor:   s.Live.next(0),
		Pages: slices.DeleteFunc(slices.Collect(maps.Values(c.changes.pages)), func(p shelf.Page) bool {
			return s.Live.next(p.First) < p.End
		}),
	}
	clear(c.changes.pages)
	c.committing = c.changes.unstored
	c.changes = changes{pages: c.changes.pages, seen: s.Backlog.End}
	return commit, nil
}

// Committed says that the commit from Changes is stored. That frees slots, so call Step.
func (c *Core) Committed(commit *shelf.Commit) {
	c.version, c.committing = commit.Version, unstored{}
	for _, m := range commit.Moves {
		c.index.moved(m)
	}
	c.forgetSpilled(commit.Moves)
}
