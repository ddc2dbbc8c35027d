package main_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestAFailedWriteIsNeverAcknowledged(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := rig.Start(t, rig.Command{
		File: "upstream: " + up.URL + "\nflows: [{id: f, reply: ack, strategy: {batches: [1000], max_wait: 1h}}]",
	})
	// From now on, the system refuses each write past the first 512 KiB of a file.
	expect.Must(0, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 512 << 10, Max: 512 << 10}, nil))

	acknowledged, refused := map[string]bool{}, 0
	for _, name := range rig.Numbered("m", 100) {
		body := name + strings.Repeat("x", 10_000)
		device := p.Device()
		answer, err := device.RoundTrip(rig.Request("POST /", body))
		switch {
		case err == nil && answer.Status == http.StatusAccepted:
			acknowledged[body] = true
		case err == nil && answer.Status == http.StatusServiceUnavailable:
			refused++
		default:
			t.Fatalf("%s got %+v (error: %v), want 202 or 503", name, answer, err)
		}
		device.Close()
	}
	if len(acknowledged) == 0 || refused == 0 {
		t.Fatalf("%d were acknowledged and %d refused, want some of each", len(acknowledged), refused)
	}
	p.Call("GET /readyz", "", http.StatusServiceUnavailable)
	p.Say(rig.Request("GET /", "")).Answer(http.StatusOK)
	p.Signal(syscall.SIGTERM)
	p.Wait()

	p = rig.Start(t, p.Command)
	p.Tell("f", flow.Flush)
	p.AwaitSettled("f")
	for _, m := range up.Received() {
		delete(acknowledged, m.Body)
	}
	if len(acknowledged) > 0 {
		t.Errorf("%d acknowledged messages were lost", len(acknowledged))
	}
}
