package ray

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/rayrig"
)

func TestCheckRefusesTheGPUsThatRayRefuses(t *testing.T) {
	program.Slow(t)
	if !rayrig.Enter(t, 2) {
		return
	}
	cluster := expect.Must(ParseCluster(rayrig.Address))
	bundle := 0.28
	for gpus, allowed := range map[float64]bool{0.5: true, 1.5: false, 25 * bundle: true} {
		id, need := fmt.Sprint("gpus-", gpus), Resources{CPU: 1.5, Memory: 1e6, GPU: gpus}
		if err := need.Check(); (err == nil) != allowed {
			t.Errorf("Check of %v GPUs gave %v", gpus, err)
		}
		expect.Eventually(t, func() error {
			return cluster.submit(t.Context(), id, jobSpec{command: "true", need: need}, map[string]string{})
		})
		var j job
		expect.Until(t, "the job has ended", func() bool {
			j = expect.Must(cluster.job(t.Context(), id))
			return j.ended()
		})
		if allowed && j.Status != "SUCCEEDED" || !allowed && !strings.Contains(j.Message, "whole number") {
			t.Errorf("a job with %v GPUs ended as %+v", gpus, j)
		}
	}
}
