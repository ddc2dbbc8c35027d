package pump_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
)

// A rig is one stream of named messages, its sink, and the dispatcher that gives their verdicts.
type rig struct {
	t      *testing.T
	pump   *pump.Pump
	stream *pump.Stream[string]
	// events has what the sink has been given, and results what the dispatcher has been told.
	events, results []string
	unsendable      string
}

func inRig(t *testing.T, reset bool, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		defer store.Close()
		appender := expect.Must(shelf.NewAppender(t.Context(), expect.Must(store.Shelf(t.Context(), "f")), 1<<30))
		matcher := expect.Must(match.Match{}.Compile())
		matcher.ForMessages(match.WebSocket)
		route := gate.Route{Flow: new(gate.Flow), Appender: appender, MaxHeld: 100}

		r := &rig{t: t}
		r.pump = pump.New(pump.Options{Gate: gate.New(nil), Log: slog.New(slog.DiscardHandler), MaxStream: 1 << 20, MaxBuffered: 1 << 30})
		r.pump.SetRoutes([]*pump.Route{{Rule: pump.Rule{Matcher: matcher, Reset: reset}, Gate: route, MaxHeldBytes: 1 << 30}})
		r.stream = pump.Open[string](r.pump, r)
		test(r)
		if !r.stream.Idle() || r.pump.Counts().Buffered != 0 || route.Flow.Requests() != 0 || route.Flow.Bytes() != 0 {
			t.Errorf("left behind: %+v, and %d held messages", r.pump.Counts(), route.Flow.Requests())
		}
	})
}

func (r *rig) Forward(messages []string) (int, error) {
	for i, m := range messages {
		if m == r.unsendable {
			return i, errors.New("broken")
		}
		r.events = append(r.events, m)
	}
	return len(messages), nil
}

func (r *rig) Discard(m string, _ *pump.Route, cause pump.Cause) {
	r.events = append(r.events, m+map[pump.Cause]string{pump.Dropped: " dropped", pump.Abandoned: " abandoned"}[cause])
}

func (*rig) Present(string) bool { return true }
func (*rig) Resume()             {}

// hold holds messages, whose tickets are numbered from 1.
func (r *rig) hold(messages ...string) {
	for _, m := range messages {
		r.stream.Hold(expect.Must(r.pump.NewMatcher(pump.Origin{Carrier: match.WebSocket}).Match(nil, nil)), m, 10)
	}
	synctest.Wait()
}

func (r *rig) judge(ticket uint64, verdict gate.Verdict) {
	r.pump.Gate.Resolve(ticket, verdict, func(result gate.Result) {
		fate := "abandoned"
		switch {
		case result.Dropped:
			fate = "dropped"
		case result.Error != "":
			fate = "failed"
		case result.Status != 0:
			fate = "delivered"
		}
		r.results = append(r.results, fmt.Sprint(ticket, " ", fate))
	})
	synctest.Wait()
}

func (r *rig) want(got []string, want ...string) {
	r.t.Helper()
	if !slices.Equal(got, want) {
		r.t.Errorf("got %q, want %q", got, want)
	}
}

func TestMessagesLeaveInOrderAndAreReportedAtTheirVerdicts(t *testing.T) {
	inRig(t, false, func(r *rig) {
		r.hold("a", "b", "c")
		r.stream.Pass("d", 10)
		r.judge(3, gate.Forward)
		r.judge(2, gate.Drop)
		r.want(r.results, "3 delivered", "2 dropped")
		r.want(r.events)
		r.judge(1, gate.Forward)
		r.want(r.events, "a", "b dropped", "c", "d")
	})
}

func TestAbandoningSparesWhatHasCountedAsDelivered(t *testing.T) {
	inRig(t, false, func(r *rig) {
		r.hold("a", "b")
		r.judge(2, gate.Forward)
		r.stream.Abandon(nil)
		r.stream.Wait()
		r.judge(1, gate.Forward)
		r.want(r.events, "a abandoned", "b")
		r.want(r.results, "2 delivered", "1 abandoned")
	})
}

func TestNothingIsReleasedBehindADropThatResets(t *testing.T) {
	inRig(t, true, func(r *rig) {
		r.hold("a", "b", "c")
		r.judge(2, gate.Drop)
		r.judge(3, gate.Forward)
		r.judge(1, gate.Forward)
		r.want(r.events, "a", "b dropped", "c abandoned")
		r.want(r.results, "2 dropped", "3 abandoned", "1 delivered")
	})
}

func TestAMessageThatCannotBeSentFailsOrIsCountedAsLost(t *testing.T) {
	inRig(t, false, func(r *rig) {
		r.unsendable = "bad"
		r.hold("bad", "bad", "good")
		r.judge(2, gate.Forward)
		r.judge(3, gate.Forward)
		r.judge(1, gate.Forward)
		r.want(r.events, "good")
		r.want(r.results, "2 delivered", "3 delivered", "1 failed")
		if lost := r.pump.Counts().Lost; lost != 1 {
			r.t.Errorf("%d messages count as lost", lost)
		}
	})
}
