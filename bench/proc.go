//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a pid, which /proc can tell about.
type process int

// cpu returns the user and system time of all the process's threads so far, and of the workers that it has forked.
func (p process) cpu() (total time.Duration, err error) {
	workers, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p)) // if it has gone, its stat says so
	for _, pid := range append(strings.Fields(string(workers)), fmt.Sprint(p)) {
		stat, readErr := os.ReadFile("/proc/" + pid + "/stat")
		used, parseErr := parseCPU(string(stat))
		total += used
		err = cmp.Or(err, readErr, parseErr) // The first error is kept.
	}
	return total, err
}

func parseCPU(stat string) (time.Duration, error) {
	const tick = 10 * time.Millisecond // USER_HZ, which is fixed whatever the kernel's own rate
	// Fields are counted from the end of the program's name, which may hold spaces and brackets.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 13 {
		return 0, fmt.Errorf("no CPU times in %q", stat)
	}
	user, userErr := strconv.Atoi(fields[11])
	system, systemErr := strconv.Atoi(fields[12])
	return time.Duration(user+system) * tick, errors.Join(userErr, systemErr)
}

// peakMemory returns the most that the process has had resident, in bytes.
func (p process) peakMemory() (float64, error) {
	return parseKibibytes(procField(fmt.Sprintf("/proc/%d/status", p), "VmHWM"))
}

// memory returns what the process has resident now, in bytes.
func (p process) memory() (float64, error) {
	return parseKibibytes(procField(fmt.Sprintf("/proc/%d/status", p), "VmRSS"))
}

// procField returns what follows "name:" in a file, or nothing.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func parseKibibytes(text string) (bytes float64, err error) {
	if _, err := fmt.Sscanf(text, "%f kB", &bytes); err != nil {
		return 0, fmt.Errorf("read the size %q from /proc: %w", text, err)
	}
	return bytes * 1024, nil
}

func allowedCores() (cores []int, err error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, fmt.Errorf("list the cores: %w", err)
	}
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, nil
}

// describeMachine leaves out what it cannot read, since that is no reason to measure nothing.
func describeMachine() string {
	var system unix.Utsname
	_ = unix.Uname(&system)
	memory, _ := parseKibibytes(procField("/proc/meminfo", "MemTotal"))
	return fmt.Sprintf("%d cores of %s (%s), %.0f GiB, Linux %s", runtime.NumCPU(),
		procField("/proc/cpuinfo", "model name"), runtime.GOARCH, memory/(1<<30), unix.ByteSliceToString(system.Release[:]))
}
