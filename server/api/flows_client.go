package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/simdc/deviceflow/flow"
)

func flowPath(id string) string { return "/v1/flows/" + url.PathEscape(id) }

// Flows lists the first limit flows, or all of them if limit is zero.
func (c *Client) Flows(ctx context.Context, limit int) (FlowList, error) {
	path := "/v1/flows"
	if limit > 0 {
		path += "?limit=" + strconv.Itoa(limit)
	}
	return call[FlowList](ctx, c, http.MethodGet, path)
}

// Flow returns a flow's status.
func (c *Client) Flow(ctx context.Context, id string) (flow.Status, error) {
	return call[flow.Status](ctx, c, http.MethodGet, flowPath(id))
}

// Do gives a flow a command, and returns the flow's status afterwards.
func (c *Client) Do(ctx context.Context, id string, command flow.Command) (flow.Status, error) {
	return call[flow.Status](ctx, c, http.MethodPost, flowPath(id)+"/"+string(command))
}

// Passed lists the busiest paths that no flow takes.
func (c *Client) Passed(ctx context.Context) (PassedList, error) {
	return call[PassedList](ctx, c, http.MethodGet, "/v1/passed")
}

// failedPath returns the path of one failed message, or of all a flow's failed messages if number is nil.
func failedPath(id string, number *uint64) string {
	path := flowPath(id) + "/failed"
	if number != nil {
		path += "/" + strconv.FormatUint(*number, 10)
	}
	return path
}

// Failed lists at most limit of a flow's failed messages, from the number from on.
func (c *Client) Failed(ctx context.Context, id string, from uint64, limit int) (flow.Failures, error) {
	path := fmt.Sprintf("%s?from=%d&limit=%d", failedPath(id, nil), from, limit)
	return call[flow.Failures](ctx, c, http.MethodGet, path)
}

// DownloadFailed writes a failed message to w, as the device sent it.
func (c *Client) DownloadFailed(ctx context.Context, id string, number uint64, w io.Writer) error {
	return c.download(ctx, failedPath(id, &number), w)
}

// Resend shelves one failed message again, or all of a flow's if number is nil.
func (c *Client) Resend(ctx context.Context, id string, number *uint64) (Changed, error) {
	return call[Changed](ctx, c, http.MethodPost, failedPath(id, number)+"/resend")
}

// Purge deletes one failed message, or all of a flow's if number is nil.
func (c *Client) Purge(ctx context.Context, id string, number *uint64) (Changed, error) {
	return call[Changed](ctx, c, http.MethodDelete, failedPath(id, number))
}
