package results

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A histogram counts durations, to the microsecond and to three digits. Its zero value is empty.
type histogram struct{ counts *hdrhistogram.Histogram }

// maxRecorded is the longest duration that a histogram tells apart. Longer ones count as this.
const maxRecorded = 30 * 24 * time.Hour

func (h *histogram) add(d time.Duration) {
	if h.counts == nil {
		h.counts = hdrhistogram.New(1, maxRecorded.Microseconds(), 3)
	}
	_ = h.counts.RecordValue(min(max(d, 0), maxRecorded).Microseconds()) // fails only out of range
}

// at returns a percentile, such as 99.9, or zero if the histogram is empty.
func (h histogram) at(percent float64) time.Duration {
	if h.counts == nil {
		return 0
	}
	return time.Duration(h.counts.ValueAtQuantile(percent)) * time.Microsecond
}

// percentiles returns nil if the histogram is empty.
func (h histogram) percentiles() *Percentiles {
	if h.counts == nil {
		return nil
	}
	at := func(percent float64) float64 { return milliseconds(h.at(percent)) }
	return &Percentiles{
		Mean: math.Round(h.counts.Mean()) / 1000, P50: at(50), P90: at(90), P95: at(95), P99: at(99), P999: at(99.9), Max: at(100),
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
