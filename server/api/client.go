package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"
)

// A Client calls the control API of a running proxy.
type Client struct {
	base  string
	token string
	http  http.Client

	recognised atomic.Bool
}

// NewClient returns a client for an admin address, given as host:port or as a URL.
func NewClient(address string) (*Client, error) {
	token, _, err := Token()
	if err != nil {
		return nil, err
	}
	// This transport ignores HTTP_PROXY, so the token goes to the address given and nowhere else.
	transport := &http.Transport{ResponseHeaderTimeout: 5 * time.Minute}
	return &Client{base: baseURL(address), token: token, http: http.Client{Transport: transport}}, nil
}

// Open makes a call and returns the body of its answer. If the proxy refuses, the error is an *Error.
func (c *Client) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	header := http.Header{"Authorization": {"Bearer " + c.token}}
	if form, ok := body.(*upload); ok {
		header.Set("Content-Type", form.contentType)
	}
	// The devices' port would pass the token on to the cloud service, so ask without it first.
	if !c.recognised.Load() {
		answer, err := c.do(ctx, http.MethodGet, "/healthz", nil, nil)
		if err != nil {
			return nil, err
		}
		_ = answer.Body.Close()
		if answer.Header.Get("Server") != serverName {
			return nil, fmt.Errorf("something answers at %s, but it is not a proxy's admin address", c.base)
		}
		c.recognised.Store(true)
	}
	answer, err := c.do(ctx, method, path, body, header)
	if err != nil {
		return nil, err
	}
	if answer.StatusCode/100 == 2 {
		return answer.Body, nil
	}
	defer answer.Body.Close()
	problem := &Error{Status: answer.StatusCode}
	if json.NewDecoder(answer.Body).Decode(problem) != nil || problem.Code == "" {
		problem.Message = c.base + " answered " + answer.Status
	}
	return nil, problem
}

func (c *Client) do(ctx context.Context, method, path string, body io.Reader, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	answer, err := c.http.Do(request)
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no proxy answers at %s (%w); start `deviceflow serve`, or give --admin", c.base, cause.Err)
	}
	return answer, err
}

// Call makes a call and decodes its answer into result, unless that is nil.
func (c *Client) Call(ctx context.Context, method, path string, body io.Reader, result any) error {
	answer, err := c.Open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	if result == nil {
		return nil
	}
	if err := json.NewDecoder(answer).Decode(result); err != nil {
		return fmt.Errorf("read the answer from %s: %w", c.base, err)
	}
	return nil
}
