package visit_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/sim/load/visit"
)

func replaying(url, name, text string) visit.Plan {
	plan := atOnce(0, url)
	plan.Workload.Replay = &visit.Replay{File: *file(name, text), OwnTiming: true}
	return plan
}

// dueTimes returns when each result was due, counted from the first.
func dueTimes(results []visit.Result) (times []string) {
	for _, r := range results {
		times = append(times, r.Due.Sub(results[0].Due).String())
	}
	return times
}

// record returns what a proxy records while device talks to its address. The proxy holds the requests for /update.
func record(t *testing.T, upstream string, device func(address string)) string {
	t.Helper()
	const flows = "\nflows: [{id: a, match: {path: /update}, strategy: {delay: 1ms}}]"
	config := expect.Must(flow.Parse("", []byte("upstream: "+upstream+flows)))
	path := filepath.Join(t.TempDir(), "phone.jsonl")
	config.Record, config.Shelf = path, t.TempDir()
	proxy := expect.Must(flow.Open(t.Context(), config, flow.Options{Log: slog.New(slog.DiscardHandler)}))
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { proxy.Serve(ctx, listener) })
	device(listener.Addr().String())
	stop()
	serving.Wait()
	if err := proxy.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := flow.Open(t.Context(), config, flow.Options{}); !strings.Contains(fmt.Sprint(err), "exists already") {
		t.Errorf("a second recording to the same file gives %v", err)
	}
	if mode := expect.Must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the recording has the mode %v", mode)
	}
	return string(expect.Must(os.ReadFile(path)))
}

func TestOneRecordedDeviceIsReplayedAsMany(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("\xff", 400_000)
	recorded := record(t, rig.NewUpstream(t).URL, func(address string) {
		device := expect.Must(rig.Dial(address))
		defer device.Close()
		expect.Must(device.RoundTrip(rig.Request("GET /model?for=pixel-8", "", "X-Device-Id: pixel-8", "Authorization: secret")))
		expect.Must(device.RoundTrip(rig.Request("POST /update", `{"id": "pixel-8", "note": "pixel-80"}`, "X-Device-Id: pixel-8")))
		head := rig.Head("PUT /pixel-8/w HTTP/1.1", "Host: a", "Transfer-Encoding: chunked")
		expect.Must(device.RoundTrip(head + rig.Chunk(large) + "0\r\n\r\n"))
	})

	up := rig.NewUpstream(t)
	plan := replaying(up.URL+"/v2", "phone.jsonl", recorded)
	plan.Devices, plan.Workload.Replay.ByDevice = 2, true
	run := prepare(t, plan)
	want(t, playUntil(t.Context(), t, run), times(6, "ok 200")...)
	equal(t, run.Steps, []string{"GET /model", "POST /update", "PUT /*/w"})
	got := heard(up, "X-Device-Id", "Authorization")
	equal(t, got[2:], []string{
		"/v2/model?for=0 0 secret", "/v2/model?for=1 1 secret",
		`/v2/update 0  {"id": "0", "note": "pixel-80"}`, `/v2/update 1  {"id": "1", "note": "pixel-80"}`,
	})
	if got[0] != "/v2/0/w   "+large || got[1] != "/v2/1/w   "+large {
		t.Errorf("the large bodies came as %.30q", got[:2])
	}
}

func TestRecordedCallsAreReplayedUnderOtherNames(t *testing.T) {
	t.Parallel()
	message := func(device string) string { return grpcrig.Field(2, grpcrig.Field(1, device)) + grpcrig.Varint(3, 9) }
	large := grpcrig.Field(5, strings.Repeat("w", 300_000))
	recorded := record(t, aggregator(t).URL, func(address string) {
		grpcrig.Dial(t, address, nil).With("x-device-id", "pixel-8").Start("/fl.A/Push", message("pixel-8"), large).End(codes.OK)
	})

	server := aggregator(t)
	plan := replaying(server.URL, "phone.jsonl", recorded)
	plan.Workload.Table, plan.Workload.Replay.ByDevice = file("devices.csv", "device\na-much-longer-name\n"), true
	want(t, play(t, plan), "ok OK")
	call := server.Await(1)[0]
	if !slices.Equal(call.Heard(), []string{message("a-much-longer-name"), large}) || call.Get("x-device-id") != "a-much-longer-name" {
		t.Errorf("the server heard %.50q from %s", call.Heard(), call.Get("x-device-id"))
	}
}

// firstFormat has lines as format 1 stores them. They are out of order, since a line is written when its request ends.
const firstFormat = `
{"format":1,"time":"2027-01-04T10:00:00.2Z","device":"b","client":"::1","method":"GET","target":"/b","headers":["X-Device-Id: b"]}
{"format":1,"time":"2027-01-04T10:00:00Z","device":"a","client":"::1","method":"POST","target":"/fail","headers":[],"body":"1"}
{"format":1,"time":"2027-01-04T10:00:00.5Z","device":"a","client":"::1","method":"POST","target":"/a","headers":[],"body_base64":"/w=="}
{"format":1,"time":"2027-01-04T10:00:01Z","dev`

func TestAReplayKeepsTheRecordedTimes(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/fail" {
			w.WriteHeader(http.StatusConflict)
		}
	})
	plan := replaying(url, "r.jsonl", firstFormat)
	run := prepare(t, plan)
	equal(t, dueTimes(playUntil(t.Context(), t, run)), []string{"0s", "200ms", "500ms"})
	rig.Contains(t, strings.Join(run.Notes, "\n"), "r.jsonl is a recording of 3 requests over 500ms.",
		"1 entry at the end, which is cut short")

	// The last request lies beyond what the dispatcher is shown at the start.
	plan.Workload.Replay.Over = 1500 * time.Millisecond
	equal(t, dueTimes(play(t, plan)), []string{"0s", "600ms", "1.5s"})

	// Each of two devices is copied twice, and goes on after a failure as the recorded one did.
	plan.Devices, plan.Workload.Replay.Over, plan.Workload.Replay.ByDevice = 4, 0, true
	results := play(t, plan)
	want(t, results, "failed 409", "ok 200", "failed 409", "ok 200", "ok 200", "ok 200")
	equal(t, dueTimes(results[4:]), []string{"0s", "0s"})
	if gap := results[1].Due.Sub(results[0].Due); gap < 500*time.Millisecond || !results[1].AfterFailure || results[4].AfterFailure {
		t.Errorf("the results are %+v", results)
	}
}

func TestAReplayGoesToTheURLGivenAndNeverToTheHostsInTheFile(t *testing.T) {
	t.Parallel()
	named := rig.NewUpstream(t)
	entry := func(ms int, request string) string {
		return fmt.Sprintf(`{"startedDateTime": "2027-01-04T10:00:00.%03d+01:00", "request": {%s}, "response": {"status": 200}}`,
			ms, request)
	}
	har := "\uFEFF" + `{"log": {"entries": [` + strings.Join([]string{
		entry(0, `"method": "GET", "url": "`+named.URL+`/a?b=c#top",
			"headers": [{"name": ":authority", "value": "x"}, {"name": "Host", "value": "x"}]`),
		entry(10, `"method": "POST", "url": "`+named.URL+`//b", "postData": {"params": [{"name": "q", "value": "a b"}]}`),
		entry(20, `"method": "GET", "url": "data:text/plain,x"`),
	}, ",\n") + "]}}"
	log := `127.0.0.1 - - [04/Jan/2027:10:00:00 +0000] "GET ` + named.URL + `/a?b=c HTTP/1.1" 200 5
127.0.0.1 - - [04/Jan/2027:10:00:00 +0000] "CONNECT ` + strings.TrimPrefix(named.URL, "http://") + ` HTTP/1.1" 400 5
127.0.0.1 - - [04/Jan/2027:10:00:00 +0000] "GET /gone HTTP/1.1" 404 5 "-" "curl"
`
	for _, c := range []struct{ name, text, second, gap string }{
		{"a.har", har, "//b HOST q=a+b", "10ms"},
		{"offset.har", strings.ReplaceAll(har, "+01:00", "+0100"), "//b HOST q=a+b", "10ms"},
		{"a.log", log, "/gone HOST", "500ms"},
	} {
		up := rig.NewUpstream(t)
		up.Handle(func(conn *rig.Conn, m *rig.Message) {
			status := map[bool]int{true: http.StatusNotFound, false: http.StatusOK}[strings.Contains(m.Head, "/gone")]
			_ = conn.Send(rig.Answer(status, ""))
		})
		results := play(t, replaying(up.URL, c.name, c.text))
		equal(t, dueTimes(results), []string{"0s", c.gap})
		host := strings.TrimPrefix(up.URL, "http://")
		wanted := []string{"/a?b=c " + host, strings.Replace(c.second, "HOST", host, 1)}
		equal(t, heard(up, "Host"), slices.Sorted(slices.Values(wanted)))
		if results[1].Outcome != visit.OK {
			t.Errorf("%s: the status that was recorded gives %+v", c.name, results[1])
		}
	}
	named.Want()
}

func TestARecordedOverloadIsNoSuccessAndATokenIsNoName(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	const log = `127.0.0.1 - - [04/Jan/2027:10:00:00 +0000] "GET /a;session=secret/eyJhbGc.eyJzdWIi.c2lnbmF0dXJl HTTP/1.1" 503 5` + "\n"
	run := prepare(t, replaying(url, "a.log", log))
	want(t, playUntil(t.Context(), t, run), "failed 503")
	equal(t, run.Steps, []string{"GET /a/*"})
}

func TestANameTakesThePlaceOfARecordedNumberAsAString(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	const line = `{"format":1,"time":"2027-01-04T10:00:00Z","device":"7","method":"POST","target":"/","body":"{\"device\": 7}"}`
	plan := replaying(up.URL, "r.jsonl", line)
	plan.Workload.Table, plan.Workload.Replay.ByDevice = file("devices.csv", "device\nphone-1\n8\n"), true
	play(t, plan)
	equal(t, heard(up), []string{`/ {"device": "phone-1"}`, `/ {"device": 8}`})
}

func TestAWrongFileIsNotReplayed(t *testing.T) {
	t.Parallel()
	for text, cause := range map[string]string{
		strings.Replace(firstFormat, `"format":1`, `"format":2`, 1):  "f:2: is in format 2, which a later DeviceFlow wrote",
		strings.Replace(firstFormat, `Id: b`, `Id: b\r\nHost: x`, 1): `f:2: the header "X-Device-Id" is malformed`,
		`{"format":1,"flow":"a","number":0}` + "\n":                  "f:1: is not a request that `serve --record` has written",
		"{\"log\": {\"entries\": [\n{\"startedDateTime\": 5}]}}":     "f:2: ",
		`{"log": {"entries": []}}`:                                   "there is no request to replay",
		"time,count\n1,2\n":                                          "a replay reads a recording, a HAR file or an access log",
	} {
		refused(t, replaying(rig.Refusing(t), "f", text), cause)
	}
}
