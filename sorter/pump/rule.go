package pump

import "github.com/simdc/deviceflow/sorter/match"

// A Rule says which messages a flow takes, and what a drop does to their stream.
type Rule struct {
	Matcher *match.Matcher
	// Key and Device may be nil. A message that names no device has the sender of its stream.
	Key, Device *match.Locator
	// Reset makes a drop break the stream off. Otherwise the device is to believe that it was heard.
	Reset bool
}
