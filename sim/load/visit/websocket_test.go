package visit_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
)

func webSocketService(t *testing.T, log *connectionLog) string {
	return "ws" + strings.TrimPrefix(serve(t, echoWebSockets(t, log)), "http")
}

// echoWebSockets greets a device, and echoes its messages. It answers none that begins with "quiet", and closes at "bye".
func echoWebSockets(t *testing.T, log *connectionLog) http.HandlerFunc {
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	return func(w http.ResponseWriter, r *http.Request) {
		serving.Add(1)
		defer serving.Done()
		if r.Header.Get("Token") == "wrong" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		conn, _, _, err := ws.HTTPUpgrader{Protocol: func(string) bool { return true }}.Upgrade(r, w)
		if err != nil {
			return
		}
		defer conn.Close()
		if r.URL.Path == "/greeting" {
			err = wsutil.WriteServerText(conn, []byte(`{"welcome": "`+r.URL.RawQuery+`"}`))
		}
		for err == nil {
			var text []byte
			if text, err = wsutil.ReadClientText(conn); err != nil {
				return
			}
			log.add(r.RemoteAddr, string(text))
			if string(text) == "bye" {
				err = wsutil.WriteServerMessage(conn, ws.OpClose, ws.NewCloseFrameBody(ws.StatusPolicyViolation, "go away"))
			} else if !strings.HasPrefix(string(text), "quiet") {
				err = wsutil.WriteServerText(conn, text)
			}
		}
	}
}

func TestAVisitTalksOverOneWebSocket(t *testing.T) {
	t.Parallel()
	var log connectionLog
	plan := withScenario(atOnce(2, webSocketService(t, &log)), `
steps:
  - {url: "/greeting?d{{.Device}}", headers: {Sec-WebSocket-Protocol: fl}, keep: {name: {json: welcome}}}
  - {url: "/greeting?d{{.Device}}", body: "quiet;", one_way: true}
  - {url: "/greeting?d{{.Device}}", body: "{{.Kept.name}}", check: body == kept.name}`)
	want(t, play(t, plan), times(6, "ok OK")...)
	equal(t, log.lines(), []string{"quiet;d0", "quiet;d1"})
}

func TestADeviceKeepsItsWebSocketAndOpensAnotherAfterAClose(t *testing.T) {
	t.Parallel()
	var log connectionLog
	plan := inTurn(5, webSocketService(t, &log))
	plan.Devices, plan.Workload.Request.Body = 1, []byte(`{{if eq .Seq 2}}bye{{else}}{{.Seq}}{{end}}`)
	want(t, play(t, plan), "ok OK", "ok OK", "failed CLOSE_1008 go away", "ok OK", "ok OK")
	equal(t, log.lines(), []string{"01bye", "34"})
}

func TestAWebSocketsFailuresSayWhy(t *testing.T) {
	t.Parallel()
	plan := atOnce(1, webSocketService(t, new(connectionLog)))
	plan.Workload.Request.Body, plan.Workload.Request.Headers = []byte("quiet"), []string{"Token: wrong"}
	want(t, play(t, plan), "failed 403 the upgrade was refused: Forbidden")
	plan.Timeout, plan.Workload.Request.Headers = time.Second, nil
	want(t, play(t, plan), "timed out no answer in time; if the service does not answer messages, say --one-way")
}
