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

// An upload is a form that is written as it is read.
type upload struct {
	*io.PipeReader
	contentType string
}

// SubmitOptions say how a task file is submitted.
type SubmitOptions struct {
	ID      string // replaces the file's
	InPlace bool   // the server sees the task's folder at the same path, so nothing is uploaded
}

// Submit submits a task file, with the files that it names.
func (c *Client) Submit(ctx context.Context, file string, o SubmitOptions) (submitted queue.Task, err error) {
	t, err := task.Load(file)
	if err != nil {
		return submitted, err
	}
	var files archive.Files
	query := url.Values{"id": {o.ID}}
	if o.InPlace {
		files.Dir, err = filepath.Abs(t.Dir)
	} else if files, err = archive.ForTask(t); len(files.Names) == 0 {
		files.Dir = ""
	}
	if query.Set("dir", files.Dir); err != nil {
		return submitted, err
	}

	reader, writer := io.Pipe()
	defer reader.Close()
	form := multipart.NewWriter(writer)
	go func() {
		err := archive.Files{Names: []string{file}}.CopyTo(func(string) (io.Writer, error) { return form.CreateFormFile(taskField, filepath.Base(file)) })
		if err == nil {
			err = files.CopyTo(func(name string) (io.Writer, error) { return form.CreateFormFile(name, path.Base(name)) })
		}
		if err == nil { // a form that ended well would be taken for the whole task
			err = form.Close()
		}
		writer.CloseWithError(err)
	}()
	err = c.Call(ctx, http.MethodPost, "/v1/tasks?"+query.Encode(), &upload{reader, form.FormDataContentType()}, &submitted)
	return submitted, err
}
