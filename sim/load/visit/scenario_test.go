package visit_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/sim/load/scenario"
	"github.com/simdc/deviceflow/sim/load/visit"
)

func TestValuesAreKeptFromOneStepForTheNext(t *testing.T) {
	t.Parallel()
	first := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", "e"+r.URL.RawQuery)
		w.Header().Set("Content-Encoding", "gzip")
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "s1", HttpOnly: true})
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		fmt.Fprintf(zipped, `{"pad": "%s", "model": {"version": 1%s, "files": ["a/\"b"]}}`, strings.Repeat("x", 100_000), r.URL.RawQuery)
	})
	up := rig.NewUpstream(t)
	path := write(t, "visit.yaml", `
steps:
  - name: model
    url: `+first+`/?{{.Device}}
    keep:
      version: {json: model.version}
      file: {json: "$.model.files[0]"}
      tag: {header: etag}
      session: {cookie: session}
      digit: {regex: 'version": 1(\d)'}
  - wait: 30ms
  - url: /{{.Kept.file}}
    headers: {X-Note: "{{.Kept.tag}} {{.Kept.session}} {{.Kept.digit}}", X-Round: 3}
    body: '{"version": {{.Kept.version}}, "file": "{{.Kept.file}}"}'
`)
	plan := atOnce(2, up.URL)
	plan.Workload.Scenario = expect.Must(scenario.Read(path))
	run := prepare(t, plan)
	results := playUntil(t.Context(), t, run)
	equal(t, run.Steps, []string{"model", "step2"})
	equal(t, heard(up, "X-Note", "X-Round"), []string{
		`/a%2F%22b e0 s1 0 3 {"version": 10, "file": "a/\"b"}`, `/a%2F%22b e1 s1 1 3 {"version": 11, "file": "a/\"b"}`,
	})
	a, b := results[0], results[1]
	if !a.First || a.Last || b.First || !b.Last || b.Step != 1 || b.Waited != 30*time.Millisecond ||
		b.Due.Sub(a.Done) != b.Waited || b.Sent.Before(b.Due) || !b.Planned.Equal(a.Due) {
		t.Errorf("the results of a visit are\n%+v and\n%+v", a, b)
	}
}

func TestChecks(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Count", "7")
		if r.URL.Path == "/missing" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, `{"accepted": true, "n": 7}`)
	})
	for step, wanted := range map[string]string{
		`url: /, check: 'status == "OK" and json.accepted'`:          "ok 200",
		`url: /, check: json.n == kept.n && headers["X-Count"] == 7`: "ok 200",
		`url: /, check: 'body contains "accepted"'`:                  "ok 200",
		`url: /, check: json.n > 7`:                                  "failed 200 the check is false: json.n > 7",
		`url: /, check: json.other`:                                  "failed 200 the check is false: json.other",
		`url: /, keep: {a: {json: other}}`:                           "failed 200 the answer has no JSON field other to keep",
		`url: /missing, check: 'status in [200, "404"]'`:             "ok 404",
		`url: /missing, check: json.accepted`:                        `failed 404 {"accepted": true, "n": 7}`,
	} {
		steps := "steps:\n- {url: /, keep: {n: {json: n}}}\n- " + strings.Replace(step, ", ", "\n  ", 1)
		want(t, play(t, withScenario(atOnce(1, url), steps)), "ok 200", wanted)
	}
}

func TestAWrongScenarioIsRefusedWithItsLine(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	for step, cause := range map[string]string{
		"uri: /":                            `4: steps[1]: unknown key "uri"`,
		"name: a\n    url: /":               `4: steps[1].name: an earlier step is called "a" too`,
		"wait: 5":                           "4: steps[1].wait: ",
		"url: /\n    wait: 1s":              "5: steps[1].wait: is a step of its own",
		"url: ftp://127.0.0.1":              "4: steps[1].url: must begin with",
		"url: /{{.Kept.versio}}":            "4: steps[1].url: no earlier step keeps versio; did you mean .Kept.version?",
		"url: /\n    body: '{{.Devise}}'":   "5: steps[1].body: ",
		"url: /\n    headers: {A: '{{'}":    "5: steps[1].headers: ",
		"url: /\n    check: state == 200":   "5: steps[1].check: unknown name state",
		"url: /\n    check: status == 'ok'": `5: steps[1].check: "ok" is no status of HTTP`,
		"url: /\n    check: status":         "5: steps[1].check: expected bool",
		"url: /\n    keep: {a: {}}":         "5: steps[1].keep.a: give one of",
		"url: /\n    chunk: 1MB":            "5: steps[1].chunk: has no meaning in HTTP",
		"url: /\n    retry: {backoff: 1s}":  "5: steps[1].retry.attempts: say how many",
	} {
		text := "steps:\n  - {name: a, url: /, keep: {version: {json: v}}}\n\n  - " + step
		refused(t, withScenario(atOnce(1, up.URL), text), "visit.yaml:"+cause)
	}
	_, err := scenario.Read(write(t, "v.yaml", "steps:\n- url: /\n  body_file: gone.json"))
	if !strings.Contains(fmt.Sprint(err), "v.yaml:3: ") {
		t.Errorf("for a missing body the error is %v", err)
	}
	up.Want()
}

func TestRetriesBackOffAndRepeatTheRequest(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	up.Handle(rig.Says(rig.Answer(http.StatusServiceUnavailable, "down")))
	steps := `steps: [{url: "/{{.UUID}}"}, {url: /never}]` + "\n"
	results := play(t, withScenario(atOnce(1, up.URL), steps+"retry: {attempts: 4, backoff: 10ms, max_backoff: 30ms}"))
	want(t, results, times(4, "failed 503 down")...)
	var got []string
	for i, r := range results[1:] {
		got = append(got, fmt.Sprint(r.Attempt, r.Due.Sub(results[i].Done), r.Retried, r.Last))
	}
	equal(t, got, []string{"2 10ms true false", "3 20ms true false", "4 30ms false true"})
	equal(t, heard(up), times(4, heard(up)[0]))

	want(t, play(t, withScenario(atOnce(1, up.URL), steps+"retry: {attempts: 4, statuses: [429]}")), "failed 503 down")
}

func TestJitterSpreadsAHerd(t *testing.T) {
	t.Parallel()
	const devices = 40
	pauses := func(jitter string) map[time.Duration]bool {
		plan := withScenario(atOnce(devices, rig.Refusing(t)), "steps: [{url: /}]\nretry: {attempts: 2, backoff: 50ms, jitter: "+jitter+"}")
		results, distinct := play(t, plan), map[time.Duration]bool{}
		for i := 0; i < len(results); i += 2 {
			distinct[results[i+1].Due.Sub(results[i].Done)] = true
		}
		return distinct
	}
	if herd, spread := pauses("0"), pauses("1"); len(herd) != 1 || len(spread) != devices {
		t.Errorf("the pauses are %v without jitter, and %v with it", herd, spread)
	}
}

// With one connection, the second visit could not begin before the first had ended, if a waiting visit held one.
func TestWaitingVisitsHoldUpNoArrivalAndEndWhenTheRunIsStopped(t *testing.T) {
	t.Parallel()
	const visits = 50
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var arrived atomic.Int64
	url := serve(t, func(http.ResponseWriter, *http.Request) {
		if arrived.Add(1) == visits {
			stop()
		}
	})
	plan := withScenario(atOnce(visits, url), "steps: [{url: /}, {wait: 1h}, {url: /}]")
	plan.Connections = 1
	results := playUntil(ctx, t, prepare(t, plan))
	want(t, results, strings.Split(strings.Repeat(",ok 200,abandoned", visits)[1:], ",")...)
}

func TestMemoryDoesNotGrowWithFinishedVisits(t *testing.T) {
	program.Slow(t)
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"v": 1}`) })
	const visits = 20_000
	plan := withScenario(atOnce(visits, url), "steps: [{url: /, keep: {v: {json: v}}}, {wait: 1ms}, {url: '/{{.Kept.v}}'}]")
	plan.FlatOut, plan.Connections = true, 16
	var live [2]runtime.MemStats
	measure := map[uint64]*runtime.MemStats{visits / 10: &live[0], visits - 100: &live[1]}
	if _, err := prepare(t, plan).Play(t.Context(), time.Now(), func(r *visit.Result) {
		if stats := measure[r.Visit]; stats != nil && r.Last {
			runtime.GC()
			runtime.ReadMemStats(stats)
		}
	}); err != nil {
		t.Fatal(err)
	}
	if growth := int64(live[1].HeapObjects) - int64(live[0].HeapObjects); live[1].HeapObjects == 0 || growth > visits/4 {
		t.Errorf("the heap grew from %d objects to %d", live[0].HeapObjects, live[1].HeapObjects)
	}
}
