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
	Key    string // its task, round and device; may be empty
	Device string // fit for a header
	Body   []byte
	After  time.Duration // from the start of the round until it is sent, by its grade's Pace
}

func (l *Message) size() int {
	if l == nil {
		return 0
	}
	return len(l.Body)
}

// A Encoder makes letters of turns. It is safe for concurrent use.
type Encoder struct {
	Task   string
	Format aggregator.Format
	// Storage, if set, gets each message, and the letter is only a notice that refers to it.
	Storage blob.StoreCloser
}

// Encode checks what the operators made, and wraps it. An error fails the device.
func (c Encoder) Encode(ctx context.Context, t *operator.Turn) (*Message, error) {
	m := aggregator.Message{Task: c.Task, Round: t.Round, Device: t.Device, Grade: t.Grade, Update: t.Update, Data: t.Data}
	size := operator.MaxModelSize
	if t.Model != nil {
		m.Version, size = t.Model.Version, len(t.Model.Weights)
	}
	if err := t.Update.Check(size); err != nil {
		return nil, fmt.Errorf("its update is unusable: %w", err)
	}
	// What follows the dataset's name is any text from a user's file.
	dataset, name, _ := strings.Cut(t.Device, "/")
	l := &Message{Device: t.Device}
	if escaped := url.QueryEscape(name); escaped != name {
		l.Device = dataset + "/" + escaped
	}
	l.Key = c.Task + "/" + strconv.Itoa(t.Round) + "/" + l.Device

	var err error
	if l.Body, err = m.Encode(c.Format); err == nil && len(l.Body) > aggregator.MaxMessage {
		err = fmt.Errorf("its message has %d bytes, and the limit is %d", len(l.Body), aggregator.MaxMessage)
	}
	if err != nil || c.Storage == nil {
		return l, err
	}
	m.Reference = objectName(l.Key) + "." + string(c.Format)
	if err := blob.Write(ctx, c.Storage, m.Reference, l.Body); err != nil {
		return nil, fmt.Errorf("store its result: %w", err)
	}
	m.Indices, m.Deltas, m.Data = nil, nil, nil
	l.Body, err = m.Encode(c.Format)
	return l, err
}

// objectName returns the key, with a hash for an id that is too long to name a file.
func objectName(key string) string {
	const longest = 240 // of the usual 255 bytes, which leaves room for the format
	if folder, id := path.Split(key); len(id) > longest {
		return fmt.Sprintf("%s%x", folder, sha256.Sum256([]byte(id)))
	}
	return key
}
