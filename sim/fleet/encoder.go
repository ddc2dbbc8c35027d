package fleet

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
)

// An Encoder makes a message of each finished turn. It is safe for concurrent use.
type Encoder struct {
	Task   string
	Format aggregator.Format
	// Storage, if set, gets each body, and the proxy gets only a notice that refers to it.
	Storage blob.StoreCloser
	// Workspace is nil unless the model is dense.
	Workspace *operator.Workspace
}

// Encode checks what the operators made, and wraps it. An error fails the device. Otherwise the device keeps its new state,
// whatever becomes of the message.
func (e Encoder) Encode(ctx context.Context, t *operator.Turn) (*Message, error) {
	content := aggregator.Message{Task: e.Task, Round: t.Round, Device: t.Device, Grade: t.Grade, Update: t.Update, Data: t.Data}
	if t.Model != nil {
		content.Version = t.Model.Version
	}
	device := EscapeDeviceID(t.Device)
	m := &Message{
		Key: e.Task + "/" + strconv.Itoa(t.Round) + "/" + device, Device: device,
		Learned: len(t.Update.Indices) > 0, Foreign: t.Foreign,
	}
	var err error
	if t.Model.Dense() {
		err = e.fillDense(m, content, t)
	} else {
		err = e.fillSparse(m, &content, t)
	}
	if err != nil {
		return nil, fmt.Errorf("its update is unusable: %w", err)
	}
	if e.Storage != nil {
		if err := e.makeNotice(ctx, m, content); err != nil {
			return nil, fmt.Errorf("store its result: %w", err)
		}
	}
	if t.State != nil {
		e.Workspace.SetState(t.Device, t.State)
	}
	return m, nil
}

func (e Encoder) fillSparse(m *Message, content *aggregator.Message, t *operator.Turn) (err error) {
	modelSize := operator.MaxModelSize
	if t.Model != nil {
		modelSize = len(t.Model.Weights)
	}
	if err := t.Update.Check(modelSize); err != nil {
		return err
	}
	if m.Body, err = content.Encode(e.Format); len(m.Body) > aggregator.MaxMessage {
		return fmt.Errorf("its message has %d bytes, and the limit is %d", len(m.Body), aggregator.MaxMessage)
	}
	return err
}

// fillDense reads a small update into the message. It takes a large one's file, which is never read into memory.
func (e Encoder) fillDense(m *Message, content aggregator.Message, t *operator.Turn) (err error) {
	if t.Tensors == "" {
		return errors.New(`no operator answered with "update": {"samples": ..., "path": ...}`)
	}
	model := t.Model.Tensors
	isLarge := model.Size > aggregator.MaxInMemory
	fill := func(r *tensor.Reader) (err error) {
		content.Tensors = r
		if err := content.CheckTensors(model.Layout); err != nil {
			return err
		}
		if m.Body, err = content.Encode(e.Format); err != nil || isLarge {
			return err
		}
		body := bytes.NewBuffer(append(make([]byte, 0, len(m.Body)+int(r.Layout.Bytes())), m.Body...))
		err = r.WriteValues(body)
		m.Body = body.Bytes()
		return err
	}
	if !isLarge {
		return tensor.ReadPath(t.Tensors, fill)
	}
	if m.Tail, err = e.Workspace.Files.Adopt(t.Tensors); err != nil {
		return err
	}
	e.Workspace.Files.PutSpare(t.Tensors)
	if err = m.Tail.Read(fill); err != nil {
		m.Discard()
	}
	return err
}

// makeNotice puts a message into the storage, and makes it a notice of itself.
func (e Encoder) makeNotice(ctx context.Context, m *Message, content aggregator.Message) (err error) {
	content.Reference = objectName(m.Key) + "." + string(e.Format)
	if m.Tail == nil {
		err = blob.Write(ctx, e.Storage, content.Reference, m.Body)
	} else {
		err = m.Read(func(body *io.SectionReader) error {
			_, err := e.Storage.Put(ctx, content.Reference, body, body.Size())
			return err
		})
	}
	m.Result = m.Size()
	m.Discard()
	if err != nil {
		return err
	}
	content.Update = operator.Update{Samples: content.Samples}
	content.Data = nil
	m.Body, err = content.Encode(e.Format)
	return err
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
