package flow_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf/memory"
)

// testdata/format1 is what a proxy left in each store in format 1. It must open for ever, so never
// make it again. Flow "curve" has a round of a, b and c that is due in 2099, and d in its open round.
// Flow "failed" has one large message that failed.
func TestFormat1StillOpens(t *testing.T) {
	t.Parallel()
	eachSample(t, "testdata/format1", func(t *testing.T, shelf string, up *rig.Upstream) {
		p := rig.Open(t, fmt.Sprintf(`upstream: %s
shelf: %s
flows:
  - {id: curve, match: {path: /curve}, reply: ack, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%%}]}}
  - {id: failed, reply: ack, strategy: {batches: [1]}}`, up.URL, shelf))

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

// testdata/format2 is the same for format 2. Flow "traced" has a round of a and b along a trace whose
// file has gone, due in 2099. Flow "delayed" has c waiting in the index, and d behind a rate.
func TestFormat2StillOpens(t *testing.T) {
	t.Parallel()
	eachSample(t, "testdata/format2", func(t *testing.T, shelf string, up *rig.Upstream) {
		p := rig.Open(t, fmt.Sprintf(`upstream: %s
shelf: %s
flows:
  - {id: traced, match: {path: /traced}, reply: ack, strategy: {batches: [1]}}
  - {id: delayed, reply: ack, strategy: {batches: [1]}}`, up.URL, shelf))

		if s := p.Await("traced", rig.Counts{Received: 2, Shelved: 2}); s.NextDue.UTC().Year() != 2099 {
			t.Errorf("the flow stands at %+v", s.Status)
		}
		p.Tell("traced", flow.Flush)
		p.Tell("delayed", flow.Flush)
		up.Await(4)
		up.Want("a", "b", "c", "d")
	})
}

// testdata/format3 is the same for format 3. Flows "traced" and "twin" share a trace whose file has gone,
// and have a and b, and c, due in 2099.
func TestFormat3StillOpens(t *testing.T) {
	t.Parallel()
	eachSample(t, "testdata/format3", func(t *testing.T, shelf string, up *rig.Upstream) {
		p := rig.Open(t, fmt.Sprintf("upstream: %s\nshelf: %s\n"+`flows:
  - {id: traced, match: {path: /traced}, reply: ack, strategy: {batches: [1]}}
  - {id: twin, reply: ack, strategy: {batches: [1]}}`, up.URL, shelf))

		if s := p.Await("traced", rig.Counts{Received: 2, Shelved: 2}); s.NextDue.UTC().Year() != 2099 {
			t.Errorf("the flow stands at %+v", s.Status)
		}
		p.Tell("traced", flow.Flush)
		p.Tell("twin", flow.Flush)
		up.Await(3)
		up.Want("a", "b", "c")
	})
}

// testdata/format4 is the same for flows in format 4, state in format 3 and messages in format 2. Flow
// "ordered" came from the API, with a body_file that has gone. Of one connection's a, b and c, the first
// waits for a retry, and the others in their sender's queue.
func TestFormat4StillOpens(t *testing.T) {
	t.Parallel()
	eachSample(t, "testdata/format4", func(t *testing.T, shelf string, up *rig.Upstream) {
		p := rig.Open(t, fmt.Sprintf("upstream: %s\nshelf: %s\n", up.URL, shelf))
		s := p.Await("ordered", rig.Counts{Received: 3, Delivered: 3})
		got := up.Received()
		equal(t, "order", got[0].Body+got[1].Body+got[2].Body, "abc")
		equal(t, "the last retried answer", s.LastRetried.Status, "none")
		equal(t, "the acknowledgement", p.Say(rig.Request("POST /", "d")).Answer(http.StatusOK).Body, "thanks")
	})
}

// In these samples, flow "traced" has one message that is due in the middle of a trace with a date and a time of day.
// Format 3 passed over the date. testdata/format5 is for flows in format 5 and state in format 4, and its trace has options.
func TestAStoredTraceKeepsItsSchedule(t *testing.T) {
	t.Parallel()
	for samples, due := range map[string]string{"format3-trace": "2099-01-01 00:00:10", "format5": "2099-01-02 00:00:10"} {
		t.Run(samples, func(t *testing.T) {
			t.Parallel()
			eachSample(t, "testdata/"+samples, func(t *testing.T, shelf string, up *rig.Upstream) {
				p := rig.Open(t, fmt.Sprintf("upstream: %s\nshelf: %s\n", up.URL, shelf))
				s := p.Await("traced", rig.Counts{Received: 1, Shelved: 1})
				equal(t, "the due time", s.NextDue.UTC().Format(time.DateTime), due)
			})
		})
	}
}

func TestATableIsStoredOnceAndOnlyWhileItIsUsed(t *testing.T) {
	t.Parallel()
	trace, store := filepath.Join(t.TempDir(), "trace.csv"), memory.New()
	if err := os.WriteFile(trace, []byte("time\n0\n1\n777\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	p := rig.OpenWith(t, file(rig.NewUpstream(t).URL, "files: "+filepath.Dir(trace)), flow.Options{Store: store})
	want := func(copies int) {
		t.Helper()
		records, _, err := store.Records(t.Context(), "flows", 0)
		if all := bytes.Join(slices.Collect(maps.Values(records)), nil); err != nil || bytes.Count(all, []byte("\n777\n")) != copies {
			t.Fatalf("want %d copies in %s (%v)", copies, all, err)
		}
	}
	for _, id := range []string{"a", "b"} {
		p.Call("PUT /v1/flows/"+id, fmt.Sprintf("{match: {path: /%s}, round: {manual: true}, strategy: {trace: %q}}", id, trace),
			http.StatusCreated)
		want(1)
	}
	p.Call("DELETE /v1/flows/a", "", http.StatusNoContent)
	want(1)
	p.Call("DELETE /v1/flows/b", "", http.StatusNoContent)
	want(0)
}

func TestATracesOptionsAreStoredWithItsFlow(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	trace := filepath.Join(dir, "trace.csv")
	writeTable(t, trace, "offset,host,n\n0,a,1\n0,b,5\n1500,a,2\n")
	settings := fmt.Sprintf("upstream: %s\nshelf: %s/shelf\nfiles: %[2]s\n", rig.NewUpstream(t).URL, dir)
	p := rig.Open(t, settings)
	const columns = "{file: trace.csv, time: 1, unit: ms, kind: count, where: host=a}"
	p.Call("PUT /v1/flows/a", "{round: {manual: true}, strategy: {trace: "+columns+"}}", http.StatusCreated)
	p.Stop()
	if err := os.Remove(trace); err != nil {
		t.Fatal(err)
	}
	shown := rig.Open(t, settings).Call("GET /v1/flows/a", "", http.StatusOK)
	rig.Contains(t, shown, "along trace.csv over 3s")
	rig.Contains(t, shown, "host=a")
}

// eachSample runs test on a copy of each store in a folder of samples.
func eachSample(t *testing.T, samples string, test func(t *testing.T, shelf string, up *rig.Upstream)) {
	for name, shelf := range map[string]func(t *testing.T, dir string) string{
		"folder": func(_ *testing.T, dir string) string { return filepath.Join(dir, "folder") },
		"redis": func(t *testing.T, dir string) string {
			return redisrig.Start(t, fmt.Sprintf("dir %q", dir), "dbfilename redis.rdb", "appendonly no").URL() + "?accept_loss=true"
		},
	} {
		if _, err := os.Stat(filepath.Join(samples, "folder")); err != nil && name == "folder" {
			continue // The folder's segments take megabytes, so later samples have only Redis.
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if err := os.CopyFS(dir, os.DirFS(samples)); err != nil {
				t.Fatal(err)
			}
			test(t, shelf(t, dir), rig.NewUpstream(t))
		})
	}
}
