package flow_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

var (
	field  = grpcrig.Field
	varint = grpcrig.Varint
)

// A fieldCase is a condition, with bodies that fit it and bodies that do not.
type fieldCase struct {
	name, match  string
	fits, misses []string
}

// run checks which bodies a flow that drops all takes, and that the others pass unchanged.
func (c fieldCase) run(t *testing.T, up cloud, dial func(address string) sender) {
	t.Helper()
	p := inMemory(t, file(up.url, "flows: [{id: f, match: {"+c.match+"}, strategy: {dropout: 1}}]"))
	send := dial(p.Listen)
	for _, body := range c.fits {
		equal(t, fmt.Sprintf("%s: %.60q", c.name, body), send(body).verdict, wasDropped)
	}
	for _, body := range c.misses {
		o := send(body)
		equal(t, fmt.Sprintf("%s: %.60q", c.name, body), o.verdict, succeeded)
		sameBytes(t, c.name+": the echo", o.body, body)
	}
}

func protoCases() []fieldCase {
	typed := func(kind string) string { return field(2, field(1, field(8, kind))) }
	weights := field(1, strings.Repeat("weights ", 3<<20/8))
	return []fieldCase{
		{"exact", `proto: {"1": train}`,
			[]string{field(1, "train"), field(3, "x") + field(1, "train")},
			[]string{field(1, "trains"), field(1, "trai"), field(1, "Train"), field(1), field(2, "train"), field(2, field(1, "train")),
				""}},
		{"nested prefix", `proto: {"2.1.8": "train*"}`,
			[]string{typed("train"), typed("train.finetune"), typed("train" + strings.Repeat("g", 100_000))},
			[]string{typed("evaluate"), typed("retrain"), field(2, field(8, "train")), field(2, field(1)) + field(8, "train"),
				varint(2, 1)}},
		{"behind every wire type", `proto: {"536870911": x}`,
			[]string{varint(1, math.MaxUint64) + grpcrig.Fixed64(2, 1) + grpcrig.Fixed32(3, 1) + field(4, "y") + field(536870911,
				"x")}, nil},
		{"number", `proto: {"1.1": 42}`,
			[]string{field(1, varint(1, 42)), field(1, grpcrig.Fixed64(1, 42)), field(1, grpcrig.Fixed32(1, 42))},
			[]string{field(1, varint(1, 420)), field(1, varint(2, 42))}},
		{"all 64 bits", `proto: {"1": "18446744073709551615"}`,
			[]string{varint(1, math.MaxUint64)}, []string{varint(1, math.MaxUint64-1)}},
		{"two fields", `proto: {"1": a, "2.1": b}`,
			[]string{field(1, "a") + field(2, field(1, "b")), field(2, field(1, "b")) + field(1, "a")},
			[]string{field(1, "a"), field(2, field(1, "b"))}},
		{"a map's entry", `proto: {"1[a.b+c].3": x}`,
			[]string{field(1, field(1, "k"), field(2, field(3, "y"))) + field(1, field(1, "a.b+c"), field(2, field(3, "x"))),
				field(1, field(2, field(3, "x")), field(1, "a.b+c"))},
			[]string{field(1, field(1, "k"), field(2, field(3, "x"))) + field(1, field(1, "a.b+c"), field(2, field(3, "y"))),
				field(1, field(2, field(3, "x"))), varint(1, 1)}},
		{"a map of numbers", `proto: {"1[7]": 8, "1[0]": 9}`,
			[]string{field(1, varint(2, 9)) + field(1, varint(1, 7), varint(2, 8))}, []string{field(1, varint(1, 7),
				varint(2, 9)) + field(1, varint(2, 8))}},
		{"joined fields", `proto: {"1+2 + 3": a++c}`, []string{field(3, "c") + field(1, "a")}, []string{field(1, "a") + field(2, "c")}},
		{"not protobuf", `proto: {"2.1.8": train}`, nil,
			[]string{typed("train")[:8], "\x12\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
				strings.Repeat("\xff", 20), "\x00\x00", "\x0f", `{"a": 1}`, noise(999)}},
		{"behind megabytes", `proto: {"2.1.8": train}`,
			[]string{weights + typed("train"), field(2, field(1, weights, field(8, "train")))}, []string{weights + typed("evaluate")}},
	}
}

func TestMatchOnAProtobufField(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, over protocol) {
		for _, c := range protoCases() {
			c.run(t, over.serve(t), func(address string) sender { return over.dial(t, address, nil) })
		}
	})
	t.Run("gzip", func(t *testing.T) {
		t.Parallel()
		for _, c := range protoCases() {
			c.run(t, overGRPC.serve(t), func(address string) sender { return callsOf(grpcrig.Dial(t, address, nil).Gzip()) })
		}
	})
}

func TestOnlyTheFirstMessageOfACallIsSearched(t *testing.T) {
	t.Parallel()
	p, _, client := startGRPC(t, `flows: [{id: f, match: {proto: {"2": train}}, strategy: {dropout: 1}}]`)
	client.Start(upload, hello, field(2, "train")).End(codes.OK)
	client.Start(upload, "", field(2, "train")).End(codes.OK)
	client.Start(upload).End(codes.OK)
	client.Open(upload).Say(field(2, "train")).End(codes.Aborted)
	p.Await("f", rig.Counts{Received: 1, Dropped: 1})
}

func TestMatchOnAJSONMember(t *testing.T) {
	t.Parallel()
	weights := `"weights": [` + strings.Repeat("0.12345678901234, ", 60_000) + `1], "blob": "` + strings.Repeat("x", 2<<20) + `"`
	for _, c := range []fieldCase{
		{"nested", "json: {meta.kind: train}",
			[]string{`{"meta":{"kind":"train"}}`, " {\n\"a\": [{\"b\": \"}\\\"\"}], \"meta\" : {\"n\": null, \"kind\" : \"train\"}}",
				`{"meta":{"k\u0069nd":"tr\u0061in"}}`},
			[]string{`{"meta":{"kind":"trains"}}`, `{"kind":"train"}`, `{"meta":"train"}`, `{"x":{"meta":{"kind":"train"}}}`,
				`{"meta":{},"kind":"train"}`, `{"a":"\"meta\":{\"kind\":\"train\"}"}`}},
		{"prefix", `json: {kind: "train*"}`, []string{`{"kind":"train.finetune"}`}, []string{`{"kind":"retrain"}`}},
		{"number and flag", "json: {round: 7, final: true}",
			[]string{`{"round":7,"final":true}`, `{"final":true,"round":"7"}`}, []string{`{"round":70,"final":true}`,
				`{"round":7,"final":false}`, `{"round":7}`}},
		{"not JSON", "json: {kind: train}", nil,
			[]string{"", "kind=train", `{"kind":"trai`, `{"kind"`, `["kind","train"]`, `{"a":` + strings.Repeat("[", 100_000), noise(999)}},
		{"behind megabytes", "json: {meta.kind: train}",
			[]string{"{" + weights + `, "meta": {"kind": "train"}}`}, []string{"{" + weights + `, "meta": {"kind": "evaluate"}}`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(t, overHTTP.serve(t), func(address string) sender {
				send := dialHTTP(t, address, nil)
				return func(body string, _ ...string) outcome { return send(body, "Content-Type", "application/json") }
			})
		})
	}
}

// failedDevices lists the devices of the failed messages of the flow f.
func failedDevices(p *rig.Proxy) string {
	var page struct{ Failed []struct{ Device string } }
	p.Get("/v1/flows/f/failed", &page)
	return fmt.Sprint(page.Failed)
}

func TestKeyAndDeviceComeFromWhereTheFlowSays(t *testing.T) {
	t.Parallel()
	inHeaders := func(key, device string) (string, []string) {
		return "x", []string{"x-message", key, "x-device", device}
	}
	inProto := func(key, device string) (string, []string) {
		return field(1, noise(large)) + field(2, field(1, field(2, key))) + field(3, device), nil
	}
	inJSON := func(key, device string) (string, []string) {
		return fmt.Sprintf(`{"blob": %q, "meta": {"id": %q, "device": %q}}`, strings.Repeat("x", large), key,
			device), []string{"Content-Type", "application/json"}
	}
	for _, test := range []struct {
		name, settings string
		over           protocol
		message        func(key, device string) (body string, headers []string)
	}{
		{"names", "key: X-Message, device: X-Device", overHTTP, inHeaders},
		{"headers", "key: {header: X-Message}, device: {header: X-Device}", overHTTP2, inHeaders},
		{"metadata", "key: X-Message, device: {header: x-device}", overGRPC, inHeaders},
		{"JSON", "key: {json: meta.id}, device: {json: meta.device}", overHTTP, inJSON},
		{"protobuf body", `key: {proto: "2.1.2"}, device: {proto: "3"}`, overHTTP, inProto},
		{"protobuf call", `key: {proto: "2.1.2"}, device: {proto: "3"}`, overGRPC, inProto},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			web, calls := rig.NewUpstream(t), grpcrig.NewServer(t, nil)
			web.Handle(rig.Says(rig.Answer(http.StatusBadRequest, "")))
			calls.Handle(func(*grpcrig.Call) error { return status.Error(codes.InvalidArgument, "") })
			url := web.URL
			if test.over.grpc {
				url = calls.URL
			}
			p := inMemory(t, file(url, uploads("reply: ack, "+test.settings+", "+atOnce)))
			send := test.over.dial(t, p.Listen, nil)
			for _, names := range [][2]string{{"first", "phone"}, {"second", "watch"}, {"first", "phone"}} {
				body, headers := test.message(names[0], names[1])
				equal(t, "outcome", send(body, headers...).verdict, succeeded)
			}
			p.Await("f", rig.Counts{Received: 3, Failed: 3})
			equal(t, "devices", failedDevices(p), "[{phone} {watch} {phone}]")

			var page flow.Failures
			p.Get("/v1/flows/f/failed", &page)
			if f := page.Failed; f[0].ID != f[2].ID || f[0].ID == f[1].ID {
				t.Errorf("the ids are %s, %s and %s; want one for each key", f[0].ID, f[1].ID, f[2].ID)
			}
		})
	}
}
