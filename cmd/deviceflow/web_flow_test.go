//go:build unix

package main_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

// refusedFlow returns a flow file whose one flow, a, has an upstream that refuses every message for good.
func refusedFlow(t *testing.T) (string, *rig.Upstream) {
	up := rig.NewUpstream(t)
	up.Handle(rig.Says(rig.Answer(http.StatusBadRequest, "no such model")))
	return "upstream: " + up.URL + "\nflows: [{id: a, match: {path: /a}, reply: ack, strategy: {batches: [1]}}]", up
}

func TestAFailingServiceShowsAtAGlance(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	broken, busy := rig.NewUpstream(t), rig.NewUpstream(t)
	broken.Handle(rig.Says(rig.Answer(http.StatusInternalServerError, "")))
	busy.Handle(rig.Says(rig.Answer(http.StatusServiceUnavailable, "the database is away")))
	v := newVisit(t, rig.Command{File: fmt.Sprintf(`flows:
  - {id: held, match: {path: /held}, upstream: %q, strategy: {batches: [1]}}
  - {id: gone, match: {path: /gone}, upstream: %q, strategy: {batches: [1]}}
  - {id: stored, match: {path: /stored}, upstream: %q, reply: ack, strategy: {batches: [1]}}`, broken.URL, rig.Refusing(t), busy.URL)})
	for range 3 {
		v.server.Say(rig.Request("POST /held", "")).Answer(http.StatusInternalServerError)
	}
	v.server.Say(rig.Request("POST /gone", "")).Answer(http.StatusBadGateway)
	v.server.Shelve("/stored", "update")
	v.signIn()
	v.await(`document.querySelectorAll("[data-state=failing]").length === 3`)

	v.press("held")
	v.see("POST, PUT, PATCH /held", broken.URL, "the upstream's answer", "The upstream is failing", "3 × HTTP 500", "3 got an error")
	v.open("flows/gone")
	v.see("The upstream is failing", "connection refused", "1 × no answer")
	v.open("flows/stored")
	v.see("The upstream is failing", "HTTP 503", "the database is away")
	busy.Handle(rig.Echo)
	v.await(browser.Says("Delivered\n1") + " && !" + browser.Says("failing"))
	v.wantCleanPage()
}

func TestActionsOnFailedMessagesAreDoneOnceAndToldTruly(t *testing.T) {
	inBothBrowsers(t, func(v visit) {
		file, up := refusedFlow(v.T)
		v.serve(rig.Command{File: file})
		v.server.Shelve("/a", rig.Numbered("update", 35)...)
		v.press("35")
		v.await(`document.activeElement.id === "failed"`)

		v.click(labelled("Pause"), 2) // The second click must not resume it.
		v.see("The flow is paused")
		v.press("Send again")
		v.see("1 message put back on the shelf. Nothing leaves until the flow is resumed", "34 messages could not")
		if s := v.server.Status("a"); !s.Paused || s.Shelved != 1 {
			v.Fatalf("the flow has %+v", s.Status)
		}

		up.Handle(rig.Echo)
		v.press("Resume")
		v.see("The flow goes on", "Delivered\n1")
		v.TakeLogs()
		v.click(labelled("Send all again"), 2)
		v.see("34 messages put back on the shelf", "Delivered\n35")
		if _, requests := v.TakeLogs(); strings.Count(strings.Join(requests, " "), "/resend") != 1 {
			v.Errorf("the page asked for %q", requests)
		}
	})
}

func TestAStaleViewDeletesNothingNewer(t *testing.T) {
	inBothBrowsers(t, func(v visit) {
		file, _ := refusedFlow(v.T)
		v.serve(rig.Command{File: file})
		v.server.Shelve("/a", "one", "two")
		v.press("a")
		v.see("2 messages could not")

		v.freeze()
		v.server.Shelve("/a", "three")
		v.server.Await("a", rig.Counts{Received: 3, Failed: 3})
		v.press("Purge all")
		v.see("2 messages purged")
		v.server.Await("a", rig.Counts{Received: 3, Failed: 1, Abandoned: 2})
		v.run(`delete document.hidden`)
		v.see("1 message could not")

		const same = "PUT /v1/flows/a\n{match: {path: /a}, reply: ack, strategy: {batches: [1]}}"
		v.answerQuestions(true, "DELETE /v1/flows/a?force=true", same)
		v.press("Remove")
		v.wantAsked("delete its 1 message", "next restart or reload brings it back")
		v.see("Nothing was done, because the flow has changed", "No message has come yet")

		v.server.Shelve("/a", "four")
		v.see("1 message could not")
		v.press("Remove")
		v.see("The flow is removed, until the server restarts")
		v.server.Call("GET /v1/flows/a", "", http.StatusNotFound)
	})
}

func TestAPurgeSparesWhatFailsWhileItsQuestionIsOpen(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	file, _ := refusedFlow(t)
	v := newVisit(t, rig.Command{File: file})
	v.server.Shelve("/a", "one")
	v.server.Await("a", rig.Counts{Received: 1, Failed: 1})
	v.server.Call("POST /v1/flows/a/pause", "", http.StatusOK)
	v.server.Shelve("/a", "two", "three")
	v.signIn()
	v.press("a")
	v.see("1 message could not", "Shelved\n2")

	v.freeze()
	v.server.Call("POST /v1/flows/a/resume", "", http.StatusOK)
	v.server.Await("a", rig.Counts{Received: 3, Failed: 3})
	v.press("Purge all")
	v.see("Nothing was purged, because more messages have failed")
	v.server.Await("a", rig.Counts{Received: 3, Failed: 3})
}

func TestARestartDoesWhatThePageSaid(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	flags := []string{"--upstream", rig.Refusing(t), "--path", "/flags", "--batches", "5", "--admin", "127.0.0.1:" + program.FreePort(t)}
	v := newVisit(t, rig.Command{Args: flags})
	var list struct{ Flows []flow.Status }
	v.server.Get("/v1/flows", &list)
	fromFlags := list.Flows[0].ID
	v.signIn()
	v.press("New flow")
	v.fill("match.path", "/page")
	v.press("Create flow")
	v.see("The flow updates is created")

	// A second change is warned of as the first was.
	for _, size := range []string{"6", "7"} {
		v.open("editor/" + fromFlags)
		v.fill("strategy.batches", size)
		v.answerQuestions(true)
		v.press("Apply")
		v.wantAsked("next restart or reload undoes the change")
		v.see("Messages leave in batches of "+size, "a file or flags")
	}
	v.open("editor/updates")
	v.see("Edit updates")
	v.fill("round.messages", "12")
	v.see("will close at 12 messages")
	v.await("!" + browser.Says("next restart or reload"))
	v.press("Apply")
	v.see("The change is applied.")

	v.server.Stop()
	v.see("is lost")
	v.server = rig.Start(t, v.server.Command)
	v.press("Flows")
	v.see("/flags · in batches of 5", "/page · along")
	if config := v.server.Status("updates").Config; config.Round.Messages != 12 {
		t.Errorf("the flow from the page is %+v", config)
	}
}

func TestThePageOfEitherReplicaShowsAndSteersAFlow(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	file, up := refusedFlow(t)
	v := newVisit(t, rig.Command{File: file, Args: []string{"--shelf", redisrig.Start(t).URL()}})
	replicas := []*rig.Process{v.server, rig.Start(t, v.server.Command)}
	// One of the two dispatches the flow, so this covers the page of the other too.
	for i, replica := range replicas {
		other := replicas[1-i]
		up.Handle(rig.Says(rig.Answer(http.StatusBadRequest, "")))
		other.Shelve("/a", "one", "two")
		other.Say(rig.Request(fmt.Sprint("POST /passing/", i), "")).Answer(http.StatusBadRequest)
		v.server = replica
		v.signIn()
		v.see(fmt.Sprint("POST /passing/", i))
		v.press("a")
		v.see("The upstream is failing", "2 messages could not")
		up.Handle(rig.Echo)
		v.press("Send all again")
		v.see("2 messages put back on the shelf", fmt.Sprint("Delivered\n", 2*(i+1)))

		v.press("Edit")
		v.fill("strategy.max_wait", fmt.Sprint(i+1, "m"))
		theirs := fmt.Sprintf("{match: {path: /a}, reply: ack, seed: %d, strategy: {batches: [1]}}", i+5)
		other.Call("PUT /v1/flows/a", theirs, http.StatusOK)
		v.see("since you began")
		v.press("Keep my changes on top")
		v.see("The YAML tab also has seed")
		v.press("Apply")
		v.see("The change is applied")
		if config := other.Status("a").Config; *config.Seed != int64(i+5) || config.Strategy.MaxWait == 0 {
			t.Errorf("the other replica has %+v", config)
		}
	}
}

func TestAGRPCServiceIsShapedFromThePage(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	const method = "/fl.Aggregator/Submit"
	up := grpcrig.NewServer(t, nil)
	v := newVisit(t, rig.Command{Args: []string{"--upstream", up.URL}})
	device := grpcrig.Dial(t, v.server.Listen, nil)
	device.Call(method, "update", codes.OK)
	v.signIn()
	v.press("Make a flow")
	v.press("Create flow")
	v.see("calls to "+method, up.URL)

	device.Call(method, "update", codes.OK)
	v.see("1 × OK")
	up.Handle(func(*grpcrig.Call) error { return status.Error(codes.FailedPrecondition, "wrong round") })
	device.Call(method, "update", codes.FailedPrecondition)
	v.see("The upstream is failing", "1 × FAILED_PRECONDITION", "1 got an error")
	v.wantCleanPage()
}

// tabTo presses Tab until the focus is on the control with a name or a text. Each stop on the way must show the focus.
func (v visit) tabTo(control string) {
	v.Helper()
	const focused = `(e => e.name || e.innerText)(document.activeElement) ?? ""`
	const showsFocus = `(e => e === document.body || [e, e.parentElement].some(e => getComputedStyle(e).outlineStyle !== "none"))` +
		`(document.activeElement)`
	for range 80 {
		v.must(v.Type(kb.Tab))
		v.await(showsFocus)
		if expect.Must(browser.Eval[string](v.Page, focused)) == control {
			return
		}
	}
	v.Fatalf("Tab never reaches %q", control)
}

func TestTheKeyboardAloneIsEnough(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	up := rig.NewUpstream(t)
	up.Handle(rig.Says(rig.Answer(http.StatusBadRequest, "")))
	v := newVisit(t, rig.Command{Args: []string{"--tasks", "--upstream", up.URL}})
	// use waits for a text, goes to a control, and presses keys there.
	use := func(text, control, keys string) {
		t.Helper()
		v.see(text)
		v.tabTo(control)
		v.must(v.Type(keys))
	}
	v.must(v.Navigate("http://" + v.server.Admin))
	use("Sign in", "token", rig.Token+kb.Enter)
	use("There is no flow yet", "New flow", kb.Enter)
	use("Preview", "Kind", kb.ArrowRight+kb.ArrowRight)
	use("Sizes, used in a cycle", "strategy.batches", "1")
	use("Messages leave at once", "Create flow", kb.Enter)
	v.see("The flow updates is created")
	v.server.Shelve("/", "the body")
	use("1 message could not", "1", kb.Enter)
	use("Failed messages", "Look", kb.Enter)
	up.Handle(rig.Echo)
	use("the body", "Send again", kb.Enter)

	use("Delivered\n1", "Tasks", kb.Enter)
	use("There is no task yet", "Submit a task", kb.Enter)
	use("Not checked yet", "rounds", "1")
	use("Not checked yet", "fleet[0].devices", "20")
	use("Not checked yet", "Check the allocation", kb.Enter)
	v.await(labelled("Submit"))
	v.must(v.Type(kb.Enter))
	use("succeeded", "Delete", kb.Enter)
	v.see("The task is deleted")
}
