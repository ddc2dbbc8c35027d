package dispatcher_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
)

func TestDelayedMessagesLeaveOnTimeOnTheVirtualClockAndShareCommits(t *testing.T) {
	const messages = 1000
	ctx, start := t.Context(), time.Unix(1_800_000_000, 0)
	now := start
	s := expect.Must(memory.NewWithClock(func() time.Time { return now }).Shelf(ctx, "flow"))
	page := shelf.Draft{Count: messages}
	for range messages {
		page.Data = new(shelf.Message).Encode(page.Data)
	}
	expect.Must(s.Append(ctx, &shelf.Batch{Drafts: []shelf.Draft{page}}))

	options := dispatcher.Options{Flow: "flow", Source: s, Log: slog.New(slog.DiscardHandler)}
	core := expect.Must(dispatcher.NewCore(ctx, options, configure("strategy: {rate: 100, delay: 1s}"), now))
	var sent []time.Time
	virtual := expect.Must(dispatcher.NewVirtual(ctx, core, s, func(job *dispatcher.Job) dispatcher.Outcome {
		if !job.Due.Equal(now) {
			t.Errorf("message %d was due at %v, and left at %v", job.Message.Number, job.Due.Sub(start), now.Sub(start))
		}
		sent = append(sent, now)
		return dispatcher.Outcome{Fate: dispatcher.Delivered}
	}))
	for !now.IsZero() {
		now = expect.Must(virtual.RunDue(ctx, now))
	}

	if len(sent) != messages {
		t.Fatalf("%d messages left, of %d", len(sent), messages)
	}
	// A commit is needed once in each delay of a second, and the messages take ten seconds.
	if _, commits, err := s.State(ctx); err != nil || commits > 12 {
		t.Errorf("there were %d commits (error: %v)", commits, err)
	}
}
