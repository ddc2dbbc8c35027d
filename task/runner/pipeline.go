package runner

import (
	"context"
	"net/url"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/agenda"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/strategy"
)

// A pipeline is all that lies between the devices and the cloud: the task's flow, with its shelf and its clock.
// The real clock has a [realPipeline], and the virtual clock a [virtualPipeline]. Both keep the run's ledger up to date.
type pipeline interface {
	now() time.Time
	// start has a batch played, and each of its messages sent at its time. Unless rounds overlap, it may let time pass.
	start(ctx context.Context, b batch) error
	// closeRound and flush are the flow's commands of the same names.
	closeRound(ctx context.Context) error
	flush(ctx context.Context) error
	status(ctx context.Context) (dispatcher.Status, error)
	// describeFailure says why a message failed. Call it only if the status counts a failed message.
	describeFailure(ctx context.Context) error
	// wait lets time pass, but not beyond until on the task's clock, and not far beyond the next model or the ledger's
	// next news. The caller says how long it has waited so far.
	wait(ctx context.Context, until, waited time.Duration) error
	// turnOf returns the turn of the message that the built-in cloud is taking, or nil if that is a repeat.
	turnOf(aggregator.Receipt) *turn
	// stop ends the play of devices that are still computing.
	stop()
}

// play plays a batch, and passes each device's message to send. A device that fails counts as lost at the time that
// lostAt gives, and as having reported.
func (r *Runner) play(ctx context.Context, b batch, lostAt func(*turn) time.Duration, send func(*turn, *fleet.Message) error) error {
	played := fleet.Batch{Round: b.round, Model: b.model, Devices: b.devices}
	return r.fleet.Play(ctx, played, func(i int, m *fleet.Message, failure error) error {
		t := b.turns[i]
		r.progress.played(t, failure != nil)
		if failure != nil {
			defer r.ledger.reported(b.round, 1)
			return r.ledger.failed(t, lostAt(t), i, failure)
		}
		if r.options.Unkeyed {
			m.Key = ""
		}
		r.scorer.observe(m)
		return send(t, m)
	})
}

// uploadTime returns how long a device's link takes to carry its update.
func (r *Runner) uploadTime(t *turn, m *fleet.Message) time.Duration {
	if r.data.Profiles == nil {
		return 0
	}
	return r.data.Profiles.Of(t.ID(r.data.Grades)).Upload(updateSize(m))
}

// updateSize returns the bytes that a device sends, to the proxy and to shared storage.
func updateSize(m *fleet.Message) int64 { return m.Size() + m.Result }

// received tells the ledger that the built-in cloud has taken a message.
func (r *Runner) received(receipt aggregator.Receipt) {
	t := r.pipeline.turnOf(receipt)
	if t != nil && r.ledger.received(t, receipt) && receipt.Round == 1 {
		r.result.Arrivals = append(r.result.Arrivals, r.pipeline.now())
	}
}

// isOnline is the [fleet.Schedule] of the strategy's availability.
func (r *Runner) isOnline(id string, at time.Duration) (bool, time.Duration) {
	online, changes := r.strategy.Online([]byte(fleet.EscapeDeviceID(id)), r.data.Profiles.Of(id).Row, r.began.Add(at))
	if changes.IsZero() {
		return online, agenda.Never
	}
	if next := changes.Sub(r.began); next > at {
		return online, next
	}
	return online, at + time.Second // Daylight saving has put the wall clock back.
}

// flowProfile returns a device's profile as the flow should see it: without the compute time, which has already passed.
func (r *Runner) flowProfile(device []byte) *strategy.Profile {
	if r.data.Profiles == nil {
		return nil
	}
	id, _ := url.QueryUnescape(string(device)) // The encoder has escaped it.
	row := r.data.Profiles.Of(id).Row
	if row == nil {
		return nil
	}
	return &strategy.Profile{Device: row.Device, Name: row.Name, Dropout: row.Dropout}
}
