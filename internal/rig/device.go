package rig

import (
	"errors"
	"io"
	"os"
	"testing"
)

// A Device is one connection to a proxy. Its own methods fail the test on an error.
type Device struct {
	*Conn
	t testing.TB
}

// Say sends text, and returns d.
func (d *Device) Say(text string) *Device {
	d.t.Helper()
	if err := d.Send(text); err != nil {
		d.t.Fatalf("send %.80q: %v", text, err)
	}
	return d
}

// Answer reads the next answer, which must have this status.
func (d *Device) Answer(status int) *Message {
	d.t.Helper()
	m := d.AnswerHead(status)
	if err := d.ReadBody(m); err != nil {
		d.t.Fatalf("read the body of %q: %v", m.Head, err)
	}
	return m
}

// AnswerHead is Answer, but leaves any body unread.
func (d *Device) AnswerHead(status int) *Message {
	d.t.Helper()
	m, err := d.ReadHead()
	if err != nil {
		d.t.Fatalf("want an answer with status %d, got %q and then: %v", status, m.Head, err)
	}
	if m.Status != status {
		arrived, _ := d.in.Peek(d.in.Buffered())
		d.t.Fatalf("want status %d, got:\n%s%.500s", status, m.Head, arrived)
	}
	return m
}

// Hear reads exactly text.
func (d *Device) Hear(text string) {
	d.t.Helper()
	got := make([]byte, len(text))
	if n, err := io.ReadFull(d, got); string(got[:n]) != text {
		d.t.Fatalf("heard %q (error: %v), want %q", got[:n], err, text)
	}
}

// HearClose waits for the proxy to end the connection with nothing more said.
func (d *Device) HearClose() {
	d.t.Helper()
	if rest, err := io.ReadAll(d); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		d.t.Fatalf("heard %.500q (error: %v), want the connection closed", rest, err)
	}
}
