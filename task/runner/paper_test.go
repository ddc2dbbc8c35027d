package runner_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/runner"
)

// overSeeds runs an example of the paper with a tenth of its devices, and returns a figure's mean over five seeds.
func overSeeds(t *testing.T, file string, figure func(last runner.Round) float64, changes ...string) (mean float64) {
	base, err := task.Load("../../examples/paper/" + file)
	if err != nil {
		t.Fatal(err)
	}
	base = tasktest.Changed(t, base, append(changes, "fleet[0].devices=100", "model_size=8192", "datasets.ads.test_devices=50")...)
	for _, v := range task.Repeat([]task.Variant{{Task: base}}, 5) {
		rounds := tasktest.Succeed(t, v.Task).Rounds
		mean += figure(rounds[len(rounds)-1]) / 5
	}
	return mean
}

func TestEarlierAnswersGiveMoreModelsAndLessLoss(t *testing.T) {
	t.Parallel()
	number := func(r runner.Round) float64 { return float64(r.Round) }
	var rounds, loss []float64
	for _, sigma := range []int{1, 3} {
		curve := fmt.Sprintf("strategy.curves[0].f=normal(t, 0, %d)", sigma)
		rounds = append(rounds, overSeeds(t, "fig9a.yaml", number, curve, "cloud.aggregate.samples=1600", "duration=8m"))
		loss = append(loss, overSeeds(t, "fig9b.yaml", func(r runner.Round) float64 { return *r.Train.Loss }, curve, "rounds=5"))
	}
	if rounds[0] < 2*rounds[1] || loss[0] > loss[1]-0.02 {
		t.Errorf("for σ = 1 and 3: %v rounds at a threshold, and a loss of %v on a timer", rounds, loss)
	}
}

func TestDropoutBarelyMovesDevicesThatAreAlike(t *testing.T) {
	t.Parallel()
	loss := func(dropout string) float64 {
		return overSeeds(t, "fig11-alike.yaml", func(r runner.Round) float64 { return *r.Loss }, "strategy.dropout="+dropout, "rounds=5")
	}
	if none, most := loss("0"), loss("0.7"); none == most || math.Abs(none-most) > 0.005 {
		t.Errorf("the loss is %v without dropout, and %v with", none, most)
	}
}
