package replay

import (
	"fmt"
	"slices"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestEachEntryOfALogKeepsItsOwnHeaders(t *testing.T) {
	entries := []struct {
		referer, agent string
		want           []string
	}{
		{"a", "b", []string{"User-Agent: b", "Referer: a"}},
		{"b", "a", []string{"User-Agent: a", "Referer: b"}},
		{"-", "a", []string{"User-Agent: a"}},
		{"-", "-", nil},
		{"a", "b", []string{"User-Agent: b", "Referer: a"}},
	}
	var log []byte
	for i, e := range entries {
		log = fmt.Appendf(log, "127.0.0.1 - - [01/Mar/2026:00:00:%02d +0000] \"GET / HTTP/1.1\" 200 2 %q %q\n", i, e.referer, e.agent)
	}
	traffic := expect.Must(Read("access.log", log))
	for i, e := range entries {
		if got := traffic.requests[i].Headers; !slices.Equal(got, e.want) {
			t.Errorf("entry %d has the headers %q, want %q", i, got, e.want)
		}
	}
}
