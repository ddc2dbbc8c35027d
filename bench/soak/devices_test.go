//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// maxUnderWay makes the devices slow down on a starved machine.
const maxUnderWay = 300

// devices send requests and calls, and write what they are told in the ledger.
type devices struct {
	site    *site
	ledger  *ledger
	running *sync.WaitGroup
	room    chan struct{}
}

func (d *devices) send(ctx context.Context, k *kind) {
	for {
		select {
		case <-time.After(time.Duration(rand.ExpFloat64() * float64(time.Second) / float64(k.perSecond))):
			d.start(k)
		case <-ctx.Done():
			return
		}
	}
}

// burst returns in the middle of many requests, so that a restart finds them at every stage.
func (d *devices) burst() {
	for i := range 5 * len(requestKinds) {
		d.start(requestKinds[i%len(requestKinds)])
	}
	time.Sleep(rand.N(20 * time.Millisecond))
}

func (d *devices) start(k *kind) {
	d.room <- struct{}{}
	d.running.Go(func() {
		defer func() { <-d.room }()
		m := d.ledger.newMessage(k, rand.IntN(50))
		o := d.try(m)
		// A device with a key retries. The ticket that max_hold keeps for it would otherwise stay on the shelf for a minute.
		for tries := 1; k.keyed && tries < 100; tries++ {
			retries := o == unknown || o == cutShort || (o == acknowledged && oneIn(10))
			if !retries {
				return
			}
			time.Sleep(rand.N(200 * time.Millisecond))
			o = d.try(m)
		}
	})
}

func oneIn(n int) bool { return rand.IntN(n) == 0 }

func (d *devices) try(m *message) (o outcome) {
	if r := d.site.replica(rand.Int()); m.kind.protocol == grpcCall {
		o = d.call(r, m)
	} else {
		o = d.post(r, m)
	}
	d.ledger.recordOutcome(m, o)
	return o
}

func (d *devices) post(r *replica, m *message) outcome {
	c := r.connect()
	if c == nil {
		return cutShort
	}
	request := m.request()
	switch {
	case oneIn(50):
		_ = c.send(request[:rand.IntN(len(request)-len("0\r\n\r\n"))])
		c.hangUp()
		return cutShort
	case oneIn(30):
		_ = c.send(request)
		time.Sleep(time.Duration(rand.ExpFloat64() * rand.Float64() * float64(100*time.Millisecond)))
		c.hangUp()
		return unknown
	}

	_ = c.send(request) // a refusal may come before the end
	answer, err := c.readAnswer()
	if err != nil {
		_ = c.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			d.ledger.fault("%v had no answer within %v", m, rig.Patience)
		}
		return broken
	}
	r.release(c, answer)
	return d.classify(m, answer)
}

func (m *message) request() string {
	line, body := "POST "+m.kind.path(), m.body()
	fields := []string{fmt.Sprint("X-Device-Id: ", m.device)}
	if m.kind.keyed {
		fields = append(fields, fmt.Sprint("Idempotency-Key: ", m.number))
	}
	if oneIn(10) {
		fields = append([]string{line + " HTTP/1.1", "Host: cloud.test", "Transfer-Encoding: chunked"}, fields...)
		return rig.Head(fields...) + rig.Chunk(body[:len(body)/2]) + rig.Chunk(body[len(body)/2:]) + rig.Chunk("")
	}
	return rig.Request(line, body, fields...)
}

func (d *devices) classify(m *message, answer answer) outcome {
	status := answer.status
	acks := m.kind.reply == ack
	switch {
	case acks && status == http.StatusAccepted:
		d.ledger.recordID(m, answer.header.Get("X-Deviceflow-Id"))
		return acknowledged
	case !acks && status == http.StatusOK && answer.body == m.body():
		return echoed
	case !acks && status == http.StatusServiceUnavailable && answer.body == busyText:
		return toldBusy
	case m.kind.reply == hold && answer.header.Get("X-Deviceflow-Dropped") == "true":
		return dropped
	case !acks && (status == http.StatusBadGateway || status == http.StatusGatewayTimeout):
		return unreachable
	case m.kind.reply != pass && status == http.StatusServiceUnavailable:
		d.ledger.disturb()
	case m.kind.reply == hold && m.kind.keyed && status == http.StatusConflict:
		return unknown // The request was overtaken by its own first try.
	default:
		d.ledger.fault("%v got %d, %v and %.100q", m, status, answer.header, answer.body)
	}
	return unknown
}

func (d *devices) call(r *replica, m *message) outcome {
	if r.leaving.Load() {
		return cutShort
	}
	client, leaves := r.grpc, oneIn(30)
	if leaves {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		time.AfterFunc(rand.N(150*time.Millisecond), cancel)
		client = client.In(ctx)
	}
	request := grpcrig.Field(1, m.body())
	result := client.Try(m.kind.path(), request)
	code := result.Status.Code()
	acks := m.kind.reply == ack
	switch {
	case acks && code == codes.OK:
		return acknowledged
	case code == codes.OK && result.Body() == request:
		return echoed
	case !acks && result.Status.Message() == busyText:
		return toldBusy
	case !acks && result.Dropped():
		return dropped
	case code == codes.Unavailable:
		return broken // or refused, which looks the same
	case code == codes.Internal && result.Status.Message() == io.ErrUnexpectedEOF.Error():
		return broken // This is how grpc-go reports a call that ended in the middle of its answer.
	case code == codes.Canceled && leaves:
		return unknown
	default:
		d.ledger.fault("%v got %v and %.100q", m, result.Status, result.Body())
	}
	return unknown
}
