package flow_test

import (
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
)

func TestAMessageDoesNotCountAsDeliveredBeforeTheOneAheadOfIt(t *testing.T) {
	t.Parallel()
	s := startMQTT(t, updates(untilFlush))
	d := mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: "a"}).Publish(update("slow", 0, 0))
	s.AwaitStatus("f", "the delay has begun", func(s flow.Status) bool { return s.Delayed == 1 })
	s.Call("PUT /v1/flows/f", `{"match": {"topic": "fleet/+/update"}, "strategy": {"delay": "1ms"}}`, 200)
	d.Publish(update("behind", 0, 0)).Ping()
	mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: "b"}).Publish(update("other", 0, 0))
	s.subscriber.Await(1)
	s.Await("f", rig.Counts{Received: 3, Shelved: 2, Delivered: 1})

	// The client's next message does not wait for the abandoned ones.
	mqttrig.Enter(t, s.url, mqttrig.SignIn{ID: "a"}).Publish(update("next", 0, 0))
	s.wantPayloads("other", "next")
	s.Tell("f", flow.Flush)
	s.Await("f", rig.Counts{Received: 4, Delivered: 2, Abandoned: 2})
	s.AwaitMetric("deviceflow_stream_lost_total", 0)
}
