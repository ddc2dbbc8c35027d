package flow_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// update returns a publish that the flow takes.
func update(payload string, qos byte, id uint16) mqttrig.Publish {
	return mqttrig.Publish{Topic: updateTopic, Payload: payload, QoS: qos, ID: id}
}

func again(p mqttrig.Publish) mqttrig.Publish {
	p.Dup = true
	return p
}

// complete takes a device through the acknowledgements of its publishes, which must come in order.
func complete(d *mqttrig.Device, publishes ...mqttrig.Publish) {
	for _, p := range publishes {
		d.ExpectAck([]byte{1: mqttrig.Puback, 2: mqttrig.Pubrec}[p.QoS], p.ID)
	}
	for _, p := range publishes {
		if p.QoS == 2 {
			d.Release(p.ID)
		}
	}
}

func eachResentQoS(t *testing.T, test func(t *testing.T, signIn mqttrig.SignIn, qos byte)) {
	t.Helper()
	eachVersion(t, func(t *testing.T, version int) {
		for _, qos := range []byte{1, 2} {
			t.Run(fmt.Sprint("qos", qos), func(t *testing.T) {
				t.Parallel()
				test(t, mqttrig.SignIn{Version: version, ID: "a", Persistent: true}, qos)
			})
		}
	})
}

func TestPublishesOutliveACleanDisconnect(t *testing.T) {
	t.Parallel()
	eachVersionAndQoS(t, func(t *testing.T, version int, qos byte) {
		s := startMQTT(t, updates(untilFlush))
		// The device does not even wait for its CONNACK.
		d := mqttrig.Open(t, s.url, mqttrig.SignIn{Version: version, ID: "a", Will: "died"})
		d.Publish(update("1", qos, 1), mqttrig.Publish{Topic: "other", Payload: "2", QoS: qos, ID: 2}, update("3", qos, 3)).Leave()
		s.Await("f", rig.Counts{Received: 2, Shelved: 2})
		equal(t, "messages before the release", len(s.subscriber.Received()), 0)
		s.Tell("f", flow.Flush)
		s.awaitNothingLeft()
		s.wantPayloads("1", "2", "3")
		s.Await("f", rig.Counts{Received: 2, Delivered: 2})
	})
}

func TestTheProxyReleasesInOrderForADeviceThatHasLeft(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, updates("strategy: {batches: [1]}"))
	d := mqttrig.Enter(t, s.url, mqttrig.SignIn{})
	sent := rig.Numbered("m", 15)
	for i, payload := range sent {
		d.Publish(update(payload, 2, uint16(100-i))).ExpectAck(mqttrig.Pubrec, uint16(100-i))
	}
	d.Leave()
	s.wantPayloads(sent...)
}

// This is a sensor that wakes, publishes and sleeps more often than its messages leave. Each time it uses the same packet id.
func TestPublishesOutliveTheirClientsNextConnections(t *testing.T) {
	t.Parallel()
	for qos := range byte(3) {
		t.Run(fmt.Sprint("qos", qos), func(t *testing.T) {
			t.Parallel()
			s := startMQTT(t, updates(untilFlush))
			for i, version := range []int{5, 4, 5, 4} {
				p := update(strconv.Itoa(i), qos, 1)
				p.Alias = 3
				mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: version, ID: "a", Will: "died"}).Publish(p).Leave()
			}
			d := mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: 5, ID: "a"}).Publish(update("4", 1, 1))
			s.Await("f", rig.Counts{Received: 5, Shelved: 5})
			s.Tell("f", flow.Flush)
			d.ExpectAck(mqttrig.Puback, 1).Ping() // The answers to the earlier messages are not for this device.
			s.wantPayloads("0", "1", "2", "3", "4")
			s.Await("f", rig.Counts{Received: 5, Delivered: 5})
		})
	}
}

func TestAClientThatCannotSignInChangesNothing(t *testing.T) {
	t.Parallel()
	passwords := filepath.Join(t.TempDir(), "passwords")
	if err := os.WriteFile(passwords, []byte("user:right\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command(program.Need(t, "mosquitto_passwd"), "-U", passwords).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s := startMQTT(t, updates(untilFlush), "password_file "+passwords)
	signIn := mqttrig.SignIn{ID: "a", User: "user", Password: "right"}
	mqttrig.Enter(t, s.url, signIn).Publish(update("mine", 0, 0)).Leave()
	s.Await("f", rig.Counts{Received: 1, Shelved: 1})

	signIn.Password = "wrong"
	d := mqttrig.Open(t, s.url, signIn)
	_, _ = d.Conn.Write(update("not mine", 0, 0).Encode(4)) // The connection may have been closed already.
	const notAuthorized = 5
	equal(t, "the broker's return code", d.Expect(mqttrig.Connack)[1], notAuthorized)
	d.ExpectEnd()

	s.Tell("f", flow.Flush)
	s.wantPayloads("mine")
	s.Await("f", rig.Counts{Received: 1, Delivered: 1})
}

func TestPublishesOutliveAChangeOfPassword(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, updates(untilFlush))
	for i, token := range []string{"first", "second"} {
		mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: "a", User: "user", Password: token}).Publish(update(token, 1, 1)).Leave()
		s.Await("f", rig.Counts{Received: uint64(i + 1), Shelved: uint64(i + 1)})
		s.AwaitMetric("deviceflow_stream_buffered_bytes", float64((i+1)*(2*384+25)+i))
	}
	s.Tell("f", flow.Flush)
	s.wantPayloads("first", "second")
}

func TestWhatIsHeldWhenAConnectionBreaksIsAbandoned(t *testing.T) {
	t.Parallel()
	eachVersionAndQoS(t, func(t *testing.T, version int, qos byte) {
		s := startMQTT(t, updates(untilFlush))
		d := mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: version, ID: "a", Will: "died"})
		d.Publish(update("held", qos, 1), mqttrig.Publish{Topic: "other", Payload: "unshaped", QoS: qos, ID: 2}).Ping()
		s.Await("f", rig.Counts{Received: 1, Shelved: 1})
		_ = d.Conn.Close()
		s.awaitNothingLeft()
		s.Tell("f", flow.Flush)
		s.Await("f", rig.Counts{Received: 1, Abandoned: 1})
		s.wantPayloads("unshaped", "died")
	})
}

func TestWhatIsHeldWhenTheBrokerGoesIsAbandoned(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, updates(untilFlush))
	stays := mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: "a"}).Publish(update("1", 1, 1))
	mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: "b"}).Publish(update("2", 1, 1)).Leave()
	s.Await("f", rig.Counts{Received: 2, Shelved: 2})
	s.broker.Kill()
	stays.ExpectEnd()
	s.awaitNothingLeft()
	s.Tell("f", flow.Flush)
	s.Await("f", rig.Counts{Received: 2, Abandoned: 2})

	for version, unavailable := range map[int]byte{4: 3, 5: 0x88} {
		equal(t, "the return code", mqttrig.Open(t, s.url, mqttrig.SignIn{Version: version}).Expect(mqttrig.Connack)[1], unavailable)
	}
	s.AwaitLog("cannot relay to the MQTT broker")
}

func TestAResendKeepsItsPlace(t *testing.T) {
	t.Parallel()
	eachResentQoS(t, func(t *testing.T, signIn mqttrig.SignIn, qos byte) {
		s := startMQTT(t, updates(untilFlush))
		first, second := update("1", qos, 1), update("2", qos, 2)
		d := mqttrig.Enter(t, s.url, signIn).Publish(first, second)
		s.Await("f", rig.Counts{Received: 2, Shelved: 2})
		_ = d.Conn.Close()

		// A client of 3.1.1 may also send again on one connection, when an acknowledgement is long in coming.
		d = mqttrig.Enter(t, s.url, signIn).Publish(again(first), again(second), again(first))
		d.Ping()
		s.Tell("f", flow.Flush)
		complete(d, first, second)
		s.wantPayloads("1", "2")
		s.Await("f", rig.Counts{Received: 2, Delivered: 2})
	})
}

func TestResendsKeepTheirOrderWhenTheFirstHasMissedItsTime(t *testing.T) {
	t.Parallel()
	eachResentQoS(t, func(t *testing.T, signIn mqttrig.SignIn, qos byte) {
		s := startMQTT(t, "flows: [{id: f, match: {topic: fleet/#}, "+untilFlush+"}, {id: g, match: {topic: g}, "+untilFlush+"}]")
		first, second := update("1", qos, 1), mqttrig.Publish{Topic: "g", Payload: "2", QoS: qos, ID: 2}
		d := mqttrig.Enter(t, s.url, signIn).Publish(first, second)
		s.Await("g", rig.Counts{Received: 1, Shelved: 1})
		_ = d.Conn.Close()
		s.AwaitMetric("deviceflow_mqtt_connections", 0)
		s.Tell("f", flow.Flush)
		s.Await("f", rig.Counts{Received: 1, Abandoned: 1})

		d = mqttrig.Enter(t, s.url, signIn).Publish(again(first), again(second))
		s.Await("g", rig.Counts{Received: 2, Shelved: 2})
		s.Tell("g", flow.Flush)
		s.Await("g", rig.Counts{Received: 2, Delivered: 1, Abandoned: 1})
		s.Tell("f", flow.Flush)
		complete(d, first, second)
		s.wantPayloads("1", "2")
	})
}

func TestAResendOfADroppedMessageStaysDropped(t *testing.T) {
	t.Parallel()
	eachResentQoS(t, func(t *testing.T, signIn mqttrig.SignIn, qos byte) {
		s := startMQTT(t, updates("drop_reply: reset, strategy: {dropout: 1}"))
		dropped := update("dropped", qos, 1)
		mqttrig.Enter(t, s.url, signIn).Publish(dropped).ExpectEnd()
		s.Call("PUT /v1/flows/f", `{"match": {"topic": "fleet/+/update"}, "strategy": {"batches": [1]}}`, 200)

		d := mqttrig.Enter(t, s.url, signIn).Publish(again(dropped))
		complete(d, dropped)
		// The same id and payload without DUP are a new message.
		complete(d.Publish(dropped), dropped)
		s.wantPayloads("dropped")
		s.Await("f", rig.Counts{Received: 2, Delivered: 1, Dropped: 1})
	})
}

func TestAResendOfADeliveredMessageIsNotDrawnAgain(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"break", "disconnect"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			eachResentQoS(t, func(t *testing.T, signIn mqttrig.SignIn, qos byte) {
				s := startMQTT(t, updates(untilFlush))
				p := update("once", qos, 7)
				d := mqttrig.Enter(t, s.url, signIn).Publish(p)
				if end == "disconnect" {
					d.Leave()
				}
				s.Await("f", rig.Counts{Received: 1, Shelved: 1})
				s.Tell("f", flow.Flush)
				s.Await("f", rig.Counts{Received: 1, Delivered: 1})
				_ = d.Conn.Close()
				s.awaitNothingLeft()

				complete(mqttrig.Enter(t, s.url, signIn).Publish(again(p)), p)
				if qos == 1 && end == "break" { // The device may have had the PUBACK, and so this may be its next message.
					s.wantPayloads("once", "once")
				} else {
					s.wantPayloads("once")
				}
				s.Await("f", rig.Counts{Received: 1, Delivered: 1})
			})
		})
	}
}

// This sensor always reports the same, under the same id. The first copy of its second report is lost with the connection.
func TestAnEqualPublishThatArrivesOnlyAsAResendIsNotLostAtQoS1(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, version int) {
		s := startMQTT(t, updates("strategy: {batches: [1]}"))
		signIn, p := mqttrig.SignIn{Version: version, ID: "a", Persistent: true}, update("open", 1, 1)
		complete(mqttrig.Enter(t, s.url, signIn).Publish(p), p)
		complete(mqttrig.Enter(t, s.url, signIn).Publish(again(p)), p)
		s.wantPayloads("open", "open")
	})
}

// A client of 3.1.1 may send again on a timer, so that the resend and the PUBREC cross.
func TestAResendThatThePUBRELOvertakesIsNoSecondMessage(t *testing.T) {
	t.Parallel()
	for name, topic := range map[string]string{"shaped": updateTopic, "unshaped": "other"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startMQTT(t, updates(untilFlush))
			first, second := mqttrig.Publish{Topic: topic, Payload: "1", QoS: 2, ID: 1}, update("2", 2, 2)
			d := mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: "a"}).Publish(first)
			var shaped uint64
			if topic == updateTopic {
				shaped = 1
				s.Await("f", rig.Counts{Received: 1, Shelved: 1})
				s.Tell("f", flow.Flush)
			}
			d.ExpectAck(mqttrig.Pubrec, 1).Publish(second, again(first)).Release(1)
			s.Await("f", rig.Counts{Received: shaped + 1, Shelved: 1, Delivered: shaped})
			s.Tell("f", flow.Flush)
			complete(d, second)
			d.Leave()
			s.wantPayloads("1", "2")
		})
	}
}

func TestDroppingThePublishThatSetsAnAliasLosesNoOther(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, "flows: [{id: f, match: {json: {lose: 'true'}}, strategy: {dropout: 1}}]")
	d := mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: 5})
	for i, p := range []mqttrig.Publish{
		{Topic: "old", Payload: "1"},
		{Payload: "2"},
		{Topic: "new", Payload: `{"lose": true}`},
		{Payload: "3"},
		{Payload: "4"},
	} {
		p.Alias, p.QoS, p.ID = 1, 1, uint16(i+1)
		d.Publish(p).ExpectAck(mqttrig.Puback, p.ID)
	}
	var got []string
	for _, m := range s.subscriber.Await(4) {
		got = append(got, m.Topic+" "+m.Payload)
	}
	equal(t, "the messages", fmt.Sprint(got), "[old 1 old 2 new 3 new 4]")
}

// Mosquitto counts whole seconds, and looks for silent clients only every few.
func TestALongHoldTripsNoKeepAlive(t *testing.T) {
	t.Parallel()
	program.Slow(t)
	const keepAlive, held = 4, 30
	s := startMQTT(t, "limits: {stream_buffer: 100KB}\n"+updates(untilFlush))
	signIn := func(id string) *mqttrig.Device {
		return mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: id, KeepAlive: keepAlive, Will: id + " died"})
	}
	signIn("left").Publish(update("left", 0, 0)).Leave()
	silent := signIn("silent").Publish(update("silent", 0, 0))
	busy := signIn("busy")
	var stalled []*mqttrig.Client
	for _, version := range []int{4, 5} {
		client := mqttrig.Connect(t, s.url, mqttrig.Options{Version: version, KeepAlive: keepAlive * time.Second})
		equal(t, "the result of the publish", client.Publish(updateTopic, noise(110_000), 0), nil)
		stalled = append(stalled, client)
	}
	s.AwaitMetric("deviceflow_streams_stalled", 2)

	for range held { // A client that publishes sends no ping.
		busy.Publish(update("busy", 0, 0))
		time.Sleep(600 * time.Millisecond)
	}
	silent.ExpectEnd()
	equal(t, "the only message so far", fmt.Sprint(mqttrig.Payloads(s.subscriber.Await(1))), "[silent died]")
	busy.Ping()
	s.Tell("f", flow.Flush)
	s.Await("f", rig.Counts{Received: held + 4, Delivered: held + 3, Abandoned: 1})
	s.subscriber.Await(held + 4)
	for _, client := range stalled {
		equal(t, "whether a client that was not read is connected", client.Connected(), true)
	}
}
