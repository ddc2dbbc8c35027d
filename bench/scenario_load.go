//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

var (
	vegeta = &tool{"vegeta", "-version", func(ctx context.Context, l *lab) (string, error) {
		return l.goInstall(ctx, "vegeta", "-ldflags=-X main.Version="+vegetaVersion, "github.com/tsenart/vegeta/v12@"+vegetaVersion)
	}}
	k6 = &tool{"k6", "version", func(context.Context, *lab) (string, error) {
		path, err := exec.LookPath("k6")
		if err != nil {
			return "", fmt.Errorf("%w; conda-forge has it", err)
		}
		return path, nil
	}}
)

const vegetaVersion = "v12.13.0"

func init() {
	register(
		scenario{name: "load/max", needs: []*tool{deviceflow, nginx, wrk, vegeta, k6}, run: raceSenders},
		scenario{name: "load/memory", needs: []*tool{deviceflow, nginx}, run: measureLoadMemory},
		scenario{name: "load/curve", needs: []*tool{deviceflow}, run: func(ctx context.Context, l *lab, _ scenario) error {
			return playLoadCurve(ctx, l, "its number", "")
		}},
		scenario{name: "load/printf", needs: []*tool{deviceflow}, run: func(ctx context.Context, l *lab, _ scenario) error {
			return playLoadCurve(ctx, l, "its number and a `printf` of two draws", `{{printf "%.3f %05d" .Float (.Int 1 2000)}}`)
		}},
	)
}

const loadArgs = "load $URL --body body --raw " + flatOut

var allSenders = []sender{
	{label: "DeviceFlow", tool: deviceflow, args: loadArgs},
	{label: "DeviceFlow, with a template in a header", tool: deviceflow, args: loadArgs + " -H X-Device-Id:{{.Device}}"},
	{label: "DeviceFlow, writing each result", tool: deviceflow, args: loadArgs + " --results results.jsonl"},
	{
		label: "wrk", tool: wrk, least: 0.9,
		args: "--threads 1 --connections $N --duration 3600 --script wrk.lua $URL -- " + strconv.Itoa(smallBody),
	},
	{
		label: "Vegeta", tool: vegeta, least: 2.5,
		args: "attack -targets targets -body body -rate 0 -workers $N -max-workers $N -output /dev/null",
	},
	{label: "k6", tool: k6, least: 5, args: k6Args},
}

const k6Script = `import http from "k6/http";
export const options = {discardResponseBodies: true};
const body = open("body", "b");
export default function () { http.post("$URL", body); }
`

func raceSenders(ctx context.Context, l *lab, _ scenario) error {
	s, err := l.startSink(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	l.report.heading("Sending as fast as possible")
	l.report.paragraph("Each sender has one core, and POSTs %d bytes on %d connections to nginx on the other. "+
		"nginx does the counting, after a warm-up. Figures are medians of %d × %d s, taken in turns.",
		smallBody, connections, l.repeats, l.seconds)
	body := make([]byte, smallBody)
	rand.Read(body)
	return senderRace{
		what: "`load --rate max`", unit: "Requests", senders: allSenders, url: "http://" + s.address + "/v1/update", count: s.received,
		files:  map[string]string{"wrk.lua": string(wrkScript), "targets": "POST $URL\n", "k6.js": k6Script},
		binary: map[string]string{"body": string(body)},
	}.run(ctx, l)
}

// runLoad runs `deviceflow load` to its end, and returns its peak memory in bytes.
func (l *lab) runLoad(ctx context.Context, args ...string) (float64, error) {
	_, used, err := runToEnd(l.pinned(ctx, l.proxyCore, deviceflow, append([]string{"load"}, args...)...))
	return used.memory, err
}

func measureLoadMemory(ctx context.Context, l *lab, _ scenario) error {
	s, err := l.startSink(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	n := sized(l.options, 10_000_000, 10_000)
	peak, err := l.runLoad(ctx, "http://"+s.address+"/", "--rate", "max", "--messages", strconv.Itoa(n),
		"--connections", strconv.Itoa(connections),
		"--body-size", strconv.Itoa(smallBody), "--results", "/dev/null", "--report", l.root+"/report.html")
	if err != nil {
		return err
	}
	received, err := s.received()
	if err != nil {
		return err
	}
	if received != uint64(n) {
		return fmt.Errorf("nginx counts %d of %d requests", received, n)
	}
	l.report.atMost("`load`: peak memory for "+whole(n)+" requests, with results and a report", "%.0f MB", 100, peak/1e6)
	return nil
}

// playLoadCurve adds a template to each body. The argument what describes the body, for the report.
func playLoadCurve(ctx context.Context, l *lab, what, template string) error {
	c := paperCurves[2]
	n := sized(l.options, 1_000_000, 2000)
	over := sized(l.options, 30*time.Second, 4*time.Second)
	r, err := startReceiver(n)
	if err != nil {
		return err
	}
	defer r.close()
	// A timestamp gives the sender and the receiver the same time zero.
	zero := time.Now().Add(leadTime)
	file, err := l.flowFile(c.spec(strategy.On(zero), over))
	if err != nil {
		return err
	}
	if _, err := l.runLoad(ctx, "http://"+r.address+"/", "-c", file, "--messages", strconv.Itoa(n), "--max-lateness", "1h",
		"--data", "{{.Seq}} "+template+strings.Repeat("x", smallBody)); err != nil {
		return err
	}
	if len(r.arrivals) != n || r.strays > 0 {
		return fmt.Errorf("of %d messages, %d arrived, besides %d strays", n, len(r.arrivals), r.strays)
	}
	since := make([]time.Duration, n)
	for i, a := range r.arrivals {
		since[i] = a.at.Sub(zero)
	}
	f := compare(c, over, since)
	l.report.heading("A curve from `load`")
	l.report.paragraph("%s messages in %.0f s, each with %s in its body.", whole(n), over.Seconds(), what)
	l.report.fidelities([]curve{c}, []fidelity{f})
	l.report.atLeast("`load`, "+whole(n)+" messages along "+c.label()+", each with "+what+": r", "%.6f", 0.9999, f.r)
	return nil
}

func (l *lab) flowFile(spec strategy.Spec) (string, error) {
	text, err := json.Marshal(flow.Config{Flows: []flow.Flow{{ID: "load", Round: strategy.Round{Manual: true}, Strategy: spec}}})
	if err != nil {
		return "", err
	}
	dir, err := l.folder(map[string]string{"flows.json": string(text)})
	return dir + "/flows.json", err
}
