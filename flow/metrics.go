package flow

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/simdc/deviceflow/dispatcher"
)

// metrics are the Prometheus series that are updated as things happen. The others are read at each scrape.
type metrics struct {
	lateness, latency *prometheus.HistogramVec
	refused           *prometheus.CounterVec
}

func newMetrics() *metrics {
	seconds := func(name, help string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: name, Help: help,
			Buckets: []float64{.0005, .001, .002, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60, 600},
		}, []string{"flow"})
	}
	m := &metrics{
		lateness: seconds("deviceflow_lateness_seconds", "How long after its due time each message first left."),
		latency:  seconds("deviceflow_upstream_seconds", "How long the upstream took over each answer."),
		refused: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "deviceflow_refused_total", Help: "Requests that the proxy itself answered with an error.",
		}, []string{"status"}),
	}
	// A series that begins at zero lets a rate see its first increase.
	for _, status := range []string{"429", "502", "503"} {
		m.refused.WithLabelValues(status)
	}
	return m
}

// observer returns the function that measures the results of a flow's dispatcher.
func (m *metrics) observer(flow string) func(*dispatcher.Result) {
	lateness, latency := m.lateness.WithLabelValues(flow), m.latency.WithLabelValues(flow)
	return func(r *dispatcher.Result) {
		if answered := r.Status != 0; !answered {
			return
		}
		latency.Observe(r.Latency.Seconds())
		if !r.Again {
			lateness.Observe(r.Lateness().Seconds())
		}
	}
}

func (m *metrics) countRefusal(status int) { m.refused.WithLabelValues(strconv.Itoa(status)).Inc() }

func (m *metrics) forget(flow string) {
	m.lateness.DeleteLabelValues(flow)
	m.latency.DeleteLabelValues(flow)
}
