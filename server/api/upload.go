package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/archive"
	"github.com/simdc/deviceflow/task/queue"
)

const (
	// taskField is the field of a form that holds the task file. Every other is named by its file's path.
	taskField = "task"
	maxFiles  = 10_000
	// maxUpload leaves room for the task file and the form's own lines.
	maxUpload = archive.MaxSize + 16<<20

	uploadPattern = "deviceflow-upload-*"
)

func tooLarge(format string, args ...any) *Error {
	return &Error{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf(format, args...)}
}

// receive reads a task, alone or in a form with its files, which last until use returns.
func (t tasks) receive(w http.ResponseWriter, r *http.Request, use func(queue.Submission) (any, error)) (any, error) {
	overLimit := tooLarge("a task's files can be at most %d MiB; put large ones under the server's --files, and name them by absolute paths", archive.MaxSize>>20)
	if r.ContentLength > maxUpload {
		return nil, overLimit
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxUpload)

	dir := r.URL.Query().Get("dir")
	s := queue.Submission{Source: queue.Source{Name: "task", ID: r.URL.Query().Get("id")}}
	defer func() {
		if s.Uploaded != nil {
			_ = os.RemoveAll(s.Uploaded.Root) // a temporary folder
		}
	}()
	form, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		s.Text, err = readTaskFile(r.Body)
	} else if err == nil {
		err = readForm(form, &s)
	}
	if err == nil {
		s.Dir, err = t.findDir(dir, s.Uploaded)
	}
	if err == nil {
		err = t.checkFiles(s)
	}
	_, over := errors.AsType[*http.MaxBytesError](err)
	switch known, ok := errors.AsType[*Error](err); {
	case over:
		return nil, overLimit
	case ok:
		return nil, known
	case err != nil:
		return nil, invalid("read the task: %v", err)
	}
	return use(s)
}

// removeStaleUploads removes the folders that a server left when it was killed during an upload.
// Other servers may share the temporary folder, so it takes only those that are too old to be in use.
func removeStaleUploads() {
	left, _ := filepath.Glob(filepath.Join(os.TempDir(), uploadPattern))
	for _, dir := range left {
		if info, err := os.Lstat(dir); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.RemoveAll(dir) // it may be another user's
		}
	}
}

func readTaskFile(from io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(from, int64(task.MaxFile)+1))
	if len(text) > int(task.MaxFile) {
		return nil, tooLarge("a task file can be at most %v", task.MaxFile)
	}
	return text, err
}

func readForm(form *multipart.Reader, s *queue.Submission) error {
	for {
		part, err := form.NextPart()
		switch {
		case errors.Is(err, io.EOF) && s.Text == nil:
			return invalid("the form has no field %q, with the task file", taskField)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case part.FormName() == taskField && s.Text == nil:
			s.Name = cmp.Or(part.FileName(), s.Name)
			s.Text, err = readTaskFile(part)
		default:
			err = keepFile(part, s)
		}
		if err != nil {
			return err
		}
	}
}

func keepFile(part *multipart.Part, s *queue.Submission) error {
	name := path.Clean(part.FormName())
	if _, err := filepath.Localize(name); err != nil || name == "." {
		return invalid("a file's field must be named by its relative path, without .., not %.80q", part.FormName())
	}
	if s.Uploaded == nil {
		root, err := os.MkdirTemp("", uploadPattern)
		if err != nil {
			return err
		}
		s.Uploaded = &archive.Files{Root: root}
	}
	if s.Uploaded.Names = append(s.Uploaded.Names, name); len(s.Uploaded.Names) > maxFiles {
		return tooLarge("a task can have at most %d files", maxFiles)
	}
	place := filepath.Join(s.Uploaded.Root, name)
	if err := os.MkdirAll(filepath.Dir(place), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(place, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700) // it may be a program
	if errors.Is(err, fs.ErrExist) {
		return invalid("the form has %.80q twice", name)
	} else if err != nil {
		return err
	}
	_, err = io.Copy(file, part)
	return errors.Join(err, file.Close())
}

// findDir returns the task's folder: among its uploaded files if it has any, and otherwise on the server.
// checkFiles refuses a task that names a file which is neither uploaded nor in a folder that may be read.
func (t tasks) checkFiles(s queue.Submission) error {
	for _, name := range task.DataFiles(s.Text) {
		path := name
		if !filepath.IsAbs(path) {
			path = filepath.Join(s.Dir, path)
		}
		if s.Uploaded != nil {
			if relative, err := filepath.Rel(s.Uploaded.Root, path); err == nil && filepath.IsLocal(relative) {
				continue
			}
		}
		if _, err := t.folders().Find(path); err != nil {
			return invalid("%.200q was not uploaded, and %v", name, err)
		}
	}
	return nil
}

func (t tasks) findDir(dir string, uploaded *archive.Files) (_ string, err error) {
	if uploaded == nil && dir != "" {
		if dir, err = t.folders().Find(dir); err != nil {
			return "", invalid("dir: %v", err)
		}
	}
	if uploaded == nil {
		if info, err := os.Stat(cmp.Or(dir, ".")); err != nil || !info.IsDir() {
			return "", invalid("the server has no folder %.200q", dir)
		}
		return filepath.Abs(dir)
	}
	uploaded.Dir = path.Clean(dir)
	local, err := filepath.Localize(uploaded.Dir)
	if err != nil {
		return "", invalid("with uploaded files, dir must be a folder among them, not %.200q", dir)
	}
	dir = filepath.Join(uploaded.Root, local)
	return dir, os.MkdirAll(dir, 0o700)
}
