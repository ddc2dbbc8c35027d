package visit_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/scenario"
	"github.com/simdc/deviceflow/sim/load/visit"
	"github.com/simdc/deviceflow/strategy"
)

func TestMain(m *testing.M) { rig.Main(m) }

func compile(rule string) *strategy.Strategy {
	var spec strategy.Spec
	expect.Must(strict.Decode("", []byte(rule), &spec))
	return expect.Must(strategy.Compile(spec, 0))
}

// atOnce returns a plan whose n visits are all due at its start.
func atOnce(n int, url string) visit.Plan {
	return visit.Plan{Workload: visit.Workload{Request: visit.Request{URL: url}}, Seed: 1, Strategy: compile("batches: 1"), Messages: n}
}

// inTurn is atOnce for visits that follow each other.
func inTurn(n int, url string) visit.Plan {
	plan := atOnce(n, url)
	plan.FlatOut, plan.Connections = true, 1
	return plan
}

func withScenario(plan visit.Plan, text string) visit.Plan {
	plan.Workload.Scenario = &scenario.File{Name: "visit.yaml", Data: []byte(text)}
	return plan
}

func file(name, text string) *visit.File { return &visit.File{Name: name, Data: []byte(text)} }

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// prepare sends the workload through JSON first, as it travels to another machine.
func prepare(t *testing.T, plan visit.Plan) *visit.Run {
	t.Helper()
	encoded := expect.Must(json.Marshal(plan.Workload))
	plan.Workload = visit.Workload{}
	if err := json.Unmarshal(encoded, &plan.Workload); err != nil {
		t.Fatal(err)
	}
	run, err := visit.Prepare(t.Context(), plan)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(run.Close)
	return run
}

// play returns a plan's results, by visit and then in their order.
func play(t *testing.T, plan visit.Plan) []visit.Result {
	t.Helper()
	return playUntil(t.Context(), t, prepare(t, plan))
}

func playUntil(ctx context.Context, t *testing.T, run *visit.Run) (results []visit.Result) {
	t.Helper()
	var mu sync.Mutex
	if _, err := run.Play(ctx, time.Now(), func(r *visit.Result) {
		mu.Lock()
		defer mu.Unlock()
		results = append(results, *r)
	}); err != nil {
		t.Fatal(err)
	}
	slices.SortStableFunc(results, func(a, b visit.Result) int { return cmp.Compare(a.Visit, b.Visit) })
	return results
}

var outcomeNames = []string{"ok", "failed", "timed out", "unanswered", "dropped", "abandoned"}

// want compares results with lines that have an outcome, a status and a reason.
func want(t *testing.T, results []visit.Result, lines ...string) {
	t.Helper()
	var got []string
	for _, r := range results {
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(outcomeNames[r.Outcome], r.Status, r.Reason)), " "))
	}
	equal(t, got, lines)
}

func times(n int, line string) []string { return slices.Repeat([]string{line}, n) }

func equal(t *testing.T, got, wanted []string) {
	t.Helper()
	if !slices.Equal(got, wanted) {
		t.Errorf("got\n%q, want\n%q", got, wanted)
	}
}

func refused(t *testing.T, plan visit.Plan, cause string) {
	t.Helper()
	if _, err := visit.Prepare(t.Context(), plan); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("the error is %v, want %s", err, cause)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// heard returns the requests as sorted lines of their target, some of their headers and their body.
func heard(up *rig.Upstream, headers ...string) (lines []string) {
	for _, m := range up.Received() {
		line := []string{strings.Fields(m.Head)[1]}
		for _, name := range headers {
			line = append(line, m.Header.Get(name))
		}
		lines = append(lines, strings.TrimSpace(strings.Join(append(line, m.Body), " ")))
	}
	slices.Sort(lines)
	return lines
}

func TestSharesSplitTheDevicesOfOnePlan(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	for index, wanted := range [][]string{{"10 2", "12 0", "14 2"}, {"11 3", "13 1", "15 3"}} {
		plan := atOnce(6, up.URL)
		plan.Devices, plan.FirstVisit, plan.Share = 4, 10, visit.Share{Index: index, Of: 2}
		var got []string
		for _, r := range play(t, plan) {
			got = append(got, fmt.Sprint(r.Visit+10, " ", r.Device))
		}
		equal(t, got, wanted)
	}
	if n := len(up.Received()); n != 6 {
		t.Errorf("the service heard %d", n)
	}
}
