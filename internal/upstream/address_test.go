package upstream_test

import (
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/upstream"
)

// Exchanges are tested on real sockets, through package flow.

func TestParse(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"http://cloud.test":        "http://cloud.test:80",
		"HTTPS://cloud.test/":      "https://cloud.test:443",
		"http://[::1]:9000":        "http://[::1]:9000",
		"cloud.test:9000":          "must be a URL",
		"http://":                  "must be a URL",
		"http://a b":               "must be a URL",
		"ftp://cloud.test":         "not ftp://",
		"http://me:pw@cloud.test":  "user or password",
		"http://cloud.test:81/v1":  "use http://cloud.test:81",
		"http://cloud.test?a=b":    "path or query",
		"http://cloud.test:0":      "0 is not a port",
		"http://cloud.test:100000": "100000 is not a port",
	} {
		address, err := upstream.Parse(text)
		if err == nil && address.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, %v; want %q", text, address, err, want)
		}
	}
}
