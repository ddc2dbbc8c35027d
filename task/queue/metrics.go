package queue

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	tasksMetric    = prometheus.NewDesc("deviceflow_tasks", "Tasks in each state.", []string{"state"}, nil)
	resourceLabels = []string{"resource", "grade", "cluster"}
	capacityMetric = prometheus.NewDesc("deviceflow_resource_capacity", "Cores, bytes, cards or phones in the pool.", resourceLabels, nil)
	frozenMetric   = prometheus.NewDesc("deviceflow_resource_frozen", "What running tasks have frozen.", resourceLabels, nil)
	usedMetric     = prometheus.NewDesc("deviceflow_resource_used", "What is measured as in use, by anything.", resourceLabels, nil)
)

// Describe implements [prometheus.Collector].
func (*Manager) Describe(to chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{tasksMetric, capacityMetric, frozenMetric, usedMetric} {
		to <- d
	}
}

// Collect implements [prometheus.Collector]. A scrape must work while the store is down, so Collect gives the values
// that were last known.
func (m *Manager) Collect(to chan<- prometheus.Metric) {
	gauge := func(metric *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, value, labels...)
	}
	values := m.metrics.Load()
	for _, state := range States {
		gauge(tasksMetric, float64(values.tasks[state]), string(state))
	}
	for _, u := range values.resources {
		labels := []string{string(u.Resource), u.Grade, u.Cluster}
		gauge(capacityMetric, u.Capacity, labels...)
		gauge(frozenMetric, u.Frozen, labels...)
		if u.Used != nil {
			gauge(usedMetric, *u.Used, labels...)
		}
	}
}

// metricValues is a copy of what the metrics show, which a scrape can read without the manager's lock.
type metricValues struct {
	tasks     map[State]int
	resources []Usage
}

// updateMetrics publishes the values that a scrape reads without the lock. The caller holds m.mu.
func (m *Manager) updateMetrics() {
	m.metrics.Store(&metricValues{tasks: maps.Clone(m.stateCounts), resources: m.usage()})
}
