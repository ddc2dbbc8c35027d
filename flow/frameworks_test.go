package flow_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// The messages in this file have the form that the real programs send. docs/frameworks.md gives their versions.

const dropAll = "strategy: {dropout: 1}"

// presetFlow returns a file's flows: one, f, which has this preset and these settings.
func presetFlow(preset, settings string) string {
	return "flows: [{id: f, preset: " + preset + ", " + settings + "}]\n"
}

// deviceJournal returns a file's setting for a journal, and a function that stops the proxy and lists
// the devices of that journal's messages.
func deviceJournal(t *testing.T) (setting string, devices func(*rig.Proxy) string) {
	path := filepath.Join(t.TempDir(), "journal.jsonl")
	return fmt.Sprintf("journal: {file: %q, devices: true}\n", path), func(p *rig.Proxy) string {
		t.Helper()
		p.Stop()
		var names []string
		if _, err := journal.Read(path, func(e *journal.Entry) { names = append(names, e.Device) }); err != nil {
			t.Fatal(err)
		}
		slices.Sort(names)
		return strings.Join(names, " ")
	}
}

func TestNVFLAREPresetDropsResultsWithASuccessInJSON(t *testing.T) {
	t.Parallel()
	setting, devices := deviceJournal(t)
	p, up := start(t, setting+presetFlow("nvflare", dropAll))
	request := func(path, device, body string) string {
		return rig.Request("POST "+path+"?job_id=j&task_id=t", body,
			"Content-Type: application/json", "X-Flare-Device-ID: "+device)
	}
	for _, path := range []string{"/job", "/selection", "/task"} {
		p.Say(request(path, "sim#0", path)).Answer(http.StatusOK)
	}

	// A result names no device, and all have the same task, so two may be equal.
	const result = `{"status": "OK", "task_name": "train", "result": {"kind": "WEIGHT_DIFF"},
		"cookie": {"model_version": 1, "device_selection_id": 1}}`
	for _, device := range []string{"sim#0", "sim#1"} {
		answer := p.Say(request("/result", device, result)).Answer(http.StatusOK)
		var parsed struct{ Status string }
		equal(t, "error in the answer's JSON", json.Unmarshal([]byte(answer.Body), &parsed), nil)
		equal(t, "status", parsed.Status, "OK")
		equal(t, "content type", answer.Header.Get("Content-Type"), "application/json")
	}
	p.Await("f", rig.Counts{Received: 2, Dropped: 2})
	up.Want("/job", "/selection", "/task")
	equal(t, "devices", devices(p), "sim#0 sim#1")
}

func TestFedScalePresetDropsUploadsWithADummyEvent(t *testing.T) {
	t.Parallel()
	const (
		ping       = "/fedscale.JobService/CLIENT_PING"
		completion = "/fedscale.JobService/CLIENT_EXECUTE_COMPLETION"
	)
	completed := func(client, event, data string) string {
		return field(1, client) + field(2, "1") + field(3, event) + varint(4, 1) + field(7, data)
	}
	setting, devices := deviceJournal(t)
	p, up, executor := startGRPC(t, setting+presetFlow("fedscale", dropAll))

	pinged, trained, tested := field(1, "1"), completed("3", "client_train", ""), completed("1", "model_test", "loss")
	executor.Call(ping, pinged, codes.OK)
	executor.Call(completion, trained, codes.OK)
	executor.Call(completion, tested, codes.OK)
	for _, client := range []string{"3", "4"} {
		answer := executor.Call(completion, completed(client, "upload_model", noise(large)), codes.OK)
		sameBytes(t, "the answer", answer.Body(), field(1, "dummy_event"))
	}
	p.Await("f", rig.Counts{Received: 2, Dropped: 2})
	up.Want(pinged, trained, tested)
	equal(t, "devices", devices(p), "3 4")
}

func TestFederatedScopePresetReadsItsMapInEitherOrder(t *testing.T) {
	t.Parallel()
	const send = "/gRPCComServeFunc/sendMessage"
	message := func(order []string, kind string, sender uint64) (encoded string) {
		values := map[string]string{
			"msg_type":  field(1, field(3, kind)),
			"sender":    field(1, varint(2, sender)),
			"receiver":  field(2, field(1, field(1, varint(2, 0)))),
			"state":     field(1, varint(2, 7)),
			"timestamp": field(1, grpcrig.Fixed32(1, math.Float32bits(0))),
			"content":   field(1, field(3, "model_para")), // only msg_type may count
		}
		for _, key := range order {
			encoded += field(1, field(1, key), field(2, values[key]))
		}
		return encoded
	}
	for library, order := range map[string][]string{
		"upb":    {"msg_type", "state", "timestamp", "content", "receiver", "sender"},
		"python": {"sender", "receiver", "state", "msg_type", "content", "timestamp"},
	} {
		t.Run(library, func(t *testing.T) {
			t.Parallel()
			setting, devices := deviceJournal(t)
			p, up, client := startGRPC(t, setting+presetFlow("federatedscope", dropAll))
			joined, measured := message(order, "join_in", 1), message(order, "metrics", 1)
			client.Call(send, joined, codes.OK)
			client.Call(send, measured, codes.OK)

			answer := client.Call(send, message(order, "model_para", 1), codes.OK)
			sameBytes(t, "the answer", answer.Body(), field(1, "ACK"))
			answer = client.Gzip().Call(send, message(order, "model_para", 2), codes.OK)
			sameBytes(t, "the answer to a compressed call", answer.Body(), field(1, "ACK"))
			p.Await("f", rig.Counts{Received: 2, Dropped: 2})
			up.Want(joined, measured)
			equal(t, "devices", devices(p), "1 2")
		})
	}
}

const openFLResults = "/openfl.aggregator.Aggregator/SendLocalTaskResults"

// openFLChunks returns a task's result as a stream of chunks. The first ends in the middle of the weights.
func openFLChunks(collaborator string, round uint64, task, weights string) []string {
	result := field(1, field(1, collaborator), field(2, "aggregator"), field(3, "federation"))
	if round > 0 {
		result += varint(2, round)
	}
	result += field(3, task) + varint(4, 100) + field(5, weights)
	chunk := func(data string) string { return varint(1, uint64(len(data))) + field(2, data) }
	cut := len(result) - len(weights)/2
	return []string{chunk(result[:cut]), chunk(result[cut:])}
}

// sendOpenFLDropped sends a training result that must be dropped, with an answer addressed to its sender.
func sendOpenFLDropped(t *testing.T, client grpcrig.Client, collaborator string, round uint64, weights string) {
	t.Helper()
	chunks := openFLChunks(collaborator, round, "train", weights)
	answer := client.Start(openFLResults, chunks...).End(codes.OK)
	equal(t, "dropped", answer.Dropped(), true)

	// A protobuf parser merges the occurrences of a message field.
	header := ""
	for rest := []byte(answer.Body()); len(rest) > 0; {
		_, _, size := protowire.ConsumeField(rest)
		if size < 0 {
			t.Fatalf("the answer is not protobuf: %q", answer.Body())
		}
		header += grpcrig.Find(string(rest[:size]), 1)
		rest = rest[size:]
	}
	equal(t, "the answer's sender", grpcrig.Find(header, 1), "aggregator")
	equal(t, "the answer's receiver", grpcrig.Find(header, 2), collaborator)
	equal(t, "the answer's federation", grpcrig.Find(header, 3), "federation")
	equal(t, "the answer's certificate name", grpcrig.Find(header, 4), "")
}

func TestOpenFLPresetAddressesEachDropToItsCollaborator(t *testing.T) {
	t.Parallel()
	setting, devices := deviceJournal(t)
	p, up, client := startGRPC(t, setting+presetFlow("openfl", dropAll))
	validated := openFLChunks("col1", 0, "aggregated_model_validation", "accuracy")
	client.Start(openFLResults, validated...).End(codes.OK)
	for _, collaborator := range []string{"col1", "col2", "col3"} {
		sendOpenFLDropped(t, client, collaborator, 0, noise(1000))
	}
	p.Await("f", rig.Counts{Received: 3, Dropped: 3})
	up.Want(strings.Join(validated, "+"))
	equal(t, "devices", devices(p), "col1 col2 col3")
}

func TestOpenFLPresetCountsARetrainedResultOnce(t *testing.T) {
	t.Parallel()
	preset, err := flow.LoadPreset("openfl")
	if err != nil || preset.GRPC.ResendPause <= 0 {
		t.Fatalf("the preset has no resend_pause (error: %v)", err)
	}
	const pause = 50 * time.Millisecond
	p, up, client := startGRPC(t, presetFlow("openfl", fmt.Sprint(dropAll, ", resend_pause: ", pause)))
	for round := range uint64(3) {
		sendOpenFLDropped(t, client, "col1", round, noise(1000))
		for retraining := 1; retraining <= 2; retraining++ {
			began := time.Now()
			sendOpenFLDropped(t, client, "col1", round, noise(1000+retraining))
			if took := time.Since(began); took < pause {
				t.Errorf("a resend was answered after %v, before the pause of %v had ended", took, pause)
			}
		}
		p.Await("f", rig.Counts{Received: round + 1, Dropped: round + 1})
	}
	up.Want()
}

// These clients join, or report on other work, at the path that later carries their results.
func TestPresetsDoNotWarnOfTheCallsThatComeBeforeTheFirstResult(t *testing.T) {
	t.Parallel()
	const (
		fedScale       = "/fedscale.JobService/CLIENT_EXECUTE_COMPLETION"
		federatedScope = "/gRPCComServeFunc/sendMessage"
	)
	for _, test := range []struct {
		name, preset, method string
		warns                bool
	}{
		{"fedscale", "fedscale", fedScale, false},
		{"federatedscope", "federatedscope", federatedScope, false},
		{"openfl", "openfl", openFLResults, false},
		{"the wrong preset", "openfl", fedScale, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			p, _, client := startGRPC(t, presetFlow(test.preset, dropAll))
			client.Call(test.method, field(1, "no result"), codes.OK)
			p.Stop() // the proxy looks for such calls once more as it stops
			equal(t, "warned", strings.Contains(p.Log.String(), "has taken nothing"), test.warns)
		})
	}
}
