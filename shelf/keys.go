package shelf

import "context"

// Keys are the part of a Shelf that lets a device's retry replace its held request, without losing its turn.
//
// Appending a ticket that has a key makes that key live, and the ticket its owner. A later ticket with a live key
// is not appended. It becomes the key's owner instead, and so the earlier ticket in the log stands for it.
// See [Draft] and [Receipt].
type Keys interface {
	// ClaimKey returns the present owner of the key of a ticket from the log. If that owner is the expected one, the key
	// stops being live, so that no retry can take it over any more. For a key that is not live, ClaimKey returns expected.
	ClaimKey(ctx context.Context, ticket *Message, expected Origin) (Origin, error)
}
