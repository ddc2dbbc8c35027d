package redis

import (
	"context"

	"github.com/simdc/deviceflow/shelf"
)

// ClaimKey implements [shelf.Keys]. lua/append.lua makes keys live, and changes their owners.
func (s *flowShelf) ClaimKey(ctx context.Context, ticket *shelf.Message, expected shelf.Origin) (shelf.Origin, error) {
	owner, err := s.run(ctx, "claim_key", ticket.Key, ticket.Number, expected.String()).Text()
	if err != nil {
		return shelf.Origin{}, err
	}
	return parseOrigin(owner), nil
}
