//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/task/runner"
)

var adbTool = &tool{"adb", "version", debian("adb", "adb").obtain}

func init() {
	register(
		scenario{name: "phones/sampling", needs: []*tool{deviceflow, adbTool}, run: samplePhones},
		scenario{name: "phones/playing", needs: []*tool{deviceflow, adbTool}, run: playOnPhones},
	)
}

// startPhones starts simulated phones and their adb server on the load's core, and returns their phones file.
func startPhones(ctx context.Context, profiles []phonerig.Profile, settings map[string]any) (*phonerig.Lab, string, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, "", err
	}
	_, port, _ := net.SplitHostPort(address)
	phones, err := phonerig.Start(ctx, port, profiles...)
	if err != nil {
		return nil, "", err
	}
	file, err := phones.WriteFile(settings)
	if err != nil {
		phones.Close()
	}
	return phones, file, err
}

// runForJSON runs deviceflow to its end, decodes what it prints, and returns the time that it and its children used.
func (l *lab) runForJSON(ctx context.Context, result any, args ...string) (time.Duration, error) {
	cmd := l.pinned(ctx, l.proxyCore, deviceflow, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("%w\n%s", err, &stderr)
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), json.Unmarshal(output, result)
}

func samplePhones(ctx context.Context, l *lab, _ scenario) error {
	vendors := []phonerig.Profile{phonerig.Stock, phonerig.Guarded, phonerig.Milli, phonerig.Inverse, phonerig.Sealed}
	profiles, stage := slices.Repeat(vendors, sized(l.options, 6, 1)), sized(l.options, "5s", "1s")
	phones, file, err := startPhones(ctx, profiles, map[string]any{"stage": stage})
	if err != nil {
		return err
	}
	defer phones.Close()

	var result struct{ Recordings []meter.Recording }
	server, began := process(phones.ServerPID()), time.Now()
	before, beforeErr := server.cpu()
	used, err := l.runForJSON(ctx, &result, "phones", "measure", "--phones", file, "--all", "--json", "--for", stage, "--", "sleep", "1000")
	after, afterErr := server.cpu()
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return err
	}
	span := time.Since(began)
	samples, gap := 0, 0.0
	for _, group := range meter.Groups(result.Recordings) {
		for _, s := range group.Stages {
			samples += s.Samples
			gap = max(gap, s.LongestGap)
		}
	}
	if len(result.Recordings) != len(profiles) {
		return fmt.Errorf("%d of %d phones were sampled", len(result.Recordings), len(profiles))
	}
	share := func(d time.Duration) float64 { return 100 * d.Seconds() / span.Seconds() }
	l.report.heading("Sampling simulated phones")
	l.report.paragraph("`phones measure`, from its start to its end, once a second over five stages of %s. "+
		"The manager is deviceflow, its adb clients and the adb server.", stage)
	l.report.table([][]string{
		{"Phones", "Samples", "Longest gap", "deviceflow and adb clients", "adb server"},
		{
			whole(len(profiles)), whole(samples), fmt.Sprintf("%.2f s", gap),
			fmt.Sprintf("%.1f%% of a core", share(used)), fmt.Sprintf("%.1f%%", share(after-before)),
		},
	})
	what := whole(len(profiles)) + " simulated phones: "
	l.report.atMost(what+"longest gap between samples", "%.2f s", 1.5, gap)
	l.report.atMost(what+"the manager's share of a core", "%.1f%%", 10, share(used+after-before))
	return nil
}

const phoneTask = `
rounds: 3
operators: [%s]
datasets: {ads: {synthetic: {rows_per_device: %d}}}
fleet: [{grade: high, dataset: ads, devices: %d, phones: 1, logical: 0}]`

// answering begins an operator of each form that a user may give. Its answers only name the device.
const answering = `#!/bin/sh
# package: com.example.idle
answer() { device=${1##*\"device\":\"}; echo "{\"device\": \"${device%%\"*}\"}"; }
`

const (
	idleBinary = answering + `while read -r line; do answer "$line"; done`
	idleScript = answering + `while read -r line; do "$ADB" shell true </dev/null; answer "$line"; done`
	waitingApp = answering + `cd "$(getExternalFilesDir deviceflow)"
while sleep 0.001; do
	[ -f question.json ] || continue
	read -r line <question.json; rm question.json; sleep 0.08; answer "$line" >answer.tmp; mv answer.tmp answer.json
done`
)

type phoneWork struct {
	name, operator string
	file           string // the text of the operator's file, "own"
	rows, devices  int
	waits          float64 // ms for each device, which are no overhead
}

var phoneWorks = []phoneWork{
	{"Logistic regression, 20 rows", "{use: logistic-regression}", "", 20, 500, 0},
	{"Logistic regression, 200 rows", "{use: logistic-regression}", "", 200, 500, 0},
	{"A result of 33 KB", "{use: payload, with: {size: 33KB}}", "", 20, 500, 0},
	{"A binary that only answers", "{use: payload, phone: {binary: [own]}}", idleBinary, 20, 500, 0},
	{"An ADB script that calls adb once", "{use: payload, phone: {script: [sh, own]}}", idleScript, 20, 100, 0},
	{"An app, less the 80 ms that it waits", "{use: payload, phone: {apk: own, app: com.example.idle}}", waitingApp, 20, 30, 80},
}

// time returns the ms that a device takes.
func (w phoneWork) time(ctx context.Context, l *lab, phonesFile string) (float64, error) {
	devices := sized(l.options, w.devices, 10)
	dir, err := l.folder(map[string]string{"own": w.file, "task.yaml": fmt.Sprintf(phoneTask, w.operator, w.rows, devices)})
	if err != nil {
		return 0, err
	}
	var result runner.Result
	if _, err := l.runForJSON(ctx, &result, "run", dir+"/task.yaml", "--phones", phonesFile, "--json"); err != nil {
		return 0, err
	}
	played := len(result.Rounds) * devices
	if len(result.Phones) != 1 || result.Phones[0].Played < played || result.Cloud.Updates < played {
		return 0, fmt.Errorf("%s: the phone did not play all %d devices: %+v", w.name, played, result.Phones)
	}
	return 1000*result.Seconds/float64(played) - w.waits, nil
}

func playOnPhones(ctx context.Context, l *lab, _ scenario) error {
	programs, err := l.folder(nil)
	if err = errors.Join(err, phonerig.BuildProgram(ctx, programs)); err != nil {
		return err
	}
	phones, file, err := startPhones(ctx, []phonerig.Profile{phonerig.Stock}, map[string]any{"programs": programs})
	if err != nil {
		return err
	}
	defer phones.Close()

	rows, worst := [][]string{{"Work", "Time per device"}}, 0.0
	for _, work := range phoneWorks {
		each, err := work.time(ctx, l, file)
		if err != nil {
			return err
		}
		rows = append(rows, []string{work.name, fmt.Sprintf("%.2f ms", each)})
		worst = max(worst, each)
	}
	l.report.heading("Playing devices on a simulated phone")
	l.report.paragraph("The whole time of three rounds on one phone, over loopback. " +
		"It includes the computing, the proxy and the aggregator, so the overhead is less.")
	l.report.table(rows)
	l.report.atMost("A device on a simulated phone: overhead", "%.2f ms", 20, worst)
	return nil
}
