package flow_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// startGRPC returns a gRPC server, a proxy before it that has the rest of its file from text, and a client.
func startGRPC(t *testing.T, text string) (*rig.Proxy, *grpcrig.Server, grpcrig.Client) {
	t.Helper()
	up := grpcrig.NewServer(t, nil)
	p := inMemory(t, file(up.URL, text))
	return p, up, grpcrig.Dial(t, p.Listen, nil)
}

// hello is the first message of many calls.
var hello = grpcrig.Field(1, "hello")

var (
	// unread are the paths that relay a call without a look at its messages.
	unread = uploadPaths[:2:2]
	// relayingCalls adds those that read the first message, if it is hello, and must put it back.
	relayingCalls = append(unread,
		path{name: "pass by a field", flows: `flows: [{id: f, match: {proto: {"1": goodbye}}, ` + atOnce + "}]"},
		path{name: "hold by a field", flows: `flows: [{id: f, match: {proto: {"1": hello}}, ` + atOnce + "}]"},
	)
)

// wantDelivered checks the counts after n calls that the upstream has ended.
func wantDelivered(p *rig.Proxy, via path, n uint64) {
	switch {
	case strings.HasPrefix(via.name, "hold"):
		p.Await("f", rig.Counts{Received: n, Delivered: n})
	case via.flows != "":
		p.Await("f", rig.Counts{})
	}
}

func TestEveryKindOfCall(t *testing.T) {
	t.Parallel()
	each(t, relayingCalls, func(t *testing.T, via path) {
		p, up, client := startGRPC(t, via.flows)
		equal(t, "unary", client.Call(upload, hello, codes.OK).Body(), hello)
		equal(t, "unary, compressed", client.Gzip().Call(upload, hello, codes.OK).Body(), hello)

		// Both sides stream, and each waits for the other.
		both := client.Open(upload)
		for _, message := range []string{hello, "", noise(large), "last"} {
			both.Say(message).Hear(message)
		}
		equal(t, "after the last", len(both.Finish(codes.OK).Messages), 0)

		// The client streams.
		up.Handle(func(c *grpcrig.Call) error {
			if err := c.Each(func(string) error { return nil }); err != nil {
				return err
			}
			return c.SendMsg(strings.Join(c.Heard(), ","))
		})
		parts := append([]string{hello}, rig.Numbered("part", 200)...)
		equal(t, "client stream", client.Start(upload, parts...).End(codes.OK).Body(), strings.Join(parts, ","))

		// The server streams, and goes on only when the client has heard it.
		answers := make(chan string, 1)
		up.Handle(func(c *grpcrig.Call) error {
			for {
				select {
				case answer, more := <-answers:
					if !more {
						return nil
					}
					_ = c.SendMsg(answer) // the client checks it
				case <-c.Context().Done():
					return nil
				}
			}
		})
		download := client.Start(upload, hello)
		for _, answer := range []string{"first", noise(large), ""} {
			answers <- answer
			download.Hear(answer)
		}
		close(answers)
		download.End(codes.OK)
		wantDelivered(p, via, 5)
	})
}

// The server's side of each of these looks the same to a client with and without the proxy.
func TestCallsEndAsTheServerEndedThem(t *testing.T) {
	t.Parallel()
	header := metadata.Pairs("x-round", "7", "x-round", "8", "x-proof-bin", "\x00\xff\r\n")
	trailer := metadata.Pairs("x-took", "3s", "x-sum-bin", noise(32), "x-sum-bin", "", "x-round", "9")
	detailed, err := status.New(codes.FailedPrecondition, "100% wrong:\n«модель»").WithDetails(wrapperspb.Bytes([]byte(noise(100))))
	if err != nil {
		t.Fatal(err)
	}
	type ending struct {
		header, trailer metadata.MD
		messages        []string
		status          *status.Status
	}
	endings := map[string]ending{
		"plain":                   {messages: []string{"a"}},
		"with metadata":           {header, trailer, []string{"a", "b"}, nil},
		"no message":              {header, trailer, nil, nil},
		"error after messages":    {header, trailer, []string{"a"}, detailed},
		"error after the header":  {header, trailer, nil, detailed},
		"trailers only":           {nil, trailer, nil, detailed},
		"trailers only, and OK":   {nil, trailer, nil, nil},
		"trailers of 20 KB":       {nil, metadata.Pairs("x-trace", strings.Repeat("x", 20_000)), []string{"a"}, nil},
		"a code that gRPC lacks":  {status: status.New(99, "new")},
		"a message with % signs ": {status: status.New(codes.Internal, "%41 %zz %")},
	}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		endings[code.String()] = ending{status: status.New(code, "the server's own")}
	}

	each(t, unread, func(t *testing.T, via path) {
		p, up, client := startGRPC(t, via.flows)
		direct := grpcrig.Dial(t, up.Address, nil)
		for name, e := range endings {
			up.Handle(func(c *grpcrig.Call) error {
				if e.header != nil {
					_ = c.SendHeader(e.header) // the client checks all that is sent
				}
				for _, message := range e.messages {
					_ = c.SendMsg(message)
				}
				c.SetTrailer(e.trailer)
				return e.status.Err()
			})
			got, want := client.Start(upload, hello).Wait(), direct.Start(upload, hello).Wait()
			if !proto.Equal(got.Status.Proto(), want.Status.Proto()) || got.Status.Code() != e.status.Code() {
				t.Errorf("%s: got the status %v, want %v", name, got.Status.Proto(), want.Status.Proto())
			}
			equal(t, name+": messages", got.Body(), want.Body())
			sameBytes(t, name+": header", fmt.Sprint(got.Header), fmt.Sprint(want.Header))
			sameBytes(t, name+": trailer", fmt.Sprint(got.Trailer), fmt.Sprint(want.Trailer))
		}
		wantDelivered(p, via, uint64(len(endings)))
	})
}

func TestMetadataArrivesAsSent(t *testing.T) {
	t.Parallel()
	pairs := []string{"authorization", "Bearer a.b", "x-tag", "one", "x-tag", "two, three", "x-empty", "", "x-key-bin", noise(65),
		"x-key-bin", "\x00"}
	each(t, uploadPaths, func(t *testing.T, via path) {
		p, up, client := startGRPC(t, via.flows)
		grpcrig.Dial(t, up.Address, nil).With(pairs...).Call(upload, hello, codes.OK)
		client.With(pairs...).Call(upload, hello, codes.OK)
		calls := up.Await(2)
		direct, proxied := calls[0], calls[1]
		equal(t, "method", proxied.Method, upload)
		equal(t, "authority", proxied.Get(":authority"), p.Listen)
		equal(t, "it has an id", proxied.ID() != "", via.flows != "")
		equal(t, "time-out", proxied.Timeout, 0)

		got, want := proxied.Metadata.Copy(), direct.Metadata.Copy()
		for _, key := range []string{":authority", "x-deviceflow-id", "content-length"} {
			delete(got, key)
			delete(want, key)
		}
		equal(t, "metadata", fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
	})
}

func TestDeviceCannotChooseTheIDOfACall(t *testing.T) {
	t.Parallel()
	each(t, uploadPaths[1:], func(t *testing.T, via path) {
		_, up, client := startGRPC(t, via.flows)
		client.With("x-deviceflow-id", "chosen").Call(upload, hello, codes.OK)
		if id := up.Await(1)[0].ID(); id == "" || strings.Contains(id, "chosen") {
			t.Errorf("the server got the id %q, want only the proxy's", id)
		}
	})
}

func TestServerEndsAStreamFirst(t *testing.T) {
	t.Parallel()
	each(t, relayingCalls, func(t *testing.T, via path) {
		p, up, client := startGRPC(t, via.flows)
		for _, code := range []codes.Code{codes.OK, codes.DeadlineExceeded} {
			up.Handle(func(c *grpcrig.Call) error {
				message, _ := c.Recv()
				_ = c.SendMsg(message) // the client checks it
				return status.Error(code, "enough")
			})
			client.Open(upload).Say(hello).Hear(hello).End(code) // the client's side is open, and idle
		}

		up.Handle(func(*grpcrig.Call) error { return status.Error(codes.PermissionDenied, "unread") })
		client.Open(upload).Say(hello).End(codes.PermissionDenied)
		client.Open(upload).Say(hello, noise(4<<20)).End(codes.PermissionDenied) // it is still sending
		wantDelivered(p, via, 4)
	})
}

func TestServerSpeaksFirst(t *testing.T) {
	t.Parallel()
	otherTask := path{name: "pass by a task", flows: "flows: [{id: f, match: {task_id: 7}, " + atOnce + "}]"}
	each(t, append(unread, otherTask), func(t *testing.T, via path) {
		p, up, client := startGRPC(t, via.flows)
		up.Handle(func(c *grpcrig.Call) error {
			_ = c.SendMsg("who is there?") // the client checks it
			return grpcrig.Echo(c)
		})
		client.Open(upload).Hear("who is there?").Say("a device").Hear("a device").Finish(codes.OK)

		up.Handle(func(c *grpcrig.Call) error {
			_ = c.SendHeader(metadata.Pairs("x-session", "7"))
			return grpcrig.Echo(c)
		})
		stream := client.Open(upload)
		header, err := stream.Header()
		equal(t, "a header with no message yet", fmt.Sprint(header.Get("x-session"), err), "[7] <nil>")
		stream.Finish(codes.OK)
		wantDelivered(p, via, 2)
	})
}

func TestCancellingACallReachesTheServer(t *testing.T) {
	t.Parallel()
	each(t, relayingCalls, func(t *testing.T, via path) {
		_, up, client := startGRPC(t, via.flows)
		endings := make(chan error, 1)
		up.Handle(func(c *grpcrig.Call) error {
			endings <- grpcrig.Echo(c)
			<-c.Context().Done()
			return nil
		})
		client.Open(upload).Say(hello).Hear(hello).Cancel()
		equal(t, "what the server reads, which must not look like the end", status.Code(<-endings), codes.Canceled)

		finished := client.Start(upload, hello).Hear(hello)
		equal(t, "the end of the client's side", <-endings, nil)
		finished.Cancel()
		rig.Until(t, "the server's call is cancelled", func() bool { return up.Calls()[1].Context().Err() != nil })
	})
}

func TestDeadlineReachesTheServer(t *testing.T) {
	t.Parallel()
	const timeout = time.Hour
	for name, test := range map[string]struct {
		flows string
		held  time.Duration
	}{
		"whole when passed":     {},
		"less by the time held": {uploads("round: {messages: 1}, strategy: {points: [{at: 300ms, send: 1}]}"), 290 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, up, client := startGRPC(t, test.flows)
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			client.In(ctx).Call(upload, hello, codes.OK)
			// A time-out this long is written in whole milliseconds, and may be rounded either way.
			const rounding = 2 * time.Millisecond
			if spent, took := timeout-up.Calls()[0].Timeout, time.Since(began); spent < test.held-rounding || spent > took+rounding {
				t.Errorf("the server's time-out is %v short, want between %v and %v", spent, test.held, took)
			}
		})
	}
}

// When a deadline passes, the server resets the stream. That may reach the client before its own timer does.
func TestPassedDeadlineIsNotUnavailable(t *testing.T) {
	t.Parallel()
	each(t, unread, func(t *testing.T, via path) {
		_, up, client := startGRPC(t, via.flows)
		up.Handle(func(*grpcrig.Call) error {
			<-t.Context().Done()
			return nil
		})
		client.In(lateTimer{t.Context(), time.Now().Add(100 * time.Millisecond)}).Call(upload, hello, codes.DeadlineExceeded)
	})
}

// A lateTimer is a context that tells of a deadline, and is not ended by it.
type lateTimer struct {
	context.Context
	deadline time.Time
}

func (l lateTimer) Deadline() (time.Time, bool) { return l.deadline, true }

func TestNoCallIsLostToTheServersConnectionRules(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]grpc.ServerOption{
		"few streams":       grpc.MaxConcurrentStreams(2),
		"short connections": grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 10 * time.Millisecond}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const devices, calls = 10, 20
			p := inMemory(t, file(grpcrig.NewServer(t, nil, rule).URL, uploads(atOnce)))
			send := dialGRPC(t, p.Listen, nil)
			var running sync.WaitGroup
			for range devices {
				running.Go(func() {
					for range calls {
						equal(t, "outcome", send(hello), outcome{succeeded, hello})
					}
				})
			}
			running.Wait()
			equal(t, "counts", p.AwaitSettled("f").Counts, rig.Counts{Received: devices * calls, Delivered: devices * calls})
		})
	}
}

func TestNoServerIsUnavailable(t *testing.T) {
	t.Parallel()
	each(t, unread, func(t *testing.T, via path) {
		p := inMemory(t, file(grpcrig.Refusing(t), via.flows))
		r := grpcrig.Dial(t, p.Listen, nil).Call(upload, hello, codes.Unavailable)
		equal(t, "the device learns the upstream's address", strings.Contains(r.Status.Message(), "127.0.0.1"), false)
		if via.flows != "" {
			p.Await("f", rig.Counts{Received: 1, Failed: 1})
		}
	})
}

func TestServerThatDiesMidStreamIsUnavailable(t *testing.T) {
	t.Parallel()
	each(t, unread, func(t *testing.T, via path) {
		_, up, client := startGRPC(t, via.flows)
		stream := client.Open(upload).Say(hello).Hear(hello)
		up.Stop()
		stream.End(codes.Unavailable)
	})
}

func TestQuietStreamOutlastsTheTimeouts(t *testing.T) {
	t.Parallel()
	each(t, unread, func(t *testing.T, via path) {
		_, up, client := startGRPC(t, "limits: {read_timeout: 1s, idle_timeout: 1s, upstream_timeout: 1s}\n"+via.flows)
		up.Handle(func(c *grpcrig.Call) error {
			time.Sleep(1300 * time.Millisecond) // the silence is what is tested
			_ = c.SendMsg("next round")
			return grpcrig.Echo(c)
		})
		client.Open(upload).Say(hello).Hear("next round").Hear(hello).Say("result").Hear("result").Finish(codes.OK)
	})
}

func TestOnlyCallsThatAMatchNamesAreShaped(t *testing.T) {
	t.Parallel()
	for match, want := range map[string][]string{
		"{}":                        nil,
		"{path: " + upload + "}":    {"upload", "tagged", "task"},
		"{path: /test.Cloud/*}":     {"upload", "tagged", "task", "ping"},
		"{headers: {X-Os: andro*}}": {"tagged"},
		"{task_id: 7}":              {"task"},
	} {
		t.Run(match, func(t *testing.T) {
			t.Parallel()
			_, up, client := startGRPC(t, "flows: [{id: f, match: "+match+", "+atOnce+"}]")
			client.Call(upload, "upload", codes.OK)
			client.With("x-os", "android").Call(upload, "tagged", codes.OK)
			client.With("x-task-id", "7").Call(upload, "task", codes.OK)
			client.Call(ping, "ping", codes.OK)
			var shaped []string
			for _, c := range up.Calls() {
				if c.ID() != "" {
					shaped = append(shaped, c.Heard()...)
				}
			}
			if !slices.Equal(shaped, want) {
				t.Errorf("shaped %q, want %q", shaped, want)
			}
		})
	}
}

func TestOnePortServesEveryProtocol(t *testing.T) {
	t.Parallel()
	web, calls := rig.NewUpstream(t), grpcrig.NewServer(t, nil)
	p := inMemory(t, fmt.Sprintf(`
upstream: %s
flows:
  - {id: calls, upstream: %q, match: {path: %s}, %s}
  - {id: web, match: {path: /test.Cloud/*}, %[4]s}`, web.URL, calls.URL, upload, atOnce))
	for _, over := range []protocol{overHTTP, overHTTP2, overGRPC} {
		equal(t, over.name, over.dial(t, p.Listen, nil)(over.name), outcome{succeeded, over.name})
	}
	p.Say(rig.Request("GET /model", "")).Answer(http.StatusOK)
	calls.Want("gRPC")
	web.Want("HTTP", "HTTP2", "")
	p.Await("calls", rig.Counts{Received: 1, Delivered: 1})
	p.Await("web", rig.Counts{Received: 2, Delivered: 2})
}

func TestTheWrongProtocolForTheUpstreamIsRefused(t *testing.T) {
	t.Parallel()
	p, web := start(t, holding.flows)
	rig.Contains(t, grpcrig.Dial(t, p.Listen, nil).Call(upload, hello, codes.Unimplemented).Status.Message(), "grpc://")
	web.Want()

	p, calls, _ := startGRPC(t, uploads(atOnce))
	rig.Contains(t, p.Say(rig.Request("POST "+upload, hello)).Answer(http.StatusUnsupportedMediaType).Body, "grpc://")
	calls.Want()
}

func TestCallWithNoSharedUpstreamIsUnimplemented(t *testing.T) {
	t.Parallel()
	p := inMemory(t, uploads(fmt.Sprintf("upstream: %q, %s", grpcrig.NewServer(t, nil).URL, atOnce)))
	client := grpcrig.Dial(t, p.Listen, nil)
	client.Call(ping, hello, codes.Unimplemented)
	client.Call(upload, hello, codes.OK)
}
