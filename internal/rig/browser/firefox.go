package browser

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/simdc/deviceflow/internal/rig/program"
)

// firefoxSettings keep Firefox from reaching any host but loopback.
const firefoxSettings = `
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
`

// webDriverKeys gives the keys of package kb their codes in WebDriver.
var webDriverKeys = strings.NewReplacer(kb.Enter, "\ue007", kb.Tab, "\ue004", kb.Backspace, "\ue003", kb.End, "\ue010",
	kb.ArrowLeft, "\ue012", kb.ArrowRight, "\ue014")

// Firefox is the only tab of a Firefox of its own, driven by WebDriver BiDi.
type Firefox struct {
	client *bidiClient
	// context is the tab's id.
	context string
	logs
}

// OpenFirefox starts Debian's Firefox, which runs until the test ends.
func OpenFirefox(t testing.TB) *Firefox {
	t.Helper()
	path, profile := program.Need(t, "firefox-esr"), t.TempDir()
	if err := os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxSettings), 0o600); err != nil {
		t.Fatal(err)
	}
	port := program.FreePort(t)
	cmd := exec.Command(path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", port, "about:blank")
	cmd.Env = append(os.Environ(), "HOME="+profile)
	program.Start(t, cmd)

	f := &Firefox{}
	var err error
	for deadline := time.Now().Add(2 * Patience); f.client == nil; time.Sleep(100 * time.Millisecond) {
		f.client, err = dialBiDi(t.Context(), "ws://127.0.0.1:"+port+"/session", f.handleEvent)
		if err != nil && time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		// A killed Firefox leaves processes that may still write to the profile, which is about to be removed.
		if f.client.call("browser.close", object{}, nil) == nil {
			_, _ = cmd.Process.Wait()
		}
		_ = f.client.conn.Close()
	})
	if err := f.startSession(); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *Firefox) startSession() error {
	capabilities := object{"alwaysMatch": object{"unhandledPromptBehavior": object{"default": "accept"}}}
	if err := f.client.call("session.new", object{"capabilities": capabilities}, nil); err != nil {
		return err
	}
	var tab struct{ Context string }
	if err := f.client.call("browsingContext.create", object{"type": "tab"}, &tab); err != nil {
		return err
	}
	f.context = tab.Context
	events := object{"events": []string{"log.entryAdded", "network.beforeRequestSent"}, "contexts": []string{f.context}}
	return errors.Join(f.client.call("session.subscribe", events, nil),
		f.inTab("browsingContext.setViewport", object{"viewport": object{"width": 1280, "height": 900}}))
}

func (f *Firefox) handleEvent(method string, params json.RawMessage) {
	var event struct {
		Text    string
		Request struct{ URL string }
	}
	_ = json.Unmarshal(params, &event) // The event has been read as JSON once already.
	if method == "log.entryAdded" {
		f.record(&f.console, event.Text)
	} else if !strings.HasPrefix(event.Request.URL, "data:") { // Firefox's own controls load their fonts so.
		f.record(&f.requests, event.Request.URL)
	}
}

// inTab sends a command that applies to the tab, and has no result.
func (f *Firefox) inTab(method string, params object) error {
	params["context"] = f.context
	return f.client.call(method, params, nil)
}

// Navigate implements [Page].
func (f *Firefox) Navigate(url string) error {
	return f.inTab("browsingContext.navigate", object{"url": url, "wait": "complete"})
}

// A remoteValue is the value of a script. For a string, a number or a boolean, Value is its plain JSON.
type remoteValue struct {
	Value    json.RawMessage
	SharedID string // names an element
}

func (f *Firefox) evaluate(script string) (remoteValue, error) {
	var answer struct {
		Result           remoteValue
		ExceptionDetails *struct{ Text string }
	}
	params := object{"expression": script, "target": object{"context": f.context}, "awaitPromise": true}
	err := f.client.call("script.evaluate", params, &answer)
	if answer.ExceptionDetails != nil {
		err = errors.New(answer.ExceptionDetails.Text)
	}
	return answer.Result, err
}

// Evaluate implements [Page], for values that are strings, numbers or booleans.
func (f *Firefox) Evaluate(script string) (json.RawMessage, error) {
	result, err := f.evaluate(script)
	return result.Value, err
}

func (f *Firefox) perform(kind string, actions []object) error {
	return f.inTab("input.performActions", object{"actions": []object{{"type": kind, "id": kind, "actions": actions}}})
}

// Type implements [Page].
func (f *Firefox) Type(keys string) error {
	var actions []object
	for _, key := range webDriverKeys.Replace(keys) {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	return f.perform("key", actions)
}

// Click implements [Page].
func (f *Firefox) Click(x, y float64, count int) error {
	actions := []object{{"type": "pointerMove", "x": int(x), "y": int(y)}}
	for range count {
		actions = append(actions, object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0})
	}
	// Releasing makes the next click a first one again.
	return errors.Join(f.perform("pointer", actions), f.inTab("input.releaseActions", object{}))
}

// ChooseFiles implements [Page].
func (f *Firefox) ChooseFiles(selector string, paths ...string) error {
	input, err := f.evaluate(fmt.Sprintf("document.querySelector(%s)", strconv.Quote(selector)))
	if err != nil {
		return err
	}
	return f.inTab("input.setFiles", object{"element": object{"sharedId": input.SharedID}, "files": paths})
}
