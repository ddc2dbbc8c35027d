package relay

import (
	"errors"
	"io"

	"github.com/simdc/deviceflow/shelf"
)

// acknowledge shelves the request, and answers once it is safe.
func (r *Request) acknowledge(route *Route) {
	// The answer may copy fields of the body, so it is made before the body goes to the shelf.
	answer := r.acknowledgement(route.AckReply)
	err := r.Body.Err()
	if r.Body.Size() <= shelf.MaxInline { // an unknown size is negative
		err = r.Body.LoadInline()
	}
	if err == nil {
		err = r.shelve(route)
	}
	switch {
	case errors.Is(err, shelf.ErrFull):
		r.Refuse(r.flowFull(route, "shelved_bytes"))
	case err != nil:
		r.Refuse(r.intakeFailure(err))
	default:
		r.answer(answer)
	}
}

// shelve stores the request's message durably.
func (r *Request) shelve(route *Route) error {
	m := r.message
	m.Head = r.Lines
	m.Size = max(r.Body.Size(), 0)
	if data, ok := r.Body.Inline(); ok {
		m.Body = data
		_, err := route.Appender.Append(&m)
		return err
	}

	others := route.State.uploading.Add(1) - 1
	defer route.State.uploading.Add(-1)
	release, err := r.relay.Files.Take(others)
	if err != nil {
		return err
	}
	defer release()
	m.Kind = shelf.Large
	return route.Appender.AppendLarge(&m, continueReader{body: r.Body.Reader(), device: r.device})
}

// A continueReader asks the device for the body only when the body is read. So a body that cannot fit is never sent.
type continueReader struct {
	body   io.Reader
	device Device
}

func (c continueReader) Read(p []byte) (int, error) {
	c.device.SendContinue()
	return c.body.Read(p)
}
