//go:build unix

package main_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// quickTask returns a task of some rounds that ends within moments. More has further lines.
func quickTask(id string, rounds int, more string) string {
	return fmt.Sprintf("id: %s\nrounds: %d\nclock: virtual\noperators: [{use: logistic-regression}]\n"+
		"datasets: {d: {synthetic: {rows_per_device: 5}}}\nfleet: [{grade: g, dataset: d, devices: 20, bundles: 1}]\n%s", id, rounds, more)
}

// hoggingTask returns a task that holds one core until it is stopped.
func hoggingTask(id string) string {
	return "id: " + id + "\noperators: [{run: [sleep, '3600'], timeout: 1h}]\ndatasets: {d: {synthetic: {}}}\n" +
		"fleet: [{grade: g, dataset: d, devices: 1, bundles: 1}]"
}

// writeFolder writes files by their paths under a folder.
func writeFolder(dir string, files map[string]string) {
	for name, text := range files {
		path := filepath.Join(dir, name)
		expect.Must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		expect.Must(0, os.WriteFile(path, []byte(text), 0o600))
	}
}

// save presses a button that saves a file, and returns the file's name and text.
func (v visit) save(button string) (name, text string) {
	v.Helper()
	v.run(`{
		window.saved = undefined;
		const blobs = new Map(), link = URL.createObjectURL;
		URL.createObjectURL = (blob) => ((url) => (blobs.set(url, blob), url))(link(blob));
		HTMLAnchorElement.prototype.click = async function () { saved = this.download + "\n" + await blobs.get(this.href).text() };
	} true`)
	v.press(button)
	v.await("saved")
	name, text, _ = strings.Cut(expect.Must(browser.Eval[string](v.Page, "saved")), "\n")
	return name, text
}

func TestATasksViewFollowsItsIDAndSavesItsModel(t *testing.T) {
	inBothBrowsers(t, func(v visit) {
		v.serve(rig.Command{Args: []string{"--tasks"}})
		v.server.Call("POST /v1/tasks", quickTask("t", 2, ""), http.StatusCreated)
		v.open("tasks/t")
		v.see("2 of 2", "succeeded", "baseline", "on its virtual clock", "Devices by round")
		v.await(selected("[data-series=baseline]"))

		// A large model takes longer than any time limit of a read.
		v.run(`{
			const fetchAtOnce = fetch;
			window.fetch = (url, init) => (url.endsWith("/model") && init.signal ? Promise.reject(new Error()) : fetchAtOnce(url, init));
		} true`)
		if name, text := v.save("Save model"); name != "t-model.json" || text != v.server.Call("GET /v1/tasks/t/model", "", http.StatusOK) {
			v.Errorf("it saved %s with %.200s", name, text)
		}

		v.answerQuestions(true, "DELETE /v1/tasks/t", "POST /v1/tasks\n"+quickTask("t", 3, ""))
		v.press("Delete")
		v.see("Nothing was done, because a newer task has this id", "The task that you opened has been deleted", "3 of 3", "succeeded")
		v.await(selected("[role=log]") + `.innerText.match(/round 1:/g).length === 1`)
		v.press("Delete")
		v.see("The task is deleted")
	})
}

func TestTheQueueSaysWhoHoldsWhatAndAStopTellsTheTruth(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	v := newVisit(t, rig.Command{Args: []string{"--tasks", "--cpu", "1"}})
	v.server.Call("POST /v1/tasks", hoggingTask("hog"), http.StatusCreated)
	v.server.Call("POST /v1/tasks", quickTask("patient", 1, ""), http.StatusCreated)
	v.signIn()
	v.press("Resources")
	v.see("hog 1")
	v.press("Tasks")
	v.see("Holds 1 core and 1 GB of memory", "Waits for hog")
	v.press("patient")
	v.see("held by hog")
	v.press("Edit a copy")
	v.await(selected("textarea") + `?.value.includes("id: patient")`)
	v.run("history.back()")
	v.see("held by hog")

	// The task runs to its end while the question is open.
	v.answerQuestions(true, "POST /v1/tasks/hog/stop")
	v.run(`{
		const answer = confirm, log = new XMLHttpRequest();
		window.confirm = (question) => {
			answer(question);
			do {
				log.open("GET", "/v1/tasks/patient/logs", false);
				log.setRequestHeader("Authorization", "Bearer ` + rig.Token + `");
				log.send();
			} while (!JSON.parse(log.responseText).ended);
			return true;
		};
	} true`)
	v.press("Stop")
	v.see("Nothing was stopped: the task had succeeded already")
	v.open("tasks/hog")
	v.await(selected(".notice:not([data-tone=good]) #outcome") + `?.innerText.includes("Stopped")`)
}

func TestATaskIsSubmittedWithItsFolder(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	v := visit{T: t, Page: openChromium(t)} // Firefox's driver cannot choose a folder.
	const text = "id: clicks\nrounds: 1\nclock: virtual\noperators: [{use: logistic-regression}]\n" +
		"datasets: {d: {csv: my data/all clicks.csv, label: click, device: user, test_devices: 1}}\n" +
		"fleet: [{grade: g, dataset: d, devices: 2}]"
	const rows = "user,site,click\na,x,1\na,y,0\nb,x,1\nb,y,0\nc,x,1\nc,y,0\n"
	dir, serverDir := v.TempDir(), v.TempDir()
	writeFolder(dir, map[string]string{"task.yaml": text, "my data/all clicks.csv": rows, ".env": "secret"})
	writeFolder(serverDir, map[string]string{"my data/all clicks.csv": rows})
	v.serve(rig.Command{Dir: serverDir, Args: []string{"--tasks", "--files", serverDir}})

	// The server's own file of that name is not used in its place.
	v.open("submit")
	v.choose("File")
	v.paste(text)
	v.press("Check the allocation")
	v.see("was not uploaded", "Add that file")
	v.must(v.ChooseFiles("[name=files]", filepath.Join(dir, "my data/all clicks.csv")))
	v.await(selected(".uploads") + `.innerText.includes("my data/all clicks.csv")`)
	v.press("Check the allocation")
	v.press("Submit")
	v.see("succeeded")

	v.open("submit")
	v.choose("File")
	v.must(v.ChooseFiles("[name=folder]", dir))
	v.await(selected("textarea") + `.value.includes("id: clicks") && !` + browser.Says(".env"))
	v.press("Check the allocation")
	v.see("there is already a task clicks")
	v.fill("id", "again")
	v.press("Check the allocation")
	v.press("Submit")
	v.await(`document.title.startsWith("again") && ` + browser.Says("succeeded"))
}

func TestAMendedOperatorIsNeverSentAsItWas(t *testing.T) {
	inBothBrowsers(t, func(v visit) {
		dir := v.TempDir()
		script := filepath.Join(dir, "op.sh")
		writeFolder(dir, map[string]string{"op.sh": "echo the first bug >&2; exit 1", "helper.sh": ""})
		v.serve(rig.Command{Args: []string{"--tasks"}})
		v.open("submit")
		v.choose("File")
		v.paste("id: t\noperators: [{run: [sh, op.sh]}]\ndatasets: {d: {synthetic: {}}}\nfleet: [{grade: g, dataset: d, devices: 1}]")
		v.must(v.ChooseFiles("[name=files]", script))
		v.must(v.ChooseFiles("[name=files]", filepath.Join(dir, "helper.sh")))
		v.see("helper.sh")
		v.press("Check the allocation")
		v.see("the first bug")

		// A browser either reads the whole new file, or refuses to read it.
		writeFolder(dir, map[string]string{"op.sh": "echo this one is longer, and has the second bug >&2; exit 1"})
		v.press("Check the allocation")
		v.await(browser.Says("the second bug") + " || " + browser.Says("op.sh has changed on disk since you chose it. Choose it again"))
		v.must(v.ChooseFiles("[name=files]", script))
		v.await("!" + selected("#fault"))
		v.press("Check the allocation")
		v.see("the second bug")

		v.reload()
		v.see("A browser forgets chosen files at a reload")
	})
}

func TestATaskThatFailsAtOnceHasATracebackAndAReport(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	v := newVisit(t, rig.Command{Args: []string{"--tasks"}})
	v.server.Call("POST /v1/tasks", `
id: broken
operators: [{run: [sh, -c, 'printf "Traceback:\n  File \"train.py\", line 3\nKeyError: 7\n" >&2; exit 1']}]
datasets: {d: {synthetic: {}}}
fleet: [{grade: g, dataset: d, devices: 1}]`, http.StatusCreated)
	v.signIn()
	v.open("tasks/broken")
	v.await(selected(".notice[data-tone=bad] #outcome"))
	v.await(`(log => />   File "train.py", line 3$/m.test(log) && !log.includes("\\n"))(` + selected("[role=log]") + `.innerText)`)
	name, report := v.save("Save report")
	if name != "broken.html" {
		t.Errorf("the report is saved as %s", name)
	}
	rig.Contains(t, report, "Failed", "KeyError: 7")
	v.wantCleanPage()
}

func TestATaskWhoseDevicesAllFailNeverLooksGood(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	v := newVisit(t, rig.Command{Args: []string{"--tasks"}})
	v.server.Call("POST /v1/tasks", `
id: hollow
rounds: 2
clock: virtual
operators: [{run: [sh, -c, 'while read line; do echo "{\"error\": \"no\"}"; done']}]
datasets: {d: {synthetic: {}}}
fleet: [{grade: g, dataset: d, devices: 3, tolerate: 3}]`, http.StatusCreated)
	const line = "Finished 2 rounds. All 6 device turns failed."
	v.signIn()
	v.press("Tasks")
	v.see(line)
	v.await(selected("td .badge[data-state=bad]"))
	v.press("hollow")
	v.await(selected(".notice[data-tone=bad] #outcome") + fmt.Sprintf("?.innerText.startsWith(%q)", line))
	_, report := v.save("Save report")
	rig.Contains(t, report, line)
}

func TestAModelOfItsOwnShowsItsMetricsAndIsSavedAsTensors(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	path := "PATH=" + filepath.Dir(program.NumPy(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	dir := filepath.Join(t.TempDir(), "study")
	expect.Must(exec.CommandContext(t.Context(), rig.Binary(t), "new", dir).Output())
	model := string(expect.Must(os.ReadFile(filepath.Join(dir, "model.py"))))
	writeFolder(dir, map[string]string{"model.py": strings.Replace(model, `"accuracy":`, `"diverged": 7e29, "accuracy":`, 1)})

	v := newVisit(t, rig.Command{Args: []string{"--tasks"}, Env: []string{path}})
	v.signIn()
	v.open("submit")
	v.choose("File")
	v.must(v.ChooseFiles("[name=folder]", dir))
	v.await(selected("textarea") + ".value")
	v.fill("id", "study")
	v.press("Check the allocation")
	v.press("Submit")
	v.see("succeeded", "Time to accuracy ≥ 0.8", "on its clock", "diverged\n7e29")
	v.await(drawn("accuracy") + " && " + selected("[data-series=target]") + " && " + selected("[data-series=selected]"))
	if name, saved := v.save("Save model"); name != "study.safetensors" || !strings.Contains(saved, `"data_offsets"`) {
		t.Errorf("it saved %s with %.200q", name, saved)
	}
	v.wantCleanPage()
}
