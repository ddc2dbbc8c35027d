package flow_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

// An mqttSetup is a proxy before mosquitto, and a subscriber to everything that is connected straight to mosquitto.
type mqttSetup struct {
	*rig.Proxy
	t          *testing.T
	broker     *mqttrig.Broker
	subscriber *mqttrig.Client
	// url is where devices connect.
	url string
}

// startMQTT gives the proxy the rest of its file from text, and the broker some lines of mosquitto.conf.
func startMQTT(t *testing.T, text string, lines ...string) *mqttSetup {
	t.Helper()
	broker := mqttrig.Start(t, lines...)
	return beforeBroker(t, broker, "mqtt", file(broker.URL(), text))
}

func beforeBroker(t *testing.T, broker *mqttrig.Broker, scheme, text string) *mqttSetup {
	t.Helper()
	p := rig.Open(t, text)
	return &mqttSetup{Proxy: p, t: t, broker: broker, subscriber: broker.Subscribe("#"), url: scheme + "://" + p.Listen}
}

// updates returns a flow f that takes the publishes to fleet/+/update, and has more settings.
func updates(settings string) string {
	return "flows: [{id: f, match: {topic: fleet/+/update}, " + settings + "}]\n"
}

const (
	updateTopic = "fleet/a/update"
	// untilFlush holds messages until the test flushes the flow.
	untilFlush = "strategy: {delay: 1h}"
)

// wantPayloads requires that the subscriber gets exactly these payloads. A last publish shows that no more are on their way.
func (s *mqttSetup) wantPayloads(want ...string) {
	s.t.Helper()
	s.subscriber.Await(len(want))
	if err := s.subscriber.Publish("end", "end", 2); err != nil {
		s.t.Fatal(err)
	}
	got := mqttrig.Payloads(s.subscriber.Await(len(want) + 1))
	if !slices.Equal(got, append(want, "end")) {
		s.t.Errorf("the subscriber got %.40q, want %.40q and the end", got, want)
	}
}

// awaitNothingLeft waits until the proxy has no connection, and has given back all room.
func (s *mqttSetup) awaitNothingLeft() {
	s.t.Helper()
	for _, gauge := range []string{"mqtt_connections", "stream_buffered_bytes", "streams_stalled", `held_requests{flow="f"}`} {
		s.AwaitMetric("deviceflow_"+gauge, 0)
	}
}

func eachVersion(t *testing.T, test func(t *testing.T, version int)) {
	t.Helper()
	for name, version := range map[string]int{"3.1.1": 4, "5": 5} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

func eachVersionAndQoS(t *testing.T, test func(t *testing.T, version int, qos byte)) {
	t.Helper()
	eachVersion(t, func(t *testing.T, version int) {
		for qos := range byte(3) {
			t.Run(fmt.Sprint("qos", qos), func(t *testing.T) {
				t.Parallel()
				test(t, version, qos)
			})
		}
	})
}

// wantOrderByClient requires that each topic's payloads are numbers that rise, which also rules out a repeat.
func wantOrderByClient(t *testing.T, messages []mqttrig.Message) {
	t.Helper()
	last := map[string]int{}
	for _, m := range messages {
		n := expect.Must(strconv.Atoi(m.Payload))
		if before, seen := last[m.Topic]; seen && n <= before {
			t.Fatalf("%s: message %d came after message %d", m.Topic, n, before)
		}
		last[m.Topic] = n
	}
}

// A publisher sends n numbered messages from one client, and returns when the client has disconnected.
type publisher func(s *mqttSetup, version int, qos byte, id string, n int) func() error

func publishWithPaho(s *mqttSetup, version int, qos byte, id string, n int) func() error {
	client := mqttrig.Connect(s.t, s.url, mqttrig.Options{Version: version, ID: id, CA: s.broker.Certs.CA})
	return func() error {
		defer client.Disconnect()
		for i := range n {
			if err := client.Publish("fleet/"+id+"/update", strconv.Itoa(i), qos); err != nil {
				return err
			}
		}
		return nil
	}
}

func publishWithMosquitto(s *mqttSetup, version int, qos byte, id string, n int) func() error {
	versions := map[int]string{4: "311", 5: "5"}
	url := s.url + "/fleet/" + id + "/update"
	cmd := exec.Command(program.Need(s.t, "mosquitto_pub"), "-L", url, "-V", versions[version], "-q", fmt.Sprint(qos), "-i", id, "-l")
	var lines strings.Builder
	for i := range n {
		fmt.Fprintln(&lines, i)
	}
	cmd.Stdin = strings.NewReader(lines.String())
	return func() error {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
}

// publishFrom starts some clients that each send n messages, and returns the function that waits for them.
func (s *mqttSetup) publishFrom(clients int, publish publisher, version int, qos byte, n int) (wait func()) {
	var publishing sync.WaitGroup
	for i := range clients {
		run := publish(s, version, qos, fmt.Sprint("device", i), n)
		publishing.Go(func() {
			if err := run(); err != nil {
				s.t.Error(err)
			}
		})
	}
	s.t.Cleanup(publishing.Wait)
	return publishing.Wait
}

var publishers = map[string]publisher{"paho": publishWithPaho, "mosquitto_pub": publishWithMosquitto}

func TestMQTTKeepsOrderAndCountsUnderDelayAndDropout(t *testing.T) {
	t.Parallel()
	for name, publish := range publishers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachVersionAndQoS(t, func(t *testing.T, version int, qos byte) {
				s := startMQTT(t, updates("strategy: {delay: {uniform: {min: 0s, max: 10ms}}, dropout: 0.25}"))
				s.publishFrom(4, publish, version, qos, 15)()
				status := s.AwaitStatus("f", "all have their fates", func(s flow.Status) bool { return s.Delivered+s.Dropped == 60 })
				s.awaitNothingLeft()

				got := s.subscriber.Await(int(status.Delivered))
				wantOrderByClient(t, got)
				if len(got) != int(status.Delivered) || status.Received != 60 || status.Dropped == 0 || status.Delivered == 0 {
					t.Errorf("the subscriber got %d messages, and the counts are %+v", len(got), status.Counts)
				}
				equal(t, "the QoS at the subscriber", got[0].QoS, qos)
			})
		})
	}
}

// The test compares each arrival with its due time. A busy machine can only make messages late, so the bound that way is loose.
func TestMQTTFollowsTheCurveAtTheSubscriber(t *testing.T) {
	t.Parallel()
	const over = time.Second
	for name, publish := range publishers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachVersionAndQoS(t, func(t *testing.T, version int, qos byte) {
				program.Slow(t)
				clients, each := 3, 10
				if name == "paho" && qos > 0 { // such a client waits for each acknowledgement
					clients, each = 30, 1
				}
				s := startMQTT(t, updates("round: {manual: true}, strategy: {curves: [{f: t, domain: [0, 1], over: 1s}]}"))
				wait := s.publishFrom(clients, publish, version, qos, each)
				s.Await("f", rig.Counts{Received: 30, Shelved: 30})
				closed := time.Now()
				s.Tell("f", flow.CloseRound)
				wait()

				got := s.subscriber.Await(30)
				for i, m := range got {
					due := time.Duration(math.Sqrt(float64(i)/30) * float64(over))
					if at := m.At.Sub(closed); at < due || at > due+10*time.Second {
						t.Errorf("message %d came after %v, and was due after %v", i, at, due)
					}
				}
				wantOrderByClient(t, got)
				s.Await("f", rig.Counts{Received: 30, Delivered: 30})
			})
		})
	}
}

func TestMQTTOverEachTransport(t *testing.T) {
	t.Parallel()
	for _, route := range [][2]string{{"mqtts", "mqtt"}, {"mqtt", "mqtts"}, {"ws", "ws"}, {"ws", "http"}, {"wss", "ws"}, {"ws", "mqtt"}} {
		device, upstream := route[0], route[1]
		t.Run(device+" to "+upstream, func(t *testing.T) {
			t.Parallel()
			broker := mqttrig.Start(t)
			addresses := map[string]string{
				"mqtt": broker.Address, "mqtts": broker.SecureAddress, "ws": broker.WebSocketAddress, "http": broker.WebSocketAddress,
			}
			text := file(upstream+"://"+addresses[upstream], updates(untilFlush))
			if upstream == "mqtts" {
				text += fmt.Sprintf("upstream_tls: {ca: %q}\n", broker.Certs.CA)
			}
			if device == "mqtts" || device == "wss" {
				text += fmt.Sprintf("tls: {cert: %q, key: %q}\n", broker.Certs.Cert, broker.Certs.Key)
			}
			s := beforeBroker(t, broker, device, text)

			payload := noise(large)
			if addresses[upstream] == broker.WebSocketAddress { // Debian's mosquitto reads only 40 KB a second there.
				payload = noise(5000)
			}
			for i, version := range []int{4, 5} {
				client := mqttrig.Connect(t, s.url, mqttrig.Options{Version: version, CA: broker.Certs.CA})
				client.Subscribe(updateTopic)
				published := make(chan error, 1)
				go func() { published <- client.Publish(updateTopic, payload, 2) }()
				s.Await("f", rig.Counts{Received: uint64(i + 1), Shelved: 1, Delivered: uint64(i)})
				equal(t, "messages before the release", len(s.subscriber.Received()), i)
				s.Tell("f", flow.Flush)
				equal(t, "the result of the publish", <-published, nil)
				sameBytes(t, "the device's own copy", client.Await(1)[0].Payload, payload)
				s.subscriber.Await(i + 1)
				client.Disconnect()
			}
			s.wantPayloads(payload, payload)
			s.awaitNothingLeft()
		})
	}
}

func TestMQTTPassesTheRestUnchanged(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, updates("strategy: {delay: 1ms}"))
	run := func(name string, args ...string) string {
		out, err := exec.Command(program.Need(t, name), append(args, "-V", "5", "-L", s.url+"/"+updateTopic)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", name, err, out)
		}
		return string(out)
	}
	run("mosquitto_pub", "-q", "1", "-r", "-m", "kept", "-D", "publish", "user-property", "unit", "kg",
		"-D", "publish", "content-type", "text/plain", "-D", "publish", "response-topic", "answers")
	got := run("mosquitto_sub", "-q", "2", "-C", "1", "-F", "%t %q %r %P %C %R %p")
	equal(t, "the retained message", got, "fleet/a/update 1 1 unit:kg text/plain answers kept\n")
	s.Await("f", rig.Counts{Received: 1, Delivered: 1})
}

func TestMQTTIsMatchedByTopicAndPayload(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, `flows:
  - {id: f, match: {topic: "fleet/#", json: {meta.kind: train*}}, strategy: {dropout: 1}}
  - {id: proto, match: {topic: "+/binary", proto: {"1": fit}}, strategy: {dropout: 1}}
`)
	mqttrig.Enter(t, s.url, mqttrig.SignIn{}).Publish(
		mqttrig.Publish{Topic: "fleet/a", Payload: `{"meta": {"kind": "training"}}`},
		mqttrig.Publish{Topic: "fleet/a", Payload: `{"meta": {"kind": "log"}}`},
		mqttrig.Publish{Topic: "other/a", Payload: `{"meta": {"kind": "train"}}`},
		mqttrig.Publish{Topic: "fleet/binary", Payload: "\x0a\x03fit"},
		mqttrig.Publish{Topic: "fleet/a", Payload: "no JSON"},
	).Leave()
	s.wantPayloads(`{"meta": {"kind": "log"}}`, `{"meta": {"kind": "train"}}`, "no JSON")
	s.Await("f", rig.Counts{Received: 1, Dropped: 1})
	s.Await("proto", rig.Counts{Received: 1, Dropped: 1})
	awaitPassed(t, s.Proxy, "[{PUBLISH fleet/a false 2 32} {PUBLISH other/a false 1 27}]")
	s.AwaitMetric("deviceflow_passed_total", 3)
}

func TestAFlowThatIsAddedTakesThePublishesOfOpenConnections(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, "")
	d := mqttrig.Enter(t, s.url, mqttrig.SignIn{})
	d.Publish(mqttrig.Publish{Topic: updateTopic, Payload: "before", QoS: 1, ID: 1}).ExpectAck(mqttrig.Puback, 1)
	s.Call("PUT /v1/flows/f", `{"match": {"topic": "fleet/#"}, "strategy": {"dropout": 1}}`, 201)
	d.Publish(mqttrig.Publish{Topic: updateTopic, Payload: "after", QoS: 1, ID: 2}).ExpectAck(mqttrig.Puback, 2)
	s.wantPayloads("before")

	answer := s.Call("PUT /v1/flows/g", `{"upstream": ["mqtt://127.0.0.1:1"], "match": {"topic": "a"}, "strategy": {"dropout": 1}}`, 400)
	rig.Contains(t, answer, "signs in at its broker before it names a topic")
}

func TestTheClientIDIsTheDeviceOfDrawsProfilesAndTheJournal(t *testing.T) {
	t.Parallel()
	journal := filepath.Join(t.TempDir(), "journal.jsonl")
	profiles := table(t, "device,name,dropout\nflaky,old-phone,1\nsteady,new-phone,0\n")
	settings := fmt.Sprintf("journal: {file: %q, devices: true}\nprofiles: %s\n", journal, profiles)
	s := startMQTT(t, settings+updates("strategy: {batches: [1]}"))
	for _, id := range []string{"flaky", "steady"} {
		d := mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: id})
		d.Publish(mqttrig.Publish{Topic: updateTopic, Payload: id, QoS: 1, ID: 1}).ExpectAck(mqttrig.Puback, 1).Leave()
	}
	s.wantPayloads("steady")
	s.Await("f", rig.Counts{Received: 2, Delivered: 1, Dropped: 1})
	s.Stop()
	for line := range strings.Lines(string(expect.Must(os.ReadFile(journal)))) {
		if strings.Contains(line, "old-phone") != strings.Contains(line, "dropped") {
			t.Errorf("the journal has %s", line)
		}
	}
	rig.Contains(t, string(expect.Must(os.ReadFile(journal))), "old-phone", "new-phone")
}

func TestALaterPublishWithTheSameKeyTakesThePlaceOfAHeldOne(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, updates("key: {json: id}, "+untilFlush))
	d := mqttrig.Enter(t, s.url, mqttrig.SignIn{})
	d.Publish(mqttrig.Publish{Topic: updateTopic, Payload: `{"id": 1, "try": 1}`, QoS: 1, ID: 1})
	s.Await("f", rig.Counts{Received: 1, Shelved: 1})
	d.Publish(mqttrig.Publish{Topic: updateTopic, Payload: `{"id": 1, "try": 2}`, QoS: 1, ID: 2}).ExpectAck(mqttrig.Puback, 1)
	s.Tell("f", flow.Flush)
	s.wantPayloads(`{"id": 1, "try": 2}`)
	s.Await("f", rig.Counts{Received: 1, Delivered: 1})
}

func TestMQTTCrossesTheClientsLink(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, "network: {up: 500KB/s, down: 500KB/s, latency: 40ms}\n"+updates("strategy: {batches: [1]}"))
	began := time.Now()
	client := mqttrig.Connect(t, s.url, mqttrig.Options{ID: "a"})
	if took := time.Since(began); took < 40*time.Millisecond {
		t.Errorf("signing in took only %v", took)
	}
	client.Subscribe(updateTopic)
	payload := noise(100_000)
	began = time.Now()
	equal(t, "the result of the publish", client.Publish(updateTopic, payload, 0), nil)
	up, both := s.subscriber.Await(1)[0].At.Sub(began), client.Await(1)[0].At.Sub(began)
	if up < 220*time.Millisecond || both < 440*time.Millisecond {
		t.Errorf("the upload took only %v, and with the download %v", up, both)
	}

	// What is on the link when the device disconnects still arrives.
	equal(t, "the result of the publish", client.Publish(updateTopic, payload, 0), nil)
	client.Disconnect()
	s.wantPayloads(payload, payload)
	s.awaitNothingLeft()
}

func TestReplicasShareARoundOfPublishes(t *testing.T) {
	t.Parallel()
	broker := mqttrig.Start(t)
	text := file(broker.URL(), "shelf: "+redisrig.Start(t).URL()+"\n"+updates("strategy: {batches: [40], max_wait: 1h, dropout: 0.25}"))
	replicas := []*mqttSetup{beforeBroker(t, broker, "mqtt", text), beforeBroker(t, broker, "mqtt", text)}
	for r, s := range replicas {
		d := mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: 5})
		for i := range 20 {
			d.Publish(mqttrig.Publish{Topic: fmt.Sprintf("fleet/%d/update", r), Payload: strconv.Itoa(i), QoS: 2, ID: uint16(i + 1)})
		}
		d.Leave()
		if r == 0 {
			replicas[1].Await("f", rig.Counts{Received: 20, Shelved: 20})
		}
	}
	s := replicas[0]
	status := s.AwaitStatus("f", "all have their fates", func(s flow.Status) bool { return s.Delivered+s.Dropped == 40 })
	for _, s := range replicas {
		s.awaitNothingLeft()
	}
	got := s.subscriber.Await(int(status.Delivered))
	wantOrderByClient(t, got)
	equal(t, "messages at the subscriber", len(got), int(status.Delivered))
}

func TestARunOfPublishesToOneTopicIsSortedAndCounted(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, version int) {
		s := startMQTT(t, "flows: [{id: f, match: {topic: watched, json: {a: '1'}}, strategy: {dropout: 1}}]")
		plain, kept := mqttrig.Publish{Topic: "plain", Payload: "12345"}, mqttrig.Publish{Topic: "watched", Payload: "{}"}
		lost := mqttrig.Publish{Topic: "watched", Payload: `{"a": 1}`}
		mqttrig.Enter(t, s.url, mqttrig.SignIn{Version: version}).Publish(plain, plain, plain, kept, kept, lost).Leave()
		s.wantPayloads("12345", "12345", "12345", "{}", "{}")
		awaitPassed(t, s.Proxy, "[{PUBLISH plain false 3 15} {PUBLISH watched false 2 4}]")
	})
}
