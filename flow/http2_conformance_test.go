package flow_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/interop"
	testgrpc "google.golang.org/grpc/interop/grpc_testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// To install h2spec, run `go install tool` in testdata/h2spec.
func TestH2spec(t *testing.T) {
	t.Parallel()
	h2spec := program.Need(t, "h2spec")
	files := certs.New(t)
	for name, test := range map[string]struct {
		settings string
		flags    []string
		// excused is the one case that may fail.
		excused string
	}{
		// The port serves HTTP/1.1 too, so without TLS, what is no preface is a malformed request of that version, and gets 400.
		"cleartext": {excused: "Sends invalid connection preface"},
		"TLS":       {settings: fmt.Sprintf("tls: {%s}", certAndKey(files)), flags: []string{"--tls", "--insecure"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := rig.NewUpstream(t)
			up.Handle(rig.Says(rig.Answer(http.StatusOK, "an answer of more than a few bytes")))
			host, port, _ := net.SplitHostPort(inMemory(t, file(up.URL, test.settings)).Listen)
			flags := append([]string{"--strict", "--host", host, "--port", port}, test.flags...)
			out, _ := exec.CommandContext(t.Context(), h2spec, flags...).CombinedOutput() // its summary says more than its status
			_, failures, _ := strings.Cut(string(out), "Failures:")
			summary := "146 passed, 0 skipped, 0 failed"
			if test.excused != "" && strings.Contains(failures, test.excused) {
				summary = "145 passed, 0 skipped, 1 failed"
			}
			if !strings.Contains(string(out), summary) {
				t.Error(cmp.Or(failures, string(out)))
			}
		})
	}
}

// These are the cases that need no cloud account. Package interop ends the process when one fails, and says why.
var interopCases = []func(context.Context, testgrpc.TestServiceClient, ...grpc.CallOption){
	interop.DoEmptyUnaryCall, interop.DoLargeUnaryCall, interop.DoClientStreaming, interop.DoServerStreaming, interop.DoPingPong,
	interop.DoEmptyStream, interop.DoCustomMetadata, interop.DoStatusCodeAndMessage, interop.DoSpecialStatusMessage,
	interop.DoTimeoutOnSleepingServer, interop.DoCancelAfterBegin, interop.DoCancelAfterFirstResponse,
}

func TestGRPCsInteropCases(t *testing.T) {
	t.Parallel()
	const everyCall = "flows: [{id: f, match: {path: /grpc.testing.*}, strategy: {%s}}]"
	each(t, []path{
		{name: "pass"},
		{name: "hold", flows: fmt.Sprintf(everyCall, "batches: [1]")},
		{name: "hold for a while", flows: fmt.Sprintf(everyCall, "delay: 20ms")},
	}, func(t *testing.T, via path) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		testgrpc.RegisterTestServiceServer(server, interop.NewTestServer())
		go func() { _ = server.Serve(l) }() // it ends with Stop
		t.Cleanup(server.Stop)

		p := inMemory(t, file("grpc://"+l.Addr().String(), via.flows))
		cleartext := grpc.WithTransportCredentials(insecure.NewCredentials())
		conn, err := grpc.NewClient("passthrough:///"+p.Listen, cleartext, grpc.WithNoProxy())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		for _, run := range interopCases {
			run(t.Context(), testgrpc.NewTestServiceClient(conn))
		}
		interop.DoUnimplementedService(t.Context(), testgrpc.NewUnimplementedServiceClient(conn))
		interop.DoUnimplementedMethod(t.Context(), conn)

		if via.flows != "" {
			// Two of the 16 calls are given up so early that they may never be held.
			counts := p.AwaitSettled("f").Counts
			equal(t, "calls were held", counts.Delivered >= 14, true)
			equal(t, "failed", counts.Failed, 0)
		}
	})
}
