package scenario

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/simdc/deviceflow/internal/distribution"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/template"
)

// A Step is a wait or a request. It is safe for concurrent use.
type Step struct {
	// Wait, in nanoseconds, is nil if the step is a request.
	Wait *distribution.Distribution

	Target *target.Target
	// Label is the index of the step's name.
	Label int
	Retry Retry
	// At is the earliest time for a recorded request, counted from the visit's first.
	At time.Duration
	// RecordedStatus, if it is not zero, is an HTTP status that counts as a success too.
	RecordedStatus int

	scope   template.Scope
	check   *check // may be nil
	keepers []keeper
}

// Scope has the names that the step's templates may use.
func (s *Step) Scope() template.Scope { return s.scope }

// ReadsAnswer reports whether Judge needs the answer's head or body.
func (s *Step) ReadsAnswer() bool {
	return len(s.keepers) > 0 || s.check.uses("json") || s.check.uses("body") || s.check.uses("headers")
}

// Judge decides whether a whole answer is a success. If so, it adds the values that the step keeps to the visit.
func (s *Step) Judge(a *target.Answer, v *template.Visit) (ok bool, reason string) {
	expected := a.Accepted || s.RecordedStatus != 0 && a.HTTP == s.RecordedStatus
	if !expected && !s.check.uses("status") {
		return false, a.Reason
	}
	if s.check == nil && s.keepers == nil {
		return true, ""
	}

	r := reading{answer: a, target: s.Target}
	err := s.check.run(&r, s.scope, v)
	if err == nil {
		err = s.keep(&r, v)
	}
	switch {
	case err == nil:
		return true, ""
	case !expected && a.Reason != "":
		return false, a.Reason
	}
	return false, target.Reason(err.Error())
}

// A reading decodes an answer's body at most once.
type reading struct {
	answer  *target.Answer
	target  *target.Target
	decoded []byte
}

var errTooLarge = fmt.Errorf("the answer is too large to read: the limit is %d MiB", target.MaxAnswer>>20)

// body returns the answer's body: as JSON in gRPC, and unzipped in HTTP.
func (r *reading) body() (_ []byte, err error) {
	switch a := r.answer; {
	case r.decoded != nil:
	case a.TooLarge:
		return nil, errTooLarge
	case r.target.Protocol == target.GRPC:
		r.decoded, err = r.target.Method.AnswerJSON(a.Body)
	case bytes.EqualFold(a.Head.Get("Content-Encoding"), []byte("gzip")):
		r.decoded, err = unzip(a.Body)
	default:
		r.decoded = a.Body
	}
	return r.decoded, err
}

func unzip(zipped []byte) (data []byte, _ error) {
	in, err := gzip.NewReader(bytes.NewReader(zipped))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(in, target.MaxAnswer+1))
	}
	switch {
	case err != nil:
		return nil, errors.New("the answer is not the gzip that it claims to be")
	case len(data) > target.MaxAnswer:
		return nil, errTooLarge
	}
	return data, nil
}
