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

// A Tab is the only tab of a browser of its own, which can look up no name. It answers yes to every question.
type Tab struct {
	ctx   context.Context
	Close func()

	mu         sync.Mutex
	complaints []string
	requests   []string
}

// Open starts the browser at path. Close it.
func Open(ctx context.Context, path string) (*Tab, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(Patience))
	if os.Geteuid() == 0 { // Chromium's sandbox refuses to run as root
		options = append(options, chromedp.NoSandbox)
	}
	ctx, endBrowser := chromedp.NewExecAllocator(context.WithoutCancel(ctx), options...)
	ctx, endTab := chromedp.NewContext(ctx)
	t := &Tab{ctx: ctx, Close: func() { endTab(); endBrowser() }}
	if err := chromedp.Listen(ctx, t.hear); err != nil {
		t.Close()
		return nil, err
	}
	console := chromedp.Console(ctx)
	go func() {
		for m, err := range console {
			if err == nil {
				t.note(&t.complaints, m.Text+" "+m.URL)
			}
		}
	}()
	return t, nil
}

func (t *Tab) hear(event any) {
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		t.note(&t.requests, e.Request.URL)
	case *page.EventJavascriptDialogOpening:
		go func() {
			_, _ = chromedp.Call(t.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // or the next step times out
		}()
	}
}

func (t *Tab) note(list *[]string, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*list = append(*list, text)
}

// Heard returns what the console has shown since the last call, and the URLs that were asked for.
func (t *Tab) Heard() (console, requests []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	console, requests, t.complaints, t.requests = t.complaints, t.requests, nil, nil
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
	for giveUp := time.Now().Add(Patience); ; time.Sleep(20 * time.Millisecond) {
		holds, err := Eval[bool](t, "!!("+expression+")")
		if holds {
			return nil
		} else if time.Now().After(giveUp) {
			text, _ := Eval[string](t, "document.body.innerText")
			return errors.Join(err, fmt.Errorf("%s never held; the page says:\n%s", expression, text))
		}
	}
}

// Says is the expression that holds when the page shows some text.
func Says(text string) string { return "document.body.innerText.includes(" + strconv.Quote(text) + ")" }

// Dress gives the tab a width in pixels, and the system a theme: light or dark.
func (t *Tab) Dress(width int64, theme string) error {
	_, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}})
	if err == nil {
		_, err = Run(t, chromedp.EmulateViewport(width, 700))
	}
	return err
}
