package visit_test

import (
	"crypto/tls"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/sim/load/visit"
)

func serverTLS(files certs.Files) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{expect.Must(tls.LoadX509KeyPair(files.Cert, files.Key))}}
}

// wantTrust checks that a plan fails until it trusts its server's authority.
func wantTrust(t *testing.T, plan visit.Plan, files certs.Files) {
	t.Helper()
	if r := play(t, plan)[0]; r.Outcome != visit.Failed || !strings.Contains(r.Reason, "certificate") {
		t.Errorf("without the authority, the outcome is %s: %s", outcomeNames[r.Outcome], r.Reason)
	}
	plan.Workload.Request.TLS.CA = files.CA
	want(t, play(t, plan), "ok OK")
}

func TestAWebSocketOverTLS(t *testing.T) {
	t.Parallel()
	files := certs.New(t)
	var log connectionLog
	server := httptest.NewUnstartedServer(echoWebSockets(t, &log))
	server.TLS, server.EnableHTTP2 = serverTLS(files), true
	server.TLS.NextProtos = []string{"h2", "http/1.1"} // The upgrade works only if the client does not offer HTTP/2.
	server.StartTLS()
	t.Cleanup(server.Close)

	plan := atOnce(1, "wss"+strings.TrimPrefix(server.URL, "https"))
	plan.Workload.Request.Body = []byte("hello")
	wantTrust(t, plan, files)
	equal(t, log.lines(), []string{"hello"})
}

func TestAGRPCCallOverTLS(t *testing.T) {
	t.Parallel()
	files := certs.New(t)
	server := grpcrig.NewServer(t, serverTLS(files))
	wantTrust(t, withProto(t, atOnce(1, server.URL+"/fl.Aggregator/Submit"), "fl.proto", "{}"), files)
}
