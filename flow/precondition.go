package flow

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ErrPrecondition means that a flow was not changed, because it is not as the caller expected.
var ErrPrecondition = errors.New("it is not as it was when you read it")

// A Precondition is given a flow's [Status.ETag], or "" if there is no such flow, and says whether a change
// may go ahead. No other change through this proxy comes between the two.
type Precondition func(etag string) bool

// etagOf names a flow's settings, in the form of an HTTP entity tag.
func etagOf(f Flow) string {
	data, _ := json.Marshal(f) // a flow that compiled has no NaN, the only thing JSON refuses
	return `"` + digestOf(data)[:32] + `"`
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
