package pump

import "github.com/simdc/deviceflow/sorter/match"

// A Rule says which messages a flow takes, and what a drop does to their stream.
type Rule struct {
	Matcher *match.Matcher
	// Key and Device may be nil. A message that names no device has the sender of its stream.
	Key, Device *match.Locator
	// Reset makes a drop break the stream off. Otherwise the device is to believe that it was heard.
	Reset bool
	// Substitute is the payload that a [Feeder] forwards in place of a dropped message, unless it is nil.
	Substitute []byte
	// Parts names the Socket.IO events that belong to the taken event before them. The last one completes it.
	Parts []string
}
