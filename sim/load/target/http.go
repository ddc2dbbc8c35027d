package target

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sim/load/template"
)

// maxCopied is the largest body that is copied after the request's head, so that both leave in one write.
const maxCopied = 64 << 10

// A route leads HTTP requests and gRPC calls to their endpoint.
type route struct {
	endpoint *endpoint
	// shared is the pool of the devices that have no connections of their own.
	shared *upstream.Pool
}

func (c *compilation) route() route {
	e := c.endpoint("")
	return route{e, c.Shared.pool(e)}
}

type httpSender struct {
	route
	head *head
	body *template.Text
}

func (c *compilation) http() (_ *httpSender, err error) {
	method := strings.ToUpper(c.Method)
	switch {
	case method == "" && (c.Body != nil || c.BodySize > 0):
		method = http.MethodPost
	case method == "":
		method = http.MethodGet
	case !httpguts.ValidHeaderFieldName(method):
		return nil, strict.Errorf("method", "%.40q is no method of %s", c.Method, c.url.scheme)
	}
	c.target.Name = method + " " + c.target.Name

	defaults := []string{userAgent}
	if c.target.Size > 0 {
		defaults = append(defaults, "Content-Type: "+cmp.Or(c.ContentType, "application/octet-stream"))
	}
	s := &httpSender{route: c.route()}
	if s.head, err = c.head(method, defaults...); err != nil {
		return nil, err
	}
	s.body, err = c.body()
	return s, err
}

func (s *httpSender) Build(a *Attempt) error {
	if err := s.head.build(a); err != nil {
		return err
	}
	return a.renderBody(s.body)
}

func (s *httpSender) Send(a *Attempt) { s.sendHTTP(a, s.head.chunked) }

func (r route) sendHTTP(a *Attempt, chunked bool) {
	request := upstream.Request{Body: a.body, Size: int64(len(a.body))}
	if chunked || len(a.body) > maxCopied {
		a.reader.Reset(a.body)
		request.Body, request.Rest = nil, &a.reader
	}
	if chunked {
		request.Size = wire.Chunked
	}
	result := r.deliver(a, &request)
	if result.Err == nil {
		a.Answer.Status, a.Answer.HTTP = statusText(result.Status), result.Status
	} else if errors.Is(result.Err, upstream.ErrNoHTTP2) {
		a.Answer.Err = errors.New("the service does not speak HTTP/2")
	}
}

// deliver sends the attempt's head with a request's body, and fills in all of the answer but its status.
func (r route) deliver(a *Attempt, request *upstream.Request) upstream.Result {
	request.Lines, request.Timeout, request.Whole = a.lines, a.Timeout, true
	if a.KeepAnswer {
		a.kept.Limit = MaxAnswer
		request.Keep = &a.kept
	}
	pool := r.shared
	if a.Client.Own {
		pool = a.Client.Device.pool(r.endpoint)
	}
	result := pool.Deliver(request)

	a.Answer = Answer{Accepted: result.Accepted, Reason: result.Reason, RetryAfter: result.RetryAfter, Err: result.Err}
	if errors.Is(result.Err, upstream.ErrTimeout) {
		a.Answer.Err = ErrTimeout
	}
	if a.KeepAnswer {
		a.Answer.Head, a.Answer.Body, a.Answer.TooLarge = a.kept.Lines, a.kept.Body, a.kept.Cut
	}
	return result
}

// statusTexts spares each request an allocation. A status has three digits.
var statusTexts = func() (texts [1000]string) {
	for status := range texts {
		texts[status] = strconv.Itoa(status)
	}
	return texts
}()

func statusText(status int) string { return statusTexts[status] }
