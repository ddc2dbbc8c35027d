package meter

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/phones/android"
)

const (
	uptimeScript  = "cat /proc/uptime"
	wifiScript    = "cat /proc/net/dev"
	thermalScript = "dumpsys thermalservice"
	processMark   = "@process "
)

// counters are the running totals of one reading. The next reading subtracts them from its own.
type counters struct {
	uptime Value
	wifi   android.Traffic
	pids   []int
	// oldest is the oldest of the processes. It tells whether two readings are of the same processes.
	oldest android.Stat
	// cpu is the seconds that all the processes have used.
	cpu Value
}

func noCounters() counters {
	return counters{uptime: android.Missing(), wifi: android.NoTraffic(), cpu: android.Missing()}
}

func join(numbers []int, separator string) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(n)
	}
	return strings.Join(words, separator)
}

// script returns a script that prints the stat and the memory of each of the target's processes.
func (t Target) script() string {
	var pids string
	if t.App != 0 {
		pids = strconv.Itoa(t.App)
	}
	if len(t.Groups) > 0 {
		// pgrep adds the children. It searches by session, since toybox's -g finds nothing, and adbd makes each shell a session too.
		pids += fmt.Sprintf(" $(pgrep -s %s 2>/dev/null || echo %s)", join(t.Groups, ","), join(t.Groups, " "))
	}
	if pids == "" {
		return ""
	}
	return "for p in " + pids + "; do echo " + processMark + "$p; cat /proc/$p/stat /proc/$p/smaps_rollup; done"
}

// readQuick takes the readings that cost the phone little.
func (m *Meter) readQuick(ctx context.Context) (Sample, error) {
	var b batch
	processes := m.target.script()
	// The uptime is read between the current and the CPU times, since both are combined with it.
	b.add(m.current.script, uptimeScript, processes, m.voltage.script, wifiScript, batteryDump)
	printed, err := m.ask(ctx, b)
	if err != nil {
		return Sample{}, err
	}
	now := counters{uptime: android.Uptime(printed[uptimeScript]), wifi: android.WiFi(printed[wifiScript])}
	pss := now.readProcesses(printed[processes])
	if len(m.samples) == 0 {
		m.origin = now.uptime
	}
	battery := android.ParseBattery(printed[batteryDump])
	wifi := now.wifi.Since(m.last.wifi)
	elapsed := (now.uptime - m.origin).Or(Value(time.Since(m.started).Seconds()))
	s := Sample{
		Seconds:      math.Round(float64(elapsed)*1000) / 1000,
		Stage:        m.stage,
		Round:        m.round,
		Supply:       battery.Supply,
		Counter:      battery.Counter,
		Celsius:      battery.Celsius,
		Raw:          m.current.read(printed[m.current.script]),
		Millivolts:   m.voltage.read(printed[m.voltage.script]),
		CPU:          now.cpuSince(m.last),
		PSS:          pss,
		WiFiReceived: wifi.Received,
		WiFiSent:     wifi.Sent,
		AppReceived:  android.Missing(),
		AppSent:      android.Missing(),
		Thermal:      android.Missing(),
		Skin:         android.Missing(),
	}
	m.calibration.learn(s)
	s.Milliamps = s.drawn(m.sources().Convention)
	if len(m.last.pids) == 0 && now.cpu.Known() && !s.CPU.Known() {
		s.CPU = now.backfillCPU(m.samples, m.origin, m.stage)
	}
	m.last = now
	return s, nil
}

// backfillCPU accounts for processes that are read for the first time, but began before the last sample.
// An app's PID is known only once it has launched, and launching is when it works hardest. The CPU time
// so far is spread evenly over the samples since the processes began. The result is the same percentage,
// for the sample that is being taken.
func (c counters) backfillCPU(samples []Sample, origin Value, stage Stage) Value {
	const tolerance = 0.02 // seconds; both clocks count in ticks
	for i, s := range slices.Backward(samples) {
		if uptime := origin + Value(s.Seconds); uptime <= c.oldest.Start+tolerance {
			percent := (100 * c.cpu / (c.uptime - uptime)).Or(android.Missing())
			for j := i + 1; j < len(samples); j++ {
				samples[j].CPU = samples[j].CPU.Or(percent)
			}
			return percent
		}
		if s.Stage != stage { // The processes are older than the stage, so its share of their time is unknown.
			break
		}
	}
	return android.Missing()
}

// readProcesses adds up what [Target.script] printed, and returns the memory.
func (c *counters) readProcesses(text string) (pss Value) {
	var stats []android.Stat
	for _, part := range strings.Split(text, processMark)[1:] {
		number, rest, _ := strings.Cut(part, "\n")
		statLine, memory, _ := strings.Cut(rest, "\n")
		stat, ok := android.ParseStat(statLine)
		if !ok && !strings.Contains(statLine, "denied") {
			continue // The process has ended.
		}
		if !ok {
			pid, _ := strconv.Atoi(number)
			stat = android.Stat{PID: pid, Start: android.Missing(), CPU: android.Missing()}
		}
		stats = append(stats, stat)
		c.pids = append(c.pids, stat.PID)
		c.cpu += stat.CPU
		pss += android.PSS(memory)
	}
	if len(stats) == 0 {
		c.cpu = android.Missing()
		return android.Missing()
	}
	c.oldest = slices.MinFunc(stats, func(a, b android.Stat) int { return cmp.Compare(a.Start, b.Start) })
	return pss
}

// cpuSince returns the percentage of one core that the processes have used since an earlier reading.
func (c counters) cpuSince(earlier counters) Value {
	used := android.Missing()
	switch {
	case c.oldest.PID == earlier.oldest.PID && c.oldest.Start == earlier.oldest.Start:
		used = c.cpu - earlier.cpu
	case c.oldest.Start >= earlier.uptime: // All the processes are new.
		used = c.cpu
	}
	if used < 0 { // a child has left the group, and taken its time with it
		return android.Missing()
	}
	return (100 * used / (c.uptime - earlier.uptime)).Or(android.Missing())
}

// readSlow fills in, by slower means, what the quick reading could not.
func (m *Meter) readSlow(ctx context.Context, s *Sample, endOfStage bool) error {
	var memory batch
	var top string
	if !s.PSS.Known() { // the shell may not read an app's smaps
		for _, pid := range m.last.pids {
			memory.add(fmt.Sprint("dumpsys meminfo ", pid))
		}
	}
	if len(m.last.pids) > 0 && !m.last.cpu.Known() {
		// top is only a fallback, since it covers just a quarter of a second. Android before 8 refuses the first form.
		top = "top -b -n 1 -p " + join(m.last.pids, ",") + " || top -n 1 -d 1"
	}
	b := slices.Clone(memory)
	b.add(top)
	if endOfStage {
		b.add(thermalScript, m.appTraffic.script)
	}
	if len(b) == 0 {
		return nil
	}
	printed, err := m.ask(ctx, b)
	if len(memory) > 0 {
		s.PSS = sum(memory, func(script string) Value { return android.PSS(printed[script]) })
	}
	if top != "" {
		s.CPU = sum(m.last.pids, func(pid int) Value { return android.Top(printed[top], pid, m.options.Cores) })
	}
	s.Thermal, s.Skin = android.ParseThermal(printed[thermalScript])
	if endOfStage && m.appTraffic.script != "" {
		appTraffic := m.appTraffic.read(printed[m.appTraffic.script])
		if uid := m.target.UID; uid != 0 {
			traffic := appTraffic.Of(uid).Since(m.lastAppTraffic.Of(uid))
			s.AppReceived, s.AppSent = traffic.Received, traffic.Sent
		}
		m.lastAppTraffic = appTraffic
	}
	return err
}

func sum[T any](items []T, value func(T) Value) (total Value) {
	for _, item := range items {
		total += value(item)
	}
	return total
}
