package meter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
	"github.com/simdc/deviceflow/phones/android"
)

// A source is a command, and how to read what it prints.
type source[T any] struct {
	script string
	read   func(string) T
}

const batteryDump = "dumpsys battery"

// The sources of each figure, the best first. They are tried on every phone, since what works
// depends on the vendor more than on the release.
var (
	currentSources = slices.Concat(sysfs("current_now", android.Number), []source[Value]{
		{"cmd battery get -f current_now", android.Number},
		{"dumpsys batteryproperties", func(text string) Value { return android.ParseHealth(text).Current }},
		{batteryDump, func(text string) Value { return android.ParseBattery(text).Current }},
	})
	voltageSources = slices.Concat(sysfs("voltage_now", parseVoltage), []source[Value]{
		{"dumpsys batteryproperties", func(text string) Value { return android.ParseHealth(text).Millivolts }},
		{batteryDump, func(text string) Value { return android.ParseBattery(text).Millivolts }},
	})
	appTrafficSources = []source[android.AppTraffic]{
		{"cat /proc/net/xt_qtaguid/stats", android.ParseQtaguid},
		{"dumpsys netstats", android.ParseLiveStats},
		{"dumpsys netstats --poll; dumpsys netstats detail", android.ParseHistory},
	}
)

func parseVoltage(text string) Value { return android.Millivolts(android.Number(text)) }

// sysfs returns a source for a file in each of the folders in which vendors keep the battery's gauge.
func sysfs(file string, read func(string) Value) (sources []source[Value]) {
	for _, folder := range []string{"battery", "Battery", "bms"} {
		sources = append(sources, source[Value]{"cat /sys/class/power_supply/" + folder + "/" + file, read})
	}
	return sources
}

// A batch is a list of scripts that go to the phone together. A script that is added twice runs once.
type batch []string

func (b *batch) add(scripts ...string) {
	for _, script := range scripts {
		if script != "" && !slices.Contains(*b, script) {
			*b = append(*b, script)
		}
	}
}

// ask runs a batch, and returns a map from each script to what it printed.
func (m *Meter) ask(ctx context.Context, b batch) (map[string]string, error) {
	var whole strings.Builder
	for _, script := range b {
		whole.WriteString(adb.Section("part", script))
	}
	text, err := m.shell.Ask(ctx, m.options.Timeout, whole.String()+":")
	printed := map[string]string{}
	for i, part := range adb.Sections(text)["part"] {
		printed[b[min(i, len(b)-1)]] = part
	}
	return printed, err
}

// choose returns the first source that works. If none does, the result has an empty script, and reads as missing.
func choose[T any](ctx context.Context, m *Meter, sources []source[T], works func(T) bool) (source[T], error) {
	for _, s := range sources {
		printed, err := m.ask(ctx, batch{s.script})
		if err != nil || works(s.read(printed[s.script])) {
			return s, err
		}
	}
	return source[T]{read: sources[0].read}, nil
}

// probe chooses the phone's sources, and takes the first readings for calibration.
func (m *Meter) probe(ctx context.Context) error {
	err := m.chooseSources(ctx)
	if err == nil {
		err = m.calibrate(ctx)
	}
	if err != nil {
		return fmt.Errorf("look for its gauges: %w", err)
	}
	return nil
}

func (m *Meter) chooseSources(ctx context.Context) (err error) {
	// A gauge that is not wired up reads 0. So does the gauge of a full battery, so a 0 is accepted as a last resort.
	nonZero := func(v Value) bool { return v.Or(0) != 0 }
	if m.current, err = choose(ctx, m, currentSources, nonZero); err != nil {
		return err
	}
	if m.current.script == "" {
		if m.current, err = choose(ctx, m, currentSources, Value.Known); err != nil {
			return err
		}
	}
	if m.voltage, err = choose(ctx, m, voltageSources, Value.Known); err != nil {
		return err
	}
	if m.options.Subject.Kind == App {
		m.appTraffic, err = choose(ctx, m, appTrafficSources, func(l android.AppTraffic) bool { return len(l) > 0 })
	}
	return err
}

// calibrate takes enough readings to learn the gauge's convention, unless that is given or there is no gauge.
func (m *Meter) calibrate(ctx context.Context) error {
	if m.options.Convention != "" || m.current.script == "" {
		return nil
	}
	for range firstReadings {
		time.Sleep(20 * time.Millisecond)
		if _, err := m.readQuick(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *Meter) sources() Sources {
	s := Sources{
		Current:    m.current.script,
		Convention: cmp.Or(m.options.Convention, m.calibration.convention),
		Voltage:    m.voltage.script,
		AppTraffic: m.appTraffic.script,
	}
	if s.Convention == "" && s.Cached() { // Only Samsung prints the current in `dumpsys battery`, and with this convention.
		s.Convention = android.NegativeMilliamps
	}
	return s
}

// Cached reports whether the current is the framework's copy, which is renewed only when the battery's state changes.
func (s Sources) Cached() bool { return s.Current == batteryDump }
