package flow

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/simdc/deviceflow/internal/parallel"
	"github.com/simdc/deviceflow/sorter"
)

// Collector returns the proxy's Prometheus metrics, for the caller to register.
func (p *Proxy) Collector() prometheus.Collector { return collector{p} }

// scrapeTimeout bounds one collection of the metrics.
const scrapeTimeout = 5 * time.Second

type collector struct{ proxy *Proxy }

// Describe describes nothing in advance, since flows come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

var (
	passedDesc = prometheus.NewDesc("deviceflow_passed_total", "Requests, publishes and copied connections that no flow took.", nil, nil)
	readyDesc  = prometheus.NewDesc("deviceflow_ready", "1 while the shelf takes messages.", nil, nil)

	answersDesc = prometheus.NewDesc("deviceflow_upstream_answers_total",
		"Attempts by the upstream's HTTP status or gRPC code, or `none` if it gave no answer.", []string{"flow", "status"}, nil)
)

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	p := c.proxy
	p.metrics.lateness.Collect(out)
	p.metrics.latency.Collect(out)
	p.metrics.refused.Collect(out)
	out <- prometheus.MustNewConstMetric(passedDesc, prometheus.CounterValue, float64(p.sorter.Passed()))
	out <- prometheus.MustNewConstMetric(readyDesc, prometheus.GaugeValue, float64(oneIf(p.Ready() == nil)))

	collectStreams(out, p.sorter)
	if p.catalog.compiler().Fleet != nil {
		collectLinks(out, p.sorter.Links())
	}

	flows := p.catalog.snapshot().flows
	heldBytes := p.heldBytes(ctx, flows)
	_ = parallel.For(len(flows), storeCalls, func(i int) error {
		flows[i].collect(ctx, out, heldBytes[flows[i].id])
		return nil
	})
}

var (
	bufferedDesc = prometheus.NewDesc("deviceflow_stream_buffered_bytes", "Memory taken by messages inside connections.", nil, nil)
	stalledDesc  = prometheus.NewDesc("deviceflow_streams_stalled", "Streams that are not read, for lack of room.", nil, nil)
	lostDesc     = prometheus.NewDesc("deviceflow_stream_lost_total",
		"Messages that counted as delivered behind a held one, and could then not be sent.", nil, nil)
	mqttDesc = prometheus.NewDesc("deviceflow_mqtt_connections", "Open connections to the MQTT broker.", nil, nil)
)

// collectStreams sends the series of the messages inside this replica's connections.
func collectStreams(out chan<- prometheus.Metric, s *sorter.Sorter) {
	counts := s.Streams()
	out <- prometheus.MustNewConstMetric(bufferedDesc, prometheus.GaugeValue, float64(counts.Buffered))
	out <- prometheus.MustNewConstMetric(stalledDesc, prometheus.GaugeValue, float64(counts.Stalled))
	out <- prometheus.MustNewConstMetric(lostDesc, prometheus.CounterValue, float64(counts.Lost))
	out <- prometheus.MustNewConstMetric(mqttDesc, prometheus.GaugeValue, float64(s.MQTTConnections()))
}

// A flowMetric is a metric that has one series for each flow.
type flowMetric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// newFlowMetric returns a counter if the name ends in _total, as Prometheus's convention has it, and otherwise a gauge.
func newFlowMetric(name, help string) flowMetric {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return flowMetric{desc: prometheus.NewDesc("deviceflow_"+name, help, []string{"flow"}, nil), kind: kind}
}

var (
	receivedMetric     = newFlowMetric("received_total", "Messages accepted.")
	shelvedMetric      = newFlowMetric("shelved", "Messages that wait on the shelf.")
	inFlightMetric     = newFlowMetric("in_flight", "Messages on their way to the upstream.")
	deliveredMetric    = newFlowMetric("delivered_total", "Messages delivered.")
	droppedMetric      = newFlowMetric("dropped_total", "Messages dropped by the strategy.")
	failedMetric       = newFlowMetric("failed", "Messages that failed, less those sent again or purged.")
	abandonedMetric    = newFlowMetric("abandoned_total", "Messages whose device left, or that were purged.")
	queuedMetric       = newFlowMetric("queued", "Messages that wait for their sender's earlier ones.")
	plannedMetric      = newFlowMetric("planned_total", "Messages that have fallen due.")
	releasedMetric     = newFlowMetric("released_total", "Messages that have been sent or dropped.")
	retriesMetric      = newFlowMetric("retries_total", "Attempts that led to another.")
	roundsMetric       = newFlowMetric("rounds_total", "Rounds closed.")
	shelvedBytesMetric = newFlowMetric("shelved_bytes", "Size of the messages on the shelf, and of held bodies.")
	limitMetric        = newFlowMetric("shelved_bytes_limit", "The cap on deviceflow_shelved_bytes.")
	pausedMetric       = newFlowMetric("paused", "1 while the flow is paused.")
	stoppedMetric      = newFlowMetric("stopped", "1 for a flow that has stopped because what it stored is damaged.")
	heldMetric         = newFlowMetric("held_requests", "Requests, and messages inside connections, that this process holds.")
	departedMetric     = newFlowMetric("departed_requests",
		"Requests that this process held, and that keep their places though their devices have left.")
)

// collect sends a flow's series. Only the replica that runs the flow's dispatcher sends its counts,
// so that a sum over all replicas counts each message once.
func (f *runningFlow) collect(ctx context.Context, out chan<- prometheus.Metric, heldBytes int64) {
	send := func(metric flowMetric, value uint64) {
		out <- prometheus.MustNewConstMetric(metric.desc, metric.kind, float64(value), f.id)
	}
	send(heldMetric, uint64(f.held.Requests()))
	send(departedMetric, uint64(f.held.Departed()))
	if f.damageErr() != nil {
		send(stoppedMetric, 1)
	}

	owned := f.owned.Load()
	if owned == nil {
		return
	}
	s, err := owned.Status(ctx)
	if err != nil {
		return // The metric deviceflow_ready tells of trouble with the store.
	}
	send(receivedMetric, s.Received)
	send(shelvedMetric, s.Shelved)
	send(inFlightMetric, s.InFlight)
	send(deliveredMetric, s.Delivered)
	send(droppedMetric, s.Dropped)
	send(failedMetric, s.Failed)
	send(abandonedMetric, s.Abandoned)
	send(queuedMetric, s.Queued)
	send(plannedMetric, s.Planned)
	send(releasedMetric, s.Released)
	send(retriesMetric, s.Retries)
	send(roundsMetric, uint64(s.Round-1))
	send(shelvedBytesMetric, uint64(s.ShelvedBytes+heldBytes))
	send(limitMetric, uint64(f.settings().Limits.ShelvedBytes))
	send(pausedMetric, oneIf(s.Paused))
	for status, n := range s.Statuses {
		out <- prometheus.MustNewConstMetric(answersDesc, prometheus.CounterValue, float64(n), f.id, status)
	}
}

func oneIf(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
