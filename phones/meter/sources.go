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
	currents = slices.Concat(sysfs("current_now", android.Number), []source[Value]{
		{"cmd battery get -f current_now", android.Number},
		{"dumpsys batteryproperties", func(text string) Value { return android.ParseHealth(text).Current }},
		{batteryDump, func(text string) Value { return android.ParseBattery(text).Current }},
	})
	voltages = slices.Concat(sysfs("voltage_now", func(text string) Value { return android.Millivolts(android.Number(text)) }), []source[Value]{
		{"dumpsys batteryproperties", func(text string) Value { return android.ParseHealth(text).Millivolts }},
		{batteryDump, func(text string) Value { return android.ParseBattery(text).Millivolts }},
	})
	ledgers = []source[android.Ledger]{
		{"cat /proc/net/xt_qtaguid/stats", android.ParseQtaguid},
		{"dumpsys netstats", android.ParseLiveStats},
		{"dumpsys netstats --poll; dumpsys netstats detail", android.ParseHistory},
	}
)

func sysfs(file string, read func(string) Value) (sources []source[Value]) {
	for _, folder := range []string{"battery", "Battery", "bms"} {
		sources = append(sources, source[Value]{"cat /sys/class/power_supply/" + folder + "/" + file, read})
	}
	return sources
}

// A batch is scripts that go to the phone as one. A script that is added twice runs once.
type batch []string

func (b *batch) add(scripts ...string) {
	for _, script := range scripts {
		if script != "" && !slices.Contains(*b, script) {
			*b = append(*b, script)
		}
	}
}

// ask returns what each script printed, by its text.
func (m *Meter) ask(ctx context.Context, b batch) (map[string]string, error) {
	var whole strings.Builder
	for _, script := range b {
		whole.WriteString(adb.Section("part", script))
	}
	text, err := m.shell.Ask(ctx, m.options.Patience, whole.String()+":")
	printed := map[string]string{}
	for i, part := range adb.Sections(text)["part"] {
		printed[b[min(i, len(b)-1)]] = part
	}
	return printed, err
}

// choose returns the first source that works, or one with no script.
func choose[T any](ctx context.Context, m *Meter, sources []source[T], works func(T) bool) (source[T], error) {
	for _, s := range sources {
		printed, err := m.ask(ctx, batch{s.script})
		if err != nil || works(s.read(printed[s.script])) {
			return s, err
		}
	}
	return source[T]{read: sources[0].read}, nil
}

func (m *Meter) probe(ctx context.Context) (err error) {
	// A node that is not wired up reads 0. So does the gauge of a full battery, which is the last resort.
	m.current, err = choose(ctx, m, currents, func(v Value) bool { return v.Or(0) != 0 })
	if err == nil && m.current.script == "" {
		m.current, err = choose(ctx, m, currents, Value.Known)
	}
	if err == nil {
		m.voltage, err = choose(ctx, m, voltages, Value.Known)
	}
	if err == nil && m.options.Subject.Kind == App {
		m.ledger, err = choose(ctx, m, ledgers, func(l android.Ledger) bool { return len(l) > 0 })
	}
	for i := 0; err == nil && i < firstReadings && m.options.Convention == "" && m.current.script != ""; i++ {
		time.Sleep(20 * time.Millisecond)
		_, err = m.readQuick(ctx)
	}
	if err != nil {
		return fmt.Errorf("look for its gauges: %w", err)
	}
	return nil
}

func (m *Meter) sources() Sources {
	s := Sources{m.current.script, cmp.Or(m.options.Convention, m.calibration.convention), m.voltage.script, m.ledger.script}
	if s.Convention == "" && s.Cached() { // only Samsung prints it there, and in this way
		s.Convention = android.NegativeMilliamps
	}
	return s
}

// Cached reports whether the current is the framework's copy, which is renewed only when the battery's state changes.
func (s Sources) Cached() bool { return s.Current == batteryDump }
