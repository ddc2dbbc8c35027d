package flow

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/profile"
)

// listedGrace is how long after the first device a table may have listed none, before that is worth a warning.
const listedGrace = time.Second

// watchTables warns of the tables that do not suit the devices that come, until ctx ends. It looks once more then, so that
// a short run gets its warning too.
func (p *Proxy) watchTables(ctx context.Context) {
	profiles := profilesWatch{fleet: p.catalog.compiler().Fleet, log: p.log}
	ticks := time.Tick(listedGrace)
	for grace := listedGrace; grace > 0; {
		select {
		case <-ticks:
		case <-ctx.Done():
			grace = 0
		}
		profiles.warn(grace)
		p.warnOfAvailability(grace)
	}
}

// A profilesWatch gives each warning about the profiles once. Its fleet may be nil.
type profilesWatch struct {
	fleet        *profile.Fleet
	log          *slog.Logger
	saidMisnamed bool
}

func (w *profilesWatch) warn(grace time.Duration) {
	if w.fleet == nil {
		return
	}
	file := w.fleet.Table.File
	if device, missed := w.fleet.Coverage.TakeMiss(grace); missed {
		w.log.Warn("the `device` column of the profiles has none of the devices that have come so far; "+
			"leave that column out to have the rows dealt", "file", file, "first_device", journal.DeviceText(device))
	}
	if _, missed := w.fleet.Named.TakeMiss(grace); missed && w.fleet.Any((*profile.Profile).NeedsDevice) {
		w.log.Warn("no request has named a device so far, so the profiles' device, name, compute and dropout have no effect; "+
			"send an X-Device-Id, or set `device`", "file", file)
	}
	if device, misnamed := w.fleet.Misnamed(); misnamed && !w.saidMisnamed {
		w.saidMisnamed = true
		w.log.Warn("a device's id is the `name` of a profile that it did not get; "+
			"if that column has the devices' ids, call it `device`", "file", file, "device", journal.DeviceText(device))
	}
}

func (p *Proxy) warnOfAvailability(grace time.Duration) {
	for _, f := range p.catalog.snapshot().flows {
		s := f.settings()
		if s.Coverage == nil {
			continue
		}
		if device, missed := s.Coverage.TakeMiss(grace); missed {
			f.log.Warn("the availability table has none of the devices that have come so far, so they are always online; "+
				"`profiles` can give them the table's names",
				"file", s.Strategy.Availability.Path, "first_device", journal.DeviceText(device))
		}
	}
}

// warnOfIdleSettings names the settings about devices that have no effect, or not the intended one.
func (p *Proxy) warnOfIdleSettings() {
	compiler := p.catalog.compiler()
	fleet := compiler.Fleet
	flows := p.catalog.snapshot().flows
	for _, f := range flows {
		if s := f.settings(); s.takesRequests() && s.LacksPassingRules() {
			f.log.Warn("the flow was stored before its preset knew of the requests that pass through, " +
				"so they miss their device's link or the delay's bandwidth; put the flow again")
		}
	}

	noFlow := len(flows) == 0
	if fleet == nil {
		if compiler.Device != nil && noFlow {
			p.log.Warn("`device` has no effect without a flow, a `network` or `profiles`")
		}
		return
	}

	if ignored := fleet.Table.Ignored; len(ignored) > 0 {
		p.log.Warn("the profiles have columns that are ignored; those in use are device, name, up, down, latency, compute and dropout",
			"file", fleet.Table.File, "ignored", strings.Join(ignored, ", "))
	}
	if footer := fleet.Table.Footer; footer != "" {
		p.log.Warn("the last row of the profiles counts as a profile, but looks like a summary or a note; if it is one, remove it",
			"file", fleet.Table.File, "row", footer)
	}
	if noFlow && fleet.Any(func(p *profile.Profile) bool { return p.Compute > 0 || p.Drops() }) {
		p.log.Warn("the profiles' compute and dropout apply only to a flow's messages, and there is no flow; add one, as with --path")
	}
}

var (
	linksDesc     = prometheus.NewDesc("deviceflow_links", "Senders whose links have a request under way.", nil, nil)
	linkBytesDesc = prometheus.NewDesc("deviceflow_link_bytes_total", "Bytes that have crossed links.", []string{"direction"}, nil)
	linkWaitDesc  = prometheus.NewDesc("deviceflow_link_wait_seconds_total",
		"Time for which requests have had bytes on their way over links, summed over the requests.", []string{"direction"}, nil)
	linkWaitingDesc = prometheus.NewDesc("deviceflow_link_waiting",
		"Requests that have bytes on their way over links.", []string{"direction"}, nil)
)

// collectLinks sends the series of this replica's links.
func collectLinks(out chan<- prometheus.Metric, links *link.Table) {
	out <- prometheus.MustNewConstMetric(linksDesc, prometheus.GaugeValue, float64(links.Len()))
	for direction, c := range map[string]*link.Counters{"up": &links.Up, "down": &links.Down} {
		out <- prometheus.MustNewConstMetric(linkBytesDesc, prometheus.CounterValue, float64(c.Bytes()), direction)
		out <- prometheus.MustNewConstMetric(linkWaitDesc, prometheus.CounterValue, c.Waited().Seconds(), direction)
		out <- prometheus.MustNewConstMetric(linkWaitingDesc, prometheus.GaugeValue, float64(c.Waiting()), direction)
	}
}
