package flow

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
)

// ErrPrecondition means that a flow was not changed, because it is not as the caller expected.
var ErrPrecondition = errors.New("it is not as it was when you read it")

// A Precondition is given a flow's [Status.ETag], or "" if there is no such flow, and says whether a change
// may go ahead. Of rival changes that expect one ETag, on any replicas, only one goes ahead.
type Precondition func(etag string) bool

// etagOf names a flow's settings, in the form of an HTTP entity tag.
func etagOf(r record) string {
	data, _ := json.Marshal(r.Flow) // JSON refuses only NaN, which a flow that compiled cannot have.
	sum := sha256.Sum256(append(data, r.Claim...))
	return `"` + hex.EncodeToString(sum[:16]) + `"`
}

// checkPreconditions returns ErrPrecondition unless all the conditions hold for a flow.
func (s *snapshot) checkPreconditions(id string, conditions []Precondition) error {
	var etag string
	if f := s.byID[id]; f != nil {
		etag = f.settings().etag
	}
	for _, holds := range conditions {
		if !holds(etag) {
			return fmt.Errorf("flow %s was not changed: %w", id, ErrPrecondition)
		}
	}
	return nil
}

// claimEdits returns the edits that reserve a flow for a conditional removal. A removal takes two steps, the shelf
// and then the record, and without the claim another replica's conditional change could come between them.
func (s *snapshot) claimEdits(id string, conditions []Precondition) (edits, error) {
	if err := s.checkPreconditions(id, conditions); err != nil {
		return nil, err
	}
	f := s.byID[id]
	if len(conditions) == 0 || f == nil || f.settings().unreadable {
		return nil, nil
	}
	r := f.settings().record
	r.Claim = rand.Text()
	return edits{id: &r}, nil
}
