//go:build unix

package main_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

const waitingFlow = `
  - {id: waiting, match: {path: /waiting}, reply: ack, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}`

// testdata/redis-format1 is the Redis of a released server that was killed. It must open for ever, so never make it again.
// The flows "waiting", "retrying" and "failed" each have two such messages: the flow's id, and 600,000 times its first letter.
// Of three tasks, "done" has succeeded, "midway" was in its second round, and "queued" had not begun.
func TestARedisOfFormat1OpensWholeAndTakesBodies(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	dir, up := t.TempDir(), rig.NewUpstream(t)
	expect.Must(0, os.CopyFS(dir, os.DirFS("testdata/redis-format1")))
	redis := redisrig.Start(t, fmt.Sprintf("dir %q", dir), "dbfilename redis.rdb", "appendonly no")
	p := rig.Start(t, rig.Command{
		File: "upstream: " + up.URL + "\nflows:" + waitingFlow + `
  - {id: retrying, match: {path: /retrying}, reply: ack, strategy: {batches: [1]}}
  - {id: failed, match: {path: /failed}, reply: ack, strategy: {batches: [1]}}`,
		Args: []string{"--tasks", "--cpu", "1", "--shelf", redis.URL() + "?accept_loss=true", "--bodies", t.TempDir()},
	})
	p.Await("waiting", rig.Counts{Received: 2, Shelved: 2})
	p.Await("failed", rig.Counts{Received: 2, Failed: 2})
	want := []string{strings.Repeat("n", 600_000)}
	p.Shelve("/waiting", want[0])

	p.Tell("waiting", flow.CloseRound)
	p.Call("POST /v1/flows/failed/failed/resend", "", http.StatusOK)
	up.Await(7)
	for _, id := range []string{"waiting", "retrying", "failed"} {
		want = append(want, id, strings.Repeat(id[:1], 600_000))
		if s := p.AwaitSettled(id); s.Delivered != s.Received {
			t.Errorf("flow %s stands at %+v", id, s.Status)
		}
	}
	up.Want(want...)
	for id, restarts := range map[string]int{"done": 0, "midway": 1, "queued": 0} {
		if shown := awaitTaskUntil(t, p, id, succeeded); shown.Restarts != restarts || shown.Result.Messages.Delivered != 12 {
			t.Errorf("%+v has the result %+v", shown.Status, shown.Result)
		}
	}
}

func TestBodiesOutlastAKillAndAnUnmountingAndDamageIsSmall(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	up, bodies := rig.NewUpstream(t), filepath.Join(t.TempDir(), "bodies")
	command := rig.Command{
		File: fmt.Sprintf("upstream: %s\nshelf: %s\nbodies: %s\nflows:%s", up.URL, redisrig.Start(t).URL(), bodies, waitingFlow),
	}
	pattern := filepath.Join(bodies, "*", strings.Repeat("?", 32))
	files := func() []string { return expect.Must(filepath.Glob(pattern)) }
	first := rig.Start(t, command)
	first.Shelve("/waiting", strings.Repeat("d", 2<<20))
	damaged := files()[0]
	whole := strings.Repeat("w", 300_000)
	first.Shelve("/waiting", whole)
	first.Kill()
	data := expect.Must(os.ReadFile(damaged))
	data[len(data)-1] ^= 1
	expect.Must(0, os.WriteFile(damaged, data, 0o600))

	p := rig.Start(t, command)
	expect.Must(0, os.Rename(bodies, bodies+".away"))
	p.AwaitLog("mount it")
	rig.Contains(t, p.Call("GET /readyz", "", http.StatusServiceUnavailable), bodies)
	p.Say(rig.Request("POST /waiting", whole)).Answer(http.StatusServiceUnavailable)
	p.Tell("waiting", flow.CloseRound)
	p.AwaitLog("cannot read a body from the shelf")

	expect.Must(0, os.Rename(bodies+".away", bodies))
	p.Await("waiting", rig.Counts{Received: 2, Delivered: 1, Failed: 1})
	up.Want(whole)
	rig.Contains(t, p.Call("GET /v1/flows/waiting/failed", "", http.StatusOK), damaged, "checksum")
	p.Call("DELETE /v1/flows/waiting?force=true", "", http.StatusNoContent)
	expect.Until(t, "all files have gone", func() bool { return len(files()) == 0 })
}
