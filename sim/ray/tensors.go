package ray

import (
	"errors"
	"io"

	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
)

// Tensors are not part of gob values, which are in memory whole. A value has the size of each of its files, and
// their bytes follow it on the connection.

// An attachment is a file that follows a value. The zero attachment is none.
type attachment struct {
	Size int64
	file *tensor.File
}

func attach(file *tensor.File) attachment {
	if file == nil {
		return attachment{}
	}
	return attachment{Size: file.Size, file: file}
}

// A value is what passes over a connection.
type value interface {
	// attachments lists the value's files in the order in which they follow it.
	attachments() []*attachment
}

func (*setup) attachments() []*attachment { return nil }

func (a *assignment) attachments() []*attachment {
	all := []*attachment{&a.Tensors}
	for i := range a.States {
		all = append(all, &a.States[i])
	}
	return all
}

func (a *answer) attachments() (all []*attachment) {
	for i := range a.Outcomes {
		if o := &a.Outcomes[i]; o.Tail.Size+o.State.Size > 0 {
			all = append(all, &o.Tail, &o.State)
		}
	}
	return all
}

// send sends a value, and then its files.
func (c *gobConn) send(v value) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := c.encoder.Encode(v); err != nil {
		return err
	}
	for _, a := range v.attachments() {
		if a.file == nil {
			continue
		}
		if _, err := a.file.WriteTo(c.Conn); err != nil {
			return err
		}
	}
	return nil
}

// receive reads a value, and stores its files in a workspace. That is nil if the model is sparse.
func (c *gobConn) receive(v value, workspace *operator.Workspace) (err error) {
	if err := c.decoder.Decode(v); err != nil {
		return err
	}
	for _, a := range v.attachments() {
		if a.Size == 0 {
			continue
		}
		if workspace == nil {
			return errors.New("tensors came for a task that has none")
		}
		if a.file, err = workspace.Files.Copy(io.LimitReader(c.in, a.Size)); err != nil {
			return err
		}
	}
	return nil
}
