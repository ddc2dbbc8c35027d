package visit_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestAUserInTheURLBecomesBasicAuthentication(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	run := prepare(t, atOnce(1, strings.Replace(up.URL, "//", "//ann:p%40w{{.Seq}}@", 1)+"/a?secret"))
	playUntil(t.Context(), t, run)
	equal(t, heard(up, "Authorization"), []string{"/a?secret Basic YW5uOnBAdzA="})
	equal(t, []string{run.Name}, []string{"GET " + up.URL + "/a"})
}

func TestAPasswordThatEndsTheHostIsRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	refused(t, atOnce(1, strings.Replace(rig.Refusing(t), "//", "//ann:p/w@", 1)), "as %2F")
}

func TestARefusalDoesNotGiveCredentialsAway(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		quoted := []string{password, r.URL.RawQuery, string(expect.Must(io.ReadAll(r.Body)))}
		for _, name := range []string{"Authorization", "Cookie", "User-Agent", "X-Api-Key"} {
			quoted = append(quoted, r.Header.Get(name))
		}
		http.Error(w, strings.Join(quoted, " "), http.StatusUnauthorized)
	})
	plan := atOnce(0, strings.Replace(url, "//", "//ann:hunter2@", 1)+"/?page=12345678&token=query%2Bsecret")
	plan.Workload.Table = file("devices.csv", "device,pin\ntablet-100,cell-secret\n")
	r := &plan.Workload.Request
	r.Body = []byte("{{.Device}} {{.Data.pin}}")
	r.Headers = []string{"Cookie: a=cookie-secret; b=1", "X-Api-Key: longer-than-a-reason-" + strings.Repeat("0", 300)}
	want(t, play(t, plan),
		"failed 401 [hidden] page=12345678&token=[hidden] tablet-100 [hidden] Basic [hidden]= a=[hidden]; b=1 deviceflow-load [hidden]")
}

func TestARefusalDoesNotGiveABodysCredentialsAway(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "annabel cannot use hunter2.", http.StatusUnauthorized)
	})
	for _, body := range []string{
		`{"user": "annabel", "password": "hunter2"}`, "user=annabel&api_key=hunter2", "<user>annabel</user><token>hunter2</token>",
	} {
		plan := atOnce(1, url)
		plan.Workload.Request.Body = []byte(body)
		want(t, play(t, plan), "failed 401 annabel cannot use [hidden].")
	}
}

func TestTheHostHeaderGivesTheNameInTLS(t *testing.T) {
	t.Parallel()
	files := certs.New(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.TLS.ServerName+" "+r.Proto, http.StatusTeapot)
	}))
	server.EnableHTTP2 = true
	server.TLS = serverTLS(files)
	server.StartTLS()
	t.Cleanup(server.Close)

	plan := atOnce(1, server.URL)
	r := &plan.Workload.Request
	r.TLS.CA, r.Headers, r.HTTP2 = files.CA, []string{"Host: localhost:8443"}, true
	want(t, play(t, plan), "failed 418 localhost HTTP/2.0")
}

func TestHTTP2WithoutTLSAndChunkedBodies(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprint(r.Proto, r.TransferEncoding, string(expect.Must(io.ReadAll(r.Body)))), http.StatusTeapot)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)

	plan := atOnce(1, server.URL)
	r := &plan.Workload.Request
	r.Body, r.HTTP2 = []byte("n{{.Seq}}"), true
	want(t, play(t, plan), "failed 418 HTTP/2.0[]n0")
	r.HTTP2, r.Headers = false, []string{"Transfer-Encoding: chunked"}
	want(t, play(t, plan), "failed 418 HTTP/1.1[chunked]n0")

	plan = atOnce(1, serve(t, func(http.ResponseWriter, *http.Request) {}))
	plan.Workload.Request.HTTP2 = true
	if r := play(t, plan)[0]; !strings.Contains(r.Reason, "HTTP/2") {
		t.Errorf("against a service of HTTP/1.1 the result is %+v", r)
	}
}
