package demo_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
	"github.com/simdc/deviceflow/server/demo"
)

func TestTheMQTTDemoCountsWhatASubscriberGets(t *testing.T) {
	const text = "flows: [{id: f, strategy: {curves: [{f: t, domain: [0, 1], over: 200ms}], dropout: 0.2}}]"
	config := expect.Must(flow.Parse("", []byte(text)))
	options := demo.Options{Flow: config.Flows[0], Devices: 250, Progress: func(string, int) {}}
	broker := mqttrig.Start(t)
	witness := broker.Subscribe("#")
	address := expect.Must(url.Parse(broker.URL()))

	result, err := demo.RunMQTT(t.Context(), options, address)
	if err != nil {
		t.Fatal(err)
	}
	seen := len(witness.Await(result.Received))
	if result.Dropped == 0 || result.Received+result.Dropped != 250 || seen != result.Received || result.Seconds < 0.15 {
		t.Errorf("another subscriber got %d messages, and the result is %+v", seen, result)
	}

	broker.Kill()
	if _, err := demo.RunMQTT(t.Context(), options, address); err == nil || !strings.Contains(err.Error(), "connect to the broker at") {
		t.Errorf("without a broker: %v", err)
	}
}
