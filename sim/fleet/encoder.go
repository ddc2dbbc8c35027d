package fleet

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/operator"
)

// A Message is a device's message, ready for the proxy.
type Message struct {
	// Key names the message by its task, round and device. It may be empty.
	Key string
	// Device is the device's id, escaped so that it fits in a header.
	Device string
	Body   []byte
	// After is the time from the start of the round until the message is sent, by its grade's Pace.
	After time.Duration
}

// size returns the length of the body, or zero for a nil message.
func (m *Message) size() int {
	if m == nil {
		return 0
	}
	return len(m.Body)
}

// An Encoder makes a message of each finished turn. It is safe for concurrent use.
type Encoder struct {
	Task   string
	Format aggregator.Format
	// Storage, if set, gets each body, and the proxy gets only a notice that refers to it.
	Storage blob.StoreCloser
}

// Encode checks what the operators made, and wraps it. An error fails the device.
func (e Encoder) Encode(ctx context.Context, t *operator.Turn) (*Message, error) {
	content := aggregator.Message{Task: e.Task, Round: t.Round, Device: t.Device, Grade: t.Grade, Update: t.Update, Data: t.Data}
	modelSize := operator.MaxModelSize
	if t.Model != nil {
		content.Version = t.Model.Version
		modelSize = len(t.Model.Weights)
	}
	if err := t.Update.Check(modelSize); err != nil {
		return nil, fmt.Errorf("its update is unusable: %w", err)
	}
	body, err := content.Encode(e.Format)
	if err != nil {
		return nil, err
	}
	if len(body) > aggregator.MaxMessage {
		return nil, fmt.Errorf("its message has %d bytes, and the limit is %d", len(body), aggregator.MaxMessage)
	}
	device := EscapeDeviceID(t.Device)
	m := &Message{Key: e.Task + "/" + strconv.Itoa(t.Round) + "/" + device, Device: device, Body: body}
	if e.Storage == nil {
		return m, nil
	}

	content.Reference = objectName(m.Key) + "." + string(e.Format)
	if err := blob.Write(ctx, e.Storage, content.Reference, body); err != nil {
		return nil, fmt.Errorf("store its result: %w", err)
	}
	content.Update = operator.Update{Samples: content.Samples}
	content.Data = nil
	m.Body, err = content.Encode(e.Format)
	return m, err
}

// EscapeDeviceID escapes the part of an id that follows the dataset's name, which is any text from a user's file.
func EscapeDeviceID(id string) string {
	dataset, name, _ := strings.Cut(id, "/")
	if escaped := url.QueryEscape(name); escaped != name {
		return dataset + "/" + escaped
	}
	return id
}

// objectName returns the key, with a hash for an id that is too long to name a file.
func objectName(key string) string {
	const longest = 240 // of the usual 255 bytes, which leaves room for the format
	if folder, id := path.Split(key); len(id) > longest {
		return fmt.Sprintf("%s%x", folder, sha256.Sum256([]byte(id)))
	}
	return key
}
