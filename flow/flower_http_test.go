package flow_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// This file has a stand-in for Flower 1.40 and later, which speak HTTP. It was written from Flower's source:
// no such version has been run. Its time is the superLink's clock, and a short max_hold stands for the preset's.

const (
	httpFleetAPI = "/v1/fleet/"
	callTimeout  = 30 // seconds: a node gives up on a call, and tries again
	presetHold   = 20 // seconds: the preset's max_hold
)

func (l *superLink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, timestamp := r.Header.Get("flwr-public-key"), r.Header.Get("flwr-timestamp")
	signed, _ := strconv.Atoi(timestamp)
	if r.Header.Get("flwr-signature") != key+timestamp || l.now()-signed >= signatureAge {
		http.Error(w, `{"detail":"Invalid SuperNode authentication"}`, http.StatusUnauthorized)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request, answer := string(body), ""
	if r.Header.Get("X-Deviceflow-Id") != "" {
		l.note("shaped")
	}
	switch strings.TrimPrefix(r.URL.Path, httpFleetAPI) {
	case "send-node-heartbeat":
		l.note("heartbeat", key, "at", signed)
	case "pull-messages":
		answer = l.takeTask(key)
	case "push-messages":
		l.note("announced", grpcrig.Find(request, 2, 1, 8))
		object := grpcrig.Find(request, 3, 1)
		answer = field(3, object) + field(4, "session for "+object)
	case "push-object":
		if grpcrig.Find(request, 5) == "session for "+grpcrig.Find(request, 3) {
			l.note("stored", grpcrig.Find(request, 4))
		}
	}
	w.Header().Set("Content-Type", "application/protobuf")
	_, _ = io.WriteString(w, answer)
}

// An httpNode is a SuperNode of Flower 1.40 or later.
type httpNode struct {
	link   *superLink
	client *http.Client
	url    string
	id     uint64
	key    string
}

// attempt signs a call and makes it once. The status is zero if the call timed out or its connection broke.
func (n httpNode) attempt(ctx context.Context, call, body string) (status int, answer string) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	began := n.link.now()
	n.link.note(call, n.key, "signed at", began)
	go repeat(ctx, func() {
		if n.link.now()-began >= callTimeout && ctx.Err() == nil {
			n.link.note(call, "timed out")
			giveUp()
		}
	})

	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, n.url+call, strings.NewReader(body))
	timestamp := strconv.Itoa(began)
	request.Header.Set("Content-Type", "application/protobuf")
	request.Header.Set("flwr-public-key", n.key)
	request.Header.Set("flwr-timestamp", timestamp)
	request.Header.Set("flwr-signature", n.key+timestamp)
	response, err := n.client.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, ""
	}
	return response.StatusCode, string(text)
}

// call retries without limit, with the same body, until it has an answer that is not 502, 503 or 504.
func (n httpNode) call(ctx context.Context, call, body string) (status int, answer string) {
	retried := []int{0, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	repeat(ctx, func() {
		status, answer = n.attempt(ctx, call, body)
		if slices.Contains(retried, status) {
			n.link.note(call, "retried after", status)
		} else {
			stop()
		}
	})
	return status, answer
}

// run works on one message at a time, while its heartbeats go on. A result that is refused is discarded.
func (n httpNode) run(ctx context.Context) {
	defer n.client.CloseIdleConnections()
	var beating sync.WaitGroup
	defer beating.Wait()
	ctx, shutDown := context.WithCancel(ctx)
	defer shutDown()
	node := field(1, varint(1, n.id))
	beating.Go(func() { repeat(ctx, func() { n.call(ctx, "send-node-heartbeat", node) }) })
	results := 0
	repeat(ctx, func() {
		status, kind := n.call(ctx, "pull-messages", node)
		if status != http.StatusOK || kind == "" {
			return
		}
		results++
		status, answer := n.call(ctx, "push-messages", pushMessages(n.id, fmt.Sprint(n.id, "-", results), kind))
		switch status {
		case http.StatusOK:
			object, session := grpcrig.Find(answer, 3), grpcrig.Find(answer, 4)
			n.call(ctx, "push-object", node+field(3, object)+field(4, kind)+field(5, session))
		case http.StatusUnauthorized:
			n.link.note("a node died")
			shutDown()
		}
		n.link.note(kind, "ended with", status)
	})
}

func federateOverHTTP(t *testing.T, settings string) federation {
	link := newSuperLink()
	server := httptest.NewServer(link)
	t.Cleanup(server.Close)
	proxy := rig.Open(t, file(server.URL, presetFlow("flower", settings)))
	f := federation{superLink: link, proxy: proxy}
	var nodes sync.WaitGroup
	for i := range 3 {
		n := httpNode{
			link:   link,
			client: &http.Client{Transport: &http.Transport{}},
			url:    "http://" + proxy.Listen + httpFleetAPI,
			id:     math.MaxUint64 - uint64(i),
			key:    base64.StdEncoding.EncodeToString([]byte(noise(215 + i))),
		}
		f.keys = append(f.keys, n.key)
		nodes.Go(func() { n.run(t.Context()) })
	}
	t.Cleanup(nodes.Wait)
	return f
}

// awaitFreshPushes waits until every node has signed its result at the present time.
func (f federation) awaitFreshPushes(t *testing.T) {
	t.Helper()
	for _, key := range f.keys {
		f.await(t, 1, "push-messages", key, "signed at", f.now())
	}
}

func TestFlowerOverHTTPFinishesThreeRoundsOfStragglersAndDropout(t *testing.T) {
	t.Parallel()
	f := federateOverHTTP(t, `max_hold: 20ms, round: {manual: true},
    strategy: {curves: [{f: '1 + t', domain: [0, 1], over: 100ms, discard: 1}]}`)
	for round := 1; round <= 3; round++ {
		kind, n := fmt.Sprint("train.round", round), uint64(round)
		f.instruct(kind)
		awaitReceived(f.proxy, 3*n)
		// The results wait for ten times a call's time-out, and for longer than a signature lasts.
		for waited := 0; waited <= signatureAge; waited += presetHold {
			f.pass(t, presetHold)
			f.awaitFreshPushes(t)
		}
		equal(t, "results before their time", f.count("announced", kind), 0)

		f.proxy.Tell("f", flow.CloseRound)
		f.await(t, 2, kind, "ended with", http.StatusOK)
		f.await(t, 1, kind, "ended with", http.StatusConflict)

		// No round is closed for these, and the node that dropped out is back.
		f.instruct("evaluate")
		f.await(t, 3*round, "evaluate", "ended with", http.StatusOK)
		equal(t, "results announced", f.count("announced", kind), 2)
		equal(t, "results whose weights came", f.count("stored", kind), 2)
		equal(t, "evaluations", f.count("stored", "evaluate"), 3*round)
		f.proxy.Await("f", rig.Counts{Received: 3 * n, Delivered: 2 * n, Dropped: n})
		equal(t, "calls that were shaped", f.count("shaped"), 2*round)
	}
	equal(t, "results that timed out", f.count("push-messages", "timed out"), 0)
	equal(t, "nodes that died", f.count("a node died"), 0)
}

// This is what max_hold prevents, and shows that the stand-in would notice.
func TestFlowerOverHTTPGivesUpOnACallThatIsHeldTooLong(t *testing.T) {
	t.Parallel()
	f := federateOverHTTP(t, "max_hold: 1h, "+untilClosed)
	f.instruct("train")
	awaitReceived(f.proxy, 3)
	f.pass(t, callTimeout)
	f.await(t, 3, "push-messages", "timed out")
	f.awaitFreshPushes(t)
}

// These are the answers that the preset's drop_reply avoids.
func TestFlowerOverHTTPRetriesOrDiesOfOtherDropReplies(t *testing.T) {
	t.Parallel()
	for reply, event := range map[string][]any{
		"502":   {"push-messages", "retried after", http.StatusBadGateway},
		"503":   {"push-messages", "retried after", http.StatusServiceUnavailable},
		"504":   {"push-messages", "retried after", http.StatusGatewayTimeout},
		"reset": {"push-messages", "retried after", 0},
		"401":   {"a node died"},
	} {
		t.Run(reply, func(t *testing.T) {
			t.Parallel()
			f := federateOverHTTP(t, "strategy: {dropout: 1}, drop_reply: "+reply)
			f.instruct("train")
			f.await(t, 3, event...)
			equal(t, "results announced", f.count("announced", "train"), 0)
		})
	}
}

func TestFlowersMaxHoldEndsBeforeANodeGivesUp(t *testing.T) {
	t.Parallel()
	preset, err := flow.LoadPreset("flower")
	if err != nil {
		t.Fatal(err)
	}
	const grace = 5 * time.Second // a request whose turn has come may stay this much longer
	maxHold := time.Duration(preset.HTTP.MaxHold)
	equal(t, "the max_hold that the stand-in assumes", maxHold, presetHold*time.Second)
	if maxHold+grace >= callTimeout*time.Second {
		t.Errorf("a call may be held for %v, and a node gives up after %d s", maxHold+grace, callTimeout)
	}
}
