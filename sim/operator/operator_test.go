package operator_test

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/operator"
)

func build(t *testing.T, text string, in operator.Env) operator.Operator {
	t.Helper()
	var specs []operator.Spec
	if _, err := strict.Decode("operators", []byte(text), &specs); err != nil {
		t.Fatal(err)
	}
	chain, err := operator.NewChain(specs, in)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(chain.Close)
	return chain
}

func newTurn() *operator.Turn {
	return &operator.Turn{
		Round: 1, Device: `ads/"7"`, Grade: "high", Model: &operator.Model{Version: 4, Weights: []float32{0, 0.5, 0, -0.5}},
		Rows: operator.Rows{Width: 3, Features: []uint32{0, 1, 3, 0, 2, 2}, Labels: []uint8{1, 0}},
	}
}

func TestSigmoid(t *testing.T) {
	for logit := -20.0; logit < 20; logit += 1.0 / 1024 {
		for _, x := range []float64{logit, math.Nextafter(logit, -100)} {
			if got, want := operator.Sigmoid(x), 1/(1+math.Exp(-x)); math.Abs(got-want) > 1e-9 {
				t.Fatalf("Sigmoid(%v) is %v, not %v", x, got, want)
			}
		}
	}
}

// Both rows have a logit of 0, so their errors are ½ and -½. The second has one feature twice.
func TestOneBatchWorkedOut(t *testing.T) {
	turn := newTurn()
	oneStep := build(t, `[{use: logistic-regression, with: {learning_rate: 1, epochs: 1, batch_size: 9}}]`, operator.Env{})
	if err := oneStep.Apply(t.Context(), turn); err != nil {
		t.Fatal(err)
	}
	want := map[uint32]float64{0: 0, 1: 0.25, 2: -0.5, 3: 0.25}
	for i, index := range turn.Update.Indices {
		if math.Abs(float64(turn.Update.Deltas[i])-want[index]) > 1e-7 {
			t.Errorf("weight %d moved by %v, not %v", index, turn.Update.Deltas[i], want[index])
		}
	}
	if turn.Update.Samples != 2 || len(turn.Update.Indices) != 4 {
		t.Errorf("got %+v", turn.Update)
	}
}

func TestPayloadWaitsOnlyOnTheRealClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for virtual, want := range map[bool]time.Duration{false: time.Hour, true: 0} {
			turn, began := newTurn(), time.Now()
			err := build(t, `[{use: payload, with: {size: 1KB, compute: 1h}}]`, operator.Env{Virtual: virtual}).Apply(t.Context(), turn)
			if err != nil || time.Since(began) != want || len(turn.Data) != 1000 || !json.Valid(turn.Data) {
				t.Errorf("virtual=%v: %d bytes after %v: %v", virtual, len(turn.Data), time.Since(began), err)
			}
		}
	})
}

// A peer answers with a function.
type peer struct {
	answer func(question []byte) []byte
	starts int
}

func (p *peer) Ask(_ context.Context, question []byte, _ time.Duration) ([]byte, error) {
	return p.answer(question), nil
}

func (*peer) Close() {}

func (p *peer) operator() operator.Operator {
	return operator.NewProgram(func() (operator.Peer, error) { p.starts++; return p, nil }, 0)
}

func TestAServedOperatorGivesTheSameResult(t *testing.T) {
	const chain = `[{use: logistic-regression}, {use: payload, with: {size: 10}}]`
	var asked bytes.Buffer
	remote := (&peer{answer: func(question []byte) []byte {
		// The server is given the whole conversation, so it has the model only if that was ever sent.
		asked.Write(append(question, '\n'))
		var out bytes.Buffer
		if err := operator.Serve(t.Context(), build(t, chain, operator.Env{}), bytes.NewReader(asked.Bytes()), &out); err != nil {
			t.Error(err)
		}
		lines := bytes.Split(out.Bytes(), []byte("\n"))
		return lines[len(lines)-2]
	}}).operator()

	model := newTurn().Model
	for _, round := range []int{1, 1, 2, 2} {
		here, there := newTurn(), newTurn()
		here.Round, there.Round, there.Model = round, round, model
		hereErr, thereErr := build(t, chain, operator.Env{}).Apply(t.Context(), here), remote.Apply(t.Context(), there)
		if hereErr != nil || thereErr != nil || !reflect.DeepEqual(here, there) {
			t.Fatalf("here: %+v, %v\nthere: %+v, %v", here, hereErr, there, thereErr)
		}
	}
	if n := strings.Count(asked.String(), `"model"`); n != 2 {
		t.Errorf("the model was sent %d times in two rounds", n)
	}
	broken := newTurn()
	broken.Rows.Features[0] = 99
	if err := remote.Apply(t.Context(), broken); err == nil || !strings.Contains(err.Error(), "index 99 is outside") {
		t.Errorf("got %v", err)
	}
}

func TestAnswers(t *testing.T) {
	const device = `"device": "ads/\"7\""`
	for _, c := range []struct {
		answer, want string
		restarts     bool
	}{
		{`{` + device + `, "features": [[1]], "labels": [1], "data": {"a": 1}}`, "", false},
		{`{` + device + `, "error": "no battery"}`, "no battery", false},
		{`{` + device + `, "labels": [1]}`, "1 labels", false},
		{`{` + device + `, "labels": [1, 2]}`, "0 or 1", false},
		{`{` + device + `, "features": [[1], [1, 2]]}`, "another 2", false},
		{`{` + device + `, "updates": {}}`, `unknown object member name "updates"`, true},
		{`{` + device + `, "update": {"deltas": [NaN]}}`, "with finite numbers", true},
		{`{` + device + `, "update": {"samples": 1, "indices": [0], "deltas": [null]}}`, "holds null", true},
		{`{` + device + `, "update": {"deltas": ["1,2"]}}`, "no 32-bit number", true},
		{`{` + device + `, "update": {"deltas": [[1]]}}`, "no 32-bit number", true},
		{`{` + device + `, "update": {"deltas": [1e39]}}`, "no 32-bit number", true},
		{`{` + device + `, "update": {"deltas": 1}}`, "expected a list", true},
		{`{` + device + `} {}`, "after top-level value", true},
		{`{"device": "ads/8"}`, "must repeat", true},
		{`Loading...`, `printed "Loading..."`, true},
		{`epoch 1`, "logs belong on standard error", true},
	} {
		p := &peer{answer: func([]byte) []byte { return []byte(c.answer) }}
		op, turn := p.operator(), newTurn()
		_ = op.Apply(t.Context(), newTurn())
		switch err := op.Apply(t.Context(), turn); {
		case (err == nil) != (c.want == ""), err != nil && !strings.Contains(err.Error(), c.want), c.restarts != (p.starts == 2):
			t.Errorf("%s: got %v after %d starts, want %q", c.answer, err, p.starts, c.want)
		case err == nil && (turn.Rows.Len() != 1 || turn.Rows.Width != 1 || string(turn.Data) != `{"a": 1}`):
			t.Errorf("%s made %+v", c.answer, turn)
		}
	}
}
