package runner

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
)

// A State is what a checkpoint has besides its model: the state of the optimizer or the server's program, and that of each device.
// Its files must not be used once the run that they come from has ended.
type State struct {
	Server  *tensor.File
	Devices map[string]*tensor.File // by id
	// Foreign says that the model cannot be scored.
	Foreign bool
}

// checkpointState returns the model to go on from, with its state. Later rounds change neither.
func (r *Runner) checkpointState() (model *operator.Model, s State, err error) {
	model, s.Foreign = r.model, r.scorer.foreign.Load()
	if r.workspace != nil {
		s.Devices = r.workspace.States()
	}
	// Saving an optimizer writes all its moments, so it is left to runs whose checkpoints are kept.
	if r.aggregator != nil && r.options.KeepsCheckpoints {
		model, s.Server, err = r.aggregator.Save()
	}
	return model, s, err
}

// restore gives the run the model and the devices' state of a checkpoint, and returns the state of the server.
// It copies their files, which belong to the checkpoint.
func (r *Runner) restore(from Checkpoint) (server *tensor.File, err error) {
	take := func(file *tensor.File) (own *tensor.File) {
		if file != nil && err == nil {
			own, err = r.files.Create(func(w io.Writer) error {
				_, err := file.WriteTo(w)
				return err
			})
		}
		return own
	}
	r.model = from.Model
	if r.model.Dense() {
		r.model = &operator.Model{Version: r.model.Version, Tensors: take(r.model.Tensors)}
	} else if r.model != nil {
		r.scorer.learned.Store(r.model.Size() > 0)
	}
	r.scorer.foreign.Store(from.State.Foreign)
	for device, state := range from.State.Devices {
		r.workspace.SetState(device, take(state))
	}
	server = take(from.State.Server)
	return server, err
}

// A stored model is just the model, as users get it, unless it has state. Then it is a tar archive with these members,
// of which the model is the first. The model's name has the version of the format.
const (
	modelMember   = "checkpoint-1/model"
	serverMember  = "server.safetensors"
	foreignMember = "not-scored"
	// devicePrefix is followed by a device's id, escaped as in a URL's path.
	devicePrefix = "devices/"
)

// WriteModel writes the checkpoint's model and state.
func (c *Checkpoint) WriteModel(w io.Writer) error {
	if c.State.Server == nil && len(c.State.Devices) == 0 && !c.State.Foreign {
		_, err := c.Model.WriteTo(w)
		return err
	}
	archive := tar.NewWriter(w)
	var err error
	add := func(name string, size int64, contents io.WriterTo) {
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, Format: tar.FormatGNU})
		}
		if err == nil {
			_, err = contents.WriteTo(archive)
		}
	}
	if c.Model.Dense() {
		add(modelMember, c.Model.Size(), c.Model)
	} else {
		var text bytes.Buffer
		_, err = c.Model.WriteTo(&text)
		add(modelMember, int64(text.Len()), &text)
	}
	if c.State.Server != nil {
		add(serverMember, c.State.Server.Size, c.State.Server)
	}
	if c.State.Foreign {
		add(foreignMember, 0, new(bytes.Buffer))
	}
	for _, device := range slices.Sorted(maps.Keys(c.State.Devices)) {
		state := c.State.Devices[device]
		add(devicePrefix+url.PathEscape(device), state.Size, state)
	}
	if err != nil {
		return err
	}
	return archive.Close()
}

// StoredModel takes what [Checkpoint.WriteModel] wrote, and returns the model alone.
func StoredModel(stored io.Reader) (io.Reader, error) {
	model, _, err := openStored(stored)
	return model, err
}

// openStored returns the model, and the archive in which the state follows it. The archive is nil if there is no state.
func openStored(stored io.Reader) (model io.Reader, state *tar.Reader, err error) {
	buffered := bufio.NewReader(stored)
	if start, _ := buffered.Peek(len(modelMember)); string(start) != modelMember { // The next read meets any error again.
		return buffered, nil, nil
	}
	archive := tar.NewReader(buffered)
	_, err = archive.Next()
	return archive, archive, err
}

// ReadModel reads what [Checkpoint.WriteModel] wrote, and keeps its tensors in files.
func (c *Checkpoint) ReadModel(stored io.Reader, files *tensor.Folder) error {
	model, archive, err := openStored(stored)
	if err != nil {
		return err
	}
	buffered := bufio.NewReader(model)
	if start, _ := buffered.Peek(tensor.SniffBytes); tensor.Sniff(start) {
		c.Model, err = operator.ReadDenseModel(files, buffered)
	} else {
		err = json.NewDecoder(buffered).Decode(&c.Model)
	}
	if err != nil || archive == nil {
		return err
	}
	return c.State.read(archive, files)
}

func (s *State) read(archive *tar.Reader, files *tensor.Folder) error {
	s.Devices = map[string]*tensor.File{}
	for {
		member, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch escaped, isDevice := strings.CutPrefix(member.Name, devicePrefix); {
		case member.Name == serverMember:
			s.Server, err = files.Copy(archive)
		case member.Name == foreignMember:
			s.Foreign = true
		case isDevice:
			var device string
			if device, err = url.PathUnescape(escaped); err == nil {
				s.Devices[device], err = files.Copy(archive)
			}
		default:
			err = errors.New("it is unknown to this version")
		}
		if err != nil {
			return fmt.Errorf("the checkpoint's %.80q: %w", member.Name, err)
		}
	}
}
