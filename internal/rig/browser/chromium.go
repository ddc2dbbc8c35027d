package browser

import (
	"context"
	"encoding/json"
	"os"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// A Tab is the only tab of a Chromium of its own. The browser can look up no host name, and accepts every dialog.
type Tab struct {
	ctx   context.Context
	Close func()
	logs
}

// Open starts the Chromium at path. The caller must close the tab.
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

// Run carries out an action.
func Run[T any](t *Tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(t.ctx, Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (t *Tab) do(actions ...chromedp.Action[chromedp.Void]) error {
	for _, action := range actions {
		if _, err := Run(t, action); err != nil {
			return err
		}
	}
	return nil
}

// Navigate implements [Page].
func (t *Tab) Navigate(url string) error { return t.do(chromedp.Navigate(url)) }

// Evaluate implements [Page].
func (t *Tab) Evaluate(script string) (json.RawMessage, error) {
	value, err := Run(t, chromedp.Evaluate[any](script, chromedp.EvalAwaitPromise))
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// Await is the package's [Await] for this tab.
func (t *Tab) Await(expression string) error { return Await(t, expression) }

// Type implements [Page].
func (t *Tab) Type(keys string) error { return t.do(chromedp.KeyEvent(keys)) }

// Click implements [Page].
func (t *Tab) Click(x, y float64, count int) error {
	for i := 1; i <= count; i++ {
		if err := t.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(i))); err != nil {
			return err
		}
	}
	return nil
}

// ChooseFiles implements [Page].
func (t *Tab) ChooseFiles(selector string, paths ...string) error {
	return t.do(chromedp.SetUploadFiles(chromedp.CSS(selector), paths))
}

// Screenshot returns the whole page as a PNG.
func (t *Tab) Screenshot() ([]byte, error) { return Run(t, chromedp.FullScreenshot(100)) }

// Emulate sets the tab's width in pixels, and the system's theme: light or dark.
func (t *Tab) Emulate(width int64, theme string) error {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
	if _, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		return err
	}
	_, err := Run(t, chromedp.EmulateViewport(width, 700))
	return err
}
