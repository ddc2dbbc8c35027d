package load

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A histogram counts durations, to the microsecond.
type histogram struct{ *hdrhistogram.Histogram }

// maxRecorded is the longest duration that a histogram tells apart. Longer ones count as this.
const maxRecorded = 30 * 24 * time.Hour

// newHistogram returns a histogram that is good to so many significant digits.
func newHistogram(digits int) histogram {
	return histogram{hdrhistogram.New(1, maxRecorded.Microseconds(), digits)}
}

func (h histogram) add(d time.Duration) {
	_ = h.RecordValue(min(max(d, 0), maxRecorded).Microseconds()) // fails only out of range
}

// at returns a percentile, such as 99.9.
func (h histogram) at(percent float64) time.Duration {
	return time.Duration(h.ValueAtQuantile(percent)) * time.Microsecond
}

func (h histogram) percentiles() Percentiles {
	at := func(percent float64) float64 { return milliseconds(h.at(percent)) }
	return Percentiles{Mean: math.Round(h.Mean()) / 1000, P50: at(50), P90: at(90), P95: at(95), P99: at(99), P999: at(99.9), Max: at(100)}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
