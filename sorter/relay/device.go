package relay

import (
	"sync/atomic"
	"time"
)

// A Device is the other end of a request. A protocol's adapter implements it, as an [Exchanger] or as a [Call]. The relay
// decides what happens to the request, and the Device only reads and writes.
//
// Every request ends in one of three ways: with Answer, with Reset, or with the upstream's answer.
type Device interface {
	// Present reports at once whether the device may still be waiting. While the request is held, the gate calls it from
	// another goroutine.
	Present() bool
	// ConfirmPresent is like Present, but may take a round trip to make sure.
	ConfirmPresent() bool
	// SendContinue asks for the body, if the device waits to be asked.
	SendContinue()
	// BodyErr returns what went wrong in reading the body from the device, if anything did.
	BodyErr() error

	// Answer writes an answer of the proxy's own.
	Answer(Answer)
	// Reset breaks off the request, so that the device sees an error.
	Reset()
}

// An Exchanger is the device of a plain request, which has a goroutine that runs [Request.Serve].
// Its Present is never called at the same time as another method.
type Exchanger interface {
	Device
	// Send sends the request on. It returns when the upstream has answered, with the status of that answer.
	// It writes none of the answer to the device.
	Send(*Forwarding) (status int, err error)
	// CopyAnswer follows a successful Send. It passes the answer to the device, and returns as soon as the upstream has
	// no more to do with the request. An error means that the upstream did not get the whole request.
	CopyAnswer() error
	// EndAnswer does what CopyAnswer has left, such as writing a short answer or breaking off a partial one.
	EndAnswer()
}

// A Call is the device of a gRPC call, which begins with [Request.Start] and has no goroutine. Its body may be a stream with no
// end in sight. Only AwaitBody, AwaitSpeaker and the reading of the body may block.
type Call interface {
	Device
	// AwaitBody waits up to limit until a read of the body would not block. It returns how many bytes can then be read at
	// once, which is zero at the end of the body and after an error.
	AwaitBody(limit time.Duration) (available int64, arrived bool)
	// AwaitSpeaker sends the call's head on, and waits until the device or the upstream sends more. It reports whether the
	// upstream was first. If so, Forward goes on with that call. Otherwise it has been cancelled.
	AwaitSpeaker(*Forwarding) (serverFirst bool)
	// CountTowards makes the bytes that have arrived and are unread count towards total, until the call is forwarded or ends.
	// It reports whether they fit under limit. If later ones do not, the call ends itself with [Request.Overflow].
	CountTowards(total *atomic.Int64, limit int64) (fits bool)
	// Forward joins the call to the upstream. It is followed by one call of [Request.Answered] or [Request.Unanswered].
	// What the relay has loaded of the body goes first, and stays in the request's Body.
	Forward(*Forwarding)
}
