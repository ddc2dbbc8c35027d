package load_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load"
	"github.com/simdc/deviceflow/sim/load/results"
	"github.com/simdc/deviceflow/sim/load/visit"
	"github.com/simdc/deviceflow/strategy"
)

func TestMain(m *testing.M) { rig.Main(m) }

// newTest returns a test of n messages that cannot miss its plan, however busy the machine is.
func newTest(t *testing.T, url, rule string, n int) load.Test {
	t.Helper()
	var spec strategy.Spec
	if _, err := strict.Decode("", []byte(rule), &spec); err != nil {
		t.Fatal(err)
	}
	spec, _ = spec.WithFiles(func(f *strategy.File) error {
		f.Data = []byte("device,from,until\na&b=c d,0,60\nlate,0.3,60\ngone,-2,-1\n")
		return nil
	})
	s, err := strategy.Compile(spec, 0)
	if err != nil {
		t.Fatal(err)
	}
	workload := visit.Workload{Request: visit.Request{URL: url}}
	return load.Test{Plan: visit.Plan{Workload: workload, Flow: "test", Seed: 1, Strategy: s, Messages: n, MaxLateness: time.Hour}}
}

func run(t *testing.T, test load.Test) *results.Summary {
	t.Helper()
	s, err := test.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func verdict(s *results.Summary) string { return strings.Join(s.Remarks(), "\n") }

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// heard returns the requests as sorted lines of target, X-Note and body.
func heard(up *rig.Upstream) (lines []string) {
	for _, m := range up.Received() {
		lines = append(lines, strings.Join([]string{strings.Fields(m.Head)[1], m.Header.Get("X-Note"), m.Body}, " "))
	}
	slices.Sort(lines)
	return lines
}

func TestTemplatesGiveEachMessageItsOwnRequest(t *testing.T) {
	t.Parallel()
	requests := func(seed int64) []string {
		up := rig.NewUpstream(t)
		test := newTest(t, up.URL+"/{{.Seq}}?d={{.Device}}", `points: [{at: 10ms, send: 100%}]`, 3)
		test.Rounds, test.Devices, test.Seed = 2, 2, seed
		test.Workload.Request.Headers, test.Workload.Request.Body = []string{"X-Note: round-{{.Round}}"}, []byte("{{.UUID}}")
		if s := run(t, test); s.OK != 6 || len(s.Failures) > 0 {
			t.Fatalf("the summary is %+v", s)
		}
		return heard(up)
	}
	first, bodies := requests(1), map[string]bool{}
	for i, line := range first {
		body, ok := strings.CutPrefix(line, fmt.Sprintf("/%d?d=%d round-%d ", i, i%2, i/3+1))
		if !ok || len(body) != 36 || bodies[body] {
			t.Errorf("request %d is %q", i, line)
		}
		bodies[body] = true
	}
	if !slices.Equal(first, requests(1)) || slices.Equal(first, requests(2)) {
		t.Error("the random values do not follow the seed")
	}
}

func TestDevicesOfAnAvailabilityKeepTheirNamesAndWindows(t *testing.T) {
	t.Parallel()
	up, began := rig.NewUpstream(t), time.Now()
	test := newTest(t, up.URL+"/?d={{.Device}}", `availability: a.csv`, 3)
	test.Workload.Request.Body = []byte("{{json .Device}}")
	s := run(t, test)
	if want := []string{`/?d=a%26b%3Dc%20d  "a\u0026b=c d"`, `/?d=late  "late"`}; !slices.Equal(heard(up), want) || s.Dropped != 1 {
		t.Errorf("the service heard %q, and %d were dropped", heard(up), s.Dropped)
	}
	if took := time.Since(began); took < 300*time.Millisecond {
		t.Errorf("the late device sent after %v", took)
	}
}

func TestEveryKindOfStrategySendsAllItsMessages(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string]int{
		`{batches: [7, 3]}`:                                           300,
		`{rate: 3000, spacing: poisson}`:                              300,
		`{delay: {uniform: {min: 0s, max: 400ms}}}`:                   300,
		`{curves: [{f: t, domain: [0, 1], over: 50ms, discard: 20}]}`: 280,
		`{points: [{at: 0s, send: 40}], leftover: next}`:              40,
		`{points: [{at: 0s, send: 40}], leftover: drop}`:              40,
	} {
		up := rig.NewUpstream(t)
		if s := run(t, newTest(t, up.URL, rule, 300)); s.OK != want || s.Sent+s.Dropped != s.Planned || len(up.Received()) != want {
			t.Errorf("%s: the service heard %d, and the summary is %+v", rule, len(up.Received()), s)
		}
	}
}

// stalling returns a service that answers nothing for a second, from its tenth request on.
func stalling(t *testing.T) string {
	var gate sync.RWMutex
	var requests atomic.Int64
	return serve(t, func(http.ResponseWriter, *http.Request) {
		if requests.Add(1) == 10 {
			gate.Lock()
			time.AfterFunc(time.Second, gate.Unlock)
		}
		gate.RLock()
		defer gate.RUnlock()
	})
}

// Half of the messages are due during the stall, and wait from a second down to nothing. A sender that
// waited for each answer before timing the next would show one slow request.
func TestAStallOfASecondShowsInThePercentiles(t *testing.T) {
	t.Parallel()
	for name, connections := range map[string]int{"as needed": 0, "one": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test := newTest(t, stalling(t), `rate: 100`, 200)
			test.Connections = connections
			if connections == 1 {
				test.MaxLateness = 500 * time.Millisecond
			}
			s := run(t, test)
			if s.OK != 200 || s.Max < 999 || s.P99 < 950 || s.P90 < 750 {
				t.Errorf("the summary is %+v", s)
			}
			if missed := strings.Contains(verdict(s), "The plan was missed"); missed != (connections == 1) || missed == (s.AtFault == "") {
				t.Errorf("the verdict is %q, with %q at fault", verdict(s), s.AtFault)
			}
		})
	}
}

func TestAPlanThatNoMachineCouldKeepIsTheSendersFault(t *testing.T) {
	t.Parallel()
	test := newTest(t, rig.NewUpstream(t).URL, `rate: 1e9`, 50)
	test.MaxLateness = time.Nanosecond
	if s := run(t, test); s.AtFault != "sender" || !strings.Contains(verdict(s), "The sender was at fault") {
		t.Errorf("the verdict is %q", verdict(s))
	}
}

func TestErrorsAreCountedByKind(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/0":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/1":
			<-r.Context().Done()
		case "/2": // an answer that never ends
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, "x")
				w.(http.Flusher).Flush()
				time.Sleep(10 * time.Millisecond)
			}
		case "/3":
			w.Header().Set("Content-Length", "10")
		}
	})
	test := newTest(t, url+"/{{.Seq}}", `batches: 1`, 5)
	test.Timeout, test.Expect = 2*time.Second, []string{"ok == 1", "error_rate < 0.5"}
	s := run(t, test)
	var kinds []string
	for _, kind := range s.ErrorKinds {
		kinds = append(kinds, fmt.Sprint(kind.Count, " ", kind.Kind))
	}
	if !slices.Equal(kinds, []string{"2 time-out", "1 HTTP 503", "1 connection closed"}) ||
		!strings.HasPrefix(verdict(s), "The plan was met.") ||
		!slices.Equal(s.Failures, []string{"error_rate < 0.5 is false: error_rate is 0.8."}) {
		t.Errorf("the errors are %+v, and the verdict is %q", s.ErrorKinds, verdict(s))
	}
}

func TestUnaryCalls(t *testing.T) {
	t.Parallel()
	server := grpcrig.NewServer(t, nil)
	server.Handle(func(c *grpcrig.Call) error {
		if c.Get("x-seq") == "0" {
			return status.Error(codes.NotFound, "no")
		}
		return grpcrig.Echo(c)
	})
	test := newTest(t, server.URL+"/fl.Fleet/Push", `rate: 1000`, 3)
	test.Workload.Request.Raw = true
	test.Workload.Request.Body, test.Workload.Request.Headers = []byte("{{.Seq}}"), []string{"X-Seq: {{.Seq}}"}
	if s := run(t, test); s.OK != 2 || s.Statuses["OK"] != 2 || s.ErrorKinds[0].Kind != "gRPC NOT_FOUND" ||
		s.ErrorKinds[0].Example != "no" {
		t.Errorf("the summary is %+v", s)
	}
	server.Want("", "{{.Seq}}", "{{.Seq}}")
}

func TestALargeBodyArrivesWhole(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	test := newTest(t, up.URL, `batches: 1`, 4)
	test.FlatOut, test.Connections, test.Workload.Request.BodySize = true, 2, 3<<20
	run(t, test)
	for _, m := range up.Await(4) {
		if len(m.Body) != 3<<20 || !strings.HasPrefix(m.Head, "POST / ") {
			t.Errorf("%s came with %d bytes", m.Head, len(m.Body))
		}
	}
}

func TestAnInterruptedTestStillSumsUp(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/2" {
			interrupt()
			<-r.Context().Done()
		}
	})
	test := newTest(t, url+"/{{.Seq}}", `points: [{at: 0s, send: 3}, {at: 1h, send: 7}]`, 10)
	test.Connections = 1
	s, err := test.Run(ctx)
	if err != nil || s.OK != 2 || s.Errors != 0 || s.Unanswered != 1 ||
		!strings.Contains(verdict(s), "stopped early, after 3 of 10 requests") {
		t.Errorf("the summary is %+v (error: %v)", s, err)
	}
}

func TestHostileTextStaysTextInThePageAndTheCSV(t *testing.T) {
	t.Parallel()
	const hostile = `=HYPERLINK("x")<script>alert(1)</script>`
	test := newTest(t, rig.Script(t, func(c *rig.Conn) {
		_, _ = c.ReadMessage()
		time.Sleep(50 * time.Millisecond) // a latency that the results must keep
		_ = c.Send(hostile + "\r\n\r\n")
	}), `batches: 1`, 2)
	test.Flow, test.Results = hostile, filepath.Join(t.TempDir(), "results.csv")
	first := run(t, test)
	again, err := results.Read("", test.Results)
	// The file has the wall clock's times, and the test went by the monotonic one.
	if err != nil || again.Errors != 2 || math.Abs(again.ErrorLatency.P99-first.ErrorLatency.P99) > 20+first.ErrorLatency.P99/100 {
		t.Fatalf("the results sum up to %+v (error: %v), and the test to %+v", again, err, first)
	}
	table, _ := os.ReadFile(test.Results)
	rig.Contains(t, string(table), `,"'=HYPERLINK(""x"")<script>`)

	again.Title, again.ErrorKinds[0].Example = hostile, hostile
	var page strings.Builder
	if err := again.Report().WriteHTML(&page); err != nil || strings.Contains(page.String(), "<script") ||
		strings.Count(page.String(), "&lt;script&gt;") != 3 {
		t.Errorf("the page is %s (error: %v)", &page, err)
	}
}

func TestARateThatDriesUpEndsTheTest(t *testing.T) {
	t.Parallel()
	s := run(t, newTest(t, rig.NewUpstream(t).URL, `{rate: "t < 0.105 ? 100 : 0", delay: 300ms}`, 50))
	if want := "The plan was missed: the rate stays at zero after 11 of 50 requests."; s.OK != 11 || verdict(s) != want {
		t.Errorf("the summary is %+v", s)
	}
}

func TestRoundsFarOffCloseOnTime(t *testing.T) {
	t.Parallel()
	test := newTest(t, rig.NewUpstream(t).URL, `points: [{at: 600ms, send: 100%}]`, 1)
	test.Rounds, test.Results = 4, filepath.Join(t.TempDir(), "results.jsonl")
	run(t, test)
	var closes []time.Time
	_, err := journal.Read(test.Results, func(e *journal.Entry) { closes = append(closes, e.Due) })
	slices.SortFunc(closes, time.Time.Compare)
	if err != nil || len(closes) != 4 || closes[3].Sub(closes[0]) != 1800*time.Millisecond {
		t.Errorf("the rounds were due at %v (error: %v)", closes, err)
	}
}

func TestASteadyPlanIsDrawnLevel(t *testing.T) {
	t.Parallel()
	test := newTest(t, rig.NewUpstream(t).URL, `curves: [{f: "1", over: 1s}]`, 200)
	planned := run(t, test).Traffic().Series[1]
	if slices.Min(planned.Y) != 200 || slices.Max(planned.Y) != 200 {
		t.Errorf("%s is %v", planned.Name, planned.Y)
	}
}

func TestAHashInATemplateBeginsNoFragment(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	run(t, newTest(t, up.URL+`/?tag={{.Pick "#go"}}#top`, `batches: 1`, 1))
	if got := heard(up); !slices.Equal(got, []string{"/?tag=%23go  "}) {
		t.Errorf("the service heard %q", got)
	}
}

func TestABurstGetsAsManyConnectionsAsTheServiceKeepsWaiting(t *testing.T) {
	t.Parallel()
	const n = 200
	var come sync.WaitGroup
	come.Add(n)
	test := newTest(t, serve(t, func(http.ResponseWriter, *http.Request) { come.Done(); come.Wait() }), `batches: 1`, n)
	test.Workload.Request.Body = []byte(`{{define "unused"}}{{end}}`)
	if s := run(t, test); s.OK != n {
		t.Errorf("the summary is %+v", s)
	}
}

func TestALoadTestDropsOtherDevicesInEachRound(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	rule := `{points: [{at: 1ms, send: 100%}], dropout: {chance: 0.5, per: device-round}}`
	test := newTest(t, up.URL+"/{{.Round}}/{{.Device}}", rule, 40)
	test.Rounds, test.Devices = 2, 20
	run(t, test)
	counts := map[string]int{}
	for _, line := range heard(up) {
		counts[strings.TrimSpace(line)]++
	}
	changed := 0
	for device := range 20 {
		first, second := counts[fmt.Sprint("/1/", device)], counts[fmt.Sprint("/2/", device)]
		if first == 1 || second == 1 {
			t.Errorf("device %d lost one of a round's two messages", device)
		}
		if first != second {
			changed++
		}
	}
	if changed == 0 {
		t.Errorf("both rounds lost the same devices: %v", counts)
	}
}

func TestIdleStagesAtTheEndLast(t *testing.T) {
	t.Parallel()
	began := time.Now()
	s := run(t, newTest(t, rig.NewUpstream(t).URL, `stages: [{over: 100ms, rate: 50}, {over: 1s, rate: 0}]`, 5))
	if took := time.Since(began); took < 1100*time.Millisecond || s.Seconds < 1.1 || s.OK != 5 {
		t.Errorf("after %v, the summary is %+v", took, s)
	}
}

// A busy machine can only lower these rates, so the tests hold them to their upper bounds.
func TestARealServicesCapacityIsNotOverstated(t *testing.T) {
	t.Parallel()
	var oneAtATime sync.Mutex
	url := serve(t, func(http.ResponseWriter, *http.Request) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		time.Sleep(10 * time.Millisecond)
	})
	flatOut := newTest(t, url, `batches: 1`, 0)
	flatOut.FlatOut, flatOut.Over = true, 500*time.Millisecond
	if s := run(t, flatOut); s.Rate == 0 || s.Rate > 100 {
		t.Errorf("the summary is\n%s", describe(s))
	}

	search := newTest(t, url, `rate: 40`, 0)
	search.Find, search.Over = "planned_rate <= 50", 200*time.Millisecond
	if s := run(t, search); s.FoundRate == 0 || s.FoundRate > 50 {
		t.Errorf("the summary is\n%s", describe(s))
	}
}
