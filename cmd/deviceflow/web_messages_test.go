//go:build unix

package main_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

func TestAnMQTTTopicIsShapedFromThePage(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	broker := mqttrig.Start(t)
	cloud := broker.Subscribe("#")
	v := newVisit(t, rig.Command{Args: []string{"--upstream", broker.URL()}})
	device := mqttrig.Connect(t, "mqtt://"+v.server.Listen, mqttrig.Options{Version: 5})
	v.must(device.Publish("fleet/7/update", "passes", 1))
	v.signIn()
	v.see("PUBLISH fleet/7/update")
	v.press("Make a flow")
	v.wantValue("match.topic", "fleet/7/update")
	v.await("!" + named("reply") + " && !" + named("match.path"))
	v.fill("match.topic", "fleet/+/update")
	v.press("Create flow")
	v.see("fleet/+/update", broker.URL(), "each message waits its turn")

	v.press("Pause")
	v.see("The flow is paused")
	v.must(device.Publish("fleet/8/update", "waits", 0))
	v.see("Shelved\n1")
	v.press("Resume")
	v.see("Delivered\n1")
	cloud.Await(2)
	v.wantCleanPage()
}

func TestAGRPCStreamIsShapedFromThePage(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	const method = "/fl.Aggregator/Join"
	v := newVisit(t, rig.Command{Args: []string{"--upstream", grpcrig.NewServer(t, nil).URL}})
	device := grpcrig.Dial(t, v.server.Listen, nil)
	device.Start(method, "passes").Hear("passes").Finish(codes.OK)
	v.signIn()
	v.press("Make a flow")
	v.await(`(e => e && (e.focus(), true))(` + named("each") + `)`)
	v.must(v.Type(kb.ArrowDown))
	v.wantValue("each", "message")
	v.press("Create flow")
	v.see("every message in calls to " + method)

	device.Start(method, "one", "two").Hear("one").Hear("two").Finish(codes.OK)
	v.see("Delivered\n2")
	v.wantCleanPage()
}

func TestTypingAnUpstreamGoesOnWhenItsProtocolChangesTheFields(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	v := newVisit(t, rig.Command{Args: []string{"--upstream", rig.Refusing(t)}})
	v.signIn()
	v.press("New flow")
	for _, scheme := range []string{"mqtt", "http", "ws"} {
		upstream := strings.Replace(rig.Refusing(t), "http", scheme, 1)
		v.fill("upstream", upstream)
		v.wantValue("upstream", upstream)
	}
	v.press("Add a window")
	v.await(named("strategy.curves[1].f") + ` && document.activeElement.innerText === "Add a window"`)
}

func TestAWebSocketIsShapedFromThePage(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _, err := ws.UpgradeHTTP(r, w)
		if err != nil {
			return
		}
		defer conn.Close()
		if text, err := wsutil.ReadClientText(conn); err == nil {
			_ = wsutil.WriteServerText(conn, text) // The device notices if this fails.
		}
	}))
	defer echo.Close()
	v := newVisit(t, rig.Command{Args: []string{"--upstream", echo.URL}})
	exchange := func() {
		conn, _, _, err := ws.Dial(t.Context(), "ws://"+v.server.Listen+"/live")
		v.must(err)
		defer conn.Close()
		v.must(wsutil.WriteClientText(conn, []byte("update")))
		expect.Must(wsutil.ReadServerText(conn))
	}
	exchange()
	v.signIn()
	v.see("GET /live", "upgraded")
	v.press("Make a flow")
	v.wantValue("each", "message")
	v.press("Create flow")
	v.see("each message waits its turn")
	exchange()
	v.see("Delivered\n1")
	v.wantCleanPage()
}
