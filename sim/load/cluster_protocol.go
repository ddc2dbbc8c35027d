package load

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/sim/load/visit"
	"github.com/simdc/deviceflow/strategy"
)

// A test sends each of its senders orders, and they send replies, in gob. A sender carries out one order to prepare
// or to start at a time, and ends its replies to each with one that is Done.

// An order has one of Prepare, Start and Stop.
type order struct {
	// Prepare is a packedPlan in JSON, since gob cannot tell a pointer to zero from nil.
	Prepare []byte
	// Start asks for the prepared plan to be played, After so long.
	Start bool
	After time.Duration
	// Stop interrupts the plan that is being played, if one is.
	Stop bool
}

// A reply without any field shows that the sender is alive.
type reply struct {
	Results []result
	Done    bool
	// Ending and Error come only with Done.
	Ending visit.Ending
	Error  string
}

// A packedPlan is a plan with the source of its strategy in place of the compiled one.
type packedPlan struct {
	Plan     visit.Plan
	Strategy strategy.Spec
	// Files are the contents of the strategy's files, in the order in which it names them.
	Files [][]byte
}

func packPlan(plan visit.Plan) ([]byte, error) {
	packed := packedPlan{Plan: plan, Strategy: plan.Strategy.Spec()}
	packed.Plan.Strategy = nil
	_, _ = packed.Strategy.WithFiles(func(f *strategy.File) error { // It fails only if this function does.
		packed.Files = append(packed.Files, f.Data)
		return nil
	})
	return json.Marshal(packed)
}

func unpackPlan(data []byte) (visit.Plan, error) {
	var packed packedPlan
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // An older build would leave out what it does not know, and so send something else.
	if err := decoder.Decode(&packed); err != nil {
		return visit.Plan{}, fmt.Errorf("it cannot read the plan, so it may run another version of deviceflow: %w", err)
	}
	spec, err := packed.Strategy.WithFiles(func(f *strategy.File) error {
		f.Data, packed.Files = packed.Files[0], packed.Files[1:]
		return nil
	})
	if err == nil {
		packed.Plan.Strategy, err = strategy.Compile(spec, len(data)) // The test has checked the length of each formula.
	}
	return packed.Plan, err
}

// A result is a [visit.Result] whose times count from the start.
type result struct {
	Visit                              uint64
	Round, Step, Attempt, HTTP         int
	Planned, Due, Sent, Done, Waited   time.Duration
	Outcome                            visit.Outcome
	Status, Reason                     string
	First, Last, Retried, AfterFailure bool
}

func packResult(r *visit.Result, start time.Time) result {
	return result{
		Visit: r.Visit, Round: r.Round, Step: r.Step, Attempt: r.Attempt, HTTP: r.HTTP,
		Planned: r.Planned.Sub(start), Due: r.Due.Sub(start), Sent: r.Sent.Sub(start), Done: r.Done.Sub(start), Waited: r.Waited,
		Outcome: r.Outcome, Status: r.Status, Reason: r.Reason,
		First: r.First, Last: r.Last, Retried: r.Retried, AfterFailure: r.AfterFailure,
	}
}

func (r *result) unpack(start time.Time) visit.Result {
	return visit.Result{
		Visit: r.Visit, Round: r.Round, Step: r.Step, Attempt: r.Attempt, HTTP: r.HTTP,
		Planned: start.Add(r.Planned), Due: start.Add(r.Due), Sent: start.Add(r.Sent), Done: start.Add(r.Done), Waited: r.Waited,
		Outcome: r.Outcome, Status: r.Status, Reason: r.Reason,
		First: r.First, Last: r.Last, Retried: r.Retried, AfterFailure: r.AfterFailure,
	}
}
