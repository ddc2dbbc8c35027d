package flow_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

// testdata/format1 is what a proxy left in each store in format 1. It must open for ever, so never
// make it again. Flow "curve" has a round of a, b and c that is due in 2099, and d in its open round.
// Flow "failed" has one large message that failed.
func TestFormat1StillOpens(t *testing.T) {
	t.Parallel()
	for name, shelf := range map[string]func(t *testing.T, dir string) string{
		"folder": func(_ *testing.T, dir string) string { return filepath.Join(dir, "folder") },
		"redis": func(t *testing.T, dir string) string {
			return redisrig.Start(t, fmt.Sprintf("dir %q", dir), "dbfilename redis.rdb", "appendonly no").URL() + "?accept_loss=true"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, up := t.TempDir(), rig.NewUpstream(t)
			if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
				t.Fatal(err)
			}
			p := rig.Open(t, fmt.Sprintf(`upstream: %s
shelf: %s
flows:
  - {id: curve, match: {path: /curve}, reply: ack, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%%}]}}
  - {id: failed, reply: ack, strategy: {batches: [1]}}`, up.URL, shelf(t, dir)))

			if s := p.Await("curve", rig.Counts{Received: 4, Shelved: 4}); s.NextDue.UTC().Year() != 2099 || s.RoundMessages != 1 {
				t.Errorf("the flow stands at %+v", s.Status)
			}
			p.Await("failed", rig.Counts{Received: 1, Failed: 1})
			rig.Contains(t, p.Call("GET /v1/flows/failed/failed", "", http.StatusOK), `"device":"phone"`, "connection refused")

			p.Tell("curve", flow.Flush)
			p.Call("POST /v1/flows/failed/failed/resend", "", http.StatusOK)
			up.Await(5)
			up.Want("a", "b", "c", "d", strings.Repeat("x", 300_000))
		})
	}
}
