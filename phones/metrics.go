package phones

import (
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
)

// liveReadings holds the current figures of the phones that are being measured. It is safe for concurrent use.
type liveReadings struct {
	mu     sync.Mutex
	phones map[string]progress
}

// progress is one phone's latest sample, and its totals so far.
type progress struct {
	meter.Subject
	latest meter.Sample
	// pss is the latest known PSS. Most samples of an app have none, since it is slow to read.
	pss meter.Value

	joules, wifiBytes, adbBytes meter.Value
}

// joulesPerMilliwattHour converts the meter's unit of energy to that of the metrics.
const joulesPerMilliwattHour = 3.6

func (l *liveReadings) observe(subject meter.Subject, s meter.Sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.phones == nil {
		l.phones = map[string]progress{}
	}
	p, ok := l.phones[subject.Phone]
	if !ok {
		p = progress{Subject: subject, pss: android.Missing(), joules: android.Missing(), wifiBytes: android.Missing()}
	} else {
		interval := meter.Recording{Samples: []meter.Sample{p.latest, s}}.Stages()[0]
		p.joules = p.joules.Plus(interval.Energy * joulesPerMilliwattHour)
		p.wifiBytes = p.wifiBytes.Plus(interval.WiFi)
	}
	if s.PSS.Known() || s.Stage == meter.Closed {
		p.pss = s.PSS
	}
	p.latest = s
	p.adbBytes += s.ADB
	l.phones[subject.Phone] = p
}

func (l *liveReadings) forget(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.phones, id)
}

// reading returns a copy of a phone's latest sample, or nil if the phone is not being measured.
func (l *liveReadings) reading(id string) *meter.Sample {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, ok := l.phones[id]
	if !ok {
		return nil
	}
	p.latest.PSS = p.pss
	return &p.latest
}

// A metric is a series that each measured phone has.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(progress) meter.Value
}

var phoneLabels = []string{"phone", "grade", "simulated"}

func newMetric(kind prometheus.ValueType, name, help string, read func(progress) meter.Value) metric {
	return metric{prometheus.NewDesc("deviceflow_phone_"+name, help, phoneLabels, nil), kind, read}
}

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

var (
	metrics = []metric{
		newMetric(gauge, "current_amperes", "Current out of the battery. On external power it is not the phone's use.",
			func(p progress) meter.Value { return p.latest.Milliamps / 1000 }),
		newMetric(gauge, "voltage_volts", "The battery's voltage.",
			func(p progress) meter.Value { return p.latest.Millivolts / 1000 }),
		newMetric(gauge, "external_power", "1 while the phone is on external power.", externalPower),
		newMetric(gauge, "cpu_cores", "Cores that the measured processes use.",
			func(p progress) meter.Value { return p.latest.CPU / 100 }),
		newMetric(gauge, "pss_bytes", "Memory of the measured processes.",
			func(p progress) meter.Value { return p.pss * 1024 }),
		newMetric(counter, "energy_joules_total", "Energy used while on battery.",
			func(p progress) meter.Value { return p.joules }),
		newMetric(counter, "wifi_bytes_total", "Traffic of the whole phone, both ways.",
			func(p progress) meter.Value { return p.wifiBytes }),
		newMetric(counter, "adb_bytes_total", "Model, data and results over ADB, both ways.",
			func(p progress) meter.Value { return p.adbBytes }),
	}
	countDesc = prometheus.NewDesc("deviceflow_phones",
		"Phones by state.", []string{"grade", "state", "simulated"}, nil)
	batteryDesc = prometheus.NewDesc("deviceflow_phone_battery_ratio",
		"How full the battery was when the phone was last free.", phoneLabels, nil)
	stageDesc = prometheus.NewDesc("deviceflow_phone_stage",
		"1 for the stage that a measured phone is in.", append([]string{"stage"}, phoneLabels...), nil)
)

func externalPower(p progress) meter.Value {
	switch p.latest.Supply {
	case android.External:
		return 1
	case android.UnknownSupply:
		return android.Missing()
	default:
		return 0
	}
}

// Describe describes nothing in advance, since phones come and go.
func (c *Cluster) Describe(chan<- *prometheus.Desc) {}

// Collect makes the cluster a Prometheus collector. A missing value has no series.
func (c *Cluster) Collect(out chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, kind prometheus.ValueType, v meter.Value, labels ...string) {
		// NewConstMetric fails for a serial that is not valid UTF-8.
		if m, err := prometheus.NewConstMetric(desc, kind, float64(v), labels...); err == nil && v.Known() {
			out <- m
		}
	}
	counts := map[[3]string]meter.Value{}
	for _, p := range c.List() {
		counts[[3]string{p.Grade, p.State, strconv.FormatBool(p.Simulated)}]++
		emit(batteryDesc, gauge, p.Battery/100, p.ID, p.Grade, strconv.FormatBool(p.Simulated))
	}
	for labels, n := range counts {
		emit(countDesc, gauge, n, labels[:]...)
	}

	c.live.mu.Lock()
	defer c.live.mu.Unlock()
	for _, p := range c.live.phones {
		labels := []string{string(p.latest.Stage), p.Phone, p.Grade, strconv.FormatBool(p.Simulated)}
		emit(stageDesc, gauge, 1, labels...)
		for _, m := range metrics {
			emit(m.desc, m.kind, m.read(p), labels[1:]...)
		}
	}
}
