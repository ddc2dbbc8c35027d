package aggregator_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
)

func vector(name string, n int) tensor.Layout {
	return tensor.NewLayout(tensor.Info{Name: name, Type: tensor.F32, Shape: []int64{int64(n)}})
}

// denseOptions begin from a model that has one tensor, w.
func denseOptions(t testing.TB, rule aggregator.Rule, weights []float32) aggregator.Options {
	files := expect.Must(tensor.NewFolder(t.TempDir()))
	model := expect.Must(operator.NewDenseModel(files, 0, vector("w", len(weights)), func(w io.Writer) error {
		return binary.Write(w, binary.LittleEndian, weights)
	}))
	return aggregator.Options{Rule: rule, Model: model, Files: files}
}

func denseUpdate(m aggregator.Message, layout tensor.Layout, deltas any) []byte {
	m.Tensors = &tensor.Reader{Layout: layout}
	return expect.Must(binary.Append(expect.Must(m.Encode(aggregator.Safetensors)), binary.LittleEndian, deltas))
}

func weightsOf(t *testing.T, model *operator.Model) []float32 {
	if !model.Dense() {
		return model.Weights
	}
	weights := make([]float32, model.Tensors.Layout.Len())
	if err := model.Tensors.ReadVector("w", weights); err != nil {
		t.Fatal(err)
	}
	return weights
}

// A paperCase is the input of testdata/papers.py.
type paperCase struct {
	Method   string          `json:"method"`
	Settings [4]float64      `json:"settings"`
	Model    []float32       `json:"model"`
	Rounds   [][]paperUpdate `json:"rounds"`
}

type paperUpdate struct {
	Deltas    []float32 `json:"deltas"`
	Samples   int       `json:"samples"`
	Staleness int       `json:"staleness"`
}

// newPaperCase draws rounds of three updates. Most deltas are zero, so that some weights go rounds without any.
func newPaperCase(method string, settings [4]float64) paperCase {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() []float32 {
		values := make([]float32, 40)
		for range 10 {
			values[random.IntN(len(values))] = float32(random.NormFloat64() * math.Pow(10, -4*random.Float64()))
		}
		return values
	}
	c := paperCase{Method: method, Settings: settings, Model: draw(), Rounds: make([][]paperUpdate, 12)}
	for i := range 3 * len(c.Rounds) {
		u := paperUpdate{Deltas: draw(), Samples: 1 + random.IntN(50)}
		if method == "fedbuff" {
			u.Staleness = random.IntN(i/3 + 1)
		}
		c.Rounds[i/3] = append(c.Rounds[i/3], u)
	}
	return c
}

func (u paperUpdate) message(round, device int, dense bool) []byte {
	m := aggregator.Message{Round: round, Device: fmt.Sprint(device), Version: round - u.Staleness}
	m.Samples = u.Samples
	if dense {
		return denseUpdate(m, vector("w", len(u.Deltas)), u.Deltas)
	}
	for i, delta := range u.Deltas {
		if delta != 0 {
			m.Indices, m.Deltas = append(m.Indices, uint32(i)), append(m.Deltas, delta)
		}
	}
	return expect.Must(m.Encode(aggregator.Binary))
}

// play returns the model after each round. Halfway, a new aggregator takes over from what the first has saved.
func (c paperCase) play(t *testing.T, rule aggregator.Rule, dense bool) (models [][]float32) {
	options := denseOptions(t, rule, c.Model)
	if !dense {
		options.Model = &operator.Model{Weights: c.Model}
	}
	a := aggregator.New(options)
	for round, updates := range c.Rounds {
		for device, u := range updates {
			expect.Must(a.Receive(t.Context(), u.message(round, device, dense)))
		}
		model, state, err := a.Save()
		if round == len(c.Rounds)/2 && state != nil {
			options.Model = model
			a = aggregator.New(options)
			err = a.Restore(state)
		}
		if err != nil {
			t.Fatal(err)
		}
		models = append(models, weightsOf(t, model))
	}
	return models
}

func TestOptimizersAgreeWithTheirPapers(t *testing.T) {
	python := program.NumPy(t)
	for keys, c := range map[string]paperCase{
		"optimizer: average":                                                      newPaperCase("average", [4]float64{1}),
		"optimizer: {average: {learning_rate: 0.5}}":                              newPaperCase("average", [4]float64{0.5}),
		"optimizer: {momentum: {learning_rate: 0.7, momentum: 0.8}}":              newPaperCase("momentum", [4]float64{0.7, 0.8}),
		"optimizer: Adam":                                                         newPaperCase("adam", [4]float64{0.01, 0.9, 0.99, 0.001}),
		"optimizer: {yogi: {learning_rate: 0.1, beta1: 0, beta2: 0.5, tau: .01}}": newPaperCase("yogi", [4]float64{0.1, 0, 0.5, 0.01}),
		"weighting: equal, max_staleness: 20":                                     newPaperCase("fedbuff", [4]float64{1}),
	} {
		t.Run(keys, func(t *testing.T) {
			t.Parallel()
			var rule aggregator.Rule
			expect.Must(strict.Decode("rule", []byte("{updates: 3, "+keys+"}"), &rule))
			paper := exec.CommandContext(t.Context(), python, "testdata/papers.py")
			paper.Stdin, paper.Stderr = bytes.NewReader(expect.Must(json.Marshal(c))), os.Stderr
			var want [][]float32
			if err := strict.FirstError(rule.Check(), json.Unmarshal(expect.Must(paper.Output()), &want)); err != nil {
				t.Fatal(err)
			}
			near := func(a, b []float32) bool {
				return slices.EqualFunc(a, b, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 })
			}
			for _, dense := range []bool{false, true} {
				if got := c.play(t, rule, dense); !slices.EqualFunc(got, want, near) {
					t.Errorf("dense is %v:\n got %v\nwant %v", dense, got[len(got)-1], want[len(want)-1])
				}
			}
		})
	}
}

func TestWrongSettingsNameTheirKey(t *testing.T) {
	for text, want := range map[string]string{
		"optimizer: sgd":                             `optimizer: must be average, momentum, adam or yogi, not "sgd"`,
		"optimizer: {adam: {}, yogi: {}}":            "optimizer: give only one",
		"optimizer: {adam: {beta2: 1}}":              "optimizer.adam.beta2: must be at least 0 and below 1",
		"optimizer: {momentum: {momentum: -1}}":      "optimizer.momentum.momentum: must be at least 0",
		"optimizer: {average: {learning_rate: 0}}":   "optimizer.average.learning_rate: must be positive",
		"{optimizer: adam, run: [python3, mine.py]}": "run: takes the optimizer's place",
		"optimizer: {adam: {momentum: 0.5}}":         "optimizer.adam.momentum: is only for",
		"optimizer: {average: {tau: 0.5}}":           "optimizer.average: beta1, beta2 and tau are only for",
		"optimizer: {adam: }":                        "optimizer.adam: expected a value",
		"weighting: rows":                            "weighting: ",
	} {
		var rule aggregator.Rule
		_, err := strict.Decode("rule", []byte(text), &rule)
		if err = strict.FirstError(err, rule.Check()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheServerTakesOnlyTensorsThatFit(t *testing.T) {
	for _, n := range []int{3, aggregator.MaxInMemory} { // The second is streamed through a file.
		options := denseOptions(t, aggregator.Rule{Updates: 1}, make([]float32, n))
		l := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
		defer aggregator.New(options).Serve(l).Close()
		url, web := "http://"+l.Addr().String(), &http.Transport{}
		defer web.CloseIdleConnections()

		m, ones := aggregator.Message{Device: "a", Update: operator.Update{Samples: 2}}, slices.Repeat([]float32{1}, n)
		good := denseUpdate(m, vector("w", n), ones)
		wide := tensor.NewLayout(tensor.Info{Name: "w", Type: tensor.F64, Shape: []int64{int64(n)}})
		for _, c := range []struct {
			body []byte
			want string
		}{
			{denseUpdate(m, vector("v", n), ones), `400 {"error":"refused: the model has no tensor named \"v\""}`},
			{denseUpdate(m, nil, []byte{}), `tensor named \"w\" is missing`},
			{denseUpdate(m, vector("w", n-1), ones[1:]), fmt.Sprintf("has shape [%d], and the model's has [%d]", n-1, n)},
			{denseUpdate(m, wide, make([]float64, n)), "has type F64, and the model's has F32"},
			{denseUpdate(m, vector("w", n), append(ones[1:], float32(math.Inf(1)))), fmt.Sprintf("not finite: value %d is +Inf", n-1)},
			{denseUpdate(aggregator.Message{Device: "a"}, vector("w", n), ones), "samples must be from 1"},
			{good[:len(good)-1], "bytes of values"},
			{update("a", 0, 1, 0, 1), "must be a safetensors file"},
			{good, `200 {"verdict":"accepted"}`},
		} {
			answer, err := (&http.Client{Transport: web}).Post(url+aggregator.UpdatePath, "", bytes.NewReader(c.body))
			if err != nil {
				t.Fatal(err)
			}
			got := fmt.Sprint(answer.StatusCode, " ", string(expect.Must(io.ReadAll(answer.Body))))
			if _ = answer.Body.Close(); !strings.Contains(got, c.want) {
				t.Errorf("%d weights: got %s, want %s", n, got, c.want)
			}
		}
		model := expect.Must(aggregator.FetchModel(t.Context(), web, url, nil, options.Files))
		if model.Version != 1 || !slices.Equal(weightsOf(t, model), ones) {
			t.Errorf("%d weights: version %d is not the one good update", n, model.Version)
		}
		if _, err := aggregator.FetchModel(t.Context(), web, url, nil, nil); err == nil || !strings.Contains(err.Error(), "it is tensors") {
			t.Errorf("a task without a model's program: %v", err)
		}
	}
}

func BenchmarkDenseUpdate(b *testing.B) {
	weights := make([]float32, 11_000_000)
	a := aggregator.New(denseOptions(b, aggregator.Rule{}, weights))
	m := aggregator.Message{Device: "a", Update: operator.Update{Samples: 1}, Round: 1e8}
	body := denseUpdate(m, vector("w", len(weights)), weights)
	b.SetBytes(int64(len(body)))
	for m.Tensors = (&tensor.Reader{Layout: vector("w", len(weights))}); b.Loop(); m.Round++ {
		copy(body, expect.Must(m.Encode(aggregator.Safetensors)))
		expect.Must(a.Receive(b.Context(), body))
	}
}
