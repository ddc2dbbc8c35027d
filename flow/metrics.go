package flow

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/simdc/deviceflow/dispatcher"
)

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

func (m *metrics) observer(flow string) func(*dispatcher.Result) {
	lateness, latency := m.lateness.WithLabelValues(flow), m.latency.WithLabelValues(flow)
	return func(r *dispatcher.Result) {
		if r.Status == 0 {
			return
		}
		if latency.Observe(r.Latency.Seconds()); !r.Again {
			lateness.Observe(r.Lateness().Seconds())
		}
	}
}

func (m *metrics) refuse(status int) { m.refused.WithLabelValues(strconv.Itoa(status)).Inc() }

func (m *metrics) forget(flow string) {
	m.lateness.DeleteLabelValues(flow)
	m.latency.DeleteLabelValues(flow)
}

// A reading is a metric that is read from a flow's status at each scrape.
type reading struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(*dispatcher.Status) uint64
}

func newReading(name, help string, read func(*dispatcher.Status) uint64) reading {
	r := reading{prometheus.NewDesc("deviceflow_"+name, help, []string{"flow"}, nil), prometheus.GaugeValue, read}
	if strings.HasSuffix(name, "_total") {
		r.kind = prometheus.CounterValue
	}
	return r
}

type status = dispatcher.Status

var (
	readings = []reading{
		newReading("received_total", "Messages accepted.", func(s *status) uint64 { return s.Received }),
		newReading("shelved", "Messages that wait on the shelf.", func(s *status) uint64 { return s.Shelved }),
		newReading("in_flight", "Messages on their way to the upstream.", func(s *status) uint64 { return s.InFlight }),
		newReading("delivered_total", "Messages delivered.", func(s *status) uint64 { return s.Delivered }),
		newReading("dropped_total", "Messages dropped by the strategy.", func(s *status) uint64 { return s.Dropped }),
		newReading("failed", "Messages that failed, less those sent again or purged.", func(s *status) uint64 { return s.Failed }),
		newReading("abandoned_total", "Messages whose device left, or that were purged.", func(s *status) uint64 { return s.Abandoned }),
		newReading("queued", "Messages that wait for their sender's earlier ones.", func(s *status) uint64 { return s.Queued }),
		newReading("planned_total", "Messages that have fallen due.", func(s *status) uint64 { return s.Planned }),
		newReading("released_total", "Messages that have been sent or dropped.", func(s *status) uint64 { return s.Released }),
		newReading("retries_total", "Attempts that led to another.", func(s *status) uint64 { return s.Retries }),
		newReading("rounds_total", "Rounds closed.", func(s *status) uint64 { return uint64(s.Round - 1) }),
		newReading("shelved_bytes", "Size of the messages on the shelf, and of held bodies.", func(s *status) uint64 { return uint64(s.ShelvedBytes) }),
		newReading("paused", "1 while the flow is paused.", func(s *status) uint64 { return oneIf(s.Paused) }),
	}
	answersDesc = prometheus.NewDesc("deviceflow_upstream_answers_total",
		"Attempts by the upstream's HTTP status or gRPC code, or `none` if it gave no answer.", []string{"flow", "status"}, nil)
	limitDesc    = prometheus.NewDesc("deviceflow_shelved_bytes_limit", "The cap on deviceflow_shelved_bytes.", []string{"flow"}, nil)
	heldDesc     = prometheus.NewDesc("deviceflow_held_requests", "Requests that this process holds open.", []string{"flow"}, nil)
	departedDesc = prometheus.NewDesc("deviceflow_departed_requests",
		"Requests that this process held, and that keep their places though their devices have left.", []string{"flow"}, nil)
	stoppedDesc = prometheus.NewDesc("deviceflow_stopped", "1 for a flow that has stopped because what it stored is damaged.", []string{"flow"}, nil)
	passedDesc  = prometheus.NewDesc("deviceflow_passed_total", "Requests that no flow took and the upstream answered.", nil, nil)
	readyDesc   = prometheus.NewDesc("deviceflow_ready", "1 while the shelf takes messages.", nil, nil)
)

func oneIf(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// Collector returns the proxy's Prometheus metrics, for the caller to register.
func (p *Proxy) Collector() prometheus.Collector { return collector(p.collect) }

// A collector describes nothing in advance, since flows come and go.
type collector func(chan<- prometheus.Metric)

func (collector) Describe(chan<- *prometheus.Desc)       {}
func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

func (p *Proxy) collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	p.metrics.lateness.Collect(out)
	p.metrics.latency.Collect(out)
	p.metrics.refused.Collect(out)
	out <- prometheus.MustNewConstMetric(passedDesc, prometheus.CounterValue, float64(p.sorter.Passed()))
	out <- prometheus.MustNewConstMetric(readyDesc, prometheus.GaugeValue, float64(oneIf(p.Ready() == nil)))

	flows := p.catalog.Load().flows
	held := p.heldBytes(ctx, flows)
	_ = inParallel(len(flows), storeCalls, func(i int) error {
		flows[i].collect(ctx, out, held[flows[i].id])
		return nil
	})
}

func (f *flow) collect(ctx context.Context, out chan<- prometheus.Metric, heldBytes int64) {
	out <- prometheus.MustNewConstMetric(heldDesc, prometheus.GaugeValue, float64(f.held.Requests()), f.id)
	out <- prometheus.MustNewConstMetric(departedDesc, prometheus.GaugeValue, float64(f.held.Departed()), f.id)
	if f.stopped() != nil {
		out <- prometheus.MustNewConstMetric(stoppedDesc, prometheus.GaugeValue, 1, f.id)
	}
	d := f.duty.Load()
	if d == nil {
		return
	}
	s, err := d.Status(ctx)
	if err != nil {
		return // deviceflow_ready tells of the store
	}
	s.ShelvedBytes += heldBytes
	for _, r := range readings {
		out <- prometheus.MustNewConstMetric(r.desc, r.kind, float64(r.read(&s)), f.id)
	}
	for name, n := range s.Statuses {
		out <- prometheus.MustNewConstMetric(answersDesc, prometheus.CounterValue, float64(n), f.id, name)
	}
	out <- prometheus.MustNewConstMetric(limitDesc, prometheus.GaugeValue, float64(f.settings.Load().Limits.ShelvedBytes), f.id)
}
