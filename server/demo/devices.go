package demo

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/sim/load"
	"github.com/simdc/deviceflow/sim/load/visit"
	"github.com/simdc/deviceflow/strategy"
)

// Devices stand in for a population that sends small updates.
type Devices struct {
	URL   string
	Count int
	// Connections is how many connections the devices share.
	Connections int
}

// Report makes every device send one update, and counts the answers by status.
func (d Devices) Report(ctx context.Context) (map[int]int, error) {
	atOnce, err := strategy.Compile(strategy.Spec{Batches: []int{1}}, 0)
	if err != nil {
		return nil, err
	}
	test := load.Test{Plan: visit.Plan{
		Workload: visit.Workload{Request: visit.Request{
			URL:         d.URL,
			Body:        []byte(`{"device": {{.Device}}, "weights": [0.12, -0.5, 0.33]}`),
			ContentType: "application/json",
		}},
		Strategy:    atOnce,
		FlatOut:     true,
		Messages:    d.Count,
		Connections: min(d.Connections, d.Count),
		Timeout:     24 * time.Hour, // A request may be held for as long as its round stays open.
	}}
	summary, err := test.Run(ctx)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for _, kind := range summary.ErrorKinds {
		if !kind.Answered {
			return nil, fmt.Errorf("%d of %d devices got no answer: %s", kind.Count, d.Count, kind.Example)
		}
	}
	statuses := map[int]int{}
	for text, count := range summary.Statuses {
		status, _ := strconv.Atoi(text) // The devices speak HTTP.
		statuses[status] = count
	}
	return statuses, nil
}
