package flow

import (
	"crypto/rand"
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
	data, _ := json.Marshal(r.Flow) // a flow that compiled has no NaN, the only thing JSON refuses
	return `"` + digestOf(append(data, r.Claim...))[:32] + `"`
}

func (c *catalog) meets(id string, conditions []Precondition) error {
	var etag string
	if f := c.byID[id]; f != nil {
		etag = f.settings.Load().etag
	}
	for _, holds := range conditions {
		if !holds(etag) {
			return fmt.Errorf("flow %s was not changed: %w", id, ErrPrecondition)
		}
	}
	return nil
}

// claimEdits returns the edits that reserve a flow for a conditional removal, which takes two steps.
func (c *catalog) claimEdits(id string, conditions []Precondition) (edits, error) {
	f := c.byID[id]
	if err := c.meets(id, conditions); err != nil || len(conditions) == 0 || f == nil || f.settings.Load().unreadable {
		return nil, err
	}
	r := f.settings.Load().record
	r.Claim = rand.Text()
	return edits{id: &r}, nil
}
