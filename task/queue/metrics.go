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

// States lists them all.
var States = []State{Queued, Running, Stopping, Succeeded, Failed, Stopped}

// Describe implements [prometheus.Collector].
func (*Manager) Describe(to chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{tasksMetric, capacityMetric, frozenMetric, usedMetric} {
		to <- d
	}
}

// Collect implements [prometheus.Collector]. A scrape must work while the store is down, so it gives what
// was last known.
func (m *Manager) Collect(to chan<- prometheus.Metric) {
	known := m.known.Load()
	for _, state := range States {
		to <- prometheus.MustNewConstMetric(tasksMetric, prometheus.GaugeValue, float64(known.tasks[state]), string(state))
	}
	for _, u := range known.resources {
		for metric, value := range map[*prometheus.Desc]*float64{capacityMetric: &u.Capacity, frozenMetric: &u.Frozen, usedMetric: u.Used} {
			if value != nil {
				to <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, *value, string(u.Resource), u.Grade, u.Cluster)
			}
		}
	}
}

type figures struct {
	tasks     map[State]int
	resources []Usage
}

// count brings the figures up to date. It needs mu held.
func (m *Manager) count() {
	m.known.Store(&figures{maps.Clone(m.states), m.usage()})
}
