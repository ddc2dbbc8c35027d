package flow_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
)

func TestABadPacketClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		packet string
		code   byte
		cause  string
	}{
		"long length":   {"\x30\xff\xff\xff\xff\x01", 0x81, "more than four bytes"},
		"oversized":     {"\x30\x81\x80\x40", 0x95, "over 1.0 MiB (limits.body)"},
		"QoS 3":         {"\x36\x06\x00\x01a\x00\x01\x00", 0x81, "QoS 3"},
		"cut topic":     {"\x30\x03\x00\x09a", 0x81, "shorter than its fields"},
		"wildcard":      {"\x30\x04\x00\x01#\x00", 0x90, "wildcard"},
		"no topic":      {"\x30\x03\x00\x00\x00", 0x82, "neither a topic nor an alias"},
		"second signin": {string(mqttrig.SignIn{}.Encode()), 0x82, "may not send a packet of type 1"},
		"reserved":      {"\x00\x00", 0x81, "no packet begins with 0x00"},
		"no room":       {"\x30\x80\x80\x20" + strings.Repeat("x", 300_000), 0x97, "limits.buffers"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startMQTT(t, "limits: {body: 1MiB, buffers: 200KB}\n"+updates(untilFlush))
			bystander := mqttrig.Enter(t, s.url, mqttrig.SignIn{}).Publish(update("held", 0, 0))
			mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: "old"}).Send([]byte(c.packet)).ExpectEnd()

			d := mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: 5, ID: "new"}).Send([]byte(c.packet))
			body := d.Expect(mqttrig.Disconnect)
			equal(t, "the reason code", body[0], c.code)
			rig.Contains(t, string(body), c.cause)
			d.ExpectEnd()
			s.AwaitLog("client=new cause=")
			rig.Contains(t, s.Log.String(), "client=old cause=", c.cause)

			bystander.Leave()
			s.Await("f", rig.Counts{Received: 1, Shelved: 1})
			s.Tell("f", flow.Flush)
			s.wantPayloads("held")
			s.awaitNothingLeft()
		})
	}
}

func TestABadStartIsRefused(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, "limits: {read_timeout: 1s}")
	for start, answer := range map[string]string{
		"\x10\x0c\x00\x04MQTT\x09\x02\x00\x00\x00\x00": "\x20\x02\x00\x01",
		"\x30\x03\x00\x01a":                            "",
		"\x10\x0c\x00\x04MQ":                           "",
	} {
		conn := expect.Must(net.Dial("tcp", s.Listen))
		expect.Must(conn.Write([]byte(start)))
		sameBytes(t, "the answer", string(expect.Must(io.ReadAll(conn))), answer)
		_ = conn.Close()
	}
	rig.Contains(t, s.Log.String(), "protocol level 9 is unknown", "not an MQTT CONNECT", "has stalled")
	s.Say(rig.Request("POST /update", "")).Answer(http.StatusNotFound)
}

func TestAnUpstreamThatIsNoBrokerIsNamedInTheLog(t *testing.T) {
	t.Parallel()
	broker := mqttrig.Start(t)
	p := rig.Open(t, file("mqtt://"+broker.SecureAddress, ""))
	const unavailable = 3
	equal(t, "the return code", mqttrig.Open(t, "mqtt://"+p.Listen, mqttrig.SignIn{}).Expect(mqttrig.Connack)[1], unavailable)
	p.AwaitLog("does it need TLS")
}

func TestADeviceIsNotReadWhileThereIsNoRoom(t *testing.T) {
	t.Parallel()
	for limit, value := range map[string]string{"stream_buffer": "5KB", "buffers": "20KB", "held": "5", "shelved_bytes": "5KB"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			s := startMQTT(t, fmt.Sprintf("limits: {%s: %s}\n", limit, value)+updates("strategy: {batches: [1]}"))
			s.Tell("f", flow.Pause)
			d := mqttrig.Enter(t, s.url, mqttrig.SignIn{})
			var sent []string
			for i := range 40 {
				sent = append(sent, strconv.Itoa(i)+noise(1000))
				d.Publish(update(sent[i], 0, 0))
			}
			d.Leave()
			s.AwaitMetric("deviceflow_streams_stalled", 1)
			s.AwaitLog("cannot close by count\" flow=f limit=" + limit)
			if buffered := s.Metrics()["deviceflow_stream_buffered_bytes"]; buffered < 4000 || buffered > 12_000 {
				t.Errorf("%v bytes are buffered", buffered)
			}
			s.Tell("f", flow.Resume)
			s.wantPayloads(sent...)
			s.awaitNothingLeft()
		})
	}
}

// With one place for a message in flight, the message that is released first must not keep that place from the one ahead of it.
func TestAMessageThatWaitsBehindAnotherKeepsNoPlace(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, updates("limits: {connections: 1}, strategy: {delay: {uniform: {min: 0s, max: 50ms}}}"))
	d := mqttrig.Enter(t, s.url, mqttrig.SignIn{})
	sent := rig.Numbered("m", 50)
	for _, payload := range sent {
		d.Publish(update(payload, 0, 0))
	}
	s.wantPayloads(sent...)
	s.Await("f", rig.Counts{Received: 50, Delivered: 50})
}

func TestStoppingTellsTheDevicesAndWaitsForNone(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, "limits: {stop_timeout: 1h}\n"+updates(untilFlush))
	idle := mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: 5})
	waiting := mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: 5}).Publish(update("1", 1, 1))
	mqttrig.Enter(t, s.url, mqttrig.SignIn{Will: "died"}).Publish(update("2", 1, 1)).Leave()
	s.Await("f", rig.Counts{Received: 2, Shelved: 2})
	s.AwaitMetric("deviceflow_stream_buffered_bytes", 3*384+22+21)
	s.Stop()
	for _, d := range []*mqttrig.Device{idle, waiting} {
		const shuttingDown = 0x8b
		equal(t, "the reason code", d.Expect(mqttrig.Disconnect)[0], shuttingDown)
	}
	s.wantPayloads()
}

func TestSettingsThatCannotWorkForMessagesAreRefused(t *testing.T) {
	t.Parallel()
	const mqtt, strategy = "upstream: mqtt://broker\n", "strategy: {delay: 1s}"
	one := func(settings string) string { return "flows: [{id: f, " + strategy + ", " + settings + "}]" }
	for text, want := range map[string]string{
		mqtt + one("reply: ack"):                            "reply: cannot be ack",
		mqtt + one("each: request"):                         "each: must be message",
		mqtt + one("each: frame"):                           "each: must be request or message",
		mqtt + one("drop_reply: 503"):                       "drop_reply: must be silent or reset",
		mqtt + one("max_hold: 1s"):                          "max_hold: is for requests",
		mqtt + one("key: Idempotency-Key"):                  "key: cannot be a header",
		mqtt + one("match: {path: /a}"):                     "match.path: has no meaning",
		mqtt + one("match: {topic: a/#/b}"):                 "# only as its last level",
		mqtt + one("match: {topic: a/b+}"):                  "only as whole levels",
		mqtt + one("match: {topic: a/*}"):                   "has no wildcard *",
		mqtt + one("upstream: mqtt://other"):                "must be mqtt://broker:1883",
		mqtt + "forwarded: true":                            "forwarded: is for requests",
		"upstream: grpc://a\n" + one("match: {topic: a}"):   "match.topic: is for MQTT",
		"upstream: http://a\n" + one("drop_reply: silent"):  "drop_reply: can be silent only with `each: message`",
		"upstream: tcp://a:1\n" + one("seed: 1"):            "have no messages for a flow to take",
		"upstream: tls://a:1\n" + one("upstream: http://b"): "have no messages for a flow to take",
		"upstream: tcp://a":                                 "needs a port",

		mqtt + "flows: [{id: a, match: {topic: a/#}, " + strategy + "}, " +
			"{id: b, match: {topic: a/+/c}, " + strategy + "}]": "flow a comes first",
	} {
		if _, err := check(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAnyProtocolCrossesALink(t *testing.T) {
	t.Parallel()
	// This server speaks first, and answers only when the device has finished sending.
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "hello")
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	}()
	p := rig.Open(t, file("tcp://"+listener.Addr().String(), "network: {up: 500KB/s, down: 500KB/s, latency: 40ms}"))

	conn := expect.Must(net.Dial("tcp", p.Listen)).(*net.TCPConn)
	defer conn.Close()
	greeting := make([]byte, len("hello"))
	expect.Must(io.ReadFull(conn, greeting))
	sameBytes(t, "the greeting", string(greeting), "hello")
	began, sent := time.Now(), noise(100_000)
	expect.Must(io.WriteString(conn, sent))
	equal(t, "the error of the half-close", conn.CloseWrite(), nil)
	sameBytes(t, "the answer", string(expect.Must(io.ReadAll(conn))), sent)
	if took := time.Since(began); took < 440*time.Millisecond {
		t.Errorf("the round trip took only %v", took)
	}
	awaitPassed(t, p, "[{TCP  false 1 100000}]")
}

func TestBytesAreCopiedUnderTLS(t *testing.T) {
	t.Parallel()
	broker := mqttrig.Start(t)
	files := broker.Certs
	settings := fmt.Sprintf("upstream_tls: {ca: %q}\ntls: {cert: %q, key: %q}", files.CA, files.Cert, files.Key)
	s := beforeBroker(t, broker, "mqtts", file("tls://"+broker.SecureAddress, settings))
	client := mqttrig.Connect(t, s.url, mqttrig.Options{CA: files.CA})
	equal(t, "the result of the publish", client.Publish("a", "copied", 1), nil)
	s.wantPayloads("copied")
}
