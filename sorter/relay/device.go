package relay

// A Device is the other end of a request: an HTTP/1.1 connection, an HTTP/2 stream, or a gRPC call. A protocol's
// adapter implements it. The relay decides what happens to the request, and the Device only reads and writes.
//
// Every request ends in one of three ways: with Answer, with Reset, or with CopyAnswer and then EndAnswer.
type Device interface {
	// Present reports at once whether the device may still be waiting. While the request is held, the gate calls it from
	// another goroutine. It is never called at the same time as another method.
	Present() bool
	// ConfirmPresent is like Present, but may take a round trip to make sure.
	ConfirmPresent() bool
	// SendContinue asks for the body, if the device waits to be asked.
	SendContinue()
	// BodyErr returns what went wrong in reading the body from the device, if anything did.
	BodyErr() error

	// Answer writes an answer of the proxy's own.
	Answer(Answer)
	// Reset breaks off the request, so that the device sees an error. It need not return.
	Reset()

	// Send sends the request on in the upstream's protocol. It returns when the upstream has answered, with the status
	// of that answer. It writes none of the answer to the device.
	Send(*Forwarding) (status int, err error)
	// CopyAnswer follows a successful Send. It passes the answer to the device, and returns as soon as the upstream has
	// no more to do with the request. The code is the name of the answer's gRPC code, if it has one. An error means that
	// the upstream did not get the whole request.
	CopyAnswer() (code string, err error)
	// EndAnswer does what CopyAnswer has left, such as writing a short answer or breaking off a partial one.
	// It need not return.
	EndAnswer()
}
