package flow_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf/memory"
)

func TestHeldCallsOfEveryKindWaitTheirTurn(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, uploads(untilClosed))
	unary, many := client.Start(upload, "one"), client.Start(upload, "a", "b", "c")
	open, silent := client.Open(upload).Say("so far"), client.Open(upload)
	p.Await("f", rig.Counts{Received: 4, Shelved: 4})
	client.Call(ping, "ping", codes.OK)
	up.Want("ping")

	p.Tell("f", flow.CloseRound)
	equal(t, "unary", unary.End(codes.OK).Body(), "one")
	equal(t, "stream", many.End(codes.OK).Body(), "a+b+c")
	open.Hear("so far").Say("more").Hear("more").Finish(codes.OK)
	silent.Say("at last").Hear("at last").Finish(codes.OK)
	p.Await("f", rig.Counts{Received: 4, Delivered: 4})
	up.Want("ping", "one", "a+b+c", "so far+more", "at last")
}

func TestHeldCallsDoNotBlockTheirConnection(t *testing.T) {
	t.Parallel()
	const calls = 8
	p, _, client := startGRPC(t, uploads(untilClosed))
	model := noise(3 << 20)
	var held []*grpcrig.Stream
	for range calls {
		held = append(held, client.Start(upload, model))
	}
	p.Await("f", rig.Counts{Received: calls, Shelved: calls})
	for range 3 { // by the last, the held calls have sent all that they are allowed to
		sameBytes(t, "a call that passes", client.Call(ping, model, codes.OK).Body(), model)
	}

	p.Tell("f", flow.CloseRound)
	for _, call := range held {
		sameBytes(t, "a held call", call.End(codes.OK).Body(), model)
	}
}

func TestHeldCallThatIsGivenUpIsAbandoned(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, uploads(untilClosed))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	expires := client.In(ctx).Start(upload, "expires")
	cancelled := []*grpcrig.Stream{
		client.Start(upload, "whole"),
		client.With("idempotency-key", "a").Open(upload).Say("open"),
		client.Start(upload, noise(4<<20)),
	}
	stays := client.Start(upload, "stays")
	p.Await("f", rig.Counts{Received: 5, Shelved: 5})
	for _, call := range cancelled {
		call.Cancel()
	}
	expires.End(codes.DeadlineExceeded)
	p.AwaitMetric(`deviceflow_held_requests{flow="f"}`, 1)
	equal(t, "counts before they are due", p.Status("f").Counts, rig.Counts{Received: 5, Shelved: 5})

	p.Tell("f", flow.CloseRound)
	stays.End(codes.OK)
	p.Await("f", rig.Counts{Received: 5, Delivered: 1, Abandoned: 4})
	up.Want("stays")
}

func TestDroppedCalls(t *testing.T) {
	t.Parallel()
	for setting, code := range map[string]codes.Code{
		"":                               codes.Aborted,
		"drop_reply: PERMISSION_DENIED,": codes.PermissionDenied,
		"drop_reply: UNAVAILABLE,":       codes.Unavailable,
		"drop_reply: OK,":                codes.OK,
	} {
		t.Run(code.String(), func(t *testing.T) {
			t.Parallel()
			p, up, client := startGRPC(t, uploads(setting+" strategy: {dropout: 1}"))
			equal(t, "a unary call is marked", client.Call(upload, hello, code).Dropped(), true)
			equal(t, "a large one is marked", client.Call(upload, noise(2<<20), code).Dropped(), true)
			equal(t, "an open stream is marked", client.Open(upload).Say(hello).End(code).Dropped(), true)
			equal(t, "a call that passes is marked", client.Call(ping, "ping", codes.OK).Dropped(), false)
			p.Await("f", rig.Counts{Received: 3, Dropped: 3})
			up.Want("ping")
		})
	}
}

func TestDropByResetBreaksOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, uploads("drop_reply: reset, strategy: {dropout: 1}"))
	other := client.Open(ping).Say("before").Hear("before")
	r := client.Try(upload, hello)
	rig.Contains(t, r.Status.Message(), "RST_STREAM")
	other.Say("after").Hear("after").Finish(codes.OK)
	p.Await("f", rig.Counts{Received: 1, Dropped: 1})
	up.Want("before+after")
}

func TestCallsPastALimitAreRefused(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ limits, reply, message, names string }{
		"held":          {"{held: 1}", "hold", "second", "held"},
		"body":          {"{body: 1KB}", "ack", noise(2000), "body"},
		"large body":    {"{body: 1MB}", "ack", noise(2 << 20), "body"},
		"shelved bytes": {"{shelved_bytes: 100KB}", "ack", noise(large), "shelved_bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, up, client := startGRPC(t, "limits: "+test.limits+"\n"+uploads("reply: "+test.reply+", "+untilClosed))
			first := client.Start(upload, "first")
			awaitReceived(p, 1)
			rig.Contains(t, client.Call(upload, test.message, codes.ResourceExhausted).Status.Message(), test.names)

			p.Tell("f", flow.CloseRound)
			first.End(codes.OK)
			p.Await("f", rig.Counts{Received: 1, Delivered: 1})
			up.Want("first")
		})
	}
}

func TestCallIsUnavailableWhenTheStoreCannotWrite(t *testing.T) {
	t.Parallel()
	each(t, uploadPaths[1:], func(t *testing.T, via path) {
		store, up := &faultyStore{Store: memory.New()}, grpcrig.NewServer(t, nil)
		p := rig.OpenWith(t, file(up.URL, via.flows), flow.Options{Store: store})
		client := grpcrig.Dial(t, p.Listen, nil)
		store.broken.Store(true)
		for _, message := range []string{"small", noise(large)} {
			says := client.Call(upload, message, codes.Unavailable).Status.Message()
			equal(t, "the device learns of the folder", strings.Contains(says, "private"), false)
		}
		client.Call(ping, "passed", codes.OK)

		store.broken.Store(false)
		client.Call(upload, "stored", codes.OK)
		p.Await("f", rig.Counts{Received: 1, Delivered: 1})
		up.Want("passed", "stored")
	})
}

func TestStopAnswersHeldCallsAndLetsStreamsFinish(t *testing.T) {
	t.Parallel()
	p, up, client := startGRPC(t, "limits: {stop_timeout: 1h}\n"+uploads(untilClosed))
	held := []*grpcrig.Stream{client.Start(upload, "whole"), client.Open(upload).Say("open"), client.Start(upload, noise(4<<20))}
	awaitReceived(p, 3)
	busy := client.Open(ping).Say("before").Hear("before")

	go p.Stop()
	for _, call := range held {
		call.End(codes.Unavailable)
	}
	busy.Say("after").Hear("after").Finish(codes.OK)
	p.Stop() // returns, though the client has not hung up
	up.Want("before+after")
}

func TestStopBreaksOffStreamsThatNeverEnd(t *testing.T) {
	t.Parallel()
	each(t, unread, func(t *testing.T, via path) {
		p, up, client := startGRPC(t, "limits: {stop_timeout: 100ms}\n"+via.flows)
		endless := client.Open(upload).Say(hello).Hear(hello)
		p.Stop()
		endless.End(codes.Unavailable)
		rig.Until(t, "the server's call is cancelled", func() bool { return up.Calls()[0].Context().Err() != nil })
	})
}

func keyed(key string) []string { return []string{"idempotency-key", key} }

// firstOnly sends the first of a round when it closes, and keeps the others.
const firstOnly = "round: {manual: true}, strategy: {points: [{at: 0s, send: 1}, {at: 1h, send: 100}]}"

func TestRetryAfterMaxHoldKeepsItsPlace(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, over protocol) {
		p, up, send := over.start(t, uploads("max_hold: 50ms, "+firstOnly))
		for _, key := range []string{"ahead", "behind", "behind", "ahead"} {
			began := time.Now()
			equal(t, "an attempt", send("early", keyed(key)...), outcome{verdict: unavailable})
			equal(t, "it was held", time.Since(began) >= 50*time.Millisecond, true)
		}
		equal(t, "counts", p.Status("f").Counts, rig.Counts{Received: 2, Shelved: 2})

		retry := send.insisting().meanwhile("retry", keyed("ahead")...)
		p.Tell("f", flow.CloseRound)
		equal(t, "the retry", <-retry, outcome{succeeded, "retry"})
		p.Await("f", rig.Counts{Received: 2, Delivered: 1, Shelved: 1})
		equal(t, "forwarded", fmt.Sprint(up.bodies()), "[retry]")
	})
}

func TestRetryMeetsTheFateThatCameWhileItWasAway(t *testing.T) {
	t.Parallel()
	// The strategy goes by position, so a retry that lost its place would wait in the next round.
	// Those that are away must not use up the one connection.
	const flows = "max_hold: 50ms, limits: {connections: 1}, round: {manual: true}, " +
		"strategy: {points: [{at: 0s, send: 1}, {at: 1ms, send: 1, dropout: 1}, {at: 2ms, send: 1}]}"
	run := func(t *testing.T, p *rig.Proxy, up cloud, first, again sender) {
		for _, key := range []string{"sent", "lost", "last"} {
			equal(t, "first attempt", first("early", keyed(key)...), outcome{verdict: unavailable})
		}
		p.Tell("f", flow.CloseRound)
		again = again.insisting()
		if o := again("last", keyed("last")...); o != (outcome{succeeded, "last"}) { // so all are due
			t.Fatalf("the last got %+v while the others were away", o)
		}
		equal(t, "the dropped one", again("lost", keyed("lost")...), outcome{verdict: wasDropped})
		equal(t, "the first", again("sent", keyed("sent")...), outcome{succeeded, "sent"})
		p.Await("f", rig.Counts{Received: 3, Delivered: 2, Dropped: 1})
		equal(t, "forwarded", fmt.Sprint(up.bodies()), "[last sent]")
	}
	eachProtocol(t, func(t *testing.T, over protocol) {
		p, up, send := over.start(t, uploads(flows))
		run(t, p, up, send, send)
	})
	for name, hops := range map[string][2]int{"to another replica": {0, 1}, "back from another replica": {1, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := overGRPC.serve(t)
			text := file(up.url, "shelf: "+redisrig.Start(t).URL()+"\n"+uploads(flows))
			replicas := []*rig.Proxy{rig.Open(t, text), rig.Open(t, text)}
			run(t, replicas[0], up, dialGRPC(t, replicas[hops[0]].Listen, nil), dialGRPC(t, replicas[hops[1]].Listen, nil))
		})
	}
}

// Devices that retry at once are away only for moments, and some turns fall into those.
func TestRetriesThatRaceWithTheirTurnsCountOnce(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, shelf string) {
		const devices = 30
		up := overGRPC.serve(t)
		p := rig.Open(t, file(up.url, shelf+uploads(fmt.Sprintf(
			"max_hold: 10ms, round: {messages: %d}, strategy: {curves: [{f: '1', over: 300ms, discard: 10}]}", devices))))
		send := dialGRPC(t, p.Listen, nil).insisting()
		outcomes := map[string]<-chan outcome{}
		for _, name := range rig.Numbered("device", devices) {
			outcomes[name] = send.meanwhile(name, keyed(name)...)
		}
		var served []string
		for name, done := range outcomes {
			if o := <-done; o.verdict != wasDropped {
				equal(t, name, o, outcome{succeeded, name})
				served = append(served, name)
			}
		}
		p.Await("f", rig.Counts{Received: devices, Delivered: devices - 10, Dropped: 10})
		equal(t, "forwarded", fmt.Sprint(slices.Sorted(slices.Values(up.bodies()))), fmt.Sprint(slices.Sorted(slices.Values(served))))
	})
}

func TestStopDoesNotWaitForARetry(t *testing.T) {
	t.Parallel()
	up := overGRPC.serve(t)
	text := file(up.url, "limits: {stop_timeout: 1h}\n"+uploads("max_hold: 50ms, "+untilClosed))
	p := rig.Open(t, text)
	send := dialGRPC(t, p.Listen, nil)
	for _, key := range []string{"away", "back"} {
		equal(t, "first attempt", send(key, keyed(key)...), outcome{verdict: unavailable})
	}
	p.Tell("f", flow.CloseRound)
	equal(t, "the one that is back", send.insisting()("back", keyed("back")...), outcome{succeeded, "back"})
	stopped := make(chan struct{})
	go func() {
		p.Stop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(rig.Patience): // which is less than a retry is waited for
		t.Fatal("the proxy has not stopped")
	}
	reopen(t, p, text).Await("f", rig.Counts{Received: 2, Delivered: 1, Abandoned: 1})
}

func TestMaxHoldWithNoKeyAbandonsThePlace(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, over protocol) {
		p, up, send := over.start(t, uploads("max_hold: 50ms, "+untilClosed))
		equal(t, "outcome", send("nameless"), outcome{verdict: unavailable})
		p.Tell("f", flow.CloseRound)
		p.Await("f", rig.Counts{Received: 1, Abandoned: 1})
		equal(t, "forwarded", len(up.bodies()), 0)
	})
}
