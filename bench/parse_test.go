//go:build linux

package main

import (
	"testing"
	"time"
)

func TestParseFlood(t *testing.T) {
	f, err := parseFlood([]byte("Requests/sec: 500\n" + `{"answered": 1000, "microseconds": 2000000, "refused": 0, "broken": 0}` + "\n"))
	if err != nil || f.Answered != 1000 || f.duration() != 2*time.Second {
		t.Errorf("got %+v, %v", f, err)
	}
	for _, out := range []string{"", "unable to connect", `{"answered": 0}`, `{"answered": 9, "refused": 1}`, `{"answered": 9, "broken": 1}`} {
		if _, err := parseFlood([]byte(out)); err == nil {
			t.Errorf("%q passed", out)
		}
	}
}

func TestParseStubStatus(t *testing.T) {
	page := "Active connections: 1 \nserver accepts handled requests\n 7 6 12345 \nReading: 0 Writing: 1 Waiting: 0 \n"
	if got, err := parseStubStatus(page); got != 12345 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	if _, err := parseStubStatus("ok\n"); err == nil {
		t.Error("a page without counts passed")
	}
}

func TestParseProc(t *testing.T) {
	if got, err := parseCPU("42 (a) b (c) S 1 42 42 0 -1 4194560 900 0 0 0 120 35 7 7 20 0 5"); got != 1550*time.Millisecond || err != nil {
		t.Errorf("CPU: got %v, %v", got, err)
	}
	if _, err := parseCPU("42 (a) S"); err == nil {
		t.Error("a short stat passed")
	}
	if got, err := parseKibibytes("2048 kB"); got != 2<<20 || err != nil {
		t.Errorf("memory: got %v, %v", got, err)
	}
	if _, err := parseKibibytes(""); err == nil {
		t.Error("a missing size passed")
	}
}

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]string{
		"nginx version: nginx/1.22.1\n":                 "1.22.1",
		"HAProxy version 2.6.12-1+deb12u1 2023/09/09 -": "2.6.12-1+deb12u1",
		"deviceflow (devel) go1.26.0 linux/amd64":       "(devel)",
		"usage": "(unknown)",
	} {
		if got := parseVersion(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
