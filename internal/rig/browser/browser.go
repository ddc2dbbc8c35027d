// Package browser drives a real Chromium or Firefox, for the tests and the benchmark of the web page.
package browser

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
)

// Patience bounds each step.
const Patience = time.Minute

// A Page is what a user can do in a tab of either browser. Every dialog is accepted.
type Page interface {
	// Navigate opens a URL, and waits until it has loaded.
	Navigate(url string) error
	// Evaluate runs a script, and returns the value of its last statement as JSON. It waits for a promise.
	Evaluate(script string) (json.RawMessage, error)
	// Type presses keys, which are characters or those of chromedp's package kb.
	Type(keys string) error
	// Click clicks count times in quick succession, at a point of the viewport.
	Click(x, y float64, count int) error
	// ChooseFiles gives files to the file input that a CSS selector finds. In Chromium, it can give a folder too.
	ChooseFiles(selector string, paths ...string) error
	// TakeLogs returns what the console has shown since the last call, and the URLs that were asked for.
	TakeLogs() (console, requests []string)
}

// Eval is [Page.Evaluate] for a value of a known type.
func Eval[T any](p Page, script string) (value T, err error) {
	text, err := p.Evaluate(script)
	if err != nil || len(text) == 0 {
		return value, err
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

// Await waits until a JavaScript expression is truthy.
func Await(p Page, expression string) error {
	deadline := time.Now().Add(Patience)
	for {
		holds, err := Eval[bool](p, "!!("+expression+")")
		if holds {
			return nil
		}
		if time.Now().After(deadline) {
			text, _ := Eval[string](p, "document.body.innerText")
			return errors.Join(err, fmt.Errorf("%s never held; the page says:\n%s", expression, text))
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Says is the expression that holds when the page shows some text.
func Says(text string) string { return "document.body.innerText.includes(" + strconv.Quote(text) + ")" }

// logs has what a tab has recorded since the last call of TakeLogs.
type logs struct {
	mu       sync.Mutex
	console  []string
	requests []string
}

func (l *logs) record(list *[]string, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*list = append(*list, text)
}

// TakeLogs implements [Page].
func (l *logs) TakeLogs() (console, requests []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	console, requests = l.console, l.requests
	l.console, l.requests = nil, nil
	return console, requests
}
