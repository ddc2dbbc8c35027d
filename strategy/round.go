package strategy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
)

// Round says when a round closes: at the first of the conditions that are set. Any round can also
// be closed through the control API.
type Round struct {
	Messages int      `json:"messages,omitempty"` // it holds exactly this many
	Idle     Duration `json:"idle,omitempty"`     // no message has come for this long
	Timeout  Duration `json:"timeout,omitempty"`  // this long after its first message
	Manual   bool     `json:"manual,omitempty"`   // only through the API
}

// ErrNoRound means that a strategy needs rounds and was not told when they close.
var ErrNoRound = errors.New("points, curves and `per: device-round` need rounds, so say when one closes")

// Check reports whether r makes sense, and is enough for s.
func (r Round) Check(s *Strategy) error {
	switch {
	case r.Messages < 0:
		return strict.Errorf("messages", "must be 1 or more, not %d", r.Messages)
	case r.Idle < 0:
		return strict.Errorf("idle", "must be positive, not %v", r.Idle)
	case r.Timeout < 0:
		return strict.Errorf("timeout", "must be positive, not %v", r.Timeout)
	case r.Manual && r != Round{Manual: true}:
		return strict.Errorf("manual", "means that only the API closes a round; leave it out, and the API can still close one early")
	case s.Paced() && !r.Manual && s.drawsPer(PerDeviceRound):
		return strict.Errorf("manual", "`per: device-round` needs rounds, and a rate has only those "+
			"that the API closes; set this, or use `per: device` or `per: message`")
	case s.Paced() && !r.Manual && r != Round{}:
		return errors.New("a rate lets messages go as they come, so it has no rounds; leave this out")
	case r == Round{} && (s.Scheduled() || s.drawsPer(PerDeviceRound)):
		return fmt.Errorf("%w: add `round: {messages: 1000}`, `{idle: 10s}`, `{timeout: 1m}` or `{manual: true}`", ErrNoRound)
	}
	return nil
}

// Describe says in a phrase when a round closes.
func (r Round) Describe() string {
	var when []string
	if r.Messages > 0 {
		when = append(when, fmt.Sprintf("at %d messages", r.Messages))
	}
	if r.Idle > 0 {
		when = append(when, fmt.Sprintf("after %v without a message", r.Idle))
	}
	if r.Timeout > 0 {
		when = append(when, fmt.Sprintf("%v after its first message", r.Timeout))
	}
	if len(when) == 0 {
		return "only through the control API"
	}
	return strings.Join(when, ", or ")
}
