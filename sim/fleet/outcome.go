package fleet

import (
	"errors"
	"slices"

	"github.com/simdc/deviceflow/internal/child"
)

// maxFailuresKept bounds the failures of a round that are described, and not only counted.
const maxFailuresKept = 10

// An Outcome is what a round's devices did.
type Outcome struct {
	// Devices is how many devices were selected.
	Devices int `json:"devices"`
	Failed  int `json:"failed"`
	// Failures describes the failed devices that come first in the planned order.
	Failures []Failure `json:"failures,omitempty"`
}

// A Failure says why a device sent nothing.
type Failure struct {
	Device string `json:"device"`
	Error  string `json:"error"`
	Stderr string `json:"stderr,omitempty"` // the end of its program's error output

	position int
}

// AddFailure counts the failure of a device that has a position in the planned order.
func (o *Outcome) AddFailure(device string, cause error, position int) {
	failure := Failure{Device: device, Error: cause.Error(), position: position}
	if e, ok := errors.AsType[*child.Error](cause); ok {
		failure.Stderr = e.Stderr
	}
	at, _ := slices.BinarySearchFunc(o.Failures, position, func(f Failure, position int) int { return f.position - position })
	kept := slices.Insert(o.Failures, at, failure)
	o.Failures = kept[:min(len(kept), maxFailuresKept)]
	o.Failed++
}
