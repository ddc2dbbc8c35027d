package strategy_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// The properties meet the same cases on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

var closed = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func compile(t rapid.TB, spec strategy.Spec) *strategy.Strategy {
	t.Helper()
	s, err := strategy.Compile(spec, 0)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func decode(t rapid.TB, text string) (spec strategy.Spec) {
	t.Helper()
	if _, err := strict.Decode("", []byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func load(t rapid.TB, text string) *strategy.Strategy {
	t.Helper()
	return compile(t, decode(t, text))
}

func sends(p strategy.Plan) (counts []int, sum int) {
	for _, point := range p.Points {
		counts, sum = append(counts, point.Send), sum+point.Send
	}
	return counts, sum
}

func TestBadSpecsNameTheirPlace(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                                        "give batches, points or curves",
		`{batches: 1, points: [{}]}`:                "points: a strategy has one kind",
		`{batches: [1, 0]}`:                         "batches[1]: ",
		`{batches: 1, max_wait: 30}`:                "max_wait: 30 needs a unit: write 30s",
		`{batches: 1, max_wait: -1s}`:               "max_wait: ",
		`{batches: 1, leftover: drop}`:              "leftover: ",
		`{dropout: 30}`:                             "dropout: a chance is between 0 and 1",
		`{points: [{send: 1}]}`:                     "points[0].at: missing",
		`{points: [{at: 1s}]}`:                      "points[0].send: missing",
		`{points: [{at: 10, send: 1}]}`:             "points[0].at: 10 needs a unit",
		`{points: [{at: -1s, send: 1}]}`:            "points[0].at: ",
		`{points: [{at: 0, send: 0.3}]}`:            "points[0].send: ",
		`{points: [{at: 0, send: NaN%}]}`:           "points[0].send: ",
		`{points: [{at: [1s, 2s], send: 1}]}`:       "points[0].at[0]: ",
		`{points: [{at: 0, send: 1, discard: -1}]}`: "points[0].discard: ",
		`{points: [{at: 0, send: 1}], leftover: x}`: "leftover: ",

		`{points: [{at: 0, send: 60%}, {at: 1s, send: 41%}]}`:                        "points[1].send: the shares so far come to 101%",
		`{points: [{at: 2s, send: 1}, {at: 1s, send: 1}]}`:                           "points[1].at: 1s too early",
		`{points: [{at: 2s, send: 1}, {at: "2027-01-01T00:00Z", send: 1}]}`:          "not both",
		`{points: [{at: "2027-03-14 02:30", send: 1}]}`:                              "give its offset",
		`{points: [{at: "2027-02-30T00:00Z", send: 1}]}`:                             "not a timestamp",
		`{points: [{at: "2027-03-14 02:30", send: 1, time_zone: Mars}]}`:             "points[0].time_zone: ",
		`{points: [{at: "2027-03-14 02:30", send: 1}], time_zone: America/New_York}`: "never happens",
		`{points: [{at: "2027-11-07 01:30", send: 1}], time_zone: America/New_York}`: "2027-11-07T01:30:00-04:00 or " +
			"2027-11-07T01:30:00-05:00",
		`{points: [{at: "2027-04-04 01:45", send: 1}], time_zone: Australia/Lord_Howe}`: "happens twice",

		`{points: [{at: [2027-01-01T00:00Z, 2027-01-03T00:00Z], send: 1}, ` +
			`{at: 2027-01-02T00:00Z, send: 1}]}`: "timestamp 2 of 2 is 24h0m0s too early",

		`{curves: [{f: 1}]}`:                                        "curves[0].over: ",
		`{curves: [{over: 1s}]}`:                                    "curves[0].f: ",
		`{curves: [{f: 1, over: 1s}], max_wait: 1s}`:                "max_wait: ",
		`{curves: [{f: t, over: 1s}]}`:                              "curves[0].domain: ",
		`{curves: [{f: t, domain: [1, 1], over: 1s}]}`:              "curves[0].domain: ",
		`{curves: [{f: t, domain: [0, 1/0], over: 1s}]}`:            "curves[0].domain: ",
		`{curves: [{f: t, domain: [0, t], over: 1s}]}`:              "curves[0].domain[1]: ",
		`{curves: [{f: 1, over: 9s}, {f: 1, start: 8s, over: 1s}]}`: "curves[1].start: 1s too early",
	} {
		var spec strategy.Spec
		_, err := strict.Decode("", []byte(text), &spec)
		if err == nil {
			_, err = strategy.Compile(spec, 0)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestSpecsSurviveJSON(t *testing.T) {
	for _, text := range []string{
		`{"batches":[20,100],"max_wait":"1m30s","dropout":0.3}`,
		`{"points":[{"at":"0s","send":2000,"dropout":0},{"at":"10s","send":"30%","discard":50}],"leftover":"next"}`,
		`{"curves":[{"f":"t+4","domain":[-4,"6*pi"],"start":["2027-01-01 09:00","2027-01-02 09:00"],"over":"1m0s"}],"time_zone":"UTC"}`,
	} {
		var plain strategy.Spec
		err := json.Unmarshal([]byte(text), &plain)
		spec := load(t, text).Spec()
		if back, _ := json.Marshal(spec); err != nil || string(back) != text || !reflect.DeepEqual(plain, spec) {
			t.Errorf("%s came back as %s and %+v, %v", text, back, plain, err)
		}
	}
}

func TestSummaries(t *testing.T) {
	for _, c := range []struct {
		text, phrase    string
		largest, fewest int
	}{
		{`{dropout: 0.07}`, "at once, dropping 7%", 1, 0},
		{`{batches: [20, 100, 50]}`, "in batches of 20, 100, 50, or after 30s", 100, 0},
		{`{points: [{at: 5s, send: 100%, discard: 1}]}`, "at one point, 5s after the close, dropping some", 0, 1},
		{`{points: [{at: 0s, send: 2000}, {at: 10s, send: 30%}]}`, "at 2 points over 10s", 0, 2001},
		{
			`{curves: [{f: "normal(t, 0, 1)", domain: [-4, 4], over: 60s, dropout: 0.1}]}`,
			"along normal(t, 0, 1) over 1m0s, dropping 10%", 0, 10,
		},
		{
			`{curves: [{f: 1, start: 2027-01-01T00:00Z, over: 1s}, {f: 2, over: 1s}]}`,
			"along 2 curves over 2s, from 2027-01-01T00:00:00Z", 0, 20,
		},
	} {
		s := load(t, c.text)
		if s.Describe() != c.phrase || s.LargestBatch() != c.largest || s.MinMessages() != c.fewest || s.Scheduled() != (c.largest == 0) {
			t.Errorf("%s: got %q, %d, %d", c.text, s.Describe(), s.LargestBatch(), s.MinMessages())
		}
	}
}

func TestPoints(t *testing.T) {
	const two = `points: [{at: 0s, send: 20}, {at: 10s, send: 30%}]`
	for _, c := range []struct {
		text                 string
		n                    int
		want                 []int
		dropped, left, takes int
	}{
		{two, 100, []int{20, 80}, 0, 50, 100},
		{two, 15, []int{15, 0}, 0, 0, 15},
		{two, 0, []int{0, 0}, 0, 0, 0},
		{two + "\nleftover: drop", 100, []int{20, 80}, 50, 50, 100},
		{two + "\nleftover: next", 100, []int{20, 30}, 0, 50, 50},
		{"points: [{at: 0s, send: 1%}]\nleftover: next", 3, []int{1}, 0, 2, 1},
	} {
		s := load(t, c.text)
		p := s.Plan(c.n, closed, 0, strategy.NewDice(1, ""))
		if got, _ := sends(p); !slices.Equal(got, c.want) || p.Dropped != c.dropped || p.Leftover != c.left || s.Takes(c.n) != c.takes {
			t.Errorf("%s with %d: got %+v, taking %d", c.text, c.n, p, s.Takes(c.n))
		}
	}
}

func TestSharesThatSumTo100TakeEverything(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cuts := append(rapid.SliceOfN(rapid.IntRange(0, 100_000), 0, 9).Draw(t, "cuts"), 0, 100_000)
		slices.Sort(cuts)
		spec := strategy.Spec{Leftover: strategy.LeftoverNext}
		for i := range cuts[1:] {
			share := strategy.Amount(fmt.Sprintf("%.3f%%", float64(cuts[i+1]-cuts[i])/1000))
			spec.Points = append(spec.Points, strategy.Point{At: strategy.After(time.Duration(i)), Send: share})
		}
		n := rapid.IntRange(0, 1e12).Draw(t, "n")
		s := compile(t, spec).Schedule(0, n, closed)
		for i, cut := range cuts[1:] {
			if got, want := s.DueBy(closed.Add(time.Duration(i))), (n*cut+50_000)/100_000; got != want {
				t.Fatalf("%d are due by point %d, want %d", got, i, want)
			}
		}
	})
}

func TestTimestamps(t *testing.T) {
	s := load(t, `
time_zone: America/New_York
curves:
  - f: 1
    start: [2026-12-31 12:00, 2027-03-14 01:59:00, 2027-03-14T03:00, 2027-11-07 01:30:00 -05:00]
    over: 2m
  - {f: 1, over: 2m}`)
	for round, want := range []string{
		"2026-12-31 17:03:00", "2027-03-14 07:02:00", "2027-03-14 07:03:00", "2027-11-07 06:33:00", "2027-11-07 06:33:00",
	} {
		if got := s.Schedule(round, 2, closed).Due(1).UTC().Format(time.DateTime); got != want {
			t.Errorf("round %d: due at %s, want %s", round, got, want)
		}
	}
}

func TestPlan(t *testing.T) {
	for _, c := range []struct {
		text             string
		n                int
		step             time.Duration
		entries, dropped int
	}{
		{`curves: [{f: t, domain: [0, 1], over: 60s, discard: 10%}]`, 10_000, 0, 60, 1000},
		{`curves: [{f: t, domain: [0, 1], over: 60s, dropout: 0.25}]`, 1e9, 7 * time.Second, 9, 25e7},
		{`curves: [{f: 1, over: 10s}]`, 7, 0, 20, 0},
		{`curves: [{f: 1, over: 24h}]`, 7, 0, 144, 0},
		{`curves: [{f: 1, over: 24h}]`, 7, 1, 100_000, 0},
		{`batches: [20, 100, 50]`, 200, 0, 5, 0},
		{`dropout: 0.5`, 1e9, 0, 1001, 5e8},
	} {
		p := load(t, c.text).Plan(c.n, closed, c.step, strategy.NewDice(1, ""))
		if _, sum := sends(p); sum != c.n || len(p.Points) != c.entries || p.Dropped != c.dropped || p.Estimated != (c.n == 1e9) {
			t.Errorf("%s: %d messages in %d entries, %d dropped", c.text, sum, len(p.Points), p.Dropped)
		}
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	s := load(t, `curves: [{f: t, domain: [0, 1], over: 1s, dropout: 0.1, discard: 5}]`).Schedule(0, 100, closed)
	dice, key := strategy.NewDice(1, "a"), []byte("key")
	if n := testing.AllocsPerRun(10, func() { s.DueBy(s.Due(7)); s.Dropped(7, dice.Round(1), key) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
