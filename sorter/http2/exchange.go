package http2

import (
	"net/http"
	"slices"
	"sync"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/relay"
)

// An exchange is the [relay.Exchanger] of a stream that is no gRPC call.
type exchange struct {
	stream

	// The other fields belong to the request's goroutine.

	// upstream has the upstream's answer, from Send until it has been copied.
	upstream *upstream.Exchange
	// head is the answer's head.
	head h2.Fields
	// loadedBeforeSend is how many bytes of the body the relay had read when it called Send.
	loadedBeforeSend int64
}

func (x *exchange) Wake() {
	x.Lock()
	defer x.Unlock()
	x.advance()
}

// advance moves what it can, and signals the request's goroutines. The caller holds the lock.
func (x *exchange) advance() {
	x.receive()
	if x.err == nil {
		x.sendAnswer()
	}
	x.Signal()
}

// serve is the request's goroutine.
func (x *exchange) serve() {
	defer func() {
		x.Lock()
		defer x.Unlock()
		x.close()
	}()
	defer x.request.ResetOnPanic()
	if !x.readHead(x.bodySize(), false) {
		return
	}
	x.request.Serve()
	if counter := x.request.PassedBytes(); counter != nil {
		counter.Add(x.body.Count() - x.loadedBeforeSend)
	}
}

// bodySize returns the size of the request's body, or wire.Chunked. A trailer can go on in HTTP/1.1 only after chunks.
func (x *exchange) bodySize() int64 {
	x.Lock()
	defer x.Unlock()
	size := x.in.Head.Length()
	switch {
	case x.in.Trailer != nil || x.in.Head.Get("trailer") != "":
		return wire.Chunked
	case x.in.Ended:
		return int64(x.in.Body.Len())
	case size < 0:
		return wire.Chunked
	default:
		return size
	}
}

func (x *exchange) Answer(a relay.Answer) {
	head := answerHead(a.Status)
	for name, value := range a.Fields() {
		head = head.Add(name, value)
	}
	if !wire.AnswerHasBody([]byte(x.h2.Head().Get(":method")), a.Status) {
		a.Body = nil
	}
	x.startAnswer(head, false)
	_ = x.write(a.Body, true, nil) // this fails only if the device has left
}

// startAnswer sets the answer's head, which leaves with the next write.
func (x *exchange) startAnswer(head h2.Fields, patient bool) {
	x.Lock()
	defer x.Unlock()
	x.beginAnswer(patient)
	x.head = slices.DeleteFunc(head, h2.IsConnectionField)
}

// write adds to the answer, and waits until there is room for more. After the last part, it waits until all has been sent.
func (x *exchange) write(part []byte, last bool, trailer h2.Fields) error {
	x.Lock()
	defer x.Unlock()
	if x.err != nil {
		return x.err
	}
	_, _ = x.answer.Body.Write(part)
	x.answer.Head = x.head
	x.answer.Trailer, x.answer.Ended = trailer, last
	x.advance()
	x.Await(h2.NoLimit, func() bool { return x.sentAll || x.err != nil || !last && x.hasRoom() })
	return x.err
}

func (x *exchange) hasRoom() bool {
	if x.down == nil {
		return x.answer.Body.Len() == 0
	}
	return x.answer.Body.Len()+x.down.out.Body.Len() < x.down.window()
}

func (x *exchange) Send(f *relay.Forwarding) (status int, err error) {
	f.Request.Wanted, f.Request.Abort = x.Present, x.abortReads
	x.loadedBeforeSend = x.request.Body.Loaded()
	if x.upstream, err = f.To.Do(&f.Request); err != nil {
		return 0, err
	}
	return x.upstream.Answer.Status, nil
}

// abortReads makes a read of the body that is under way return.
func (x *exchange) abortReads() {
	x.Lock()
	defer x.Unlock()
	x.readsAborted = true
	x.Signal()
}

func (x *exchange) CopyAnswer() error {
	if x.request.Link() != nil && x.request.Shaped() && x.upstream.AwaitUpload() {
		return nil // the download may take long, and must not count as the upstream's time, or keep a place of the dispatcher's
	}
	return x.finishAnswer()
}

func (x *exchange) EndAnswer() {
	if x.upstream != nil {
		_ = x.finishAnswer() // the request's result has been reported
	}
}

// finishAnswer passes on the upstream's answer, and closes the upstream's side.
func (x *exchange) finishAnswer() error {
	from := x.upstream
	x.upstream = nil
	head := answerHead(from.Answer.Status)
	for name, value := range from.Answer.Lines.Fields() {
		head = head.Add(string(name), string(value))
	}
	x.startAnswer(head, !x.request.Shaped())
	if from.Answer.Status == http.StatusSwitchingProtocols || x.copyBody(from.Body) != nil {
		x.Reset() // so that the device does not take part of an answer for all of it
	}
	return from.Close()
}

type copyBuffer [32 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// copyBody passes on the answer's head at once, and its body as it comes.
func (x *exchange) copyBody(body *wire.Body) error {
	if data, arrived := body.Arrived(); arrived {
		return x.write(data, true, nil)
	}
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	err := x.write(nil, false, nil)
	for err == nil && !body.Done() {
		n, _ := body.Read(buffer[:]) // the body keeps its error
		if err = x.write(buffer[:n], body.Done(), h2.FieldsOf(body.Trailer)); err == nil {
			err = body.Err()
		}
	}
	return err
}
