package flow_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

func writeTable(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestDelayedMessagesWaitInEitherStore(t *testing.T) {
	t.Parallel()
	for name, shelf := range map[string]func(*testing.T) string{
		"folder": func(t *testing.T) string { return t.TempDir() },
		"redis":  func(t *testing.T) string { return redisrig.Start(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := rig.NewUpstream(t)
			p := rig.Open(t, fmt.Sprintf(`upstream: %s
shelf: %s
flows:
  - {id: stored, match: {path: /stored}, reply: ack, strategy: {delay: 400ms}}
  - {id: held, strategy: {delay: {bandwidth: 10B/s}}}`, up.URL, shelf(t)))
			began := time.Now()
			p.Shelve("/stored", "a")
			p.Say(rig.Request("POST /held", "four", "Idempotency-Key: k")).Answer(http.StatusOK)
			for _, m := range up.Await(2) {
				if waited := m.At.Sub(began); waited < 390*time.Millisecond {
					t.Errorf("%q came after %v", m.Body, waited)
				}
			}
			p.Await("stored", rig.Counts{Received: 1, Delivered: 1})
			p.Await("held", rig.Counts{Received: 1, Delivered: 1})
		})
	}
}

func TestAvailabilityGoesByTheDeviceHeaderAndTheJournalTellsOfIt(t *testing.T) {
	t.Parallel()
	up, dir := rig.NewUpstream(t), t.TempDir()
	writeTable(t, dir+"/online.csv", "device,from,until\nsleeper,1h,2h\ngone,-2,-1\n")
	p := rig.Open(t, fmt.Sprintf("upstream: %s\njournal: %[2]s/journal.jsonl\n"+
		"flows: [{id: a, reply: ack, strategy: {availability: %[2]s/online.csv}}]", up.URL, dir))
	for _, device := range []string{"sleeper", "gone", "awake"} {
		p.Say(rig.Request("POST /secret", "secret-"+device, "X-Device-Id: "+device)).Answer(http.StatusAccepted)
	}
	if s := p.Await("a", rig.Counts{Received: 3, Shelved: 1, Delivered: 1, Dropped: 1}); s.Delayed != 1 {
		t.Errorf("the status is %+v", s.Status)
	}
	p.Tell("a", flow.Flush)
	p.Await("a", rig.Counts{Received: 3, Delivered: 2, Dropped: 1})
	p.Stop()

	var fates []string
	_, err := journal.Read(dir+"/journal.jsonl", func(e *journal.Entry) { fates = append(fates, fmt.Sprint(e.Number, e.Fate, e.Status)) })
	text, _ := os.ReadFile(dir + "/journal.jsonl")
	if got := strings.Join(fates, " "); err != nil || got != "1dropped0 2delivered200 0delivered200" ||
		strings.Contains(string(text), "secret") {
		t.Errorf("the journal has %s (error: %v):\n%s", got, err, text)
	}
}

func TestAClosedRoundOutlivesItsTrace(t *testing.T) {
	t.Parallel()
	up, dir := rig.NewUpstream(t), t.TempDir()
	trace := filepath.Join(dir, "trace.csv")
	open := func(table string) *rig.Proxy {
		writeTable(t, trace, table)
		return rig.Open(t, fmt.Sprintf("upstream: %s\nshelf: %s/shelf\n"+
			"flows: [{id: a, reply: ack, round: {messages: 2}, strategy: {trace: %s}}]", up.URL, dir, trace))
	}
	p := open("time\n0\n24h\n")
	p.Shelve("/", "a", "b")
	due := p.Await("a", rig.Counts{Received: 2, Shelved: 1, Delivered: 1}).NextDue
	for _, table := range []string{"time\n0\n1ms\n", "time\n0\n2ms\n", "time\n0\n3ms\n"} {
		p.Stop()
		p = open(table)
		if !p.Status("a").NextDue.Equal(due) {
			t.Fatalf("the round's last message is due at %v, and was at %v", p.Status("a").NextDue, due)
		}
	}

	// Settings that were shown can be put back, though the file has gone.
	shown, err := json.Marshal(p.Status("a").Config)
	if err != nil || os.Remove(trace) != nil {
		t.Fatal(err)
	}
	p.Call("PUT /v1/flows/a", string(shown), http.StatusOK)
	p.Shelve("/", "c", "d")
	p.Await("a", rig.Counts{Received: 4, Shelved: 1, Delivered: 3})
}
