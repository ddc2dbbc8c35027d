//go:build linux

package soak

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"
)

// A gauge is something that must not grow.
type gauge struct {
	name  string
	slack float64 // how far its floor may rise, beyond a tenth
	read  func(*reading) float64
}

const megabyte = 1e6

// A pool that grows in steps to its own bound has a gauge to itself, so that it hides no leak in another.
var gauges = []gauge{
	{"resident MB", 16, summed("process_resident_memory_bytes", megabyte)},
	{"live heap MB", 4, summed("go_memstats_next_gc_bytes", 2*megabyte)}, // the goal is twice what the last collection left
	// The scheduler keeps the workers that its largest backlog has needed. An outage of Redis adds a few dozen.
	{"goroutines", 60, summed("go_goroutines", 1)},
	{"open files", 15, func(r *reading) float64 { return summed("process_open_fds", 1)(r) - r.redis["connected_clients"] }},
	{"disk MB", 16, func(r *reading) float64 { return (r.disk - r.segments) / megabyte }},
	// The head and the spare segment grow to 64 MiB each.
	{"segments MB", 140, func(r *reading) float64 { return r.segments / megabyte }},
	{"Redis MB", 1, func(r *reading) float64 { return r.redis["used_memory"] / megabyte }},
	{"Redis lasting keys", 10, func(r *reading) float64 { return r.redis["keys"] - r.redis["expires"] }},
	{"Redis clients", 30, func(r *reading) float64 { return r.redis["connected_clients"] }},
}

// A reading is what the gauges are read from.
type reading struct {
	replicas       []map[string]float64 // their metrics
	redis          map[string]float64   // the numbers of INFO; nil for a folder
	disk, segments float64              // bytes of all the proxies' files, and of the segments among them
}

func summed(metric string, unit float64) func(*reading) float64 {
	return func(r *reading) (sum float64) {
		for _, m := range r.replicas {
			if m[metric] == 0 {
				panic("/metrics has no " + metric)
			}
			sum += m[metric] / unit
		}
		return sum
	}
}

var infoNumber = regexp.MustCompile(`\b(used_memory|connected_clients|keys|expires)[:=](\d+)`)

func (s *site) read() *reading {
	r := &reading{}
	for i := range s.replicas {
		r.replicas = append(r.replicas, s.replica(i).Metrics())
	}
	_ = filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil { // files come and go
			size := float64(info.Sys().(*syscall.Stat_t).Blocks) * 512
			r.disk += size
			if strings.HasSuffix(path, ".seg") {
				r.segments += size
			}
		}
		return nil
	})
	if s.redis != nil {
		r.redis = map[string]float64{}
		info := s.redis.Do("info")
		for _, match := range infoNumber.FindAllStringSubmatch(info, -1) {
			r.redis[match[1]], _ = strconv.ParseFloat(match[2], 64) // it is digits
		}
		if len(r.redis) != 4 {
			s.t.Fatalf("Redis gave only %v in:\n%s", r.redis, info)
		}
	}
	return r
}

// A sample has a value for each gauge.
type sample []float64

func (s *site) sample() (values sample) {
	r := s.read()
	for _, g := range gauges {
		values = append(values, g.read(r))
	}
	s.series.add(values)
	return values
}

// judge looks for leaks in the samples of two lives: the long runs before the first restart and after the last.
//
// Backlogs and garbage come and go, so it looks at a gauge's floor, which is its least value in a quarter of a life.
// A leak lifts the floor. A life's first quarter is ignored, since caches fill then. The floor of each life's second
// quarter is compared with that of each fourth quarter after it. The later floor may be higher by a tenth, plus
// the gauge's slack.
func judge(first, last []sample) (table string, grown []string) {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "\tfirst life, early\tlate\tlast life, early\tlate\tslack\t")
	for i, g := range gauges {
		firstEarly, firstLate := floor(first, 1, i), floor(first, 3, i)
		lastEarly, lastLate := floor(last, 1, i), floor(last, 3, i)
		if max(firstEarly, firstLate, lastEarly, lastLate) == 0 { // the site has no such thing
			continue
		}
		fmt.Fprintf(w, "%s\t%.1f\t%.1f\t%.1f\t%.1f\t%.0f\t\n", g.name, firstEarly, firstLate, lastEarly, lastLate, g.slack)
		for _, step := range [][2]float64{{firstEarly, firstLate}, {lastEarly, lastLate}, {firstEarly, lastLate}} {
			if early, late := step[0], step[1]; late > 1.1*early+g.slack {
				grown = append(grown, fmt.Sprintf("%s grew from %.1f to %.1f", g.name, early, late))
				break
			}
		}
	}
	_ = w.Flush() // into memory
	return text.String(), grown
}

func floor(life []sample, quarter, gauge int) float64 {
	least := math.Inf(1)
	for _, s := range life[quarter*len(life)/4 : (quarter+1)*len(life)/4] {
		least = min(least, s[gauge])
	}
	return least
}

func TestJudgeTellsALeakFromWarmingAndBacklogs(t *testing.T) {
	life := func(from, leak float64) (samples []sample) {
		for i := range 400 {
			warming, backlog := float64(min(i, 100)), float64(i%40*i)
			s := make(sample, len(gauges))
			s[0] = from + warming + backlog + leak*float64(i)
			samples = append(samples, s)
		}
		return samples
	}
	for name, c := range map[string]struct {
		first, last []sample
		grown       int
	}{
		"flat":                     {life(0, 0), life(0, 0), 0},
		"a leak in the first life": {life(0, 0.3), life(0, 0), 1},
		"a leak in the last life":  {life(100, 0), life(0, 0.3), 1},
		"left over by restarts":    {life(0, 0), life(50, 0), 1},
	} {
		if table, grown := judge(c.first, c.last); len(grown) != c.grown {
			t.Errorf("%s: got %q from\n%s", name, grown, table)
		}
	}
}

// A series is all the samples of a site, as CSV among the test's artifacts.
type series struct {
	file  *os.File
	began time.Time
}

func newSeries(t *testing.T) *series {
	file, err := os.Create(filepath.Join(t.ArtifactDir(), "samples.csv"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	header := "seconds"
	for _, g := range gauges {
		header += "," + g.name
	}
	fmt.Fprintln(file, header)
	return &series{file, time.Now()}
}

func (s *series) add(values sample) {
	line := strconv.Itoa(int(time.Since(s.began).Seconds()))
	for _, v := range values {
		line += fmt.Sprintf(",%.2f", v)
	}
	fmt.Fprintln(s.file, line)
}
