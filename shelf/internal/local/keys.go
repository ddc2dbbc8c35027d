package local

import (
	"context"

	"github.com/simdc/deviceflow/shelf"
)

// A keyOwner is the ticket that has a live key now. See [shelf.Keys].
type keyOwner struct {
	// number is where the key's first ticket stands in the log. A retry that takes the key over keeps this number.
	number uint64
	ticket shelf.Origin
}

// ownerOf returns the owner of a key, if the key is live. The argument pending has the changes of an append that is
// not yet written, which come first. The caller holds appendMu.
func (s *flowShelf) ownerOf(key string, pending map[string]keyOwner) (owner keyOwner, live bool) {
	owner, live = pending[key]
	if !live {
		owner, live = s.keyOwners[key]
	}
	return owner, live
}

// ClaimKey implements [shelf.Keys].
func (s *flowShelf) ClaimKey(_ context.Context, ticket *shelf.Message, expected shelf.Origin) (shelf.Origin, error) {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	owner, live := s.keyOwners[string(ticket.Key)]
	// A key with another number has been claimed before, and now belongs to a new request.
	if !live || owner.number != ticket.Number {
		return expected, nil
	}
	if owner.ticket == expected {
		delete(s.keyOwners, string(ticket.Key))
	}
	return owner.ticket, nil
}
