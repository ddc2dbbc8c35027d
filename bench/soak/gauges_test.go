//go:build linux

package soak

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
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
	slack float64                        // how far its floor may rise, beyond a tenth
	read  func(*site, []metrics) float64 // NaN if the site has no such thing
}

type metrics = map[string]float64

const megabyte = 1e6

var gauges = []gauge{
	{"resident MB", 16, summed("process_resident_memory_bytes", megabyte)},
	{"heap MB", 2, summed("go_memstats_heap_alloc_bytes", megabyte)},
	{"goroutines", 15, summed("go_goroutines", 1)},
	{"open files", 15, summed("process_open_fds", 1)},
	{"disk MB", 32, diskUsed},
	{"Redis MB", 1, fromRedis("memory", "used_memory:", megabyte)},
	{"Redis keys", 10, fromRedis("keyspace", "db0:keys=", 1)},
}

func summed(metric string, unit float64) func(*site, []metrics) float64 {
	return func(s *site, replicas []metrics) (sum float64) {
		for _, m := range replicas {
			if m[metric] == 0 {
				s.t.Fatalf("/metrics has no %s", metric)
			}
			sum += m[metric] / unit
		}
		return sum
	}
}

func diskUsed(s *site, _ []metrics) (megabytes float64) {
	_ = filepath.Walk(s.dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // files come and go
			megabytes += float64(info.Sys().(*syscall.Stat_t).Blocks) * 512 / megabyte
		}
		return nil
	})
	return megabytes
}

func fromRedis(section, label string, unit float64) func(*site, []metrics) float64 {
	return func(s *site, _ []metrics) (value float64) {
		if s.redis == nil {
			return math.NaN()
		}
		info := s.redis.Do("info", section)
		_, rest, _ := strings.Cut(info, label)
		if _, err := fmt.Sscanf(rest, "%f", &value); err != nil {
			s.t.Fatalf("Redis gave no %s in %q", label, info)
		}
		return value / unit
	}
}

// A sample has a value for each gauge.
type sample []float64

func (s *site) sample() (values sample) {
	var replicas []metrics
	for i := range s.replicas {
		replicas = append(replicas, s.replica(i).Metrics())
	}
	for _, g := range gauges {
		values = append(values, g.read(s, replicas))
	}
	s.series.add(values)
	return values
}

// judge applies the rule of flatness to the samples of two long lives.
//
// Backlogs and garbage come and go, so it looks at a gauge's floor: its least value in a quarter of a
// life. A leak lifts the floor. The first quarter is left for caches to fill. From a second quarter to
// any later last quarter, the floor may rise by a tenth and the gauge's slack.
func judge(first, last []sample) (table string, grown []string) {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "\tfirst life, early\tlate\tlast life, early\tlate\tslack\t")
	for i, g := range gauges {
		a, b, c, d := floor(first, 1, i), floor(first, 3, i), floor(last, 1, i), floor(last, 3, i)
		if math.IsNaN(a) {
			continue
		}
		fmt.Fprintf(w, "%s\t%.1f\t%.1f\t%.1f\t%.1f\t%.0f\t\n", g.name, a, b, c, d, g.slack)
		for _, step := range [][2]float64{{a, b}, {c, d}, {a, d}} {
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
