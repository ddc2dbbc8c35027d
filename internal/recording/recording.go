// Package recording is the file in which the proxy records devices' requests, and from which a load test replays them.
// It has a line of JSON for each request, with all its headers and its body, and so with any credentials.
package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"
)

// format is the version of a line's layout. Every line begins with it.
const format = 1

// A Request is what a device sent.
type Request struct {
	// Time is when the request's head arrived. Lines are written when requests end, and so are not in this order.
	Time time.Time `json:"time"`
	// Device is empty if the request named none.
	Device string `json:"device,omitempty"`
	// Client is the IP address that the request came from.
	Client string `json:"client"`
	// Call says that the request is a gRPC call. Its body is then the frames of all its messages.
	Call   bool   `json:"grpc,omitempty"`
	Method string `json:"method"`
	// Target is the path and the query.
	Target string `json:"target"`
	// Headers are each "Name: value", in their order.
	Headers []string `json:"headers"`
	Body    []byte   `json:"-"`
}

// A line has a request's body as text, where that is readable and loses nothing.
type line struct {
	Format int `json:"format"`
	Request
	Text   string `json:"body,omitempty"`
	Base64 []byte `json:"body_base64,omitempty"`
}

func lineOf(r *Request) line {
	if r.Call || !utf8.Valid(r.Body) {
		return line{Format: format, Request: *r, Base64: r.Body}
	}
	return line{Format: format, Request: *r, Text: string(r.Body)}
}

// Parse reads one line of a recording.
func Parse(text []byte) (Request, error) {
	var l line
	switch err := json.Unmarshal(text, &l); {
	case l.Format > format:
		return l.Request, fmt.Errorf("is in format %d, which a later DeviceFlow wrote; this one reads format %d", l.Format, format)
	case err != nil:
		return l.Request, fmt.Errorf("is not a recorded request: %w", err)
	case l.Format < 1 || l.Method == "" || l.Time.IsZero():
		return l.Request, errors.New("is not a request that `serve --record` has written; a journal has no requests to replay")
	}
	l.Body = slices.Concat(l.Base64, []byte(l.Text))
	return l.Request, nil
}
