package strategy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
)

// A Stage is a stretch of time over which the rate holds still or runs in a straight line.
type Stage struct {
	Over Duration `json:"over"`
	Rate *float64 `json:"rate,omitempty"` // at its start; nil for where the stage before ended, or 0
	To   *float64 `json:"to,omitempty"`   // at its end; nil for Rate
}

func cloneStages(stages []Stage) []Stage {
	stages = slices.Clone(stages)
	for i := range stages {
		stages[i].Rate, stages[i].To = copyOf(stages[i].Rate), copyOf(stages[i].To)
	}
	return stages
}

func stagesShape(stages []Stage) (shape, error) {
	ramps := make([]ramp, len(stages))
	var r ramp
	var length time.Duration
	for i, stage := range stages {
		r.length = time.Duration(stage.Over)
		r.from = r.to // where the stage before ended
		if stage.Rate != nil {
			r.from = *stage.Rate
		}
		r.to = r.from
		if stage.To != nil {
			r.to = *stage.To
		}
		switch {
		case r.length <= 0 || r.length > maxOffset-length:
			return shape{}, strict.Errorf(fmt.Sprintf("[%d].over", i),
				"give the length of the stage, such as 30s; all together may last ten years")
		case !(min(r.from, r.to) >= 0 && max(r.from, r.to) <= maxRate):
			return shape{}, strict.Errorf(fmt.Sprintf("[%d]", i), "a rate is from 0 to a billion messages a second")
		}
		ramps[i] = r
		length += r.length
	}
	s, err := rampsShape(ramps)
	s.name = fmt.Sprint(len(stages), " stages")
	if len(stages) == 1 {
		s.name = "one stage"
	}
	return s, err
}

// A ramp is a stretch over which a rate is a straight line.
type ramp struct {
	length   time.Duration
	from, to float64 // messages a second
}

// rampsShape returns the shape of ramps that follow each other. It has no name yet.
func rampsShape(ramps []ramp) (s shape, err error) {
	for _, r := range ramps {
		s.length += r.length
	}
	var start time.Duration
	var t table
	for _, r := range ramps {
		from, to := float64(start)/float64(s.length), float64(start+r.length)/float64(s.length)
		if sum := r.from + r.to; sum > 0 {
			s.mean += (to - from) * sum / 2
			t = append(t, segment{from: from, to: to, share: s.mean, tilt: (r.to - r.from) / sum})
		}
		start += r.length
	}
	if s.mean == 0 {
		return s, errors.New("every rate is zero, so nothing would be sent")
	}
	for i := range t {
		t[i].share /= s.mean
	}
	s.spread = t
	return s, nil
}
