//go:build unix

package main_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/server/api"
)

func TestFromAnEmptyServerToAFlowThatFollowsItsCurve(t *testing.T) {
	inBothBrowsers(t, createAndFollowAFlow)
}

func createAndFollowAFlow(v visit) {
	up := rig.NewUpstream(v.T)
	v.serve(rig.Command{Args: []string{"--tasks"}})
	v.see("There is no flow yet")
	v.press("New flow")
	v.fill("strategy.curves[0].f", "sin(t) + foo")
	v.await(`document.querySelector('[aria-invalid]')?.name === "strategy.curves[0].f" && ` + browser.Says(`unknown name "foo"`))
	v.press("Ramp")
	v.fill("strategy.curves[0].over", "3s")
	v.fill("strategy.curves[0].discard", "10")
	v.fill("round.messages", "60")
	v.fill("upstream", up.URL)
	v.see("Messages leave along t over 3s, dropping some")
	v.await(browser.Says("Sent\n50") + " && " + drawn("sent"))
	v.press("Create flow")
	v.see("No message has come yet")

	v.press("Pause")
	v.see("paused")
	v.server.Shelve("/v1/update", rig.Numbered("update", 60)...)
	v.see("Shelved\n60")
	v.press("Resume")
	v.await(drawn("released") + " && " + drawn("planned") + " && " + browser.Says("Delivered\n50"))
	v.run(selected("df-chart") + ".focus()")
	v.must(v.Type(kb.ArrowRight))
	v.await(`document.querySelector(".tip:not([hidden])")?.innerText.includes("released")`)

	// A change keeps what the editor was not asked to change.
	v.press("Edit")
	v.see("Edit updates")
	v.choose("Batches")
	v.fill("strategy.batches", "5, 7")
	v.see("in batches of 5, 7")
	v.choose("YAML")
	v.await(`document.querySelector("textarea")?.value.includes("batches:")`)
	v.press("Apply")
	v.see("The change is applied")
	v.server.Shelve("/", "a", "b")
	v.press("Close round")
	up.Await(52)
	if v.server.Status("updates").Config.Reply != "ack" {
		v.Errorf("the flow is now %+v", v.server.Status("updates").Config)
	}
	v.wantCleanPage()
}

func TestATaskIsAllocatedSubmittedAndWatched(t *testing.T) {
	t.Parallel()
	v := newVisit(t, rig.Command{Args: []string{"--tasks"}})
	v.signIn()
	v.press("Tasks")
	v.see("There is no task yet")
	v.press("Submit a task")
	v.fill("id", "first")
	v.fill("rounds", "3")
	v.fill("fleet[0].devices", "150")
	v.fill("strategy.curves[0].over", "50ms")
	v.press("Check the allocation")
	v.see("high\t150\t0")
	v.press("Submit")
	v.await(browser.Says("succeeded") + " && " + browser.Says("3 of 3") + " && " + drawn("loss"))
	v.see("round 3")

	// The report opens under the page's policy, and keeps its style there.
	v.run(`HTMLAnchorElement.prototype.click = function () { location.href = this.href }`)
	v.wantCleanPage()
	v.press("Open report")
	v.await(`location.protocol === "blob:" && document.images[0]?.naturalWidth > 0 &&
		getComputedStyle(document.body).maxWidth !== "none"`)
	if console, _ := v.TakeLogs(); len(console) > 0 {
		t.Errorf("the report's console has %q", console)
	}
}

func TestHostileTextStaysTextOnThePage(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	up.Handle(rig.Says(rig.Answer(http.StatusTeapot, "")))
	v := newVisit(t, rig.Command{
		File: "upstream: " + up.URL + "\nflows: [{id: a, reply: ack, device: {header: X-Device}, strategy: {batches: [1]}}]",
		Args: []string{"--tasks"},
	})
	v.server.Say(rig.Request("POST /<b>", "body "+hostile, "X-Device: "+hostile)).Answer(http.StatusAccepted)
	v.signIn()
	v.press("a")
	v.see("from " + hostile)
	v.press("Look")
	v.await(`document.activeElement.id === "message" && ` + browser.Says("body "+hostile))
	up.Handle(rig.Echo)
	v.press("Send again")
	v.see("Delivered\n1")

	dir := t.TempDir()
	for name, text := range map[string]string{
		"task.yaml": "id: noisy\noperators: [{run: [sh, noisy.sh], timeout: 1h}]\ndatasets: {d: {synthetic: {}}}\n" +
			"fleet: [{grade: g, dataset: d, devices: 1, times: {logical: 1s}}]",
		"noisy.sh": "echo '" + hostile + "' >&2; exec sleep 3600",
	} {
		v.must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	v.press("Tasks")
	v.press("Submit a task")
	v.choose("File")
	v.must(v.ChooseFiles("[name=files]", dir+"/noisy.sh"))
	v.must(v.ChooseFiles("[name=task-file]", dir+"/task.yaml"))
	v.await(`document.querySelector("textarea").value`)
	v.press("Check the allocation")
	v.press("Submit")
	v.see(hostile)
	v.see("0 of 1")
	v.press("Stop")
	v.see("Delete")
	v.wantCleanPage()

	v.must(v.Navigate("http://" + v.server.Admin + "/#/flows/" + strings.ReplaceAll(hostile, " ", "%20")))
	v.await(browser.Says("Not found") + ` && !document.querySelector("main img")`)
}

func TestWithoutTheTokenThereIsNoDataAndNoAction(t *testing.T) {
	t.Parallel()
	v := newVisit(t, rig.Command{File: "upstream: " + rig.Refusing(t) + "\nflows: [{id: secret-flow, strategy: {batches: [1]}}]"})
	origin := "http://" + v.server.Admin
	v.must(v.Navigate(api.Link(v.server.Admin, "another server's token")))
	v.await(browser.Says("is for another server") + " && !" + browser.Says("secret-flow"))
	v.await(`!location.href.includes("pass")`)
	v.fill("token", "a guess for 5 €"+kb.Enter)
	v.see("not this server's token")
	v.fill("token", rig.Token+kb.Enter)
	v.see("secret-flow")
	v.await(`!document.cookie && !JSON.stringify(localStorage).includes(` + strconv.Quote(rig.Token) + `)`)

	// The content security policy is in force.
	refusal, err := browser.Eval[string](v.Page, `(() => { try { document.body.innerHTML = "<b>" } catch (e) { return e.message } })()`)
	v.must(err)
	rig.Contains(t, refusal, "TrustedHTML")

	// Another origin, in the browser of a user who is signed in, can neither read, act nor frame.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><iframe src="`+origin+`/"></iframe>`)
	}))
	defer other.Close()
	v.must(v.Navigate(other.URL))
	outcomes, err := browser.Eval[string](v.Page, `Promise.allSettled([
		fetch("`+origin+`/v1/flows", {credentials: "include"}),
		fetch("`+origin+`/v1/flows/secret-flow/pause", {method: "POST", mode: "no-cors", credentials: "include"}),
		fetch("`+origin+`/v1/flows/secret-flow/pause", {method: "POST", headers: {Authorization: "Bearer `+rig.Token+`"}}),
	]).then(all => all.map(o => o.value?.type ?? o.status).join())`)
	if err != nil || outcomes != "rejected,opaque,rejected" || v.server.Status("secret-flow").Paused {
		t.Errorf("the other origin got %s (error: %v)", outcomes, err)
	}
	var console []string
	rig.Until(t, "the frame is refused", func() bool {
		heard, _ := v.TakeLogs()
		console = append(console, heard...)
		return strings.Contains(strings.Join(console, " "), "frame-ancestors")
	})

	v.must(v.Navigate(origin))
	v.press("Sign out")
	v.await(browser.Says("Sign in") + " && !" + browser.Says("secret-flow"))
}

func TestThePageSaysWhenTheServerIsGoneAndRecovers(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	admin := "127.0.0.1:" + program.FreePort(t)
	tab := openChromium(t)
	v := visit{T: t, Page: tab}
	v.serve(rig.Command{Args: []string{"--tasks", "--admin", admin}})
	v.must(tab.Emulate(360, "dark"))
	v.press("Strategy editor")
	v.await(drawn("sent") + " && document.documentElement.scrollWidth <= 360")
	v.server.Signal(syscall.SIGKILL)
	v.server.Wait()
	v.see("The connection to the server is lost")
	v.press("Ramp")
	v.server = rig.Start(t, v.server.Command)
	v.await(browser.Says("along t over") + " && !" + browser.Says("is lost"))

	// A session that ends does not take the draft with it.
	v.run(`localStorage.setItem("deviceflow-pass", "session.1.old")`)
	v.see("Your session has ended")
	v.fill("token", rig.Token+kb.Enter)
	v.see("along t over")

	// Signed out, the page asks for nothing, so it must not claim to be trying.
	v.server.Signal(syscall.SIGKILL)
	v.see("is lost")
	v.press("Sign out")
	v.await(browser.Says("the server could not end it") + " && !" + browser.Says("is lost"))
}

func TestTheWebDemoKeepsItsFlowsBusyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	demo := rig.Start(t, rig.Command{Instead: []string{"demo", "--web", "--json"}, Env: []string{"TMPDIR=" + temporary}})
	for _, id := range []string{"updates", "telemetry", "logs", "checkins"} {
		rig.Until(t, id+" has delivered", func() bool { return demo.Status(id).Delivered > 0 })
	}
	rig.Contains(t, demo.Call("GET /v1/tasks", "", http.StatusOK), `"id":"clicks"`)
	demo.Stop()
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v (error: %v)", left, err)
	}
}

func TestTheShelfChartShowsWhatHasWaitedSinceBeforeARestart(t *testing.T) {
	t.Parallel()
	const file = "flows: [{id: a, reply: ack, round: {manual: true}, strategy: {batches: [100], max_wait: 1h}}]"
	v := newVisit(t, rig.Command{File: "upstream: " + rig.Refusing(t) + "\n" + file})
	v.server.Shelve("/", rig.Numbered("update", 7)...)
	v.server.Stop()
	v.server = rig.Start(t, v.server.Command)
	v.signIn()
	v.press("a")
	v.await(drawn("waiting"))
}

func TestThePageOfAPlainProxySaysHowToTakeTasks(t *testing.T) {
	t.Parallel()
	v := newVisit(t, rig.Command{Args: []string{"--upstream", rig.Refusing(t)}})
	v.signIn()
	for _, tab := range []string{"Tasks", "Resources"} {
		v.press(tab)
		v.await(`document.title.startsWith("` + tab + `")`)
		v.see("deviceflow serve --tasks")
	}
}
