package dispatcher

import (
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

// Config is the part of a flow's configuration that concerns its dispatcher. It may change while the flow runs.
type Config struct {
	Strategy *strategy.Strategy
	// Round says when a round closes.
	Round strategy.Round
	// Seed decides the strategy's random draws.
	Seed  int64
	Order Order
	// ProfileOf returns the profile of a device, or nil. It may itself be nil.
	ProfileOf func(device []byte) *strategy.Profile

	// MaxRate caps the attempts in a second. Zero means no cap.
	MaxRate float64
	// MaxAttempts is the number of attempts after which a message fails. Zero means no limit.
	MaxAttempts int
	// MaxInFlight is how many jobs may be in flight at once. It must be at least 1.
	MaxInFlight int
	// Repeats is how many messages a crash may cause to be sent twice: those in flight, and those whose
	// outcomes are not yet committed. It must be at least 1.
	Repeats int
	// MaxBytes is the cap on the total [shelf.Message.Weight] of the shelf's messages. Zero means no cap.
	MaxBytes int64

	// NoResends says that devices never resend a dropped message, so the log need not advise giving messages keys.
	NoResends bool
	// AtMostOnce is for a source that stores no messages. Each message then gets one attempt, a failed message
	// is not kept, and sending never waits for a commit.
	AtMostOnce bool
}

// bytesWorthFreeing returns how much weight finished messages may take up on the shelf before a commit is
// hurried to free it. A small shelf gets a small threshold, or it would stay full between commits.
func (c *Config) bytesWorthFreeing() int64 {
	if c.MaxBytes == 0 {
		return shelf.MaxInline
	}
	return min(shelf.MaxInline, c.MaxBytes/16+1)
}
