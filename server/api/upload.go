package api

import (
	"errors"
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
	// taskField is the field of a form that holds the task file. Every other field is named by its file's path.
	taskField = "task"
	maxFiles  = 10_000
	// maxUpload leaves room for the task file and the form's own lines.
	maxUpload = archive.MaxSize + 16<<20

	// uploadPattern names the temporary folders that hold uploaded files.
	uploadPattern = "deviceflow-upload-*"
)

var errUploadTooLarge = tooLarge("a task's files can be at most %d MiB; "+
	"put large ones under the server's --files, and name them by absolute paths", archive.MaxSize>>20)

// withSubmission reads the task in a request, and calls use with it. The uploaded files are removed when use returns.
func (h taskHandlers) withSubmission(w http.ResponseWriter, r *http.Request, use func(queue.Submission) (any, error)) (any, error) {
	if r.ContentLength > maxUpload {
		return nil, errUploadTooLarge
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxUpload)

	s := queue.Submission{Source: queue.Source{Name: "task", ID: r.URL.Query().Get("id")}}
	defer func() {
		if s.Uploaded != nil {
			_ = os.RemoveAll(s.Uploaded.Root)
		}
	}()
	err := h.readSubmission(r, &s)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, errUploadTooLarge
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return nil, known
	}
	if err != nil {
		return nil, invalid("read the task: %v", err)
	}
	return use(s)
}

// readSubmission fills in s from a request, and checks the files that the task names.
// Even if it fails, s.Uploaded may have a temporary folder, which the caller must remove.
func (h taskHandlers) readSubmission(r *http.Request, s *queue.Submission) error {
	err := readTaskBody(r, s)
	if err != nil {
		return err
	}
	onlyUploaded, err := queryBool(r, "only_uploaded")
	if err == nil && onlyUploaded {
		err = makeUploadFolder(s)
	}
	if err != nil {
		return err
	}
	dir := r.URL.Query().Get("dir")
	if s.Uploaded != nil {
		s.Dir, err = uploadedDir(dir, s.Uploaded)
	} else {
		s.Dir, err = h.serverDir(dir)
	}
	if err != nil {
		return err
	}
	return h.checkFiles(*s)
}

// readTaskBody reads a body that is either a task file alone, or a form with the task file and other files.
func readTaskBody(r *http.Request, s *queue.Submission) error {
	form, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		s.Text, err = readTaskFile(r.Body)
		return err
	}
	if err != nil {
		return err
	}
	return readForm(form, s)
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
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := readPart(part, s); err != nil {
			return err
		}
	}
	if s.Text == nil {
		return invalid("the form has no field %q, with the task file", taskField)
	}
	return nil
}

// readPart takes the first part that is named taskField as the task file, and saves every other part as a file.
func readPart(part *multipart.Part, s *queue.Submission) (err error) {
	if part.FormName() != taskField || s.Text != nil {
		return saveFile(part, s)
	}
	if name := part.FileName(); name != "" {
		s.Name = name
	}
	s.Text, err = readTaskFile(part)
	return err
}

// makeUploadFolder gives a submission a temporary folder for its files, unless it has one.
func makeUploadFolder(s *queue.Submission) error {
	if s.Uploaded != nil {
		return nil
	}
	root, err := os.MkdirTemp("", uploadPattern)
	if err == nil {
		s.Uploaded = &archive.Files{Root: root}
	}
	return err
}

// saveFile writes a part of a form into the submission's temporary folder.
func saveFile(part *multipart.Part, s *queue.Submission) error {
	name := path.Clean(part.FormName())
	if _, err := filepath.Localize(name); err != nil || name == "." {
		return invalid("a file's field must be named by its relative path, without .., not %.80q", part.FormName())
	}
	if err := makeUploadFolder(s); err != nil {
		return err
	}
	s.Uploaded.Names = append(s.Uploaded.Names, name)
	if len(s.Uploaded.Names) > maxFiles {
		return tooLarge("a task can have at most %d files", maxFiles)
	}

	target := filepath.Join(s.Uploaded.Root, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700) // The file may be a program.
	if errors.Is(err, fs.ErrExist) {
		return invalid("the form has %.80q twice", name)
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(file, part)
	return errors.Join(err, file.Close())
}

// uploadedDir returns the folder of a task that has uploaded files, and sets uploaded.Dir. Dir is relative to those files.
func uploadedDir(dir string, uploaded *archive.Files) (string, error) {
	uploaded.Dir = path.Clean(dir)
	local, err := filepath.Localize(uploaded.Dir)
	if err != nil {
		return "", invalid("with uploaded files, dir must be a folder among them, not %.200q", dir)
	}
	dir = filepath.Join(uploaded.Root, local)
	return dir, os.MkdirAll(dir, 0o700)
}

// serverDir returns the folder of a task that has no uploaded files. An empty dir means the server's working folder.
func (h taskHandlers) serverDir(dir string) (string, error) {
	if dir != "" {
		found, err := h.folders().Find(dir)
		if err != nil {
			return "", invalid("dir: %v", err)
		}
		dir = found
	}
	// Clean turns an empty path into ".".
	if info, err := os.Stat(filepath.Clean(dir)); err != nil || !info.IsDir() {
		return "", invalid("the server has no folder %.200q", dir)
	}
	return filepath.Abs(dir)
}

// checkFiles refuses a task that names a file which is neither uploaded nor in a folder that the API may read.
func (h taskHandlers) checkFiles(s queue.Submission) error {
	for _, name := range task.DataFiles(s.Text) {
		file := name
		if !filepath.IsAbs(file) {
			file = filepath.Join(s.Dir, file)
		}
		if s.Uploaded != nil && isWithin(s.Uploaded.Root, file) {
			continue
		}
		if s.Uploaded != nil && !filepath.IsAbs(name) {
			return invalid("%.200q was not uploaded: its path leads out of the uploaded folder", name)
		}
		if _, err := h.folders().Find(file); err != nil {
			return invalid("%.200q was not uploaded, and %v", name, err)
		}
	}
	return nil
}

func isWithin(dir, file string) bool {
	relative, err := filepath.Rel(dir, file)
	return err == nil && filepath.IsLocal(relative)
}

// removeStaleUploads removes the folders that a server left when it was killed during an upload.
// Other servers may share the temporary folder, so it removes only folders that are too old to be in use.
func removeStaleUploads() {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), uploadPattern))
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.RemoveAll(dir) // The folder may be another user's.
		}
	}
}
