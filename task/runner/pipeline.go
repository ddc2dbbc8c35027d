package runner

import (
	"context"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/sim/fleet"
)

// A pipeline is all that lies between the devices and the cloud: the task's flow, with its shelf and its clock.
// The real clock has a [realPipeline], and the virtual clock a [virtualPipeline].
type pipeline interface {
	now() time.Time
	// carry calls produce, and returns once every message that produce has sent is on the shelf.
	carry(ctx context.Context, produce producer) error
	// closeRound and flush are the flow's commands of the same names.
	closeRound(ctx context.Context) error
	flush(ctx context.Context) error
	status(ctx context.Context) (dispatcher.Status, error)
	// describeFailure says why a message failed. Call it only if the status counts a failed message.
	describeFailure(ctx context.Context) error
	// wait lets time pass, but not far beyond the next model. The caller says how long it has waited so far.
	wait(ctx context.Context, waited time.Duration) error
}

// A producer plays devices, and calls send with the message of each.
type producer = func(ctx context.Context, send func(*fleet.Message) error) error
