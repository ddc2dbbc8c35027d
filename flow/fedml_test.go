package flow_test

import (
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
)

func TestFedMLsResultsAreTakenAndNothingElse(t *testing.T) {
	t.Parallel()
	const (
		result = `{"msg_type": 3, "sender": 1, "receiver": 0, "model_params": "fedml_7_1_a", "num_samples": 10}`
		status = `{"msg_type": 5, "sender": 1, "receiver": 0, "client_status": "ONLINE"}`
		model  = `{"msg_type": 2, "sender": 0, "receiver": 1, "model_params": "fedml_7_0_1_b"}`
	)
	s := startMQTT(t, "flows: [{id: f, preset: fedml, "+dropAll+"}]")
	client := mqttrig.Connect(t, s.url, mqttrig.Options{ID: "FedML_CS_7_1_x_ID"})
	for _, m := range [][2]string{{"fedml_7_1", status}, {"fedml_7_1", result}, {"fedml_7_0_1", model}} {
		if err := client.Publish(m[0], m[1], 2); err != nil {
			t.Fatal(err)
		}
	}
	s.wantPayloads(status, model)
	s.Await("f", rig.Counts{Received: 1, Dropped: 1})
}

func TestAPresetForMessagesNamesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ upstream, settings, says string }{
		{"http://a.test", "preset: fedml", "must begin with mqtt://"},
		{"grpc://a.test", "preset: plato", "must begin with http://"},
		{"mqtt://a.test", "preset: flower", "must begin with http:// or grpc://"},
		{"http://a.test", "preset: plato, each: request", "cannot have `each: request`"},
		{"http://a.test", "preset: flower, each: message", "cannot have `each: message`"},
		{"http://a.test", "preset: plato, reply: ack", "reply: ack"},
	} {
		config, err := flow.Parse("flows.yaml", []byte(file(test.upstream, "flows: [{id: f, "+test.settings+", "+atOnce+"}]")))
		if err == nil {
			err = config.Check()
		}
		if err == nil || !strings.Contains(err.Error(), test.says) {
			t.Errorf("%s at %s: got %v, want an error that says %q", test.settings, test.upstream, err, test.says)
		}
	}
}
