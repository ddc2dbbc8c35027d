//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"
)

const ghzVersion = "v0.93.0"

var ghz = &tool{"ghz", "--version", func(ctx context.Context, l *lab) (string, error) {
	path, err := l.goInstall(ctx, "ghz", "-ldflags=-X main.version="+ghzVersion, "github.com/bojand/ghz/cmd/ghz@"+ghzVersion)
	if err != nil {
		return "", fmt.Errorf("ghz cannot be built, so %w: %w", errSkipped, err)
	}
	return path, nil
}}

func init() {
	register(
		scenario{name: "load/visits", needs: []*tool{deviceflow, k6}, run: raceVisits},
		scenario{name: "load/grpc", needs: []*tool{deviceflow, k6, ghz}, run: raceCalls},
	)
}

const (
	flatOut = "--rate max --over 1h --connections $N"
	k6Args  = "run --no-usage-report --quiet --address 127.0.0.1:0 --vus $N --duration 1h k6.js"
	ghzArgs = "--insecure --proto fl.proto --call fl.Aggregator.Submit -D ghz.json -c $N -z 1h $URL"
)

var visitFiles = map[string]string{
	"visit.yaml": `steps:
  - {url: "$URL/v1/model", keep: {version: {json: version}}}
  - {url: "$URL/v1/update", body: '{"device": "{{.Device}}", "version": {{.Kept.version}}}'}
`,
	"k6.js": `import http from "k6/http";
export default function () {
  const version = http.get("$URL/v1/model").json("version");
  http.post("$URL/v1/update", JSON.stringify({device: String(__ITER), version}), {headers: {"Content-Type": "application/json"}});
}
`,
}

func raceVisits(ctx context.Context, l *lab, _ scenario) error {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return err
	}
	var visits atomic.Uint64
	server := &fasthttp.Server{Logger: log.New(io.Discard, "", 0), Handler: func(c *fasthttp.RequestCtx) {
		if c.IsGet() {
			c.SetBodyString(`{"model": "mobilenet", "version": 4217}`)
		} else if gjson.GetBytes(c.PostBody(), "version").Int() == 4217 {
			visits.Add(1)
		}
	}}
	go func() { _ = server.Serve(listener) }() // a service that has failed shows in the counts
	defer func() { _ = server.Shutdown() }()

	l.report.heading("Visits of two steps")
	l.report.paragraph("Each sender has one core, and %d visits under way. A visit gets a model's version as JSON, and posts it back. "+
		"A Go service on the other core counts the posts that have it. Figures are medians of %d × %d s, taken in turns.",
		connections, l.repeats, l.seconds)
	return senderRace{
		what: "`load --scenario`", unit: "Visits", url: "http://" + listener.Addr().String(), files: visitFiles,
		count: func() (uint64, error) { return visits.Load(), nil },
		senders: []sender{
			{label: "DeviceFlow", tool: deviceflow, args: "load --scenario visit.yaml " + flatOut},
			{label: "k6", tool: k6, least: 5, args: k6Args},
		},
	}.run(ctx, l)
}

var callFiles = map[string]string{
	"fl.proto": `syntax = "proto3";
package fl;
service Aggregator { rpc Submit(Update) returns (Receipt); }
message Update { string device = 1; int64 sequence = 2; repeated float weights = 3; }
message Receipt {}
`,
	"update.json": `{"device": "d{{.Device}}", "sequence": {{.Seq}}, "weights": [0.12, -0.5, 0.33, 0.9]}`,
	"ghz.json":    `{"device": "d{{.WorkerID}}", "sequence": {{.RequestNumber}}, "weights": [0.12, -0.5, 0.33, 0.9]}`,
	"k6.js": `import grpc from "k6/net/grpc";
const client = new grpc.Client();
client.load(["."], "fl.proto");
export default function () {
  if (__ITER === 0) client.connect("$URL", {plaintext: true});
  client.invoke("fl.Aggregator/Submit", {device: "d" + __VU, sequence: __ITER, weights: [0.12, -0.5, 0.33, 0.9]});
}
`,
}

func raceCalls(ctx context.Context, l *lab, _ scenario) error {
	s := &grpcSink{lenient: true, message: make([]byte, 5)} // The answer is an empty message, after its prefix.
	if err := s.start(); err != nil {
		return err
	}
	defer s.Close()

	l.report.heading("gRPC calls from a template")
	l.report.paragraph("Each sender has one core, and %d calls under way, each with a message of its own that it encodes from JSON. "+
		"k6 has a connection for each, and the others share one unless the row says otherwise. "+
		"A Go service on the other core counts the calls. Figures are medians of %d × %d s, taken in turns.",
		connections, l.repeats, l.seconds)
	const ours = "load grpc://$URL/fl.Aggregator/Submit --proto fl.proto --body update.json " + flatOut
	return senderRace{
		what: "`load --proto`", unit: "Calls", url: s.Addr().String(), files: callFiles,
		count: func() (uint64, error) { return uint64(s.answered.Load()), nil },
		senders: []sender{
			{label: "DeviceFlow", tool: deviceflow, args: ours},
			{label: "DeviceFlow, a connection for each device", tool: deviceflow, args: ours + " --devices $N --own-connections"},
			{label: "k6", tool: k6, least: 3, args: k6Args},
			{label: "ghz", tool: ghz, least: 3, args: ghzArgs},
		},
	}.run(ctx, l)
}
