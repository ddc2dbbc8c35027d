package dispatcher

import (
	"encoding/json"

	"github.com/simdc/deviceflow/shelf"
)

// changes collects what the next commit must do to the shelf.
type changes struct {
	// dirty says that a commit is needed, if only to store the state.
	dirty bool
	// moves put messages into the index, give them other times there, or take them out.
	moves []shelf.Move
	// pages has the pages that have lost their last message.
	pages []shelf.Page
	// freedBodies names the large bodies of the messages that are gone for good.
	freedBodies []shelf.Origin
	// freedBytes is the weight of the messages that are gone for good.
	freedBytes int64

	counts uncommitted
	// lastBacklogEnd is the Backlog.End that the last commit stored.
	lastBacklogEnd uint64
}

// uncommitted counts work that the core has done and that no commit has stored yet. [Core.Blocked] stops the core
// from running too far ahead of its commits.
type uncommitted struct {
	// attempts counts the outcomes of stored messages. A crash would repeat these attempts.
	attempts int
	// undelivered is how many of those attempts did not deliver their message.
	undelivered int
	// postponed counts the messages that move to the index without an attempt, and postponedBytes their bodies.
	postponed      int
	postponedBytes int64
	// flushes counts the flushes that must be committed before they can take delayed messages from the index.
	flushes int
}

func (u uncommitted) plus(v uncommitted) uncommitted {
	u.attempts += v.attempts
	u.undelivered += v.undelivered
	u.postponed += v.postponed
	u.postponedBytes += v.postponedBytes
	u.flushes += v.flushes
	return u
}

// addMove adds a move to the next commit. Until then the index must not yield the message from its old entry.
func (c *Core) addMove(m shelf.Move) {
	c.index.claim(m.Message.Number)
	c.changes.moves = append(c.changes.moves, m)
	c.changes.dirty = true
}

// free makes the next commit give back the space of a message that is gone for good.
func (c *Core) free(m *shelf.Message) {
	c.changes.freedBytes += m.Weight()
	if m.Kind == shelf.Large {
		c.changes.freedBodies = append(c.changes.freedBodies, m.Origin)
	}
}

// Dirty reports whether there is anything to commit.
func (c *Core) Dirty() bool { return c.changes.dirty }

// Changes returns all that has changed as a commit, which lacks only its fence. Once the commit is stored,
// call Committed. Other methods may be called in between, but not Changes.
func (c *Core) Changes() (*shelf.Commit, error) {
	s := &c.state
	// Forget the periods whose rounds have all ended.
	oldestRound := s.Backlog.Round
	if len(s.Rounds) > 0 {
		oldestRound = s.Rounds[0].Index
	}
	s.Periods = s.Periods[s.periodIndex(oldestRound):]
	data, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}

	commit := &shelf.Commit{
		Version: c.version + 1,
		State:   data,
		Moves:   c.changes.moves,
		Pages:   c.changes.pages,
		Bodies:  c.changes.freedBodies,
		Freed:   c.changes.freedBytes,
		Floor:   s.Live.next(0),
	}
	c.committing = c.changes.counts
	c.changes = changes{lastBacklogEnd: s.Backlog.End}
	return commit, nil
}

// Committed tells the core that the commit from Changes is stored. That may unblock the core, so call Step next.
func (c *Core) Committed(commit *shelf.Commit) {
	c.version = commit.Version
	c.committing = uncommitted{}
	for _, m := range commit.Moves {
		c.index.moveCommitted(m)
	}
	c.forgetSpilled(commit.Moves)
}
