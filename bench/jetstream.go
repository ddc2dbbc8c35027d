//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os/exec"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// NATS is installed by version, so that it stays out of go.mod.
const natsPackage = "github.com/nats-io/nats-server/v2@v2.15.0"

// natsServer is the one on the PATH, or else is built from its makers' module.
var natsServer = &tool{"nats-server", "-v", func(ctx context.Context, l *lab) (string, error) {
	if path, err := exec.LookPath("nats-server"); err == nil {
		return path, nil
	}
	path, err := l.goInstall(ctx, "nats-server", natsPackage)
	if err != nil {
		log.Print(err)
		return "", fmt.Errorf("%w, since nats-server could not be built; put version 2.10 or later on the PATH", errSkipped)
	}
	return path, nil
}}

// jetStreamServer syncs a message before it acknowledges it, as DeviceFlow does. By default it would sync every two minutes.
var jetStreamServer = peer{natsServer, []string{"-c", "config"}, `
listen: "$LISTEN"
jetstream { store_dir: store, sync_interval: always }
`}

var jetStream = contender{
	name: "jetstream", label: "NATS JetStream, `sync_interval: always`", needs: []*tool{natsServer},
	try: tryJetStream,
}

const (
	createStream   = "$JS.API.STREAM.CREATE." + floodID
	streamSettings = `{"name": "` + floodID + `", "storage": "file"}` // Its one subject is its name.
)

// tryJetStream publishes to one stream as wrk posts: on as many connections, each with one message in flight.
func tryJetStream(ctx context.Context, l *lab, size int) (score, error) {
	server, err := jetStreamServer.start(ctx, l, l.proxyCore, "")
	if err != nil {
		return score{}, err
	}
	defer server.close()
	publishers := make([]*publisher, l.connectionCount())
	for i := range publishers {
		if publishers[i], err = dialNATS(server.address, fmt.Sprint("inbox", i)); err != nil {
			return score{}, err
		}
		defer publishers[i].Close()
	}
	if _, err := publishers[0].request(createStream, []byte(streamSettings)); err != nil {
		return score{}, fmt.Errorf("create the stream: %w", err)
	}
	return l.afterWarmUp(size, func(seconds int) (score, error) {
		before, beforeErr := server.cpu()
		began := time.Now()
		stored, err := publishFor(ctx, publishers, size, time.Duration(seconds)*time.Second)
		elapsed := time.Since(began)
		after, afterErr := server.cpu()
		return newScore(float64(stored), elapsed, after-before), errors.Join(beforeErr, err, afterErr)
	})
}

// publishFor returns the number of messages that were acknowledged. It waits for those in flight when the span ends.
func publishFor(ctx context.Context, publishers []*publisher, size int, span time.Duration) (int64, error) {
	var stored atomic.Int64
	all, ctx := errgroup.WithContext(ctx)
	body := make([]byte, size) // The stream does not compress, so one body serves.
	rand.Read(body)
	end := time.Now().Add(span)
	for _, p := range publishers {
		all.Go(func() error {
			for ctx.Err() == nil && time.Now().Before(end) {
				answer, err := p.request(floodID, body)
				if err != nil {
					return err
				}
				if !bytes.Contains(answer, []byte(`"seq"`)) {
					return fmt.Errorf("%q acknowledges nothing", answer)
				}
				stored.Add(1)
			}
			return ctx.Err()
		})
	}
	err := all.Wait()
	return stored.Load(), err
}

// A publisher speaks enough of the NATS protocol to make one request at a time.
// It copies no body, so that it costs about what wrk does, and it keeps a NATS client out of go.mod.
type publisher struct {
	net.Conn
	in    *bufio.Reader
	inbox string // the subject of its answers
}

func dialNATS(address, inbox string) (*publisher, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintf(conn, "CONNECT {\"verbose\": false}\r\nSUB %s 1\r\n", inbox); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &publisher{Conn: conn, in: bufio.NewReader(conn), inbox: inbox}, nil
}

// request publishes a body and returns the answer.
func (p *publisher) request(subject string, body []byte) ([]byte, error) {
	if err := p.SetDeadline(time.Now().Add(awaitTimeout)); err != nil {
		return nil, err
	}
	message := net.Buffers{fmt.Appendf(nil, "PUB %s %s %d\r\n", subject, p.inbox, len(body)), body, []byte("\r\n")}
	if _, err := message.WriteTo(p.Conn); err != nil {
		return nil, err
	}
	for {
		line, err := p.in.ReadBytes('\n')
		if err != nil {
			return nil, err
		}
		switch {
		case bytes.HasPrefix(line, []byte("MSG ")):
			return p.readAnswer(bytes.Fields(line))
		case bytes.HasPrefix(line, []byte("-ERR")):
			return nil, fmt.Errorf("nats-server said %q", line)
		case bytes.HasPrefix(line, []byte("PING")):
			if _, err := io.WriteString(p, "PONG\r\n"); err != nil {
				return nil, err
			}
		}
	}
}

// readAnswer reads what follows a MSG line, whose last field is the length.
func (p *publisher) readAnswer(fields [][]byte) ([]byte, error) {
	length, err := strconv.Atoi(string(fields[len(fields)-1]))
	if err != nil {
		return nil, err
	}
	answer := make([]byte, length+len("\r\n"))
	if _, err := io.ReadFull(p.in, answer); err != nil {
		return nil, err
	}
	if bytes.Contains(answer, []byte(`"error"`)) {
		return nil, fmt.Errorf("nats-server answered %s", answer)
	}
	return answer, nil
}
