package flow_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

// The packets in these tests are as python-socketio 5 writes them.
const (
	socketIO    = "/socket.io/?transport=websocket&EIO=4&sid=x"
	placeholder = `{"_placeholder":true,"num":0}`
	alive       = `42["client_alive",{"pid":9,"id":1}]`
)

func platoReport(id int) []string {
	return []string{fmt.Sprintf(`451-["client_report",{"id":%d,"report":%s}]`, id, placeholder), binaryMark + "report"}
}

func platoWeights(id int) []string {
	chunk := `451-["chunk",{"data":` + placeholder + "}]"
	return []string{
		chunk, binaryMark + noise(30_000+id), chunk, binaryMark + noise(20_000+id),
		fmt.Sprintf(`42["client_payload",{"id":%d}]`, id), fmt.Sprintf(`42["client_payload_done",{"id":%d}]`, id),
	}
}

func platoResult(id int) []string { return slices.Concat(platoReport(id), platoWeights(id)) }

func TestOnlyTheEventsOfSocketIOAreTaken(t *testing.T) {
	t.Parallel()
	p, device, server := startSocket(t, whole, socketIO, "flows: [{id: f, each: message, "+dropAll+"}]")
	protocol := []string{"2probe", "5", "40{}", "3", `431["an answer"]`, `461-2[` + placeholder + "]", binaryMark + "its bytes"}
	device.say(protocol...)
	server.hear(protocol...)
	device.say(alive, `452-/lab,7["two",`+placeholder+"]", binaryMark+"a", binaryMark+"b", `42["bare"]`, "41")
	server.hear("41")
	p.Await("f", rig.Counts{Received: 3, Dropped: 3})
}

func TestAPlatoResultIsOneMessage(t *testing.T) {
	t.Parallel()
	p, device, server := startSocket(t, whole, socketIO, "flows: [{id: f, preset: plato, "+untilClosed+"}]")
	device.say(alive).say(platoReport(1)...).say("3").say(platoWeights(1)...).say("3")
	server.hear(alive, "3", "3")
	p.Await("f", rig.Counts{Received: 1, Shelved: 1})
	p.Tell("f", flow.CloseRound)
	server.hear(platoResult(1)...)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
}

func TestAPlatoResultPaysForItsWeights(t *testing.T) {
	t.Parallel()
	_, device, server := startSocket(t, whole, socketIO, "flows: [{id: f, preset: plato, strategy: {delay: {bandwidth: 167kB/s}}}]")
	takes(t, "a result of 50 kB", linkTime, func() {
		device.say(platoResult(1)...)
		server.hear(platoResult(1)...)
	})
}

func TestPlatosClientsAreDroppedWholeAndByTheirIDs(t *testing.T) {
	t.Parallel()
	const clients = 12
	p, device, server := startSocket(t, websocket.Dialer{EnableCompression: true}, socketIO,
		"flows: [{id: f, preset: plato, strategy: {dropout: {chance: 0.5, per: device}}}]")
	var delivered []int
	for id := range clients {
		device.say(platoResult(id)...).say(alive)
		if first, _ := soon(t, "a message", server.heard); first != alive {
			server.hear(platoResult(id)[1:]...).hear(alive)
			delivered = append(delivered, id)
		}
	}
	if len(delivered) == 0 || len(delivered) == clients {
		t.Fatalf("delivered %v, want some of %d", delivered, clients)
	}
	for id := range clients {
		device.say(platoResult(id)...)
	}
	for _, id := range delivered {
		server.hear(platoResult(id)...)
	}
	n := uint64(len(delivered))
	p.Await("f", rig.Counts{Received: 2 * clients, Delivered: 2 * n, Dropped: 2 * (clients - n)})
}

// With comm_simulation no weights follow a report, so it cannot wait for them.
func TestLateWeightsShareTheFateOfTheirReport(t *testing.T) {
	t.Parallel()
	each(t, []path{{name: "delivered", flows: atOnce}, {name: "dropped", flows: dropAll}}, func(t *testing.T, via path) {
		p, device, server := startSocket(t, whole, socketIO, "flows: [{id: f, preset: plato, "+via.flows+"}]")
		device.say(platoReport(1)...)
		awaitReceived(p, 1)
		device.say(platoWeights(1)...).say(alive)
		if via.name == "delivered" {
			server.hear(platoResult(1)...)
		}
		server.hear(alive)
		equal(t, "received", p.AwaitSettled("f").Received, 1)
	})
}
