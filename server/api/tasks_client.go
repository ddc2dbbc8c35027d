package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/simdc/deviceflow/task/queue"
)

func taskPath(id string) string { return "/v1/tasks/" + url.PathEscape(id) }

// Tasks lists the tasks in the order of submission: all, or those in the given states.
func (c *Client) Tasks(ctx context.Context, states ...queue.State) (TaskList, error) {
	query := url.Values{}
	for _, state := range states {
		query.Add("state", string(state))
	}
	return call[TaskList](ctx, c, http.MethodGet, "/v1/tasks?"+query.Encode())
}

// Task describes one task.
func (c *Client) Task(ctx context.Context, id string) (queue.Task, error) {
	return call[queue.Task](ctx, c, http.MethodGet, taskPath(id))
}

// StopTask takes a task out of the queue, or ends it, and returns the task as it is then.
func (c *Client) StopTask(ctx context.Context, id string) (queue.Task, error) {
	return call[queue.Task](ctx, c, http.MethodPost, taskPath(id)+"/stop")
}

// RemoveTask deletes a task that has ended.
func (c *Client) RemoveTask(ctx context.Context, id string) error {
	return c.Call(ctx, http.MethodDelete, taskPath(id), nil, nil)
}

// TaskLog returns a task's log from a line on. Lines count from 0.
func (c *Client) TaskLog(ctx context.Context, id string, from int) (queue.Log, error) {
	return call[queue.Log](ctx, c, http.MethodGet, taskPath(id)+"/logs?from="+strconv.Itoa(from))
}

// DownloadReport writes a task's HTML report to w.
func (c *Client) DownloadReport(ctx context.Context, id string, w io.Writer) error {
	return c.download(ctx, taskPath(id)+"/report", w)
}

// DownloadModel writes a task's last model to w: as JSON, or as a safetensors file if it is named tensors.
func (c *Client) DownloadModel(ctx context.Context, id string, w io.Writer) error {
	return c.download(ctx, taskPath(id)+"/model", w)
}

// DownloadSamples writes the samples of a task's benchmark phones to w, as CSV.
func (c *Client) DownloadSamples(ctx context.Context, id string, w io.Writer) error {
	return c.download(ctx, taskPath(id)+"/samples", w)
}

// Resources describes the server's pool.
func (c *Client) Resources(ctx context.Context) (ResourceList, error) {
	return call[ResourceList](ctx, c, http.MethodGet, "/v1/resources")
}

// Resize changes the capacity of the server's pool, and describes the pool afterwards.
func (c *Client) Resize(ctx context.Context, capacity Capacity) (ResourceList, error) {
	body, err := json.Marshal(capacity)
	if err != nil {
		return ResourceList{}, err
	}
	var list ResourceList
	err = c.Call(ctx, http.MethodPut, "/v1/resources", bytes.NewReader(body), &list)
	return list, err
}

// Phones lists the server's phones.
func (c *Client) Phones(ctx context.Context) (PhoneList, error) {
	return call[PhoneList](ctx, c, http.MethodGet, "/v1/phones")
}
