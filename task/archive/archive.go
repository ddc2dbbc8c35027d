// Package archive gathers the files that travel with a task, and packs and unpacks them.
//
// It serves the deviceflow command, and its names may change in any release.
package archive

import (
	"archive/zip"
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
	"github.com/simdc/deviceflow/internal/unzip"
	"github.com/simdc/deviceflow/task"
)

// MaxSize bounds the files that travel with a task, in bytes.
const MaxSize = 256 << 20

// Files are the files that travel with a task: to a server, or to Ray's workers.
type Files struct {
	// Root is the folder on this machine that holds all the files.
	Root string
	// Dir is the task's own folder. It is relative to Root, and written with slashes.
	Dir string
	// Names are the paths of the files, written in the same way.
	Names []string
}

// ForTask returns the files that a task names by relative paths. Those with absolute paths are left where they are.
func ForTask(t *task.Task) (Files, error) { return collect(t, t.AllFiles()) }

// ForPrograms is like [ForTask], but returns only the files that the task's programs need. Ray's workers get those.
func ForPrograms(t *task.Task) (Files, error) { return collect(t, t.ProgramFiles()) }

// collect returns the files at paths, which begin in the task's folder. Root is that folder, or the nearest folder
// above it that holds all the files.
func collect(t *task.Task, paths []string) (Files, error) {
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" || filepath.IsAbs(path) })
	dir, err := filepath.Abs(t.Dir)
	if err != nil {
		return Files{}, err
	}
	f := Files{Root: dir}
	for _, path := range paths {
		f.widenRoot(filepath.Join(dir, path))
	}
	f.Dir = f.nameOf(dir)

	var errs []error
	for _, path := range paths {
		errs = append(errs, f.add(f.nameOf(filepath.Join(dir, path))))
	}
	if err := errors.Join(errs...); err != nil {
		return f, t.Locate(&strict.Error{Err: err})
	}
	slices.Sort(f.Names)
	f.Names = slices.Compact(f.Names)
	return f, f.checkSize()
}

// widenRoot moves Root up until it holds an absolute path.
func (f *Files) widenRoot(path string) {
	for !filepath.IsLocal(f.nameOf(path)) && f.Root != filepath.Dir(f.Root) {
		f.Root = filepath.Dir(f.Root)
	}
}

// nameOf returns an absolute path as it is written in Names.
func (f *Files) nameOf(path string) string {
	relative, _ := filepath.Rel(f.Root, path) // Both paths are absolute.
	return filepath.ToSlash(relative)
}

// add adds a file, or all files in a folder. Within a folder it skips the names that begin with a dot.
func (f *Files) add(name string) error {
	return fs.WalkDir(os.DirFS(f.Root), name, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := path != name && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if !hidden && !entry.IsDir() {
			f.Names = append(f.Names, path)
		}
		return nil
	})
}

func (f *Files) checkSize() error {
	var size int64
	for _, name := range f.Names {
		info, err := os.Stat(filepath.Join(f.Root, name))
		if err != nil {
			return err
		}
		size += info.Size()
		if size > MaxSize {
			return &strict.Error{Err: fmt.Errorf("with %s, the task's files are over the limit of %d MiB; "+
				"put large ones where the task will run, and name them by absolute paths", name, MaxSize>>20)}
		}
	}
	return nil
}

// CopyTo calls create for each file, and copies the file to the writer that create returns.
func (f Files) CopyTo(create func(name string) (io.Writer, error)) error {
	for _, name := range f.Names {
		if err := f.copyFile(name, create); err != nil {
			return err
		}
	}
	return nil
}

func (f Files) copyFile(name string, create func(name string) (io.Writer, error)) error {
	file, err := os.Open(filepath.Join(f.Root, name))
	if err != nil {
		return err
	}
	defer file.Close()
	w, err := create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return err
}

// WriteZip writes the files to w as a zip archive. It marks each file as executable, since any may be a program.
func (f Files) WriteZip(w io.Writer) error {
	archive := zip.NewWriter(w)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	err := f.CopyTo(func(name string) (io.Writer, error) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(0o700)
		return archive.CreateHeader(header)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// Unpack unpacks a file from [Files.WriteZip] into the new folder root.
// It also makes dir, the task's own folder beneath root, which may hold no file.
func Unpack(zipFile, root, dir string) error {
	if err := unpack(zipFile, root, dir); err != nil {
		return fmt.Errorf("unpack the task's files: %w", err)
	}
	return nil
}

func unpack(zipFile, root, dir string) error {
	archive, err := os.Open(zipFile)
	if err != nil {
		return err
	}
	defer archive.Close()
	info, err := archive.Stat()
	if err != nil {
		return err
	}
	return unzip.Into(root, dir, archive, info.Size())
}
