package visit

import (
	"cmp"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/strategy"
)

// The defaults of a Plan.
const (
	DefaultTimeout     = 30 * time.Second
	DefaultMaxLateness = 100 * time.Millisecond
	// DefaultFlatOutConnections is for a test that has no plan to say how many it needs.
	DefaultFlatOutConnections = 64
)

const (
	// maxConnections stays below the number of local ports that Linux has for one destination.
	maxConnections = 25_000
	maxMessages    = 1e15
)

// A Plan says what to send, and when. Each of its messages is one visit. Errors in it name the field at fault, in the form of a key.
type Plan struct {
	Workload Workload
	// Flow names the test, and seeds its draws together with Seed.
	Flow     string
	Seed     int64
	Strategy *strategy.Strategy
	MaxRate  float64 // visits a second; zero for no cap
	// FlatOut begins a visit whenever one of Connections is free. There are then no planned times to miss.
	FlatOut bool

	// Messages is the size of each round.
	Messages int
	// Over limits the length of a test that has a rate or is FlatOut.
	Over time.Duration
	// Rounds follow each other: each closes as the schedule before it ends. The default is 1.
	Rounds int
	// Devices take turns to visit. The default is the devices that a table lists, or one for each message of a round.
	Devices int

	// Connections limits the requests that are under way at once. The default is as many as the plan needs.
	Connections int
	// Timeout limits each request.
	Timeout time.Duration
	// MaxLateness is how long after its due time a request may leave before the sender counts as held up.
	MaxLateness time.Duration

	// Share is the part of the plan to play. The zero Share is all of it.
	Share Share
	// FirstVisit is added to the numbers that templates see, so that a further run does not repeat the keys of an earlier one.
	FirstVisit uint64
}

// A Share is the visits of the devices whose numbers leave the remainder Index when they are divided by Of.
// They keep the numbers, times and draws that they have in the whole plan.
type Share struct{ Index, Of int }

func (s Share) has(device uint64) bool { return s.Of <= 1 || device%uint64(s.Of) == uint64(s.Index) }

// connectionLimit is how many connections may be open at once. It leaves some files for other uses.
var connectionLimit = sync.OnceValue(func() int { return wire.FileLimit() * 7 / 8 })

// complete checks the plan, and fills in its defaults.
func (p *Plan) complete() error {
	for key, value := range map[string]int64{
		"messages": int64(p.Messages), "over": int64(p.Over), "rounds": int64(p.Rounds), "devices": int64(p.Devices),
		"connections": int64(p.Connections), "timeout": int64(p.Timeout), "max_lateness": int64(p.MaxLateness),
	} {
		if value < 0 {
			return strict.Errorf(key, "cannot be negative")
		}
	}
	limit := connectionLimit()
	switch {
	case p.Connections > limit:
		return strict.Errorf("connections", "the limit on open files allows %d; raise it with ulimit -n", limit)
	case p.FlatOut:
		p.Connections = cmp.Or(p.Connections, DefaultFlatOutConnections)
	case p.Connections == 0:
		p.Connections = min(limit, maxConnections)
	}
	p.Rounds = max(p.Rounds, 1)
	p.Timeout = cmp.Or(p.Timeout, DefaultTimeout)
	p.MaxLateness = cmp.Or(p.MaxLateness, DefaultMaxLateness)

	if err := p.fitMessagesToTime(); err != nil {
		return err
	}
	switch {
	case p.Messages == 0:
		return strict.Errorf("messages", "say how many to send or, with a rate, for how long")
	case p.Rounds > 1 && !p.Strategy.Scheduled():
		return strict.Errorf("rounds", "only points and curves have rounds")
	case p.Messages > maxMessages/p.Rounds:
		return strict.Errorf("messages", "the limit is 10^15 in all")
	}
	return nil
}

// fitMessagesToTime limits Messages to the number that can leave within Over, if that is set.
func (p *Plan) fitMessagesToTime() error {
	if p.Over == 0 {
		return nil
	}
	if p.FlatOut {
		p.Messages = cmp.Or(p.Messages, maxMessages)
		return nil
	}
	if !p.Strategy.Paced() {
		return strict.Errorf("over", "ends a test at a rate; a schedule has a length of its own")
	}
	within := p.Strategy.Within(time.Now(), p.Over, strategy.NewDice(p.Seed, p.Flow))
	if within == 0 {
		return strict.Errorf("over", "the rate sends no message in %v", p.Over)
	}
	if p.Messages == 0 || p.Messages > within {
		p.Messages = within
	}
	return nil
}
