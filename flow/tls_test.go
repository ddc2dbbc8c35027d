package flow_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// trusting returns a TLS config for either side that trusts an authority, and shows the certificates given.
// As a server's, it requires a client certificate.
func trusting(t *testing.T, authority certs.Files, shown ...certs.Files) *tls.Config {
	t.Helper()
	text, err := os.ReadFile(authority.CA)
	pool := x509.NewCertPool()
	if err != nil || !pool.AppendCertsFromPEM(text) {
		t.Fatalf("read the authority: %v", err)
	}
	config := &tls.Config{RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
	for _, files := range shown {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			t.Fatal(err)
		}
		config.Certificates = append(config.Certificates, pair)
		// A client would otherwise hold back a certificate of an authority that the server does not name.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config
}

func certAndKey(files certs.Files) string {
	return fmt.Sprintf("cert: %q, key: %q", files.Cert, files.Key)
}

func serveHTTPS(t *testing.T, config *tls.Config, handle http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handle)
	server.TLS, server.Config.ErrorLog = config, slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func (over protocol) serveTLS(t *testing.T, config *tls.Config) cloud {
	t.Helper()
	if over.grpc {
		return grpcCloud(grpcrig.NewServer(t, config))
	}
	var mu sync.Mutex
	var bodies []string
	url := serveHTTPS(t, config, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the test checks it
		mu.Lock()
		bodies = append(bodies, string(body))
		mu.Unlock()
		_, _ = w.Write(body)
	})
	return cloud{url, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(bodies)
	}}
}

func TestMutualTLSOnBothSides(t *testing.T) {
	t.Parallel()
	front, devices, back, proxies := certs.New(t), certs.New(t), certs.New(t), certs.New(t)
	settings := fmt.Sprintf("tls: {%s, client_ca: %q}\nupstream_tls: {%s, ca: %q}\n", certAndKey(front), devices.CA,
		certAndKey(proxies), back.CA)
	eachProtocol(t, func(t *testing.T, over protocol) {
		each(t, uploadPaths, func(t *testing.T, via path) {
			up := over.serveTLS(t, trusting(t, proxies, back))
			p := inMemory(t, file(up.url, settings+via.flows))
			send := over.dial(t, p.Listen, trusting(t, front, devices))
			for i, body := range []string{"small", noise(large)} {
				o := send(body)
				equal(t, "outcome", o.verdict, succeeded)
				if via.name == "ack" {
					p.Await("f", rig.Counts{Received: uint64(i + 1), Delivered: uint64(i + 1)})
				} else {
					sameBytes(t, "the echo", o.body, body)
				}
			}
			sameBytes(t, "at the upstream", strings.Join(up.bodies(), "+"), "small+"+noise(large))
		})
	})
}

func TestWhichDevicesGetIn(t *testing.T) {
	t.Parallel()
	ours, other := certs.New(t), certs.New(t)
	open, guarded := "tls: {"+certAndKey(ours)+"}", fmt.Sprintf("tls: {%s, client_ca: %q}", certAndKey(ours), ours.CA)
	eachProtocol(t, func(t *testing.T, over protocol) {
		for _, test := range []struct {
			name, settings string
			device         *tls.Config
			admitted       bool
		}{
			{"no certificate is asked for", open, trusting(t, ours), true},
			{"no TLS", open, nil, false},
			{"its certificate", guarded, trusting(t, ours, ours), true},
			{"no certificate", guarded, trusting(t, ours), false},
			{"another authority's", guarded, trusting(t, ours, other), false},
		} {
			up := over.serve(t)
			p := inMemory(t, file(up.url, test.settings))
			o := over.dial(t, p.Listen, test.device)("x")
			if (o.verdict == succeeded) != test.admitted || (len(up.bodies()) > 0) != test.admitted {
				t.Errorf("%s: got %+v, and the upstream has %q", test.name, o, up.bodies())
			}
		}
	})
}

func TestWhichUpstreamsAreTrusted(t *testing.T) {
	t.Parallel()
	ours, other := certs.New(t), certs.New(t)
	ca, identity := fmt.Sprintf("ca: %q", ours.CA), certAndKey(ours)
	eachProtocol(t, func(t *testing.T, over protocol) {
		up := over.serveTLS(t, trusting(t, ours, ours))
		tests := []struct{ name, settings, want string }{
			{"the file's settings", "", succeeded},
			{"its own", ca + ", " + identity, succeeded},
			{"no authority", identity, unavailable},
			{"another authority", fmt.Sprintf("ca: %q, %s", other.CA, identity), unavailable},
			{"insecure", "insecure: true, " + identity, succeeded},
			{"its name", ca + ", server_name: localhost, " + identity, succeeded},
			{"another name", ca + ", server_name: cloud.test, " + identity, unavailable},
			{"no client certificate", ca, unavailable},
			{"another client certificate", ca + ", " + certAndKey(other), unavailable},
		}
		// The flows share an address, and none may use a connection that another's settings opened.
		text := "upstream_tls: {" + ca + ", " + identity + "}\nflows:\n"
		for i, test := range tests {
			own := ""
			if test.settings != "" {
				own = fmt.Sprintf("upstream: %q, upstream_tls: {%s}, ", up.url, test.settings)
			}
			text += fmt.Sprintf("  - {id: f%d, match: {headers: {X-Case: %q}}, %s%s}\n", i, test.name, own, atOnce)
		}
		send := over.dial(t, inMemory(t, file(up.url, text)).Listen, nil)
		var want []string
		for _, test := range tests {
			equal(t, test.name, send(test.name, "x-case", test.name).verdict, test.want)
			if test.want == succeeded {
				want = append(want, test.name)
			}
		}
		equal(t, "at the upstream", fmt.Sprintf("%q", up.bodies()), fmt.Sprintf("%q", want))
	})
}

func TestUpstreamIsVerifiedByDefault(t *testing.T) {
	t.Parallel()
	private := certs.New(t)
	eachProtocol(t, func(t *testing.T, over protocol) {
		config := trusting(t, private, private)
		config.ClientAuth = tls.NoClientCert
		up := over.serveTLS(t, config)
		p := inMemory(t, file(up.url, ""))
		equal(t, "outcome", over.dial(t, p.Listen, nil)("x"), outcome{verdict: unavailable})
		equal(t, "forwarded", len(up.bodies()), 0)
		p.AwaitLog("certificate")
	})
}

// betweenTLS returns the URL of a proxy that has TLS on both sides, and the config for its devices.
func betweenTLS(t *testing.T, handle http.HandlerFunc) (string, *tls.Config) {
	t.Helper()
	files := certs.New(t)
	url := serveHTTPS(t, trusting(t, files, files), handle)
	p := inMemory(t, file(url, fmt.Sprintf("tls: {%s}\nupstream_tls: {%[1]s, ca: %q}", certAndKey(files), files.CA)))
	return "https://" + p.Listen, trusting(t, files)
}

func TestWebSocketOverTLS(t *testing.T) {
	t.Parallel()
	url, config := betweenTLS(t, func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn,
			rig.Head("HTTP/1.1 101 Switching Protocols", "Connection: Upgrade", "Upgrade: "+r.Header.Get("Upgrade"))+"hello\n")
		_, _ = io.CopyN(conn, buffered, 2*int64(len("frame\n")))
	})
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/ws", nil)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	answer, err := httpClient(t, 1, config).Transport.RoundTrip(request)
	if err != nil || answer.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %+v (error: %v), want 101", answer, err)
	}
	defer answer.Body.Close()
	defer time.AfterFunc(rig.Patience, func() { _ = answer.Body.Close() }).Stop()
	equal(t, "Upgrade", answer.Header.Get("Upgrade"), "websocket")
	lines := bufio.NewReader(answer.Body)
	hearLine(t, lines, "hello\n")
	for range 2 {
		_, _ = io.WriteString(answer.Body.(io.Writer), "frame\n")
		hearLine(t, lines, "frame\n")
	}
	_, err = lines.ReadByte()
	equal(t, "after the upstream closes", err, io.EOF)
}

func hearLine(t *testing.T, lines *bufio.Reader, want string) {
	t.Helper()
	if got, err := lines.ReadString('\n'); got != want {
		t.Fatalf("heard %q (error: %v), want %q", got, err, want)
	}
}

func TestServerSentEventsOverTLS(t *testing.T) {
	t.Parallel()
	for version := 1; version <= 2; version++ {
		t.Run(fmt.Sprint("HTTP", version), func(t *testing.T) {
			t.Parallel()
			events := make(chan string, 1)
			url, config := betweenTLS(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				for http.NewResponseController(w).Flush() == nil {
					select {
					case event := <-events:
						_, _ = io.WriteString(w, event)
					case <-r.Context().Done():
						return
					}
				}
			})
			answer, err := httpClient(t, version, config).Get(url + "/events")
			if err != nil {
				t.Fatal(err)
			}
			defer answer.Body.Close()
			equal(t, "Content-Type", answer.Header.Get("Content-Type"), "text/event-stream")
			lines := bufio.NewReader(answer.Body)
			for _, event := range []string{"data: one\n", "\n", "data: two\n"} {
				events <- event
				hearLine(t, lines, event)
			}
		})
	}
}

func TestHeldDeviceThatLeavesOverTLSIsAbandoned(t *testing.T) {
	t.Parallel()
	files := certs.New(t)
	up := rig.NewUpstream(t)
	p := inMemory(t, file(up.URL, "tls: {"+certAndKey(files)+"}\n"+uploads(untilClosed)))
	config := trusting(t, files)
	leaves, err := tls.Dial("tcp", p.Listen, config)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(leaves, rig.Request("POST "+upload, "leaves"))
	stays := overHTTP.dial(t, p.Listen, config).meanwhile("stays")
	awaitReceived(p, 2)
	_ = leaves.Close() // which first sends an alert, so the socket is not simply at its end
	p.AwaitMetric(`deviceflow_held_requests{flow="f"}`, 1)

	p.Tell("f", flow.CloseRound)
	equal(t, "the one that stays", <-stays, outcome{succeeded, "stays"})
	p.Await("f", rig.Counts{Received: 2, Delivered: 1, Abandoned: 1})
	up.Want("stays")
}
