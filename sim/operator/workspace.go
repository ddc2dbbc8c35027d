package operator

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/simdc/deviceflow/sim/python"
	"github.com/simdc/deviceflow/sim/tensor"
)

// threadVariables set the threads of numerical libraries. Programs get one thread unless the user has set any of them:
// a program runs on each core already, and a sum that is split among threads rounds by their number.
var threadVariables = []string{"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"}

// A Workspace is the directory through which tensors pass to and from programs. It is safe for concurrent use.
type Workspace struct {
	Files *tensor.Folder
	// env is what programs' environment gains.
	env []string

	mu sync.Mutex
	// states has what devices keep between rounds, by their ids.
	states map[string]*tensor.File
}

// NewWorkspace makes a workspace in a new folder.
func NewWorkspace(files *tensor.Folder) (_ *Workspace, err error) {
	w := &Workspace{Files: files, states: map[string]*tensor.File{}}
	if w.env, err = python.Install(filepath.Join(files.Dir(), "python")); err != nil {
		return nil, err
	}
	w.env = append(w.env, oneThread()...)
	return w, nil
}

func oneThread() (env []string) {
	for _, name := range threadVariables {
		if os.Getenv(name) != "" {
			return nil
		}
		env = append(env, name+"=1")
	}
	return env
}

// State returns what a device has kept, or nil.
func (w *Workspace) State(device string) *tensor.File {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.states[device]
}

// SetState replaces what a device has kept. Nil leaves it nothing.
func (w *Workspace) SetState(device string, state *tensor.File) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if state == nil {
		delete(w.states, device)
	} else {
		w.states[device] = state
	}
}

// States returns what all devices have kept as of now, by their ids.
func (w *Workspace) States() map[string]*tensor.File {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.states)
}

// An outbox is the directory in which one program writes the files that it answers with.
type outbox struct {
	workspace *Workspace
	// dir is empty until it is needed.
	dir string
	// update is the path of the program's last update. The file may still be there, to be written over.
	update string
}

func (o *outbox) open() (err error) {
	if o.dir == "" {
		o.dir, err = os.MkdirTemp(o.workspace.Files.Dir(), "out-")
	}
	return err
}

// resolve checks the path that an answer has at a key. DeviceFlow moves the file away, so it must not be any of the user's own.
func (o *outbox) resolve(key, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(o.dir, path)
	}
	if filepath.Dir(path) != o.dir {
		return "", fmt.Errorf(`its %s must be the path of a file in the folder that the question gives as "out"`, key)
	}
	return path, nil
}

// noteUpdate resolves the path of a new update, and deletes the update before it if that had another.
func (o *outbox) noteUpdate(path string) (string, error) {
	path, err := o.resolve("update", path)
	if err != nil {
		return "", err
	}
	if o.update != "" && o.update != path {
		_ = os.Remove(o.update) // It may have been moved away.
	}
	o.update = path
	return path, nil
}

// adopt takes the file whose path an answer has at a key.
func (o *outbox) adopt(key, path string) (*tensor.File, error) {
	path, err := o.resolve(key, path)
	if err != nil {
		return nil, err
	}
	file, err := o.workspace.Files.Adopt(path)
	if err != nil {
		return nil, fmt.Errorf("its %s is unusable: %w", key, err)
	}
	return file, nil
}
