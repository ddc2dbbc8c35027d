package flow_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

func TestAcknowledgedCallsAreDeliveredAfterARestart(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, shelf string) {
		up := grpcrig.NewServer(t, nil)
		text := file(up.URL, shelf+uploads("reply: ack, "+untilClosed))
		p := rig.Open(t, text)
		client := grpcrig.Dial(t, p.Listen, nil).With("x-key-bin", "\x00\xff")
		for _, r := range []grpcrig.Result{
			client.Call(upload, "unary", codes.OK),
			client.Gzip().Call(upload, "compressed", codes.OK),
			client.Start(upload, "a", "", noise(large), "z").End(codes.OK),
			client.Start(upload).End(codes.OK),
		} {
			equal(t, "the answer", fmt.Sprintf("%q", r.Messages), `[""]`)
		}
		p.Stop()
		up.Want()

		p = rig.Open(t, text)
		p.Tell("f", flow.CloseRound)
		p.Await("f", rig.Counts{Received: 4, Delivered: 4})
		up.Want("unary", "compressed", "a++"+noise(large)+"+z", "")
		for _, c := range up.Calls() {
			equal(t, "method and metadata", c.Method+" "+c.Get("x-key-bin"), upload+" \x00\xff")
		}
	})
}

func TestCallThatIsCutShortIsNotStored(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, uploads("reply: ack, "+atOnce))
	for _, first := range []string{"small", noise(large)} {
		stream := client.Open(upload).Say(first, "and more")
		client.Call(ping, "ping", codes.OK) // so the proxy has the stream's start
		stream.Cancel()
	}
	client.Call(upload, "whole", codes.OK)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	p.Stop()
	up.Want("ping", "ping", "whole")
}

func TestDeadlineOfAnAcknowledgedCallEndsWithItsAnswer(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, uploads("reply: ack, limits: {upstream_timeout: 2h}, "+atOnce))
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	client.In(ctx).Call(upload, hello, codes.OK)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	if timeout := up.Calls()[0].Timeout; timeout != 0 && timeout <= time.Hour {
		t.Errorf("the delivery had the device's time-out, %v", timeout)
	}
}

func TestTheCodeDecidesTheFate(t *testing.T) {
	t.Parallel()
	retried := map[codes.Code]bool{codes.Unavailable: true, codes.DeadlineExceeded: true, codes.ResourceExhausted: true}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		t.Run(code.String(), func(t *testing.T) {
			t.Parallel()
			p, up, client := startGRPC(t, uploads("reply: ack, "+atOnce))
			up.Handle(func(c *grpcrig.Call) error {
				up.Handle(grpcrig.Echo)
				if code%2 == 0 { // the others have only trailers
					_ = c.SendMsg("so far, so good")
				}
				return status.Error(code, "the first time")
			})
			client.Call(upload, hello, codes.OK)
			if !retried[code] {
				p.Await("f", rig.Counts{Received: 1, Failed: 1})
				p.Call("POST /v1/flows/f/failed/resend", "", http.StatusOK)
			}
			p.Await("f", rig.Counts{Received: 1, Delivered: 1})
			up.Want("", hello)
			calls := up.Calls()
			equal(t, "the id of the second attempt", calls[1].ID(), calls[0].ID())
		})
	}
}

func TestAcknowledgedCallIsRetriedWhileTheServerIsAwayOrSilent(t *testing.T) {
	t.Parallel()
	silent := grpcrig.NewServer(t, nil)
	silent.Handle(func(c *grpcrig.Call) error {
		<-c.Context().Done()
		return c.Context().Err()
	})
	for name, url := range map[string]string{"away": grpcrig.Refusing(t), "silent": silent.URL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := inMemory(t, file(url, uploads("reply: ack, max_attempts: 2, limits: {upstream_timeout: 100ms}, "+atOnce)))
			grpcrig.Dial(t, p.Listen, nil).Call(upload, hello, codes.OK)
			equal(t, "retries", p.Await("f", rig.Counts{Received: 1, Failed: 1}).Retries, 1)
		})
	}
}
