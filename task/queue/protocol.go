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

// An Assignment is the work of a task's process.
type Assignment struct {
	Source       Source
	AllocateOnly bool // it splits the devices, and plays no round
	RunID        string
	Granted      alloc.Amounts
	From         ViaJSON[Checkpoint]
	Scratch      string
	MemoryLimit  int64          // in bytes; the server kills a process that uses more
	Phones       *phones.Config // nil if the server has no phones
}

// A Completion is how the work ended.
type Completion struct {
	Allocation ViaJSON[*runner.Allocation] // This answers an assignment with AllocateOnly.
	Result     ViaJSON[*runner.Result]     // A result may come together with an error.
	Error      string
	Place      *ErrorPlace // nil unless the error lies in the task file
}

// An ErrorPlace is the parts of a [strict.Error].
type ErrorPlace struct {
	File, Path, Cause string
	Line              int
}

// A Loan is the answer to a call for a phone.
type Loan struct {
	Phone phones.Phone
	Found bool
}

// A PhoneReturn ends a loan.
type PhoneReturn struct{ ID, Fault string }

// A PhoneSample is a reading of a phone that is measured.
type PhoneSample struct {
	Subject meter.Subject
	Sample  meter.Sample
}

// setError records the error that the work ended with, which may be nil.
func (c *Completion) setError(err error) {
	if err != nil {
		c.Error = err.Error()
	}
	if placed, ok := errors.AsType[*strict.Error](err); ok {
		c.Place = &ErrorPlace{File: placed.File, Path: placed.Path, Cause: placed.Err.Error(), Line: placed.Line}
	}
}

// err rebuilds the error that the work ended with, or returns nil.
func (c *Completion) err() error {
	switch p := c.Place; {
	case p != nil:
		return placedError{c.Error, &strict.Error{File: p.File, Line: p.Line, Path: p.Path, Err: errors.New(p.Cause)}}
	case c.Error != "":
		return errors.New(c.Error)
	}
	return nil
}

// A placedError has the whole text of an error, and wraps its place in the task file.
type placedError struct {
	text  string
	place *strict.Error
}

func (e placedError) Error() string { return e.text }
func (e placedError) Unwrap() error { return e.place }
