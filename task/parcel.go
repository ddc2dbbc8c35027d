package task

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
	"github.com/simdc/deviceflow/strategy"
)

// MaxParcel bounds the files that travel with a task, which are held in memory and in the store.
const MaxParcel = 256 << 20

// A Parcel is files that travel with a task: to a server, or to Ray's workers.
type Parcel struct {
	Root  string   // the folder on this machine that holds them all
	Dir   string   // the task's own folder, from Root, with slashes
	Names []string // likewise
}

// Parcel returns the files that the task names by relative paths. Absolute ones are left where they are.
func (t *Task) Parcel() (Parcel, error) {
	paths := append(t.programFiles(), t.phoneFiles()...)
	for _, e := range t.Fleet {
		paths = append(paths, t.Datasets[e.Dataset].CSV)
	}
	return t.parcel(append(paths, t.strategyFiles()...))
}

// DataFiles returns the paths of the files that a task file has the server itself read, as they are
// written. It reads none of them. A file that cannot be decoded names none.
func DataFiles(text []byte) []string {
	t := New()
	if _, err := strict.Decode("", text, t); err != nil {
		return nil
	}
	paths := slices.Concat(t.Files, t.strategyFiles())
	for _, d := range t.Datasets {
		paths = append(paths, d.CSV)
	}
	for _, op := range t.Operators {
		if op.Phone != nil {
			paths = slices.Concat(paths, op.Phone.Files, []string{op.Phone.APK})
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

func (t *Task) strategyFiles() (paths []string) {
	_, _ = t.Strategy.WithFiles(func(f *strategy.File) error {
		paths = append(paths, f.Path)
		return nil
	})
	return paths
}

// programFiles returns Files, and those of the programs' arguments that name files.
func (t *Task) programFiles() []string {
	paths := slices.Clone(t.Files)
	for _, op := range t.Operators {
		paths = append(paths, t.filesAmong(op.Run)...)
	}
	return paths
}

func (t *Task) filesAmong(arguments []string) []string {
	return slices.DeleteFunc(slices.Clone(arguments), func(argument string) bool {
		info, err := os.Stat(t.Path(argument))
		return err != nil || !info.Mode().IsRegular()
	})
}

func (t *Task) parcel(paths []string) (p Parcel, err error) {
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
func (p *Parcel) Add(name string) error {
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

func (p *Parcel) check() error {
	slices.Sort(p.Names)
	p.Names = slices.Compact(p.Names)
	var size int64
	for _, name := range p.Names {
		info, err := os.Stat(filepath.Join(p.Root, name))
		if err != nil {
			return err
		}
		if size += info.Size(); size > MaxParcel {
			return &strict.Error{Err: fmt.Errorf("with %s, the task's files are over the limit of %d MiB; put large ones where the task will run, and name them by absolute paths", name, MaxParcel>>20)}
		}
	}
	return nil
}

// CopyTo calls create for each file, and copies the file to what that returns.
func (p Parcel) CopyTo(create func(name string) (io.Writer, error)) error {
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
func (p Parcel) Zip() ([]byte, error) {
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

// CheckFiles refuses a task whose data or programs are not here. It reads none of them.
func (t *Task) CheckFiles() error {
	for _, e := range t.Fleet {
		if path := t.Datasets[e.Dataset].CSV; path != "" {
			if _, err := os.Stat(t.Path(path)); err != nil {
				return t.Locate(strict.Errorf("datasets."+e.Dataset+".csv", "%s is not on the server, and was not uploaded", path))
			}
		}
	}
	if t.Ray != "" {
		return nil
	}
	return t.Locate(t.findPrograms())
}
