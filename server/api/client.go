package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// A Client calls the control API of a running proxy. If the proxy refuses a call, the error is an *Error.
// A Client is safe for concurrent use.
type Client struct {
	base  string // the URL without a path
	token string
	http  http.Client

	// verified is set once the address is known to be that of a control API.
	verified atomic.Bool
}

// NewClient returns a client for an admin address, given as host:port or as a URL. It uses the token that [Token] finds.
func NewClient(address string) (*Client, error) {
	token, _, err := Token()
	if err != nil {
		return nil, err
	}
	// This transport ignores HTTP_PROXY, so the token goes to the address given and nowhere else.
	transport := &http.Transport{ResponseHeaderTimeout: 5 * time.Minute}
	return &Client{base: baseURL(address), token: token, http: http.Client{Transport: transport}}, nil
}

// baseURL turns host:port or a URL into a URL with no final slash. An address that stands for all interfaces becomes loopback.
func baseURL(address string) string {
	host, port, err := net.SplitHostPort(address)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = "127.0.0.1:" + port
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	return strings.TrimSuffix(address, "/")
}

// SignInLink returns a new [Link] to the proxy's web page. It makes no call.
func (c *Client) SignInLink() string { return Link(c.base, c.token) }

// Call makes any call, and decodes its JSON answer into result, unless result is nil.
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

// call makes a call that has no body, and returns its decoded answer.
func call[T any](ctx context.Context, c *Client, method, path string) (T, error) {
	var result T
	err := c.Call(ctx, method, path, nil, &result)
	return result, err
}

// download copies the document at a path to w.
func (c *Client) download(ctx context.Context, path string, w io.Writer) error {
	document, err := c.Open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer document.Close()
	_, err = io.Copy(w, document)
	return err
}

// Open makes any call, and returns the body of its answer, which the caller must close.
func (c *Client) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	if err := c.verifyAddress(ctx); err != nil {
		return nil, err
	}
	header := http.Header{"Authorization": {"Bearer " + c.token}}
	if form, ok := body.(*upload); ok {
		header.Set("Content-Type", form.contentType)
	}
	answer, err := c.send(ctx, method, path, body, header)
	if err != nil {
		return nil, err
	}
	if answer.StatusCode/100 == 2 {
		return answer.Body, nil
	}
	defer answer.Body.Close()
	refusal := &Error{Status: answer.StatusCode}
	err = json.NewDecoder(answer.Body).Decode(refusal)
	if err != nil || refusal.Code == "" {
		refusal.Message = c.base + " answered " + answer.Status
	}
	return nil, refusal
}

// verifyAddress checks, without sending the token, that a control API answers at the client's address.
// If the address were the devices' port, the proxy would pass the token on to the cloud service.
func (c *Client) verifyAddress(ctx context.Context) error {
	if c.verified.Load() {
		return nil
	}
	answer, err := c.send(ctx, http.MethodGet, "/healthz", nil, nil)
	if err != nil {
		return err
	}
	_ = answer.Body.Close()
	if answer.Header.Get("Server") != serverName {
		return fmt.Errorf("something answers at %s, but it is not a proxy's admin address", c.base)
	}
	c.verified.Store(true)
	return nil
}

func (c *Client) send(ctx context.Context, method, path string, body io.Reader, header http.Header) (*http.Response, error) {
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
