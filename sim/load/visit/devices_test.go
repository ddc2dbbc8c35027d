package visit_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/strict"
)

func TestEachDeviceHasItsRowAndItsTextStaysText(t *testing.T) {
	t.Parallel()
	for name, table := range map[string]string{
		"clean":    "device,api_token\na&b,\"t\"\"1\"\nc/d,t2\n",
		"as saved": "\uFEFFOur fleet\r\n\r\nDevice;API Token;\r\na&b;\"t\"\"1\";\r\n;;\r\n c/d ;t2;\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			up := rig.NewUpstream(t)
			plan := atOnce(0, up.URL+"/{{.Device}}?t={{.Data.api_token}}")
			plan.Workload.Table = file("devices.csv", table)
			r := &plan.Workload.Request
			r.Headers = []string{"X-Token: {{.Data.api_token}}"}
			r.Body, r.ContentType = []byte(`{"t": "{{.Data.api_token}}"}`), "application/json"
			play(t, plan)
			equal(t, heard(up, "X-Token"), []string{`/a%26b?t=t%221 t"1 {"t": "t\"1"}`, `/c%2Fd?t=t2 t2 {"t": "t2"}`})
		})
	}
}

func TestACellStaysTextInXML(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	plan := atOnce(0, up.URL)
	plan.Workload.Table = file("devices.csv", "device,note\na'b,1<2 & 3\n")
	r := &plan.Workload.Request
	r.Body, r.ContentType = []byte(`<m id='{{.Device}}'>{{.Data.note}}</m>`), "application/xml"
	play(t, plan)
	equal(t, heard(up, "Content-Type"), []string{`/ application/xml <m id='a&#39;b'>1&lt;2 &amp; 3</m>`})
}

func TestAWrongTableIsRefusedWithItsLine(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	for table, cause := range map[string]string{
		"device,token\na,1\na,2\n":         `devices.csv:3: device: "a" is on line 2 already`,
		"device,token\na,1\n,2\n":          "devices.csv:3: device: is empty",
		"device,token\na,1\nb,\n":          "devices.csv:3: token: is empty",
		"device,token\na,1\nb,\"2\x01\"\n": "devices.csv:3: header: the value of X-Token has a line break or another control",
		"device,token\n":                   "devices.csv: there are no rows",
		"device,tokens\na,1\n":             "no column token; did you mean .Data.tokens?",
	} {
		plan := atOnce(1, up.URL)
		plan.Workload.Table, plan.Workload.Request.Headers = file("devices.csv", table), []string{"X-Token: {{.Data.token}}"}
		refused(t, plan, cause)
	}
	refused(t, atOnce(1, up.URL+"/{{if .Seq}}{{.Data.token}}{{end}}"), ".Data.token needs a table of devices")

	headless := atOnce(1, up.URL)
	headless.Workload.Table = file("devices.csv", "a,1\nb,2\n")
	rig.Contains(t, strings.Join(prepare(t, headless).Notes, ""), "Its first row is taken for the header")
	up.Want()
}

func TestTextWithoutQuotesStaysOneJSONValue(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	plan := atOnce(0, up.URL)
	// The body has no type, as when it comes from standard input.
	plan.Workload.Request.Body = []byte(`{"id": {{.Device}}, "name": "{{.Device}}", "n": [{{.Data.n}}]}`)
	plan.Workload.Table = file("devices.csv", "device;n\n7;1.5\n\"1, \"\"a\"\": 2\";true\n")
	play(t, plan)
	equal(t, heard(up), []string{
		`/ {"id": "1, \"a\": 2", "name": "1, \"a\": 2", "n": [true]}`, `/ {"id": 7, "name": "7", "n": [1.5]}`,
	})

	plan.Workload.Table = file("devices.csv", "device;n\na;1\nb;1,5\n")
	refused(t, plan, "devices.csv:3: n: is no number or other JSON value")
}

// A connectionLog notes which devices have used each connection.
type connectionLog struct {
	mu      sync.Mutex
	devices map[string][]string
}

func (l *connectionLog) add(address, device string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.devices == nil {
		l.devices = map[string][]string{}
	}
	l.devices[address] = append(l.devices[address], device)
}

// lines returns a line for each connection, sorted.
func (l *connectionLog) lines() (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, devices := range l.devices {
		lines = append(lines, strings.Join(devices, ""))
	}
	slices.Sort(lines)
	return lines
}

func TestADeviceKeepsItsOwnConnectionThroughWaitsAndVisits(t *testing.T) {
	t.Parallel()
	var log connectionLog
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { log.add(r.RemoteAddr, r.URL.Path[1:]) })
	plan := withScenario(inTurn(4, url), `steps: [{url: "/{{.Device}}"}, {wait: 150ms}, {url: "/{{.Device}}"}]`)
	plan.Devices, plan.Workload.OwnConnections = 2, true
	want(t, play(t, plan), times(8, "ok 200")...)
	equal(t, log.lines(), []string{"0000", "1111"})
}

func TestProfilesAndTheNetworkApply(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 30_000)) })
	plan := atOnce(0, url)
	plan.Workload.Request.BodySize = 30_000
	plan.Workload.Profiles = file("fleet.csv", "device,up,down,compute,dropout\nup,100kB/s,,,\ndown,,100kB/s,,\nlate,,,250ms,\nlost,,,,1\n")
	expect.Must(strict.Decode("", []byte("latency: 50ms"), &plan.Workload.Network))
	results := play(t, plan)
	want(t, results, "ok 200", "ok 200", "ok 200", "dropped")

	// Connecting takes one round trip, and the request another.
	for i, least := range []time.Duration{400 * time.Millisecond, 400 * time.Millisecond, 100 * time.Millisecond} {
		if took := results[i].Done.Sub(results[i].Sent); took < least {
			t.Errorf("%s took %v, want at least %v", results[i].Device, took, least)
		}
	}
	equal(t, []string{fmt.Sprint(results[2].Due.Sub(results[0].Due))}, []string{"250ms"})

	plan.Workload.Table = file("devices.csv", "device\nother\n")
	refused(t, plan, "no device of the test has a row of its own")
}
