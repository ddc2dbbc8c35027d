package visit_test

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	oldreflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/sim/load/protos"
	"github.com/simdc/deviceflow/sim/load/visit"
)

func withProto(t *testing.T, plan visit.Plan, name, body string) visit.Plan {
	t.Helper()
	plan.Workload.Descriptors = expect.Must(protos.Compile(t.Context(), []string{"testdata/" + name}, nil))
	if body != "" {
		plan.Workload.Request.Body = []byte(body)
	}
	return plan
}

// aggregator returns a server that reads a whole call, and then accepts it with a next_version of 7.
func aggregator(t *testing.T) *grpcrig.Server {
	server := grpcrig.NewServer(t, nil)
	server.Handle(func(c *grpcrig.Call) error {
		if err := c.Each(func(string) error { return nil }); err != nil {
			return err
		}
		return c.SendMsg(grpcrig.Varint(1, 1) + grpcrig.Varint(2, 7))
	})
	return server
}

func TestJSONBecomesAMessageAndTheAnswerBecomesJSON(t *testing.T) {
	t.Parallel()
	server := aggregator(t)
	plan := withScenario(withProto(t, atOnce(1, server.URL), "fl.proto", ""), `
steps:
  - url: /fl.Aggregator/Submit
    body: '{"device": "d{{.Device}}"}'
    keep: {version: {json: nextVersion}}
  - url: /fl.Aggregator/Submit
    body: '{"model_version": {{.Kept.version}}}'
    check: status == "OK" and json.accepted and json.next_version > 6 and json.nextVersion == kept.version
`)
	want(t, play(t, plan), "ok OK", "ok OK")
	calls := server.Await(2)
	equal(t, slices.Concat(calls[0].Heard(), calls[1].Heard()), []string{grpcrig.Field(1, "d0"), grpcrig.Varint(2, 7)})
}

func TestClientStreams(t *testing.T) {
	t.Parallel()
	device := grpcrig.Field(1, "0")
	weights := func(data string) string { return grpcrig.Field(3, grpcrig.Field(1, data)) }
	large := strings.Repeat("w", 1<<20)
	for _, c := range []struct {
		method, body, payload string
		chunk                 int64
		want                  []string
	}{
		{"Upload", `{"device": "{{.Device}}"} {"model_version": 2}`, "", 0, []string{device, grpcrig.Varint(2, 2)}},
		{"Upload", `[{"device": "0"}, {}]`, "", 0, []string{device, ""}},
		{"Upload", `{"device": "{{.Device}}"}`, "abcde", 3, []string{device + weights("abc"), device + weights("de")}},
		{"Upload", "", strings.Repeat(large, 5) + "!", 0, append(times(5, weights(large)), weights("!"))},
		{"Push", `{"device": "{{.Device}}"}`, "abcd", 2, []string{device, grpcrig.Field(2, "ab"), grpcrig.Field(2, "cd")}},
		{"Submit", `{"device": "0"}`, "abcde", 0, []string{device + weights("abcde")}},
	} {
		server := aggregator(t)
		plan := withProto(t, atOnce(1, server.URL+"/fl.Aggregator/"+c.method), "fl.proto", c.body)
		if c.payload != "" {
			plan.Workload.Request.Payload, plan.Workload.Request.Chunk = []byte(c.payload), c.chunk
		}
		want(t, play(t, plan), "ok OK")
		if got := server.Await(1)[0].Heard(); !slices.Equal(got, c.want) {
			t.Errorf("for %s %s the server heard %.40q", c.method, c.body, got)
		}
	}
}

func TestAWrongCallIsRefusedBeforeAnythingIsSent(t *testing.T) {
	t.Parallel()
	server := aggregator(t)
	submit := atOnce(1, server.URL+"/fl.Aggregator/Submit")
	for body, cause := range map[string]string{
		`{"devise": "{{.Device}}"}`:     `unknown field "devise"`,
		`{"weights": {"data": "a b!"}}`: "JSON has bytes in base64",
		`{} {}`:                         "has 2 messages, and the method takes one",
		`hello`:                         "is neither a JSON object nor an encoded message",
	} {
		refused(t, withProto(t, submit, "fl.proto", body), cause)
	}
	refused(t, withProto(t, atOnce(1, server.URL+"/fl.Aggregator/Sumbit"), "fl.proto", "{}"), "did you mean fl.Aggregator/Submit?")

	plan := withProto(t, submit, "fl.proto", `{"model_version": {{.Data.version}}}`)
	plan.Workload.Table = file("devices.csv", "version\n1\n2\n2.5\n")
	refused(t, plan, "devices.csv:4: body: is not the JSON of fl.Update")

	for step, cause := range map[string]string{
		`check: json.acepted`:              `fl.Receipt has no field "acepted"`,
		`check: status == 0`:               "mismatched types",
		`keep: {v: {json: version}}`:       `fl.Receipt has no field "version"`,
		`body: '{"versio": {{.Kept.v}} }'`: `unknown field "versio"`,
	} {
		steps := "steps:\n- {url: /Submit, keep: {v: {json: accepted}}, body: '{}'}\n- url: /Submit\n  " + step
		refused(t, withScenario(withProto(t, atOnce(1, server.URL+"/fl.Aggregator"), "fl.proto", ""), steps), cause)
	}
	if calls := server.Calls(); len(calls) > 0 {
		t.Errorf("the server got %d calls", len(calls))
	}
}

func TestTypesComeFromEitherVersionOfReflection(t *testing.T) {
	t.Parallel()
	start := func(register func(*grpc.Server)) visit.Plan {
		server, listener := grpc.NewServer(), expect.Must(net.Listen("tcp", "127.0.0.1:0"))
		statuses := health.NewServer()
		statuses.SetServingStatus("s0", healthpb.HealthCheckResponse_SERVING)
		healthpb.RegisterHealthServer(server, statuses)
		register(server)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return withScenario(atOnce(2, "grpc://"+listener.Addr().String()),
			`steps: [{url: /grpc.health.v1.Health/Check, body: '{"service": "s{{.Seq}}"}', check: json.status == "SERVING"}]`)
	}
	onlyOld := func(s *grpc.Server) {
		oldreflectionpb.RegisterServerReflectionServer(s, reflection.NewServer(reflection.ServerOptions{Services: s}))
	}
	want(t, play(t, start(func(s *grpc.Server) { reflection.RegisterV1(s) })), "ok OK", "failed NOT_FOUND unknown service")
	want(t, play(t, start(onlyOld)), "ok OK", "failed NOT_FOUND unknown service")
	refused(t, start(func(*grpc.Server) {}), "the server does not offer reflection; give its .proto file with --proto")
}

func TestDevicesShareAConnectionInGRPCUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	for own, wanted := range map[bool][]string{false: {"012012"}, true: {"00", "11", "22"}} {
		var log connectionLog
		server := grpcrig.NewServer(t, nil)
		server.Handle(func(c *grpcrig.Call) error {
			from, _ := peer.FromContext(c.Context())
			log.add(from.Addr.String(), c.Get("device"))
			return grpcrig.Echo(c)
		})
		plan := inTurn(6, server.URL+"/a.B/C")
		plan.Devices, plan.Workload.OwnConnections, plan.Workload.Request.Headers = 3, own, []string{"Device: {{.Device}}"}
		want(t, play(t, plan), times(6, "ok OK")...)
		equal(t, log.lines(), wanted)
	}
}

func TestEachDevicePutsItsOwnKeyIntoEtcd(t *testing.T) {
	t.Parallel()
	address, peers := "127.0.0.1:"+program.FreePort(t), "http://127.0.0.1:"+program.FreePort(t)
	program.Start(t, exec.Command(program.Need(t, "etcd"), "--data-dir", t.TempDir(), "--unsafe-no-fsync",
		"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers))
	etcd := withProto(t, atOnce(1, "grpc://"+address+"/etcdserverpb.KV"), "etcd.proto", "")
	countIs := func(n int) visit.Plan {
		return withScenario(etcd, fmt.Sprintf(`
steps:
  - url: /Range
    body: '{"key": "{{base64 "fleet/"}}", "range_end": "{{base64 "fleet0"}}"}'
    check: json.count == %d
retry: {attempts: 600, backoff: 100ms, factor: 1}`, n))
	}
	if results := play(t, countIs(0)); results[len(results)-1].Outcome != visit.OK {
		t.Fatalf("etcd has not started: %+v", results[len(results)-1])
	}

	const devices = 200
	table := "device,secret\n"
	for i := range devices {
		table += fmt.Sprintf("phone-%d,s%d\n", i, i*i)
	}
	plan := withScenario(etcd, `
steps:
  - url: /Put
    body: '{"key": "{{printf "fleet/%s" .Device | base64}}", "value": "{{base64 .Data.secret}}"}'
    keep: {revision: {json: header.revision}}
  - url: /Range
    body: '{"key": "{{printf "fleet/%s" .Device | base64}}"}'
    check: json.kvs[0].mod_revision == kept.revision and fromBase64(json.kvs[0].value) == data.secret`)
	plan.Messages, plan.Workload.Table, plan.Workload.OwnConnections = 0, file("devices.csv", table), true
	want(t, play(t, plan), times(2*devices, "ok OK")...)
	want(t, play(t, countIs(devices)), "ok OK")
	want(t, play(t, withScenario(etcd, `steps: [{url: /Put, body: "{}"}]`)), "failed INVALID_ARGUMENT etcdserver: key is not provided")
}
