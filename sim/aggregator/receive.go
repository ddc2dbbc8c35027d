package aggregator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/tensor"
)

// MaxInMemory is the size, in bytes, above which a message of tensors is kept in a file.
const MaxInMemory = tensor.MinSpare

// ErrMalformed means that a message will never be taken. After other errors it may be sent again.
var ErrMalformed = errors.New("refused")

// errTooLarge is wrapped by the error for a message that is larger than any that fits the model.
var errTooLarge = errors.New("the message is too large")

func malformed(err error) error { return fmt.Errorf("%w: %w", ErrMalformed, err) }

// A reception is one message on its way in.
type reception struct {
	*Aggregator
	message *Message
	// finite says that the sender, which is in this process, has seen that all values are finite.
	finite bool
	// cleanups end the reception.
	cleanups []func()
}

// Receive takes one message. It keeps no reference to body.
func (a *Aggregator) Receive(ctx context.Context, body []byte) (Verdict, error) {
	return a.receive(ctx, func(r *reception) error { return r.decode(body) })
}

// ReceiveFrom takes one message from a stream, whose size may be negative if it is unknown.
func (a *Aggregator) ReceiveFrom(ctx context.Context, body io.Reader, size int64) (Verdict, error) {
	return a.receive(ctx, func(r *reception) error { return r.read(body, size) })
}

// ReceiveChecked takes a message of tensors that has passed [tensor.Reader.Check], and so reads its values only once.
func (a *Aggregator) ReceiveChecked(ctx context.Context, body io.ReaderAt, size int64) (Verdict, error) {
	return a.receive(ctx, func(r *reception) error {
		r.finite = true
		return r.decodeTensors(body, size)
	})
}

func (a *Aggregator) receive(ctx context.Context, decode func(*reception) error) (verdict Verdict, err error) {
	r := a.receptions.Get().(*reception)
	defer r.end()
	err = decode(r)
	if err == nil && r.message.Reference != "" {
		err = r.follow(ctx)
	}
	if err == nil {
		err = r.check()
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		verdict, err = a.take(r.message)
	}
	if errors.Is(err, ErrMalformed) {
		a.counts.Refused++
	}
	return verdict, err
}

func (r *reception) end() {
	for _, cleanup := range r.cleanups {
		cleanup()
	}
	r.cleanups, r.finite = nil, false
	r.message.Data, r.message.Tensors = nil, nil // They may refer to the body.
	r.receptions.Put(r)
}

func (r *reception) decode(body []byte) error {
	if err := r.message.Decode(body); err != nil {
		return malformed(err)
	}
	return nil
}

func (r *reception) decodeTensors(body io.ReaderAt, size int64) error {
	if err := r.message.decodeTensors(body, size); err != nil {
		return malformed(err)
	}
	return nil
}

// read decodes a stream. Large tensors wait in a file, because none may count before the last has been checked.
func (r *reception) read(body io.Reader, size int64) error {
	limit := MaxMessage + r.layout.Bytes()
	tooLarge := malformed(fmt.Errorf("%w: it may have at most %d bytes", errTooLarge, limit))
	if size > limit {
		return tooLarge
	}
	limited := &io.LimitedReader{R: body, N: limit + 1}
	if r.layout == nil || size >= 0 && size <= MaxInMemory {
		data, err := io.ReadAll(limited)
		switch {
		case err != nil:
			return err
		case limited.N == 0:
			return tooLarge
		}
		return r.decode(data)
	}
	if file, ok := body.(*os.File); ok && size >= 0 {
		return r.decodeTensors(file, size)
	}

	file, err := os.Create(r.options.Files.NewPath())
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() {
		_ = file.Close()           // Nothing in it is needed any more.
		_ = os.Remove(file.Name()) // It goes with the folder at the latest.
	})
	size, err = tensor.CopyChunks(file, limited)
	switch {
	case err != nil:
		return err
	case limited.N == 0:
		return tooLarge
	}
	return r.decodeTensors(file, size)
}

// follow replaces a notice with the message that it refers to.
func (r *reception) follow(ctx context.Context) error {
	storage, name := r.options.Storage, r.message.Reference
	if storage == nil {
		return malformed(errors.New("this is a notice, and the aggregator was given no storage"))
	}
	object, size, err := storage.Open(ctx, name)
	if errors.Is(err, blob.ErrNoObject) {
		return malformed(err)
	}
	if err != nil {
		return err // the storage may answer next time
	}
	r.cleanups = append(r.cleanups, func() {
		_ = object.Close() // It was only read.
		if r.options.DeleteRead {
			_ = storage.Delete(ctx, name) // It goes with the storage at the latest.
		}
	})
	if err := r.read(object, size); err != nil {
		return err
	}
	if r.message.Reference != "" {
		return malformed(errors.New("the notice refers to another notice"))
	}
	return nil
}

// check says why the message does not fit the model.
func (r *reception) check() (err error) {
	switch m := r.message; {
	case m.Device == "":
		err = errors.New("device is missing")
	case r.layout == nil && m.Tensors != nil:
		err = errors.New("the message has tensors, and the model is a list of weights")
	case r.layout == nil:
		err = m.Check(r.size)
	case m.Tensors == nil:
		err = errors.New("the model is tensors, so the message must be a safetensors file")
	case r.finite:
		_, err = m.Tensors.Layout.Match(r.layout)
	default:
		err = m.CheckTensors(r.layout)
	}
	if err != nil {
		return malformed(err)
	}
	return nil
}
