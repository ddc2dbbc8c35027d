package api

import (
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"path"
	"path/filepath"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/archive"
	"github.com/simdc/deviceflow/task/queue"
)

// An upload is the body of a call that sends a form. The form is written as it is read.
type upload struct {
	*io.PipeReader
	contentType string
}

// SubmitOptions say how a task file is submitted.
type SubmitOptions struct {
	// ID, if not empty, replaces the id in the file.
	ID string
	// InPlace says that the server sees the task's folder at the same path, so only the task file is sent.
	InPlace bool
}

// Submit submits a task file, with the files that it names.
func (c *Client) Submit(ctx context.Context, taskFile string, o SubmitOptions) (queue.Task, error) {
	files, err := filesToUpload(taskFile, o.InPlace)
	if err != nil {
		return queue.Task{}, err
	}
	reader, writer := io.Pipe()
	defer reader.Close() // This ends the goroutine below, if the call does not read the whole form.
	form := multipart.NewWriter(writer)
	go func() { writer.CloseWithError(writeForm(form, taskFile, files)) }()

	query := url.Values{"id": {o.ID}, "dir": {files.Dir}}
	var submitted queue.Task
	err = c.Call(ctx, http.MethodPost, "/v1/tasks?"+query.Encode(), &upload{reader, form.FormDataContentType()}, &submitted)
	return submitted, err
}

// filesToUpload returns the files that go with a task file. Their Dir is the task's folder, as the server is to be told it.
func filesToUpload(taskFile string, inPlace bool) (archive.Files, error) {
	t, err := task.Load(taskFile)
	if err != nil {
		return archive.Files{}, err
	}
	if inPlace {
		dir, err := filepath.Abs(t.Dir)
		return archive.Files{Dir: dir}, err
	}
	files, err := archive.ForTask(t)
	if len(files.Names) == 0 {
		files.Dir = "" // With no uploaded files, the server would take Dir for a folder of its own.
	}
	return files, err
}

// writeForm writes a task file and its other files. After an error it leaves the form unfinished,
// so that the server cannot take a part of the task for all of it.
func writeForm(form *multipart.Writer, taskFile string, files archive.Files) error {
	createTaskField := func(string) (io.Writer, error) { return form.CreateFormFile(taskField, filepath.Base(taskFile)) }
	if err := (archive.Files{Names: []string{taskFile}}).CopyTo(createTaskField); err != nil {
		return err
	}
	createFileField := func(name string) (io.Writer, error) { return form.CreateFormFile(name, path.Base(name)) }
	if err := files.CopyTo(createFileField); err != nil {
		return err
	}
	return form.Close()
}
