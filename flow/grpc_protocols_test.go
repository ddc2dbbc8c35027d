package flow_test

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf/memory"
)

// Two methods of a gRPC service, which serve as HTTP paths too.
const (
	upload = "/test.Cloud/Upload"
	ping   = "/test.Cloud/Ping"
)

// The strategies of most tests that cover gRPC.
const (
	atOnce      = "strategy: {batches: [1]}"
	untilClosed = "round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}"
)

// uploads returns a file's flows: one, f, which takes uploads and has these settings.
func uploads(settings string) string {
	return "flows: [{id: f, match: {path: " + upload + "}, " + settings + "}]\n"
}

// uploadPaths are the three ways through the proxy, for any protocol.
var uploadPaths = []path{{name: "pass"}, {name: "hold", flows: uploads(atOnce)}, {name: "ack", flows: uploads("reply: ack, " + atOnce)}}

// An outcome is what a device makes of an answer, in any protocol.
type outcome struct{ verdict, body string }

// The verdicts. Any other spells out a status or an error.
const (
	succeeded   = "succeeded"
	unavailable = "unavailable"
	wasDropped  = "dropped"
)

// A sender uploads a body, with headers given as names and values. Any goroutine may use it.
type sender func(body string, headers ...string) outcome

// meanwhile sends in the background.
func (send sender) meanwhile(body string, headers ...string) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- send(body, headers...) }()
	return done
}

// insisting returns a sender that tries again while the proxy is unavailable, until its patience ends.
func (send sender) insisting() sender {
	return func(body string, headers ...string) outcome {
		for began := time.Now(); ; {
			if o := send(body, headers...); o.verdict != unavailable || time.Since(began) > rig.Patience {
				return o
			}
		}
	}
}

// A cloud is a recording upstream that echoes.
type cloud struct {
	url    string
	bodies func() []string
}

// A protocol is a way for devices to talk, with an upstream to suit.
type protocol struct {
	name string
	grpc bool
	dial func(t *testing.T, address string, config *tls.Config) sender
}

var (
	overHTTP  = protocol{name: "HTTP", dial: dialHTTP}
	overHTTP2 = protocol{name: "HTTP2", dial: dialHTTP2}
	overGRPC  = protocol{name: "gRPC", grpc: true, dial: dialGRPC}
)

func eachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	t.Helper()
	for _, over := range []protocol{overHTTP, overHTTP2, overGRPC} {
		t.Run(over.name, func(t *testing.T) {
			t.Parallel()
			test(t, over)
		})
	}
}

func (over protocol) serve(t *testing.T) cloud {
	t.Helper()
	if over.grpc {
		return grpcCloud(grpcrig.NewServer(t, nil))
	}
	up := rig.NewUpstream(t)
	return cloud{up.URL, func() (bodies []string) {
		for _, request := range up.Received() {
			bodies = append(bodies, request.Body)
		}
		return bodies
	}}
}

func grpcCloud(up *grpcrig.Server) cloud {
	return cloud{up.URL, func() (bodies []string) {
		for _, c := range up.Calls() {
			bodies = append(bodies, strings.Join(c.Heard(), "+"))
		}
		return bodies
	}}
}

func (over protocol) refusing(t *testing.T) string {
	t.Helper()
	if over.grpc {
		return grpcrig.Refusing(t)
	}
	return rig.Refusing(t)
}

// start returns an upstream, a proxy before it that has the rest of its file from text, and a device.
func (over protocol) start(t *testing.T, text string) (*rig.Proxy, cloud, sender) {
	t.Helper()
	up := over.serve(t)
	p := inMemory(t, file(up.url, text))
	return p, up, over.dial(t, p.Listen, nil)
}

// httpClient speaks only this version of HTTP.
func httpClient(t *testing.T, version int, config *tls.Config) *http.Client {
	transport := &http.Transport{TLSClientConfig: config.Clone(), Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(version == 1)
	transport.Protocols.SetHTTP2(version == 2)
	transport.Protocols.SetUnencryptedHTTP2(version == 2)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: rig.Patience}
}

func dialHTTP(t *testing.T, address string, config *tls.Config) sender {
	return postsOf(t, httpClient(t, 1, config), address, config != nil)
}

func dialHTTP2(t *testing.T, address string, config *tls.Config) sender {
	return postsOf(t, httpClient(t, 2, config), address, config != nil)
}

func postsOf(t *testing.T, client *http.Client, address string, secure bool) sender {
	url := "http://" + address + upload
	if secure {
		url = "https://" + address + upload
	}
	return func(body string, headers ...string) outcome {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
		for i := 0; i < len(headers); i += 2 {
			request.Header.Add(headers[i], headers[i+1])
		}
		answer, err := client.Do(request)
		if err != nil {
			return outcome{verdict: err.Error()}
		}
		defer answer.Body.Close()
		text, err := io.ReadAll(answer.Body)
		switch {
		case err != nil:
			return outcome{verdict: err.Error()}
		case answer.Header.Get("X-Deviceflow-Dropped") == "true":
			return outcome{verdict: wasDropped}
		case answer.StatusCode == http.StatusBadGateway, answer.StatusCode == http.StatusServiceUnavailable:
			return outcome{verdict: unavailable}
		case answer.StatusCode/100 != 2:
			return outcome{answer.Status, string(text)}
		}
		return outcome{succeeded, string(text)}
	}
}

func dialGRPC(t *testing.T, address string, config *tls.Config) sender {
	return callsOf(grpcrig.Dial(t, address, config))
}

func callsOf(client grpcrig.Client) sender {
	return func(body string, headers ...string) outcome {
		r := client.With(headers...).Try(upload, body)
		if r.Dropped() {
			return outcome{verdict: wasDropped}
		}
		known := map[codes.Code]string{codes.OK: succeeded, codes.Unavailable: unavailable}
		return outcome{cmp.Or(known[r.Status.Code()], r.Status.String()), r.Body()}
	}
}

// eachStore runs a test with the line of a file that puts the shelf in a folder, and again in Redis.
func eachStore(t *testing.T, test func(t *testing.T, shelf string)) {
	t.Helper()
	t.Run("folder", func(t *testing.T) {
		t.Parallel()
		test(t, fmt.Sprintf("shelf: %q\n", t.TempDir()))
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		test(t, "shelf: "+redisrig.Start(t).URL()+"\n")
	})
}

// inMemory spares a test that opens many proxies the cost of a folder for each.
func inMemory(t *testing.T, text string) *rig.Proxy {
	t.Helper()
	return rig.OpenWith(t, text, flow.Options{Store: memory.New()})
}

func awaitReceived(p *rig.Proxy, n uint64) {
	p.AwaitStatus("f", fmt.Sprint(n, " are received"), func(s flow.Status) bool { return s.Received >= n })
}
