package gate

import (
	"errors"
	"time"
)

// ErrStopped means that the gate takes no more requests.
var ErrStopped = errors.New("the gate has stopped")

// A Verdict is what is to happen to a held request. The numbers travel between replicas, and must not change.
type Verdict uint8

// These verdicts come through [Gate.Resolve].
const (
	// Forward sends the request to the upstream.
	Forward Verdict = 0
	// Drop loses the request on purpose.
	Drop Verdict = 1
	// Supersede ends a request because a retry has taken its place.
	Supersede Verdict = 2
	// Ready reaches no waiter. It asks whether a verdict can follow now, and [Result.Away] has the answer.
	Ready Verdict = 3
)

// These verdicts come from the gate itself.
const (
	// Rejected ends a request because its device has left, or its flow or the gate is stopping.
	Rejected Verdict = 4
	// HoldExpired ends a request that has been held for [Route.MaxHold].
	HoldExpired Verdict = 5
)

// A Result is what came of a verdict. If it has no Status and no Error, and is not Dropped, the device had left.
// Its JSON travels between replicas.
type Result struct {
	// Away answers Ready. It says that the request's hold has expired, and that its retry is still expected.
	Away    bool `json:"away,omitempty"`
	Dropped bool `json:"dropped,omitempty"`
	// Status is the upstream's status, if it answered.
	Status int `json:"status,omitempty"`
	// Code is the name of the upstream's gRPC code, if it gave one.
	Code string `json:"code,omitempty"`
	// Error says why the upstream did not answer, or did not get the whole request.
	Error string `json:"error,omitempty"`
	// Latency is the time from forwarding until this result.
	Latency time.Duration `json:"latency,omitempty"`
}
