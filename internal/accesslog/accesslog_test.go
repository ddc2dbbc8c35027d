package accesslog_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/accesslog"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/sheet"
)

const stamp = " [03/May/2027:11:00:00 +0200] "

func TestEachFormatGivesItsFields(t *testing.T) {
	for line, want := range map[string]accesslog.Entry{
		"::1 - ann" + stamp + `"GET /a?b=1 HTTP/1.1" 200 5`: {
			Client: "::1", User: "ann", Method: "GET", Target: "/a?b=1", Protocol: "HTTP/1.1", Status: 200, Bytes: 5,
		},
		"shop.test:443 10.0.0.1 - -" + stamp + `"POST /a b HTTP/2.0" 204 - "http://x/" "say \"hi\" \x22" 0.004`: {
			Client: "10.0.0.1", Method: "POST", Target: "/a b", Protocol: "HTTP/2.0", Status: 204,
			Referer: "http://x/", UserAgent: `say "hi" "`,
		},
		"host - -" + stamp + `"GET /old" 200 1`:              {Client: "host", Method: "GET", Target: "/old", Status: 200, Bytes: 1},
		"host - -" + stamp + `"\x16\x03 \x01" 400 0 "-" "-"`: {Client: "host", Status: 400},
	} {
		r := expect.Must(accesslog.NewReader("a.log", strings.NewReader("\ufeff\r\n"+line+"\r\n")))
		if !r.Next() {
			t.Fatalf("%s: %v", line, r.Err())
		}
		got := *r.Entry()
		want.Time = got.Time
		if got != want || !got.Time.Equal(time.Date(2027, 5, 3, 9, 0, 0, 0, time.UTC)) || r.Line() != 2 {
			t.Errorf("%s:\n got %+v at line %d\nwant %+v", line, got, r.Line(), want)
		}
	}
}

func TestOnlyAnUnendedLastLineIsTorn(t *testing.T) {
	const line = "host - -" + stamp + `"GET / HTTP/1.1" 200 1` + "\n"
	for text, torn := range map[string]bool{line + line[:30]: true, line + line[:30] + "\n" + line: false} {
		r := expect.Must(accesslog.NewReader("a.log", strings.NewReader(text)))
		if !r.Next() || r.Next() || errors.Is(r.Err(), sheet.ErrTorn) != torn || !strings.HasPrefix(r.Err().Error(), "a.log:2: ") {
			t.Errorf("%q gives %v", text, r.Err())
		}
	}
}
