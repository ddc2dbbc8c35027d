package tensor

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

const (
	// collectEvery is how many bytes of files a folder gains between two runs of the garbage collector.
	// The collector does not see files, and would otherwise leave the unreachable ones for minutes.
	// It would also let garbage grow to the size of an aggregator's sums, which are several times the model's.
	collectEvery = 256 << 20
	// MinSpare is the size, in bytes, from which a file that is no longer needed is kept to be written over.
	// That is several times as fast as filling a new file, whose pages and blocks must be allocated.
	MinSpare = 64 << 10
)

// A Folder keeps the files of one run. Its owner removes the directory at the end. It is safe for concurrent use.
type Folder struct {
	dir string
	// named counts the paths that have been given out, and gained the bytes since the last collection.
	named, gained atomic.Int64

	mu     sync.Mutex
	spares []*File
}

// NewFolder makes the directory, if need be.
func NewFolder(dir string) (*Folder, error) {
	dir, err := filepath.Abs(dir) // Programs get these paths, and start somewhere else.
	if err != nil {
		return nil, err
	}
	return &Folder{dir: dir}, os.MkdirAll(dir, 0o700)
}

// Dir returns the folder's absolute path.
func (f *Folder) Dir() string { return f.dir }

// NewPath returns a path in the folder that has not been used.
func (f *Folder) NewPath() string {
	return filepath.Join(f.dir, strconv.FormatInt(f.named.Add(1), 10)+".safetensors")
}

// A File is a safetensors file that nobody changes. It is deleted once it is unreachable, so any number of
// devices, workers and checkpoints may hold it, and none needs to tell the others when it is done.
type File struct {
	Layout   Layout
	Metadata map[string]string
	// Path is empty if the file is in memory. Whoever uses the path must keep the File reachable meanwhile.
	Path string
	Size int64

	memory []byte
	folder *Folder
}

// Adopt moves a file of the same file system into the folder, and checks its header.
func (f *Folder) Adopt(path string) (*File, error) {
	own := f.NewPath()
	if err := os.Rename(path, own); err != nil {
		return nil, err
	}
	return f.keep(own)
}

// Create adds the file that write writes, and checks its header.
func (f *Folder) Create(write func(io.Writer) error) (*File, error) {
	path := f.NewPath()
	f.PutSpare(path)
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriterSize(out, 32<<10)
	if err := errors.Join(write(buffered), buffered.Flush(), truncateHere(out), out.Close()); err != nil {
		_ = os.Remove(path) // It goes with the folder at the latest.
		return nil, err
	}
	return f.keep(path)
}

func truncateHere(file *os.File) error {
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return file.Truncate(size)
}

// PutSpare moves a file that is no longer needed, if there is one, to a free path that is about to be written.
func (f *Folder) PutSpare(path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := len(f.spares) - 1; last >= 0 {
		_ = os.Rename(f.spares[last].Path, path) // Without it, the writer makes a new file.
		f.spares = slices.Delete(f.spares, last, last+1)
	}
}

// CreateWith adds a file that has a header, and then the values that a function writes.
func (f *Folder) CreateWith(header []byte, writeValues func(io.Writer) error) (*File, error) {
	return f.Create(func(w io.Writer) error {
		if _, err := w.Write(header); err != nil {
			return err
		}
		return writeValues(w)
	})
}

// Copy adds a file with all that r yields, and checks its header.
func (f *Folder) Copy(r io.Reader) (*File, error) {
	return f.Create(func(w io.Writer) error {
		_, err := CopyChunks(w, r)
		return err
	})
}

func (f *Folder) keep(path string) (*File, error) {
	file := &File{Path: path, folder: f}
	err := ReadPath(path, func(r *Reader) error {
		file.Layout, file.Metadata, file.Size = r.Layout, r.Metadata, r.start+r.Layout.Bytes()
		return nil
	})
	remove := func(path string) { _ = os.Remove(path) } // It goes with the folder at the latest.
	if err != nil {
		remove(path)
		return nil, err
	}
	runtime.AddCleanup(file, remove, path)
	if f.gained.Add(file.Size) >= collectEvery {
		f.gained.Store(0)
		runtime.GC()
	}
	return file, nil
}

// Release frees the file at once. Only its sole holder may call it, and only once.
func (f *File) Release() {
	folder := f.folder
	if f.Size < MinSpare {
		_ = os.Remove(f.Path) // It goes with the folder at the latest.
		return
	}
	folder.mu.Lock()
	defer folder.mu.Unlock()
	folder.spares = append(folder.spares, f)
}

// ReadPath calls use with a reader of the file at a path.
func ReadPath(path string, use func(*Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	r, err := NewReader(file, info.Size())
	if err != nil {
		return err
	}
	return use(r)
}

// Contents are the bytes of an open file.
type Contents interface {
	io.ReadCloser
	io.ReaderAt
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// Open returns the file's bytes, which the caller closes.
func (f *File) Open() (Contents, error) {
	if f.Path == "" {
		return inMemory{bytes.NewReader(f.memory)}, nil
	}
	defer runtime.KeepAlive(f)
	return os.Open(f.Path)
}

// Read calls use with a reader of the file.
func (f *File) Read(use func(*Reader) error) error {
	contents, err := f.Open()
	if err != nil {
		return err
	}
	defer contents.Close()
	return use(&Reader{Layout: f.Layout, Metadata: f.Metadata, source: contents, start: f.Size - f.Layout.Bytes()})
}

// WriteTo implements [io.WriterTo].
func (f *File) WriteTo(w io.Writer) (int64, error) {
	contents, err := f.Open()
	if err != nil {
		return 0, err
	}
	defer contents.Close()
	return io.Copy(w, contents)
}

// InMemory returns a copy that outlives the folder.
func (f *File) InMemory() (*File, error) {
	memory := bytes.NewBuffer(make([]byte, 0, f.Size+bytes.MinRead))
	_, err := f.WriteTo(memory)
	return &File{Layout: f.Layout, Metadata: f.Metadata, Size: f.Size, memory: memory.Bytes()}, err
}
