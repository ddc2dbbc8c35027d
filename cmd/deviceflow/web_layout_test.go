//go:build unix

package main_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// layoutFaults is a script that lists what sticks out of its box, and the text whose contrast is under WCAG's 4.5:1.
const layoutFaults = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const luminance = (...colours) => {
		for (const colour of colours) (canvas.fillStyle = colour), canvas.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => (c < 11 ? c / 3294 : ((c + 14) / 269) ** 2.4));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b;
	};
	const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
	const faults = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : [];
	for (const e of document.querySelectorAll("body *:not(svg *, option, :disabled, .stale *)")) {
		const hasText = e.matches("td") || [...e.childNodes].some((node) => node instanceof Text && node.data.trim());
		if (!hasText || !e.checkVisibility()) continue;
		const style = getComputedStyle(e);
		const [dark, light] = [luminance(...behind(e)), luminance(style.color)].sort((a, b) => a - b);
		if ((light + 0.05) / (dark + 0.05) < 4.5) faults.push("faint: " + e.innerText);
		const overflows = e.clientWidth > 0 && e.scrollWidth > e.clientWidth + 1;
		if (overflows && style.overflowX === "visible") faults.push("too wide: " + e.innerText);
	}
	return faults.join("\n");
})()`

// With -artifacts, this test leaves a screenshot of each view.
func TestEveryViewFitsAndCanBeReadInBothThemes(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	_, phones := startPhones(t, phonerig.Stock)
	file, _ := refusedFlow(t)
	tab := openChromium(t)
	v := visit{T: t, Page: tab}
	v.serve(rig.Command{File: file, Args: []string{"--tasks", "--cpu", "2", "--phones", phones, "--latency", "1ms"}})
	fillEveryView(v)

	dir := t.TempDir()
	writeFolder(dir, map[string]string{"a.yaml": quickTask("done", 1, ""), "b.yaml": hoggingTask("b"), "data/x.csv": "", "data/y.csv": ""})
	chooseFolder := func() {
		v.choose("File")
		v.must(v.ChooseFiles("[name=folder]", dir))
		v.await(selected("textarea") + ".value")
		v.press("Check the allocation")
	}
	changeMeanwhile := func() {
		v.fill("strategy.batches", "5")
		v.server.Call("PUT /v1/flows/a", "{match: {path: /a}, reply: ack, seed: 2, strategy: {batches: [2]}}", http.StatusOK)
	}

	for _, view := range []struct {
		name, hash, shows string
		prepare           func()
	}{
		{name: "flows", hash: "flows", shows: "Passing unshaped"},
		{name: "flow", hash: "flows/a", shows: "Failed messages"},
		{name: "rounds", hash: "flows/b", shows: "Worst lateness"},
		{name: "curve", hash: "editor", shows: "Stretched over"},
		{name: "points", hash: "editor/b", shows: "Count or %"},
		{name: "conflict", hash: "editor/a", shows: "since you began", prepare: changeMeanwhile},
		{name: "text", hash: "editor", shows: "Preview", prepare: func() { v.choose("YAML") }},
		{name: "tasks", hash: "tasks", shows: "Waits for"},
		{name: "task", hash: "tasks/done", shows: "Devices by round"},
		{name: "failed", hash: "tasks/broken", shows: "Failed after"},
		{name: "running", hash: "tasks/measured", shows: "Allocation"},
		{name: "queued", hash: "tasks/patient", shows: "in the queue"},
		{name: "form", hash: "submit", shows: "Fleet"},
		{name: "file", hash: "submit", shows: "there is already a task", prepare: chooseFolder},
		{name: "resources", hash: "resources", shows: "mV"},
		{name: "sign-in", hash: "flows", shows: "Token", prepare: func() { v.press("Sign out") }},
	} {
		v.open(view.hash)
		if view.prepare != nil {
			view.prepare()
		}
		v.see(view.shows)
		for width, theme := range map[int64]string{375: "dark", 1280: "light"} {
			v.must(tab.Emulate(width, theme))
			v.run(`new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))`)
			if faults := expect.Must(browser.Eval[string](tab, layoutFaults)); faults != "" {
				t.Errorf("%s at %d px:\n%s", view.name, width, faults)
			}
			path := filepath.Join(t.ArtifactDir(), fmt.Sprintf("%s-%d.png", view.name, width))
			v.must(os.WriteFile(path, expect.Must(tab.Screenshot()), 0o600))
		}
	}
}

// fillEveryView gives the server flows and tasks in the states that take the most room.
func fillEveryView(v visit) {
	v.server.Shelve("/a", rig.Numbered("update", 3)...)
	v.server.Say(rig.Request("POST /v1/"+strings.Repeat("a-long-name/", 5), "")).Answer(http.StatusBadRequest)
	v.server.Call("PUT /v1/flows/b", `{match: {path: /b}, reply: ack, round: {messages: 4}, strategy: {points: [{at: 0s, send: 1},
		{at: 1m, send: 3}], dropout: 0.1, delay: {lognormal: {median: 2s, sigma: 1}}}}`, http.StatusCreated)
	v.server.Shelve("/b", rig.Numbered("update", 6)...)
	v.server.Tell("b", flow.Pause)

	v.server.Call("POST /v1/tasks", quickTask("done", 12, "strategy: {dropout: 0.3, delay: 40s}\ntarget: {loss: 0.67}"), http.StatusCreated)
	v.server.Call("POST /v1/tasks", strings.Replace(hoggingTask("broken"), "3600", "never", 1), http.StatusCreated)
	v.open("tasks")
	v.see("succeeded", "Failed after")
	v.server.Call("POST /v1/tasks", `
id: measured
rounds: 10000
operators: [{use: logistic-regression}]
datasets: {ads: {synthetic: {rows_per_device: 5}}}
strategy: {delay: 3s}
fleet: [{grade: high, dataset: ads, devices: 1, benchmark_phones: 1}]`, http.StatusCreated)
	for _, id := range []string{"hog", "other-hog", "patient"} {
		v.server.Call("POST /v1/tasks", hoggingTask(id), http.StatusCreated)
	}
}
