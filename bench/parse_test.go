//go:build linux

package main

import (
	"strings"
	"testing"
	"time"
)

func TestParseFlood(t *testing.T) {
	f, err := parseFlood([]byte("Requests/sec: 500\n" + `{"answered": 1000, "microseconds": 2000000, "refused": 0, "broken": 0}` + "\n"))
	if err != nil || f.Answered != 1000 || f.duration() != 2*time.Second {
		t.Errorf("got %+v, %v", f, err)
	}
	for _, out := range []string{
		"", "unable to connect", `{"answered": 0}`, `{"answered": 9, "refused": 1}`, `{"answered": 9, "broken": 1}`,
	} {
		if _, err := parseFlood([]byte(out)); err == nil {
			t.Errorf("%q passed", out)
		}
	}
}

func TestParseCalls(t *testing.T) {
	const out = `finished in 20.00ms, 50000.00 req/s, 14.11MB/s
requests: 1000 total, 1000 started, 1000 done, 1000 succeeded, 0 failed, 0 errored, 0 timeout
status codes: 1000 2xx, 0 3xx, 0 4xx, 0 5xx
traffic: 289.06KB (296000) total, 3.91KB (4000) headers (space savings 92.00%), 254.88KB (261000) data
`
	if rate, err := parseCalls(out, 1000, 261); rate != 50_000 || err != nil {
		t.Errorf("got %v, %v", rate, err)
	}
	for name, bad := range map[string]string{
		"no totals":                 "",
		"a reset":                   strings.Replace(out, "1000 succeeded, 0 failed", "999 succeeded, 1 failed", 1),
		"a 200 that has no message": strings.Replace(out, "261000", "260739", 1),
	} {
		if _, err := parseCalls(bad, 1000, 261); err == nil {
			t.Errorf("%s passed", name)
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
