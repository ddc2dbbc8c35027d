package android

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// PIDs reads the output of pidof.
func PIDs(text string) (pids []int) {
	for field := range strings.FieldsSeq(text) {
		pid, err := strconv.Atoi(field)
		if err != nil {
			return nil
		}
		pids = append(pids, pid)
	}
	return pids
}

// ProcessName reads /proc/PID/cmdline.
func ProcessName(text string) string {
	name, _, _ := strings.Cut(text, "\x00")
	return strings.TrimSpace(name)
}

// UID reads /proc/PID/status.
func UID(text string) (uid int, ok bool) {
	first, _, _ := strings.Cut(parseKeyValues(text)["uid"], "\t")
	uid, err := strconv.Atoi(first)
	return uid, err == nil
}

// Uptime reads /proc/uptime, in seconds.
func Uptime(text string) Value {
	first, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	return Number(first)
}

// Stat is what /proc/PID/stat says of a process.
type Stat struct {
	PID int
	// Start is the phone's uptime when the process began. It tells the process from an earlier one with the same PID.
	Start Value
	// CPU is the seconds that the process has used, including the children that it has waited for.
	CPU Value
}

// ParseStat reads /proc/PID/stat.
func ParseStat(text string) (stat Stat, ok bool) {
	const ticksPerSecond = 100
	first, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	pid, err := strconv.Atoi(first)
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:]) // the name may hold spaces and brackets
	if err != nil || len(fields) < 20 {
		return Stat{}, false
	}
	// The fields are numbered as in proc(5), where the first after the name is 3.
	field := func(number int) Value { return Number(fields[number-3]) }
	cpuTicks := field(14) + field(15) + field(16) + field(17) // utime, stime, cutime and cstime
	stat = Stat{PID: pid, Start: field(22) / ticksPerSecond, CPU: cpuTicks / ticksPerSecond}
	return stat, stat.CPU.Known()
}

// Top reads one process's share of one core, in percent, from the top of toybox or of the older toolbox.
func Top(text string, pid, cores int) Value {
	column := -1
	scale := Value(1)
	for line := range strings.Lines(text) {
		// toybox puts brackets around the heading that it sorts by, in place of spaces.
		fields := strings.Fields(strings.NewReplacer("[", " ", "]", " ").Replace(line))
		switch {
		case slices.Contains(fields, "PID") && slices.Contains(fields, "CPU%"): // toolbox counts all cores as 100
			column = slices.Index(fields, "CPU%")
			scale = Value(cores)
		case slices.Contains(fields, "PID"):
			column = slices.Index(fields, "%CPU")
		case column >= 0 && column < len(fields) && fields[0] == strconv.Itoa(pid) && scale > 0:
			return Number(strings.TrimSuffix(fields[column], "%")) * scale
		}
	}
	return Missing()
}

// pssLayouts are the ways in which a total PSS is printed, the newest first. A bare search for "PSS" would find the swap.
var pssLayouts = []*regexp.Regexp{
	regexp.MustCompile(`(?m)^\s*TOTAL PSS:\s+(\d+)`),
	regexp.MustCompile(`(?m)^\s*TOTAL:\s+(\d+)`),
	regexp.MustCompile(`(?m)^\s*TOTAL\s+(\d+)`),
	regexp.MustCompile(`(?m)^Pss:\s+(\d+) kB`),
}

// PSS reads a process's memory, in KiB, from `dumpsys meminfo PID` or /proc/PID/smaps_rollup.
func PSS(text string) Value { return find(text, pssLayouts...) }
