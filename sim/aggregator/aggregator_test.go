package aggregator_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/operator"
)

func start(rule aggregator.Rule) *aggregator.Aggregator {
	return aggregator.New(aggregator.Options{Rule: rule, Model: &operator.Model{Weights: make([]float32, 2)}})
}

// update moves one weight.
func update(device string, version, samples int, index uint32, delta float32) []byte {
	u := operator.Update{Samples: samples, Indices: []uint32{index}, Deltas: []float32{delta}}
	return expect.Must((&aggregator.Message{Round: 1, Device: device, Version: version, Update: u}).Encode(aggregator.Binary))
}

func TestAveragingRepeatsAndStaleness(t *testing.T) {
	a := start(aggregator.Rule{Samples: 4, MaxStaleness: new(1)})
	for i, step := range []struct {
		body    []byte
		verdict aggregator.Verdict
		weights []float32
	}{
		{update("a", 0, 1, 0, 8), aggregator.Accepted, []float32{0, 0}},
		{update("a", 0, 3, 0, 8), aggregator.Repeat, []float32{0, 0}},
		{update("b", 0, 3, 1, 4), aggregator.Accepted, []float32{2, 3}},
		{update("b", 0, 4, 1, 4), aggregator.Repeat, []float32{2, 3}},
		{update("c", 0, 4, 0, math.Sqrt2), aggregator.Accepted, []float32{3, 3}},
		{update("d", 0, 4, 0, 100), aggregator.Stale, []float32{3, 3}},
	} {
		verdict, err := a.Receive(t.Context(), step.body)
		if model, _ := a.State(); err != nil || verdict != step.verdict || !slices.Equal(model.Weights, step.weights) {
			t.Fatalf("message %d was %s (%v), and the weights are %v", i, verdict, err, model.Weights)
		}
	}
	a.Aggregate()
	if model, counts := a.State(); model.Version != 2 || counts != (aggregator.Counts{Updates: 3, Samples: 8, Stale: 1, Repeats: 2}) {
		t.Errorf("version %d, with %+v", model.Version, counts)
	}
}

func TestMalformedUpdatesChangeNothing(t *testing.T) {
	a, good := start(aggregator.Rule{Samples: 1}), update("a", 0, 1, 0, 1)
	bad := [][]byte{
		update("a", 0, 1, 0, float32(math.NaN())), update("a", 0, 1, 0, float32(math.Inf(-1))), update("a", 0, 1, 2, 1),
		update("a", 1, 1, 0, 1), update("a", 0, 0, 0, 1), update("a", 0, -1, 0, 1), update("", 0, 1, 0, 1), append(slices.Clip(good), 0),
		[]byte(`{"device": "a", "samples": 1, "indices": [0], "deltas": [1e99]}`),
		[]byte(`{"device": "a", "samples": 1, "indices": [0, 1], "deltas": [1]}`),
		[]byte(`{"device": "a", "samples": 1, "indices": [0], "deltas": [null]}`),
		[]byte(`{"device": "a", "samples": 1, "weights": [1, 2]}`),
		[]byte(`{"device": "a", "reference": "a/b"}`),
	}
	for n := range good {
		bad = append(bad, good[:n])
	}
	for _, body := range bad {
		if _, err := a.Receive(t.Context(), body); !errors.Is(err, aggregator.ErrMalformed) {
			t.Errorf("%q: %v", body, err)
		}
	}
	expect.Must(a.Receive(t.Context(), good))
	if model, counts := a.State(); !slices.Equal(model.Weights, []float32{1, 0}) || counts.Refused != len(bad) {
		t.Errorf("the weights are %v, with %+v", model.Weights, counts)
	}
}

func TestBothFormatsKeepEverything(t *testing.T) {
	sent := aggregator.Message{Task: "t", Round: 2, Device: "ads/é", Grade: "g", Version: 3, Data: []byte(`{"a":1}`), Reference: "r",
		Update: operator.Update{Samples: 4, Indices: []uint32{7, 1}, Deltas: []float32{0.1, -1e-30}}}
	for _, format := range []aggregator.Format{aggregator.JSON, aggregator.Binary} {
		var got aggregator.Message
		if err := got.Decode(expect.Must(sent.Encode(format))); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("%s: %+v, %v", format, got, err)
		}
	}
}

func TestTheProtocolAndTheTimer(t *testing.T) {
	l := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer start(aggregator.Rule{Every: units.Duration(5 * time.Millisecond)}).Serve(l).Close()
	url, web := "http://"+l.Addr().String(), &http.Transport{}
	defer web.CloseIdleConnections()
	post := func(body string, status int, says string) {
		answer, err := (&http.Client{Transport: web}).Post(url+aggregator.UpdatePath, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		if text := expect.Must(io.ReadAll(answer.Body)); answer.StatusCode != status || !bytes.Contains(text, []byte(says)) {
			t.Errorf("%s got %s: %s", body, answer.Status, text)
		}
	}
	first := expect.Must(aggregator.FetchModel(t.Context(), web, url, nil, nil))
	post(`{"device": "a", "samples": 1, "indices": [5], "deltas": [1]}`, http.StatusBadRequest, "index 5 is outside")
	if again := expect.Must(aggregator.FetchModel(t.Context(), web, url, first, nil)); again != first {
		t.Errorf("an unchanged model was sent again: %+v", again)
	}
	post(`{"device": "a", "samples": 1, "indices": [1], "deltas": [0.1]}`, http.StatusOK, "accepted")
	model := first
	expect.Until(t, "there is a new model", func() bool {
		model = expect.Must(aggregator.FetchModel(t.Context(), web, url, first, nil))
		return model != first
	})
	if model.Version != 1 || !slices.Equal(model.Weights, []float32{0, 0.1}) {
		t.Errorf("got %+v", model)
	}
}

func TestScoresMatchTheirDefinitions(t *testing.T) {
	random, model, rows := rand.New(rand.NewPCG(1, 2)), &operator.Model{Weights: []float32{-2, -1, 0.5, 1, 3}}, operator.Rows{Width: 1}
	for range 300 {
		feature := random.IntN(5)
		rows.Features, rows.Labels = append(rows.Features, uint32(feature)), append(rows.Labels, uint8(min(random.IntN(feature+2), 1)))
	}
	var loss, right, wins, pairs float64
	for i, label := range rows.Labels {
		logit, y := float64(model.Weights[rows.Features[i]]), float64(label)
		p := 1 / (1 + math.Exp(-logit))
		loss -= (y*math.Log(p) + (1-y)*math.Log(1-p)) / 300
		right += (1 - math.Abs(math.Round(p)-y)) / 300
		for j, other := range rows.Labels {
			if against := float64(model.Weights[rows.Features[j]]); label == 1 && other == 0 {
				wins, pairs = wins+0.5+min(max(logit-against, -0.5), 0.5), pairs+1
			}
		}
	}
	s := aggregator.Evaluate(model, &rows)
	if math.Abs(*s.Loss-loss)+math.Abs(*s.Accuracy-right)+math.Abs(*s.AUC-wins/pairs) > 1e-9 {
		t.Errorf("got %v, %v and %v; want %v, %v and %v", *s.Loss, *s.Accuracy, *s.AUC, loss, right, wins/pairs)
	}
	if s := aggregator.Evaluate(model, &operator.Rows{Width: 1, Features: []uint32{1}, Labels: []uint8{1}}); s.AUC != nil {
		t.Errorf("one label has no AUC, but got %v", *s.AUC)
	}
}

func TestAModelThatWasHandedOutNeverChanges(t *testing.T) {
	first := &operator.Model{Weights: make([]float32, 200)}
	a := aggregator.New(aggregator.Options{Rule: aggregator.Rule{Samples: 1}, Model: first})
	step := func(version int, index uint32) {
		expect.Must(a.Receive(t.Context(), update("a", version, 1, index, 1)))
	}
	step(0, 63)
	step(1, 64) // nobody has seen version 1
	second, _ := a.State()
	step(2, 199)
	step(3, 63)
	last, _ := a.State()
	for model, want := range map[*operator.Model][4]float32{first: {0, 0, 0, 0}, second: {2, 1, 1, 0}, last: {4, 2, 1, 1}} {
		if got := [4]float32{float32(model.Version), model.Weights[63], model.Weights[64], model.Weights[199]}; got != want {
			t.Errorf("got the version and weights %v, want %v", got, want)
		}
	}
}
