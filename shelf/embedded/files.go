package embedded

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// Large bodies are plain files: they are written once, and their space returns the moment they go.

var copyBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (e *engine) WriteFile(name string, r io.Reader) (int64, error) {
	f, err := os.OpenFile(filepath.Join(e.bodies, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	buffer := copyBuffers.Get().(*[256 << 10]byte)
	defer copyBuffers.Put(buffer)
	size, err := io.CopyBuffer(struct{ io.Writer }{f}, guardedReader{r, e}, buffer[:]) // hides ReadFrom, and its small buffer
	if err == nil {
		err = errors.Join(f.Sync(), e.syncBodies())
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return 0, errors.Join(err, e.RemoveFile(name))
	}
	return size, nil
}

// guardedReader stops a long upload from using up the disk's reserve.
type guardedReader struct {
	io.Reader
	engine *engine
}

func (r guardedReader) Read(p []byte) (int, error) {
	if err := r.engine.Check(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

func (e *engine) syncBodies() error {
	dir, err := e.fs.OpenDir(e.bodies)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (e *engine) OpenFile(name string) (io.ReadCloser, error) {
	return os.Open(filepath.Join(e.bodies, name))
}

func (e *engine) RemoveFile(name string) error { return os.Remove(filepath.Join(e.bodies, name)) }

func (e *engine) Files() ([]string, error) { return e.fs.List(e.bodies) }
