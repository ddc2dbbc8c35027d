package demo_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/server/demo"
	"github.com/simdc/deviceflow/strategy"
)

func options(over time.Duration) demo.Options {
	curve := strategy.Curve{F: "t", Domain: []strategy.Bound{"0", "1"}, Over: strategy.Duration(over)}
	return demo.Options{
		Flow:     flow.Flow{ID: "demo", Strategy: strategy.Spec{Curves: []strategy.Curve{curve}, Dropout: strategy.Lose(0.25)}},
		Devices:  200,
		Progress: func(string, int) {},
	}
}

// leavesNoFiles checks at the end of the test that the temporary folder is empty.
func leavesNoFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
			t.Errorf("the demo left %v behind (error: %v)", left, err)
		}
	})
}

func TestTheServiceReceivesWhatWasPlanned(t *testing.T) {
	leavesNoFiles(t)
	result, err := demo.Run(t.Context(), options(200*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	planned, received := 0, 0
	for _, p := range result.Points {
		planned += p.Planned
		received += p.Received
		if received > planned {
			t.Errorf("by %v s, %d had arrived and only %d were due", p.At+result.Step, received, planned)
		}
	}
	if received != planned || result.Received != planned || result.Dropped != 200-planned || result.Dropped == 0 {
		t.Errorf("%d were planned and %d drawn as received, in %+v", planned, received, result)
	}
}

func TestInterruptedDemoStops(t *testing.T) {
	leavesNoFiles(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	o := options(time.Hour)
	o.Progress = func(_ string, done int) {
		if done == o.Devices {
			interrupt()
		}
	}
	if _, err := demo.Run(ctx, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

func TestDevicesCountTheirAnswers(t *testing.T) {
	l := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	cloud := demo.StartCloud(l)
	devices := demo.Devices{URL: "http://" + l.Addr().String(), Count: 30, Connections: 4}
	answers, err := devices.Report(t.Context())
	cloud.Close()
	if err != nil || len(answers) != 1 || answers[http.StatusOK] != 30 || cloud.Received() != 30 {
		t.Errorf("the devices got %v (%v), and the cloud %d", answers, err, cloud.Received())
	}
	if _, err := devices.Report(t.Context()); err == nil || !strings.Contains(err.Error(), "30 of 30 devices got no answer") {
		t.Errorf("with the cloud gone, got %v", err)
	}
}
