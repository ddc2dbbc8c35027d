package visit_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
	"github.com/simdc/deviceflow/internal/strict"
)

func TestDevicesPublishToMosquitto(t *testing.T) {
	t.Parallel()
	broker := mqttrig.Start(t)
	for i, c := range []struct {
		url, options, latency string
		qos                   int
	}{
		{broker.URL(), "", "", 1},
		{broker.URL(), "?qos=0", "20ms", 0},
		{broker.URL(), "?qos=2&version=3.1.1&client_id=c{{.Device}}", "", 2},
		{"mqtts://" + broker.SecureAddress, "?qos=2", "20ms", 2},
	} {
		listener := broker.Subscribe(fmt.Sprint(i, "/#"))
		plan := atOnce(6, fmt.Sprint(c.url, "/", i, "/{{.Device}}", c.options))
		plan.Devices, plan.Workload.Request.Body = 3, []byte("n{{.Seq}}")
		if c.url != broker.URL() {
			plan.Workload.Request.TLS.CA = broker.Certs.CA
		}
		if c.latency != "" {
			expect.Must(strict.Decode("", []byte("latency: "+c.latency), &plan.Workload.Network))
		}
		want(t, play(t, plan), times(6, "ok OK")...)

		var got, wanted []string
		for n, m := range listener.Await(6) {
			got = append(got, fmt.Sprint(m.Payload, " ", m.Topic, " ", m.QoS))
			wanted = append(wanted, fmt.Sprintf("n%d %d/%d %d", n, i, n%3, c.qos))
		}
		slices.Sort(got)
		equal(t, got, wanted)
	}
}

func TestMosquittosRefusalsHaveTheirNames(t *testing.T) {
	t.Parallel()
	// Started by root, mosquitto reads its files as another user, who cannot enter a test's own folder.
	rules := expect.Must(os.CreateTemp("", "acl")) //nolint:usetesting // See above.
	t.Cleanup(func() { _ = os.Remove(rules.Name()) })
	expect.Must(rules.WriteString("pattern write fleet/%c\n"))
	if err := strict.FirstError(rules.Chmod(0o644), rules.Close()); err != nil {
		t.Fatal(err)
	}
	broker := mqttrig.Start(t, "acl_file "+rules.Name())
	want(t, play(t, atOnce(2, broker.URL()+"/fleet/0")), "ok OK", "failed NOT_AUTHORIZED")

	closed := mqttrig.Start(t, "allow_anonymous false")
	for _, version := range []string{"5", "3.1.1"} {
		want(t, play(t, atOnce(1, closed.URL()+"/a?version="+version)), "failed NOT_AUTHORIZED the broker refused the connection")
	}
}

func TestAWrongMQTTURLIsRefused(t *testing.T) {
	t.Parallel()
	for path, cause := range map[string]string{
		"":               "needs a topic",
		"/a/+":           "is no topic to publish to",
		"/a/#":           "the wildcard #",
		"/a?qos=3":       `"qos=3" is no option`,
		"/a?client_id=x": "would throw each other out",
	} {
		refused(t, atOnce(2, "mqtt://127.0.0.1:1"+path), cause)
	}
}

func TestPublishesAtQoS0ArriveThoughTheDeviceLeavesAtOnce(t *testing.T) {
	t.Parallel()
	const devices, each = 20, 10
	broker := mqttrig.Start(t)
	listener := broker.Subscribe("#")
	plan := withScenario(inTurn(devices, broker.URL()), "steps:\n"+strings.Repeat("  - {url: '/a?qos=0', body: x}\n", each))
	want(t, play(t, plan), times(devices*each, "ok OK")...)
	listener.Await(devices * each)
}
