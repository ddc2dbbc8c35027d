// Package archive gathers the files that travel with a task, and packs them.
//
// It serves the deviceflow command, and its names may change in any release.
package archive

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/task"
)

// MaxSize bounds the files that travel with a task, which are held in memory and in the store.
const MaxSize = 256 << 20

// Files are the files that travel with a task: to a server, or to Ray's workers.
type Files struct {
	Root  string   // the folder on this machine that holds them all
	Dir   string   // the task's own folder, from Root, with slashes
	Names []string // likewise
}

// ForTask returns the files that a task names by relative paths. Those with absolute paths are left where they are.
func ForTask(t *task.Task) (Files, error) { return collect(t, t.AllFiles()) }

// ForPrograms returns only the files that the task's programs need, which is what Ray's workers get.
func ForPrograms(t *task.Task) (Files, error) { return collect(t, t.ProgramFiles()) }

func collect(t *task.Task, paths []string) (p Files, err error) {
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" || filepath.IsAbs(path) })
	dir, err := filepath.Abs(t.Dir)
	if err != nil {
		return p, err
	}
	p.Root = dir
	from := func(path string) string {
		relative, _ := filepath.Rel(p.Root, path) // both are absolute
		return filepath.ToSlash(relative)
	}
	for _, path := range paths {
		for !filepath.IsLocal(from(filepath.Join(dir, path))) && p.Root != filepath.Dir(p.Root) {
			p.Root = filepath.Dir(p.Root)
		}
	}
	p.Dir = from(dir)
	for _, path := range paths {
		err = errors.Join(err, p.Add(from(filepath.Join(dir, path))))
	}
	if err != nil {
		return p, t.Locate(&strict.Error{Err: err})
	}
	return p, p.check()
}

// Add adds a file, or all in a folder but those whose names begin with a dot.
func (p *Files) Add(name string) error {
	return fs.WalkDir(os.DirFS(p.Root), name, func(path string, entry fs.DirEntry, err error) error {
		hidden := err == nil && path != name && strings.HasPrefix(entry.Name(), ".")
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err == nil && !hidden && !entry.IsDir():
			p.Names = append(p.Names, path)
		}
		return err
	})
}

func (p *Files) check() error {
	slices.Sort(p.Names)
	p.Names = slices.Compact(p.Names)
	var size int64
	for _, name := range p.Names {
		info, err := os.Stat(filepath.Join(p.Root, name))
		if err != nil {
			return err
		}
		if size += info.Size(); size > MaxSize {
			return &strict.Error{Err: fmt.Errorf("with %s, the task's files are over the limit of %d MiB; put large ones where the task will run, and name them by absolute paths", name, MaxSize>>20)}
		}
	}
	return nil
}

// CopyTo calls create for each file, and copies the file to what that returns.
func (p Files) CopyTo(create func(name string) (io.Writer, error)) error {
	for _, name := range p.Names {
		file, err := os.Open(filepath.Join(p.Root, name))
		if err != nil {
			return err
		}
		w, err := create(name)
		if err == nil {
			_, err = io.Copy(w, file)
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Zip returns the files as an archive, in which any of them may be run.
func (p Files) Zip() ([]byte, error) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	w.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	err := p.CopyTo(func(name string) (io.Writer, error) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(0o700)
		return w.CreateHeader(header)
	})
	err = errors.Join(err, w.Close())
	return archive.Bytes(), err
}
