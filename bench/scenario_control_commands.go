//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

// timeCommands times the commands that need no server.
func (t *timingTable) timeCommands() {
	dir, err := t.folder(nil)
	t.keepFirst(err)
	if t.err != nil {
		return
	}
	defer discard(dir)
	count := func(usual int) string { return strconv.Itoa(t.size(usual)) }
	results := filepath.Join(dir, "results.jsonl")
	curves := filepath.Join(dir, "curves.json")
	traced := filepath.Join(dir, "traced.json")
	t.keepFirst(writeJournal(results, t.size(100_000)))
	t.keepFirst(writeFlows(curves, dayLongFlows(t.size(1000), t.size(1000))...))
	f, err := t.tracedFlow(dir)
	t.keepFirst(err)
	t.keepFirst(writeFlows(traced, f))

	for _, name := range []string{"version", "--help", "presets", "web"} {
		t.command("`"+name+"`", name)
	}
	day := []string{
		"plan", "--curve", "sin(t) + 1", "--domain", "0,6*pi", "--over", "24h",
		"--dropout", "0.1", "--messages", count(1_000_000),
	}
	t.command("`plan`: 1,000,000 messages along a day's curve", day...)
	t.command("`plan`: the same at random, with a delay, as a PNG",
		append(day, "--spacing", "poisson", "--delay", "2s", "--out", dir+"/plan.png")...)
	t.command("`plan`: a trace of 300,000 events, with 10 windows for each of 10,000 devices", "plan", traced)
	t.command("`serve --check`: 1,000 flows, each with a curve of its own", "serve", "--check", "-c", curves)
	load := []string{"load", "http://" + t.sink, "--max-lateness", "1h"}
	t.command("`load`: 10,000 requests with `printf` in their bodies",
		append(load, "--rate", "max", "--messages", count(10_000), "--data", `{"id": "{{.UUID}}", "loss": {{printf "%.3f" .Float}}}`)...)
	t.command("`load`: 100,000 messages that wait 0.5 s together (tenfold: 5 s), of which 3% are sent",
		append(load, "--delay", count(500)+"ms", "--dropout", "0.97", "--connections", "256",
			"--messages", strconv.Itoa(max(t.size(100_000), 1000)))...)
	t.command("`report`: 100,000 lines of JSON, as a page", "report", results, "--out", dir+"/report.html")
	t.command("`demo`: 10,000 devices, over 0.1 s", "demo", "--over", "100ms", "--devices", count(10_000))
}

// dayLongFlows returns n flows, which have the given number of different curves between them.
func dayLongFlows(n, curves int) []flow.Flow {
	flows := make([]flow.Flow, n)
	for i := range flows {
		c := paperCurves[i%curves%len(paperCurves)]
		c.to += float64(i%curves) / 1e4
		flows[i] = shelving(fmt.Sprint("day-", i))
		flows[i].Strategy = c.spec(nil, 24*time.Hour)
	}
	return flows
}

func writeFlows(path string, flows ...flow.Flow) error {
	text, err := json.Marshal(flow.Config{Upstream: flow.URLs{"http://127.0.0.1:9"}, Flows: flows})
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

// tracedFlow writes a trace and a table of availability into dir, and returns a flow that follows them.
func (t *timingTable) tracedFlow(dir string) (flow.Flow, error) {
	random := rand.New(rand.NewPCG(1, 1))
	trace := []byte("time\n")
	online := []byte("device,from,until\n")
	at := 0.0
	for range t.size(300_000) {
		at += random.ExpFloat64() / 35
		trace = fmt.Appendf(trace, "%.6f\n", at)
	}
	for i := range 10 * t.size(10_000) {
		from := i%10*8000 + random.IntN(4000)
		online = fmt.Appendf(online, "phone-%d,%d,%d\n", i/10, from, from+1+random.IntN(3000))
	}
	f := shelving("traced")
	f.Strategy = strategy.Spec{
		Trace:        &strategy.Trace{File: strategy.File{Path: dir + "/trace.csv"}},
		Availability: &strategy.Availability{File: strategy.File{Path: dir + "/online.csv"}},
	}
	if err := os.WriteFile(f.Strategy.Trace.Path, trace, 0o600); err != nil {
		return f, err
	}
	return f, os.WriteFile(f.Strategy.Availability.Path, online, 0o600)
}

func writeJournal(path string, lines int) error {
	w, err := journal.Create(path)
	if err != nil {
		return err
	}
	start := time.Now()
	for i := range lines {
		due := start.Add(time.Duration(i) * time.Millisecond)
		w.Write(&journal.Entry{
			Format: 1, Flow: "updates", Number: uint64(i), Round: 1, Attempts: 1, Fate: "delivered", Status: 200,
			Received: start, Due: due, Sent: due.Add(rand.N(time.Millisecond)), Done: due.Add(time.Millisecond + rand.N(time.Second)),
		})
	}
	return w.Close()
}
