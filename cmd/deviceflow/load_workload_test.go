package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/sim/load/visit"
)

func TestDataIsReadAsCurlReadsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "body.json")
	if err := os.WriteFile(path, []byte(`{"a": 1}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		url  string
		data []string
		want string
	}{
		{"http://a", []string{"@" + path}, `{"a": 1} as application/json`},
		{"http://a", []string{"a=1", "@-"}, "a=1&b=2 as application/x-www-form-urlencoded"},
		{"http://a", []string{"{{.Seq}} x"}, "{{.Seq}} x as text/plain; charset=utf-8"},
		{"grpc://a", []string{"{}", "{}"}, "{}\n{} as application/json"},
		{"http://a", []string{"{}", "{}"}, "several --data are joined with & into a form, which would spoil these; give one"},
	} {
		r := visit.Request{URL: c.url}
		err := (&workloadFlags{data: c.data}).readBody(strings.NewReader("b=2"), &r)
		got := fmt.Sprintf("%s as %s", r.Body, r.ContentType)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%q gives %q, want %q", c.data, got, c.want)
		}
	}
}
