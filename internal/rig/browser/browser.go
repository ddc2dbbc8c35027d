// Package browser drives a real Chromium, for the tests and the benchmark of the web page.
package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// Patience bounds each step.
const Patience = time.Minute

// A Tab is the only tab of a browser of its own. The browser can look up no host name, and accepts every dialog.
type Tab struct {
	ctx   context.Context
	Close func()

	// mu guards what has been recorded since the last call of TakeLogs.
	mu       sync.Mutex
	console  []string
	requests []string
}

// Open starts the browser at path. The caller must close the tab.
func Open(ctx context.Context, path string) (*Tab, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(Patience),
	)
	if os.Geteuid() == 0 { // Chromium's sandbox refuses to run as root
		options = append(options, chromedp.NoSandbox)
	}
	ctx, endBrowser := chromedp.NewExecAllocator(context.WithoutCancel(ctx), options...)
	ctx, endTab := chromedp.NewContext(ctx)
	t := &Tab{ctx: ctx, Close: func() {
		endTab()
		endBrowser()
	}}
	if err := chromedp.Listen(ctx, t.handleEvent); err != nil {
		t.Close()
		return nil, err
	}
	console := chromedp.Console(ctx)
	go func() {
		for m, err := range console {
			if err == nil {
				t.record(&t.console, m.Text+" "+m.URL)
			}
		}
	}()
	return t, nil
}

func (t *Tab) handleEvent(event any) {
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		t.record(&t.requests, e.Request.URL)
	case *page.EventJavascriptDialogOpening:
		go func() {
			// If this fails, the test's next step times out.
			_, _ = chromedp.Call(t.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
		}()
	}
}

func (t *Tab) record(list *[]string, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*list = append(*list, text)
}

// TakeLogs returns what the console has shown since the last call, and the URLs that were asked for.
func (t *Tab) TakeLogs() (console, requests []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	console, requests = t.console, t.requests
	t.console, t.requests = nil, nil
	return console, requests
}

// Run carries out an action.
func Run[T any](t *Tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(t.ctx, Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// Eval returns the value of a JavaScript expression, which may be a promise.
func Eval[T any](t *Tab, expression string) (T, error) {
	return Run(t, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Await waits until a JavaScript expression is truthy.
func (t *Tab) Await(expression string) error {
	deadline := time.Now().Add(Patience)
	for {
		holds, err := Eval[bool](t, "!!("+expression+")")
		if holds {
			return nil
		}
		if time.Now().After(deadline) {
			text, _ := Eval[string](t, "document.body.innerText")
			return errors.Join(err, fmt.Errorf("%s never held; the page says:\n%s", expression, text))
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Says is the expression that holds when the page shows some text.
func Says(text string) string { return "document.body.innerText.includes(" + strconv.Quote(text) + ")" }

// Emulate sets the tab's width in pixels, and the system's theme: light or dark.
func (t *Tab) Emulate(width int64, theme string) error {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
	if _, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		return err
	}
	_, err := Run(t, chromedp.EmulateViewport(width, 700))
	return err
}
