// Package simdc reads the strategies of SimDC (arXiv 2503.22288), which its authors write in JSON, and turns
// them into flows. SimDC's real-time dispatch becomes batches, its timings become points, and its intervals become
// curves, whose Python expressions are translated.
//
// It serves the deviceflow command, and its names may change in any release.
package simdc

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// A document has the keys that SimDC reads. Like SimDC, this package passes over any others, and takes the last of
// a repeated key. That is why it decodes with encoding/json: package strict would refuse such files.
type document struct {
	RealTime struct {
		Use     bool  `json:"use_strategy"`
		Batches []int `json:"dispatch_batch_sizes"`
		Drops   struct {
			Chance float64 `json:"drop_probability"`
		} `json:"drop_simulation"`
	} `json:"real_time_dispatch"`
	FlowDispatch struct {
		Use       bool      `json:"use_strategy"`
		Total     int       `json:"total_dispatch_amount"`
		Timing    timing    `json:"specific_timing"`
		Intervals intervals `json:"specific_interval"`
	} `json:"flow_dispatch"`
}

// Load returns a flow, without an id, that has the schedule of the file at path.
func Load(path string) (f flow.Flow, err error) {
	text, err := sheet.OpenText(path)
	if err != nil {
		return f, err
	}
	defer text.Close()
	data, err := io.ReadAll(io.LimitReader(text, int64(flow.DefaultMaxFile)+1))
	if err == nil && len(data) > int(flow.DefaultMaxFile) {
		err = fmt.Errorf("it is over the limit of %v", flow.DefaultMaxFile)
	}
	if err == nil {
		f, err = parse(data)
	}
	if err != nil {
		// At always returns a *strict.Error, and with an empty key it adds nothing to the path.
		fault, _ := errors.AsType[*strict.Error](strict.At("", err))
		fault.File = path
		return f, fault
	}
	return f, nil
}

// parse converts SimDC's JSON to a flow, and checks that the flow's strategy compiles.
func parse(data []byte) (f flow.Flow, err error) {
	// SimDC's task files embed this JSON as a quoted string, so that form is accepted too.
	var inner string
	if json.Unmarshal(data, &inner) == nil {
		data = []byte(inner)
	}
	var d document
	if err := decode(data, &d); err != nil {
		return f, err
	}
	f.Reply = flow.Ack // SimDC's devices hand their messages to a queue, and wait for no answer.
	key := "real_time_dispatch"
	switch {
	case d.RealTime.Use == d.FlowDispatch.Use: // The file uses both, or neither.
		return f, errors.New("exactly one of real_time_dispatch and flow_dispatch must have use_strategy: true")
	case d.RealTime.Use:
		f.Strategy.Batches = d.RealTime.Batches
		if len(f.Strategy.Batches) == 0 {
			f.Strategy.Batches = []int{1}
		}
		if p := d.RealTime.Drops.Chance; p != 0 {
			f.Strategy.Dropout = strategy.Lose(p)
		}
	case d.FlowDispatch.Total <= 0:
		return f, strict.Errorf("flow_dispatch.total_dispatch_amount", "must be 1 or more, or nothing would be sent")
	case d.FlowDispatch.Timing.Use == d.FlowDispatch.Intervals.Use:
		return f, strict.Errorf("flow_dispatch", "exactly one of specific_timing and specific_interval must have use: true")
	case d.FlowDispatch.Timing.Use:
		key = "flow_dispatch.specific_timing"
		f.Round.Messages = d.FlowDispatch.Total
		f.Strategy, err = d.FlowDispatch.Timing.spec(d.FlowDispatch.Total)
	default:
		key = "flow_dispatch.specific_interval"
		f.Round.Messages = d.FlowDispatch.Total
		f.Strategy, err = d.FlowDispatch.Intervals.spec()
	}
	if err != nil {
		return f, strict.At(key, err)
	}
	if _, err := strategy.Compile(f.Strategy, strategy.DefaultMaxFormula); err != nil {
		return f, strict.Errorf(key, "as a flow's strategy: %w", err)
	}
	return f, nil
}

// decode is json.Unmarshal, with the line or the key at fault added to its errors.
func decode(data []byte, into any) error {
	if err := strict.CheckJSON(data); err != nil {
		return err
	}
	// Python may write a whole number as 5000.0. Encoding the values again writes it as 5000.
	var values any
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	data, err := json.Marshal(values)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if fault, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The decoder's path has the name of the embedded struct schedule, which is no key of the file.
		return strict.Errorf(strings.ReplaceAll(fault.Field, "schedule.", ""), "cannot be a JSON %s", fault.Value)
	}
	return err
}

// A schedule has the keys that specific_timing and specific_interval share. Its parts are the time points of the
// first, or the intervals of the second.
type schedule struct {
	Use   bool   `json:"use"`
	Type  string `json:"time_type"`
	Zone  string `json:"time_zone"`
	Drops struct {
		Chances []float64 `json:"drop_probability"`
		Amounts []int     `json:"drop_amounts"`
	} `json:"drop_simulation"`
}

// check checks the drops and the kind of time of a schedule that has n parts. It returns the schedule's time zone,
// which is empty if the times are relative.
func (s *schedule) check(n int) (zone string, err error) {
	switch drops := len(s.Drops.Chances) + len(s.Drops.Amounts); {
	case len(s.Drops.Chances) > 0 && len(s.Drops.Amounts) > 0:
		return "", strict.Errorf("drop_simulation", "give drop_probability or drop_amounts, not both")
	case drops > 0 && drops != n:
		return "", strict.Errorf("drop_simulation", "has %d values for %d parts", drops, n)
	case strings.EqualFold(s.Type, "absolute"):
		return cmp.Or(s.Zone, "Asia/Shanghai"), nil // SimDC's default
	case s.Type != "" && !strings.EqualFold(s.Type, "relative"):
		return "", strict.Errorf("time_type", "expected relative or absolute, not %.40q", s.Type)
	}
	return "", nil
}

// drops returns the chance that part i loses each message, and how many messages it loses for certain.
func (s *schedule) drops(i int) (dropout *strategy.Chance, discard strategy.Amount) {
	if len(s.Drops.Chances) > 0 && s.Drops.Chances[i] != 0 {
		dropout = strategy.Lose(s.Drops.Chances[i])
	}
	if len(s.Drops.Amounts) > 0 && s.Drops.Amounts[i] != 0 {
		discard = strategy.Amount(strconv.Itoa(s.Drops.Amounts[i]))
	}
	return dropout, discard
}
