package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
)

// Token is the control API's token in every proxy that this package starts.
const Token = "token-of-the-rig"

// Counts are a flow's seven counts.
type Counts = dispatcher.Counts

// A Front is the outside of a running proxy: its two addresses and its log. [Proxy] and [Process] both embed it.
type Front struct {
	Listen, Admin string // host:port
	Log           *Log

	t      testing.TB
	client *http.Client
}

func newFront(t testing.TB) Front {
	client := &http.Client{Transport: &http.Transport{}, Timeout: Patience}
	t.Cleanup(client.CloseIdleConnections)
	return Front{Log: logOfTest(t), t: t, client: client}
}

// Device opens a connection to the proxy.
func (f *Front) Device() *Device {
	f.t.Helper()
	c, err := Dial(f.Listen)
	if err != nil {
		f.t.Fatal(err)
	}
	// The proxy lingers on a connection that it has refused, so the connection is closed before the proxy is stopped.
	f.t.Cleanup(c.Close)
	return &Device{c, f.t}
}

// Say sends text on a new connection.
func (f *Front) Say(text string) *Device {
	f.t.Helper()
	return f.Device().Say(text)
}

// Shelve posts each body to path in turn, and requires a 202 for it.
func (f *Front) Shelve(path string, bodies ...string) {
	f.t.Helper()
	d := f.Device()
	defer d.Close()
	for _, body := range bodies {
		d.Say(Request("POST "+path, body)).Answer(http.StatusAccepted)
	}
}

// Hold sends a request on a new connection, and waits until the flow has counted one more message.
func (f *Front) Hold(id, request string) *Device {
	f.t.Helper()
	before := f.Status(id).Received
	d := f.Say(request)
	f.AwaitStatus(id, "the request is held", func(s flow.Status) bool { return s.Received > before })
	return d
}

// Try calls the control API with the token. Line is a method and a path.
func (f *Front) Try(line, body string) (status int, answer string, err error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, "http://"+f.Admin+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Authorization", "Bearer "+Token)
	response, err := f.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// Call is Try for a call that must get this status.
func (f *Front) Call(line, body string, status int) string {
	f.t.Helper()
	got, answer, err := f.Try(line, body)
	if err != nil || got != status {
		f.t.Fatalf("%s: got %d %.500s (error: %v), want %d", line, got, answer, err, status)
	}
	return answer
}

// Get decodes the JSON at a path of the control API.
func (f *Front) Get(path string, result any) {
	f.t.Helper()
	if err := json.Unmarshal([]byte(f.Call("GET "+path, "", http.StatusOK)), result); err != nil {
		f.t.Fatalf("GET %s: %v", path, err)
	}
}

// Tell gives a flow a command.
func (f *Front) Tell(id string, command flow.Command) {
	f.t.Helper()
	f.Call("POST /v1/flows/"+id+"/"+string(command), "", http.StatusOK)
}

// Status returns a flow's status. It fails the test if the flow's counts do not balance.
func (f *Front) Status(id string) (s flow.Status) {
	f.t.Helper()
	f.Get("/v1/flows/"+id, &s)
	sum := s.Shelved + s.InFlight + s.Delivered + s.Dropped + s.Failed + s.Abandoned
	// A count that has wrapped below zero leaves the sum right, but is itself huge.
	largest := max(s.Shelved, s.InFlight, s.Delivered, s.Dropped, s.Failed, s.Abandoned)
	if sum != s.Received || largest > s.Received {
		f.t.Fatalf("the counts of flow %s do not balance: %+v", id, s.Counts)
	}
	return s
}

// AwaitStatus waits for a status that satisfies done, and returns it.
func (f *Front) AwaitStatus(id, what string, done func(flow.Status) bool) (s flow.Status) {
	f.t.Helper()
	Eventually(f.t, func() error {
		s = f.Status(id)
		if !done(s) {
			return fmt.Errorf("still waiting until %s; flow %s has %+v", what, id, s.Status)
		}
		return nil
	})
	return s
}

// Await waits until a flow has exactly these counts.
func (f *Front) Await(id string, want Counts) flow.Status {
	f.t.Helper()
	return f.AwaitStatus(id, fmt.Sprintf("the counts are %+v", want), func(s flow.Status) bool { return s.Counts == want })
}

// AwaitSettled waits until a flow has nothing shelved or in flight.
func (f *Front) AwaitSettled(id string) flow.Status {
	f.t.Helper()
	return f.AwaitStatus(id, "all is settled", func(s flow.Status) bool { return s.Shelved+s.InFlight == 0 })
}

// Metrics returns the present samples by name and labels, such as `deviceflow_shelved{flow="a"}`.
func (f *Front) Metrics() map[string]float64 {
	f.t.Helper()
	samples := map[string]float64{}
	for line := range strings.Lines(f.Call("GET /metrics", "", http.StatusOK)) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			samples[line[:space]], _ = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		}
	}
	return samples
}

// AwaitMetric waits until a sample has a value.
func (f *Front) AwaitMetric(sample string, want float64) {
	f.t.Helper()
	Eventually(f.t, func() error {
		if got, ok := f.Metrics()[sample]; !ok || got != want {
			return fmt.Errorf("%s is %v (present: %v), want %v", sample, got, ok, want)
		}
		return nil
	})
}

// AwaitLog waits until the proxy has logged text.
func (f *Front) AwaitLog(text string) {
	f.t.Helper()
	Until(f.t, fmt.Sprintf("the log has %q", text), func() bool { return strings.Contains(f.Log.String(), text) })
}

// Numbered returns n different bodies, for [Front.Shelve] and [Upstream.Want].
func Numbered(prefix string, n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("%s-%03d", prefix, i)
	}
	return bodies
}
