package queue

import (
	"encoding/json"
	"errors"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/task/runner"
)

// A task's process calls its server with net/rpc, over its standard input and output. The server's side is
// [supervisor]. Both are the same build, so the protocol has no version. net/rpc needs its types to be exported.

// None is the argument or the reply of a call that has none.
type None struct{}

// ViaJSON sends a value as JSON. Results need that, because gob would turn a pointer to zero, such as a loss of 0,
// and an empty list into nil.
type ViaJSON[T any] struct{ Value T }

// GobEncode implements [encoding/gob.GobEncoder].
func (v ViaJSON[T]) GobEncode() ([]byte, error) { return json.Marshal(v.Value) }

// GobDecode implements [encoding/gob.GobDecoder].
func (v *ViaJSON[T]) GobDecode(data []byte) error { return json.Unmarshal(data, &v.Value) }

// An Assignment is the work of a task's process. Most of its fields are those of a [Job].
type Assignment struct {
	Source  Source
	RunID   string
	Granted alloc.Amounts
	From    ViaJSON[Checkpoint]
	Scratch string

	// AllocateOnly makes the process split the devices, and play no round.
	AllocateOnly bool
	// MemoryLimit is in bytes. The server kills a process that uses more.
	MemoryLimit int64
	// Phones is nil if the server has no phones.
	Phones *phones.Config
}

// A Completion says how the work ended.
type Completion struct {
	// Allocation answers an assignment with AllocateOnly.
	Allocation ViaJSON[*runner.Allocation]
	// Result answers any other assignment. It may come together with an error.
	Result ViaJSON[*runner.Result]

	Error string
	// Location is set if the error lies in the task file.
	Location *ErrorLocation
}

// An ErrorLocation has the parts of a [strict.Error].
type ErrorLocation struct {
	File, Path, Cause string
	Line              int
}

// A Reservation is the answer to a request for a phone.
type Reservation struct {
	Phone phones.Phone
	Found bool
}

// A PhoneRelease ends a reservation.
type PhoneRelease struct{ ID, Fault string }

// A PhoneSample is a reading of a phone that is measured.
type PhoneSample struct {
	Subject meter.Subject
	Sample  meter.Sample
}

// setError records the error that the work ended with, which may be nil.
func (c *Completion) setError(err error) {
	if err == nil {
		return
	}
	c.Error = err.Error()
	if located, ok := errors.AsType[*strict.Error](err); ok {
		c.Location = &ErrorLocation{File: located.File, Path: located.Path, Cause: located.Err.Error(), Line: located.Line}
	}
}

// err rebuilds the error that the work ended with, or returns nil.
func (c *Completion) err() error {
	if at := c.Location; at != nil {
		return locatedError{c.Error, &strict.Error{File: at.File, Line: at.Line, Path: at.Path, Err: errors.New(at.Cause)}}
	}
	if c.Error != "" {
		return errors.New(c.Error)
	}
	return nil
}

// A locatedError has the whole text of an error, and wraps the error's location in the task file.
type locatedError struct {
	text     string
	location *strict.Error
}

func (e locatedError) Error() string { return e.text }
func (e locatedError) Unwrap() error { return e.location }
