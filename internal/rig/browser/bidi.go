package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
)

// object is a JSON object in a command.
type object = map[string]any

// A bidiMessage is the answer to a command of WebDriver BiDi, or an event.
type bidiMessage struct {
	Type string
	// These belong to an answer.
	ID      int
	Result  json.RawMessage
	Message string
	// These belong to an event.
	Method string
	Params json.RawMessage
}

// A bidiClient speaks WebDriver BiDi. It sends one command at a time.
type bidiClient struct {
	conn net.Conn
	// answers is closed when the connection ends.
	answers chan bidiMessage

	mu     sync.Mutex
	lastID int
}

// dialBiDi connects to a browser. It calls handle for each event, until the connection is closed.
func dialBiDi(ctx context.Context, url string, handle func(method string, params json.RawMessage)) (*bidiClient, error) {
	conn, _, _, err := ws.Dial(ctx, url)
	if err != nil {
		return nil, err
	}
	c := &bidiClient{conn: conn, answers: make(chan bidiMessage, 16)}
	go func() {
		defer close(c.answers)
		for {
			var m bidiMessage
			text, err := wsutil.ReadServerText(conn)
			if err != nil || json.Unmarshal(text, &m) != nil {
				return
			}
			if m.Type == "event" {
				handle(m.Method, m.Params)
			} else {
				c.answers <- m
			}
		}
	}()
	return c, nil
}

// call sends a command, and decodes its result unless result is nil.
func (c *bidiClient) call(method string, params object, result any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	command, err := json.Marshal(object{"id": c.lastID, "method": method, "params": params})
	if err != nil {
		return err
	}
	if err := wsutil.WriteClientText(c.conn, command); err != nil {
		return err
	}
	timeout := time.After(Patience)
	for {
		select {
		case <-timeout:
			return fmt.Errorf("%s got no answer in %v", method, Patience)
		case answer, open := <-c.answers:
			switch {
			case !open:
				return errors.New("the browser has gone")
			case answer.ID != c.lastID:
				continue // This answers a command that has timed out.
			case answer.Type == "error":
				return fmt.Errorf("%s: %s", method, answer.Message)
			case result == nil:
				return nil
			default:
				return json.Unmarshal(answer.Result, result)
			}
		}
	}
}
