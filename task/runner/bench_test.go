package runner_test

import (
	"testing"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/runner"
)

func BenchmarkRound(b *testing.B) {
	for _, clock := range []string{"virtual", "real"} {
		b.Run(clock, func(b *testing.B) {
			t, err := task.Parse("task", []byte(`{clock: `+clock+`, operators: [{use: logistic-regression}],
 datasets: {ads: {synthetic: {}}}, fleet: [{grade: any, dataset: ads, devices: 100000}]}`), ".")
			for err == nil && b.Loop() {
				_, err = runner.Run(b.Context(), t, runner.Options{})
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
